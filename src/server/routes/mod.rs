//! The routes that machines use.
//!
//! A request is admitted by its address, identified by its parameters and token, looked up, answered and recorded.
//! Admission and recording are layers around every route but `/healthz`, so a new route needs no code for them.

mod admit;
pub mod boot;
mod config;
pub mod lookup;
mod lookup_fleet;
pub mod negotiate;
mod observe;
mod record;
mod report;
pub mod request;
pub mod response;
mod tokens;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper::{Method, StatusCode};

use self::record::Recorder;
use crate::machines::check_in::REPORT_PATH;
use crate::refusal::{Reason, Refusal};
use crate::server::Server;
use crate::server::event::Step;
use crate::server::net::Peer;

pub type Routes = Router<Arc<Server>>;

/// The router of the ports that serve configs.
pub fn router(server: Arc<Server>) -> Router {
    let configs = config::routes().route_layer(from_fn_with_state(server.clone(), tokens::check));
    let steps = vec![(Step::Config, configs), (Step::Report, report::routes()), (Step::Arming, boot::arming_routes())];
    assemble(server.clone(), steps).layer(from_fn_with_state(server, hide_the_fleets_routes))
}

/// Makes a port's router from the routes of each step. It is the only way to one, so no route is left unguarded.
pub fn assemble(server: Arc<Server>, steps: Vec<(Step, Routes)>) -> Router {
    let mut router = Router::new().route("/healthz", get(health));
    for (step, routes) in steps {
        let admitted = routes.route_layer(from_fn_with_state(server.clone(), admit::check));
        router = router
            .merge(admitted.route_layer(from_fn_with_state(Recorder { server: server.clone(), step }, record::record)));
    }
    router.method_not_allowed_fallback(stray).fallback(stray).with_state(server)
}

/// Without an inventory there is no `/config` but that of a pool, and nothing to report to.
async fn hide_the_fleets_routes(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let is_for_a_fleet = matches!(request.uri().path(), "/config" | "/config/" | REPORT_PATH);
    if is_for_a_fleet
        && !server.may_be_a_fleet()
        && let Some(peer) = request.extensions().get::<Peer>()
    {
        return stray(State(server), Extension(peer.clone()), request.method().clone()).await.into_response();
    }
    next.run(request).await
}

async fn health(State(server): State<Arc<Server>>) -> Response {
    let status =
        if server.views.borrow().snapshot.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, [(CONTENT_LENGTH, HeaderValue::from_static("0"))]).into_response()
}

async fn stray(State(server): State<Arc<Server>>, Extension(peer): Extension<Peer>, method: Method) -> Refusal {
    let refusal = match method {
        Method::GET | Method::HEAD => Reason::NotFound.because("there is no such path; ask for /config/<pool>"),
        _ => Reason::MethodNotAllowed.because("use GET or HEAD"),
    };
    server.metrics.refused(refusal.reason);
    // The path is left out, because a mistyped URL can have a token in it.
    tracing::info!(peer = %peer.address, code = refusal.reason.code(), reason = refusal.reason.as_str(), "stray request");
    refusal
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use tower::ServiceExt;

    use super::*;
    use crate::auth::{Access, AuthMode};
    use crate::server::net::Endpoint;
    use crate::server::snapshot::View;

    #[tokio::test]
    async fn a_new_route_is_guarded_and_recorded_without_code_of_its_own() {
        let access = Access {
            mode: AuthMode::Off,
            keys: Default::default(),
            allowed: vec!["192.0.2.0/24".parse().unwrap()],
            provisioning: None,
            require_host: false,
        };
        let server = Arc::new(Server::new("serve", View::default(), access, None).unwrap());
        let router = assemble(server.clone(), vec![(Step::Config, Router::new().route("/new", get(async || "hello")))]);
        let endpoint = Arc::new(Endpoint { router: router.clone(), identity: None, proxies: vec![], interface: None });
        for (address, code, reason) in
            [("192.0.2.7", 200, None), ("198.51.100.7", 403, Some(Reason::AddressNotAllowed))]
        {
            let peer = Peer::new(address.parse().unwrap(), endpoint.clone());
            let request = Request::get("/new").extension(peer).body(Body::empty()).unwrap();
            assert_eq!(router.clone().oneshot(request).await.unwrap().status(), code);
            let event = &server.recent.newest_first()[0];
            assert_eq!((event.peer.to_string(), event.code, event.reason), (address.to_owned(), code, reason));
        }
    }
}
