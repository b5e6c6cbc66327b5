//! The status pages. No key file is among their sources.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use nix::unistd::{getegid, geteuid};

use super::{Observed, internal_error, json};

pub async fn index() -> Html<String> {
    let links = ["config", "info", "log/level", "metrics", "topology"]
        .map(|page| format!("<li><a href=\"{page}\">{page}</a></li>\n"));
    Html(format!("<!DOCTYPE html>\n<title>Fulmar</title>\n<ul>\n{}</ul>\n", links.concat()))
}

pub async fn info() -> String {
    let words: Vec<_> = std::env::args_os().map(|word| format!("{word:?}")).collect();
    let lines = [
        ("Scion version:", format!("fulmar {}", env!("CARGO_PKG_VERSION"))),
        ("pid:", std::process::id().to_string()),
        ("euid/egid:", format!("{} {}", geteuid(), getegid())),
        ("cmd line:", format!("[{}]", words.join(" "))),
    ];
    lines.map(|(name, value)| format!("  {name:14} {value}\n")).concat()
}

pub async fn config(State(observed): State<Arc<Observed>>) -> Response {
    toml::to_string(&observed.setup.load().config).map_or_else(internal_error, IntoResponse::into_response)
}

pub async fn topology(State(observed): State<Arc<Observed>>) -> Response {
    json(observed.setup.load().topology.text.trim_end())
}
