//! The routes that nodes use.

pub mod boots;
pub mod decide;
pub mod negotiate;
pub mod request;
pub mod response;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper::{Method, StatusCode};

use self::decide::Notes;
use crate::refusal::Reason;
use crate::server::Server;
use crate::server::net::connection::Peer;
use crate::server::routes::boots::Boot;
use crate::server::routes::request::Asked;

pub fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/config/{pool}", get(config))
        .route("/config/{pool}/", get(config))
        .route("/healthz", get(health))
        .method_not_allowed_fallback(elsewhere)
        .fallback(elsewhere)
        .with_state(server)
}

async fn config(State(server): State<Arc<Server>>, Extension(peer): Extension<Peer>, request: Request) -> Response {
    let timer = server.metrics.duration.start_timer();
    let (view, asked) = (server.view(), Asked::read(request.uri(), request.headers()));
    let (snapshot, mut notes) = (view.snapshot.as_deref(), Notes::default());
    let outcome = decide::decide(&server.access, snapshot, &peer, &asked, &mut notes);

    let boot = Boot::new(peer.address, request.method(), &asked, &notes, &outcome);
    server.metrics.count(&boot, snapshot.is_some_and(|snapshot| snapshot.pools.contains_key(&*asked.pool)));
    boot.log();
    server.boots.add(boot);
    match outcome {
        Ok(served) => response::config(served.body, asked.compression, timer),
        Err(refusal) => response::refusal(&refusal),
    }
}

async fn health(State(server): State<Arc<Server>>) -> Response {
    let status =
        if server.views.borrow().snapshot.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, [(CONTENT_LENGTH, HeaderValue::from_static("0"))]).into_response()
}

async fn elsewhere(State(server): State<Arc<Server>>, Extension(peer): Extension<Peer>, method: Method) -> Response {
    let refusal = match method {
        Method::GET | Method::HEAD => Reason::NotFound.because("there is no such path; ask for /config/<pool>"),
        _ => Reason::MethodNotAllowed.because("use GET or HEAD"),
    };
    server.metrics.refused(refusal.reason);
    // The path is left out: a mistyped URL can have a token in it.
    tracing::info!(peer = %peer.address, code = refusal.reason.code(), reason = refusal.reason.as_str(), "stray request");
    response::refusal(&refusal)
}
