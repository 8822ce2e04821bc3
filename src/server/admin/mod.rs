//! The routes for operators and Prometheus. None of them shows a secret.

mod gauges;
pub mod listener;
mod page;
pub mod recent;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use hyper::StatusCode;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use self::status::Status;
use crate::document::json;
use crate::inspect::diff::redact;
use crate::refusal::{Reason, Refusal};
use crate::render::Effort;
use crate::server::Server;
use crate::server::routes::request::NodeRequest;
use crate::server::routes::{lookup, response};

pub fn router(server: Arc<Server>) -> Router {
    let elsewhere = Reason::NotFound.because("ask for /, /status, /readyz, /metrics or /debug/config/<pool>");
    Router::new()
        .route("/", get(status_page))
        .route("/status", get(status))
        .route("/healthz", get(async || ()))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/debug/config", get(debug_config))
        .route("/debug/config/{pool}", get(debug_config))
        .route("/debug/config/{pool}/", get(debug_config))
        .method_not_allowed_fallback(async || Reason::MethodNotAllowed.because("use GET or HEAD"))
        .fallback(async move || elsewhere)
        .with_state(server)
}

async fn status_page(State(server): State<Arc<Server>>) -> Response {
    let mut response =
        response::document(StatusCode::OK, "text/html; charset=utf-8", page::render(&Status::of(&server)));
    let policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
    response
}

async fn status(State(server): State<Arc<Server>>) -> Response {
    response::document(StatusCode::OK, "application/json", json::pretty(&Status::of(&server)) + "\n")
}

async fn readiness(State(server): State<Arc<Server>>) -> Response {
    let status = Status::of(&server);
    response::readiness(status.ready, status.notes())
}

async fn metrics(State(server): State<Arc<Server>>) -> Response {
    match gauges::of(&Status::of(&server)) {
        Ok(gauges) => response::metrics(&[server.metrics.registry.0.gather(), gauges.0.gather()].concat()),
        Err(error) => response::document(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
    }
}

async fn debug_config(State(server): State<Arc<Server>>, request: NodeRequest) -> Result<Response, Refusal> {
    // This parses and hashes the whole config, which must not hold up nodes.
    let text = server.workers.run(Effort::LargeForHost, move || {
        let config = lookup::for_operator(&request)?;
        Ok(json::pretty(&redact::value("", &config)) + "\n")
    });
    Ok(response::document(StatusCode::OK, "application/json", text.await?))
}
