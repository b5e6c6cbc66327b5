//! Reading and setting the log's level.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use serde::Deserialize;
use serde_json::json;

use super::{Observed, json};
use crate::config::LogLevel;

const FORM: &str = "application/x-www-form-urlencoded";

type Refusal = (StatusCode, Response);

#[derive(Deserialize)]
struct Request {
    level: LogLevel,
}

pub fn route() -> MethodRouter<Arc<Observed>> {
    get(show).put(set).fallback(async |method: Method| {
        refuse(StatusCode::METHOD_NOT_ALLOWED, format!("HTTP method not supported: {method}"))
    })
}

async fn show(State(observed): State<Arc<Observed>>) -> Response {
    json(json!({"level": observed.log.level()}))
}

/// As upstream, takes whatever is not declared a form for JSON.
async fn set(observed: State<Arc<Observed>>, headers: HeaderMap, body: Bytes) -> Result<Response, Refusal> {
    let request: Result<Request, _> = if headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == FORM) {
        serde_urlencoded::from_bytes(&body).map_err(|error| format!("the body is no form like level=debug: {error}"))
    } else {
        serde_json::from_slice(&body).map_err(|error| format!(r#"the body is not like {{"level": "debug"}}: {error}"#))
    };
    observed.log.set_level(request.map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?.level);
    Ok(show(observed).await)
}

fn refuse(status: StatusCode, error: String) -> Refusal {
    (status, json(json!({"error": error})))
}
