//! The routes for operators and Prometheus. None of them shows a secret.

mod debug_config;
mod gauges;
mod machines;
mod packed_text;
mod page;
pub mod recent;
mod status;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::header::CONTENT_SECURITY_POLICY;
use hyper::{StatusCode, Uri};

use self::machines::Reading;
use self::page::{Excerpt, PageQuery};
use self::status::Status;
use crate::document::json;
use crate::machines::Tally;
use crate::refusal::{Reason, Refusal};
use crate::runtime::response;
use crate::runtime::routes::{Open, PortRouter, Routes};
use crate::server::Server;

pub fn router(server: Arc<Server>) -> PortRouter {
    let elsewhere =
        Reason::NotFound.because("ask for /, /status, /machines, /readyz, /metrics or /debug/config/<pool>");
    Routes::new()
        .route("/", Open, get(status_page))
        .route("/status", Open, get(status))
        .route("/machines", Open, get(machines))
        .route("/healthz", Open, get(async || ()))
        .route("/readyz", Open, get(readiness))
        .route("/metrics", Open, get(metrics))
        .route("/debug/config", Open, get(debug_config::answer))
        .route("/debug/config/{pool}", Open, get(debug_config::answer))
        .route("/debug/config/{pool}/", Open, get(debug_config::answer))
        .into_router(server)
        .on_wrong_method(|_: &Request| Reason::MethodNotAllowed.because("use GET or HEAD"))
        .on_unknown_path(move |_: &Request| elsewhere.clone())
}

async fn status_page(State(server): State<Arc<Server>>, uri: Uri) -> Response {
    let query = PageQuery::parse(uri.query().unwrap_or_default());
    let asked = query.clone();
    let reading = Reading::take(&server, move |service| Excerpt::of(service, &asked)).await;
    let (code, text) = page::render(&Status::of(&server), reading.as_ref(), &server.recent.folded(), &query);
    let page = response::document(code, "text/html; charset=utf-8", text);
    ([(CONTENT_SECURITY_POLICY, page::CONTENT_POLICY.as_str())], page).into_response()
}

async fn status(State(server): State<Arc<Server>>) -> Response {
    let tally = Reading::take(&server, |service| service.tally()).await.and_then(|reading| reading.answer.ok());
    let mut status = Status::of(&server);
    if let Some(fleet) = &mut status.fleet {
        fleet.machines = tally.as_ref().map(Tally::by_state);
    }
    response::document(StatusCode::OK, "application/json", json::pretty(&status) + "\n")
}

async fn machines(State(server): State<Arc<Server>>) -> Result<Response, Refusal> {
    let reading = Reading::take(&server, machines::as_json).await;
    let text = reading.ok_or_else(|| Reason::NotFound.because("only a fleet has machines"))?.answer?;
    Ok(text.into_response("application/json"))
}

async fn readiness(State(server): State<Arc<Server>>) -> Response {
    let status = Status::of(&server);
    response::readiness(status.ready, status.notes())
}

async fn metrics(State(server): State<Arc<Server>>) -> Response {
    let reading = Reading::take(&server, |service| service.tally()).await;
    let rollout = server.tracker().ok().and_then(|tracker| tracker.follow_rollout().borrow().clone());
    match gauges::of(&Status::of(&server), reading.as_ref(), rollout.as_ref().map(|progress| &progress.status)) {
        Ok(gauges) => response::metrics(&[server.metrics.registry.0.gather(), gauges.0.gather()].concat()),
        Err(error) => response::document(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
    }
}
