//! Upstream's two HTTP servers: metrics and status pages on `metrics.prometheus`, and the API on `api.addr`.

mod interfaces;
mod log_level;
mod metrics;
mod pages;
mod server;

use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::observed::Observed;
use super::services::Running;
use crate::config::Config;

/// `metrics.prometheus` of an agent that has no router.
pub struct Metrics(std::net::TcpListener);

impl Metrics {
    /// Binds the address, if one is configured.
    pub fn bind(config: &Config) -> anyhow::Result<Option<Self>> {
        let address = &config.metrics.prometheus;
        let listener = (!address.is_empty()).then(|| server::bind(address)).transpose();
        Ok(listener.with_context(|| format!("cannot listen on {address} (metrics.prometheus)"))?.map(Self))
    }

    /// Serves `/metrics` until the process ends.
    pub fn serve(self, services: Running) -> std::io::Result<()> {
        server::spawn(self.0, Router::new().route("/metrics", get(metrics::scrape_services)).with_state(services))
    }
}

/// Binds the addresses that are configured, and serves them until the process ends.
pub fn serve(observed: &Arc<Observed>) -> anyhow::Result<()> {
    let common = Router::new()
        .route("/info", get(pages::info))
        .route("/config", get(pages::config))
        .route("/log/level", log_level::route());
    let api = Router::new().nest("/api/v1", common.clone().route("/interfaces", get(interfaces::list)));
    let status = common
        .route("/", get(pages::index))
        .route("/metrics", get(metrics::scrape))
        .route("/topology", get(pages::topology));

    let config = &observed.setup.load().config;
    let servers = [("metrics.prometheus", &config.metrics.prometheus, status), ("api.addr", &config.api.addr, api)];
    for (key, address, routes) in servers.into_iter().filter(|(_, address, _)| !address.is_empty()) {
        server::bind(address)
            .and_then(|listener| server::spawn(listener, routes.with_state(Arc::clone(observed))))
            .with_context(|| format!("cannot listen on {address} ({key})"))?;
    }
    Ok(())
}

fn json(text: impl std::fmt::Display) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], format!("{text}\n")).into_response()
}

fn internal_error(error: impl std::fmt::Display) -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n")).into_response()
}
