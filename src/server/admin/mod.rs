//! The routes for operators and Prometheus. None of them shows a secret.

mod gauges;
pub mod listener;
mod page;
pub mod recent;
mod roll;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};
use hyper::{StatusCode, Uri};

use self::page::{Excerpt, Selection};
use self::roll::{Roll, Tally};
use self::status::Status;
use crate::document::json;
use crate::inspect::diff::redact;
use crate::refusal::{Reason, Refusal};
use crate::render::Effort;
use crate::server::Server;
use crate::server::routes::request::NodeRequest;
use crate::server::routes::{lookup, response};

pub fn router(server: Arc<Server>) -> Router {
    let elsewhere =
        Reason::NotFound.because("ask for /, /status, /machines, /readyz, /metrics or /debug/config/<pool>");
    Router::new()
        .route("/", get(status_page))
        .route("/status", get(status))
        .route("/machines", get(machines))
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

async fn status_page(State(server): State<Arc<Server>>, uri: Uri) -> Response {
    let selection = Selection::parse(uri.query().unwrap_or_default());
    let asked = selection.clone();
    let roll = Roll::call(&server, move |roll| Excerpt::of(roll, &asked)).await;
    let machine = roll.as_ref().and_then(|roll| roll.answer.as_ref().ok()?.machine.as_ref());
    let status = Status::of(&server);
    let (code, text) = match (&roll, machine) {
        (Some(roll), Some(machine)) => {
            let history = roll::history(&server, machine).await;
            (StatusCode::OK, page::of_machine(&status, &roll.fleet, machine, history, &selection))
        }
        _ => {
            let code = if selection.machine.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK };
            (code, page::overview(&status, roll.as_ref(), &server.recent.folded(), &selection))
        }
    };
    let mut response = response::document(code, "text/html; charset=utf-8", text);
    let policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
    response
}

async fn status(State(server): State<Arc<Server>>) -> Response {
    let tally = Roll::call(&server, Tally::of).await.and_then(|roll| roll.answer.ok());
    let mut status = Status::of(&server);
    if let Some(fleet) = &mut status.fleet {
        fleet.machines = tally.as_ref().map(Tally::by_state);
    }
    response::document(StatusCode::OK, "application/json", json::pretty(&status) + "\n")
}

async fn machines(State(server): State<Arc<Server>>) -> Result<Response, Refusal> {
    let roll = Roll::call(&server, roll::as_json).await;
    let chunks = roll.ok_or_else(|| Reason::NotFound.because("only a fleet has machines"))?.answer?;
    let length = chunks.iter().map(|chunk| chunk.len()).sum();
    Ok(response::document(StatusCode::OK, "application/json", response::body_of(chunks.into(), length)))
}

async fn readiness(State(server): State<Arc<Server>>) -> Response {
    let status = Status::of(&server);
    response::readiness(status.ready, status.notes())
}

async fn metrics(State(server): State<Arc<Server>>) -> Response {
    let roll = Roll::call(&server, Tally::of).await;
    match gauges::of(&Status::of(&server), roll.as_ref()) {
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
