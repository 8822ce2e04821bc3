//! The routes for operators and Prometheus. None of them shows a secret.

pub mod listener;
mod page;
pub mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::get;
use hyper::StatusCode;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use crate::document::json;
use crate::ignition::Spec;
use crate::inspect::diff::redact;
use crate::refusal::{Reason, Refusal};
use crate::server::Server;
use crate::server::admin::status::Status;
use crate::server::routes::request::Asked;
use crate::server::routes::{decide, response};

pub fn router(server: Arc<Server>) -> Router {
    let elsewhere = Reason::NotFound.because("ask for /, /status, /readyz, /metrics or /debug/config/<pool>");
    Router::new()
        .route("/", get(status_page))
        .route("/status", get(status))
        .route("/healthz", get(async || ()))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/debug/config/{pool}", get(debug_config))
        .route("/debug/config/{pool}/", get(debug_config))
        .method_not_allowed_fallback(async || response::refusal(&Reason::MethodNotAllowed.because("use GET or HEAD")))
        .fallback(async move || response::refusal(&elsewhere))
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
    match server.metrics.gather(&Status::of(&server)) {
        Ok(families) => response::metrics(&families),
        Err(error) => response::document(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
    }
}

async fn debug_config(State(server): State<Arc<Server>>, request: Request) -> Response {
    // This parses and hashes the whole config, which must not hold up nodes.
    match tokio::task::spawn_blocking(move || redacted_config(&server, &request)).await {
        Ok(Ok(text)) => response::document(StatusCode::OK, "application/json", text),
        Ok(Err(refusal)) => response::refusal(&refusal),
        Err(_) => response::refusal(&Reason::NotSynced.because("the server is stopping")),
    }
}

fn redacted_config(server: &Server, request: &Request) -> Result<String, Refusal> {
    let (view, asked) = (server.view(), Asked::read(request.uri(), request.headers()));
    let spec = decide::well_formed(&asked)?.unwrap_or(Spec::NEWEST);
    let (snapshot, built) = decide::find_pool(view.snapshot.as_deref(), &asked)?;
    let overlays = decide::find_overlays(snapshot, &asked.pool, &asked.hosts, None)?;
    let config = built.config.model(Some(spec), &overlays)?;
    Ok(json::pretty(&redact::value("", &serde_json::json!(config))) + "\n")
}
