//! The routes that machines use.
//!
//! A request is admitted by its address, authenticated, identified, answered and recorded.
//! Admission and recording come with a route's `Guard`, so a new route needs no code for them.

mod admit;
pub mod boot;
mod config;
mod credentials;
mod guard;
mod hardware;
pub mod lookup;
mod lookup_fleet;
pub mod negotiate;
mod observe;
mod record;
mod report;
pub mod request;
mod response;
mod tokens;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper::{Method, StatusCode};

use self::guard::Guard;
use self::hardware::HARDWARE_PATH;
use crate::machines::check_in::REPORT_PATH;
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::runtime::routes::PortRouter;
use crate::server::Server;
use crate::server::boot::Boot;

pub type Routes = crate::runtime::routes::Routes<Arc<Server>, Guard>;

/// The router of the ports that serve configs.
pub fn router(server: Arc<Server>, boot: Option<Arc<Boot>>) -> PortRouter {
    let routes = config::routes().merge(report::routes()).merge(hardware::routes());
    let router = match boot {
        Some(boot) => assemble(server.clone(), routes.merge(boot::routes_of_isos())).with_extension(boot),
        None => assemble(server.clone(), routes),
    };
    router.before_routing(move |request: &Request| hide_the_fleets_routes(&server, request))
}

/// Makes a port's router, with `/healthz` and the answer to stray requests.
pub fn assemble(server: Arc<Server>, routes: Routes) -> PortRouter {
    let router = routes.route("/healthz", Guard::Probe, get(health)).into_router(server.clone());
    let refuse = move |request: &Request| stray(&server, request);
    router.on_wrong_method(refuse.clone()).on_unknown_path(refuse)
}

/// Without an inventory there is no `/config` but that of a pool, and nothing to report to.
fn hide_the_fleets_routes(server: &Server, request: &Request) -> Option<Refusal> {
    let is_for_a_fleet = matches!(request.uri().path(), "/config" | "/config/" | REPORT_PATH | HARDWARE_PATH);
    (is_for_a_fleet && !server.may_be_a_fleet()).then(|| stray(server, request))
}

async fn health(State(server): State<Arc<Server>>) -> Response {
    let status =
        if server.views.borrow().snapshot.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, [(CONTENT_LENGTH, HeaderValue::from_static("0"))]).into_response()
}

fn stray(server: &Server, request: &Request) -> Refusal {
    let refusal = match *request.method() {
        Method::GET | Method::HEAD => Reason::NotFound.because("there is no such path; ask for /config/<pool>"),
        _ => Reason::MethodNotAllowed.because("use GET or HEAD"),
    };
    server.metrics.refused(refusal.reason);
    let peer = request.extensions().get::<Peer>().map(|peer| tracing::field::display(peer.address));
    // The path is left out, because a mistyped URL can have a token in it.
    tracing::info!(peer, code = refusal.reason.code(), reason = refusal.reason.as_str(), "stray request");
    refusal
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;
    use crate::auth::{Access, AuthMode};
    use crate::runtime::net::Endpoint;
    use crate::server::event::Step;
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
        let router =
            assemble(server.clone(), Routes::new().route("/new", Guard::Address(Step::Config), get(async || "hello")));
        let endpoint = Arc::new(Endpoint { router: router.clone(), identity: None, proxies: vec![], interface: None });
        for (address, code, reason) in
            [("192.0.2.7", 200, None), ("198.51.100.7", 403, Some(Reason::AddressNotAllowed))]
        {
            let peer = Peer::new(address.parse().unwrap(), endpoint.clone());
            let request = Request::get("/new").extension(peer).body(Body::empty()).unwrap();
            assert_eq!(router.answer(request).await.unwrap().status(), code);
            let event = &server.recent.newest_first()[0];
            assert_eq!((event.peer.to_string(), event.code, event.reason), (address.to_owned(), code, reason));
        }
    }
}
