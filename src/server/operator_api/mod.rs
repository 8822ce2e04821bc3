//! The operator API: a TLS port of its own, which only `serve --operator-port` opens.

mod gate;
mod handlers;
mod limits;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use hyper::StatusCode;
use hyper::header::{self, HeaderValue};

use self::gate::{Gate, Needs};
use self::limits::Lanes;
use super::Server;
use super::ports::Port;
use crate::document::json;
use crate::machines::StatePlace;
use crate::operator::{BACKUP, Cause, Failure, Files, Problem, Route, catalog, description};
use crate::runtime::StartError;
use crate::runtime::net::{ConnectionMetrics, Connections, Limits};
use crate::runtime::response::document;
use crate::runtime::routes::{PortRouter, Routes};
use crate::runtime::supervisor::Supervisor;
use crate::telemetry::metrics::Registry;

/// The port has connections of its own, so that neither operators nor machines can crowd the others out.
pub const CONNECTIONS: usize = 64;

pub struct OperatorOptions {
    pub port: u16,
    /// Without one, the port listens where those for machines do.
    pub address: Option<IpAddr>,
    pub operators_file: PathBuf,
    pub files: Arc<Files>,
    pub state_dir: PathBuf,
    pub state: StatePlace,
}

struct Api {
    server: Arc<Server>,
    files: Arc<Files>,
    state_dir: PathBuf,
    state: StatePlace,
    gate: Gate,
    lanes: Lanes,
}

pub(super) fn port(
    options: OperatorOptions,
    limits: Limits,
    server: &Arc<Server>,
    supervisor: &Supervisor,
) -> Result<Port, StartError> {
    let OperatorOptions { port, address, operators_file, files, state_dir, state } = options;
    let gate = Gate::new(operators_file, server.problems.clone())?;
    let router =
        router(Arc::new(Api { server: server.clone(), files, state_dir, state, gate, lanes: Lanes::default() }));
    let unexported = ConnectionMetrics::new(&Registry::new()?, "")?;
    let limits = Limits { connections: CONNECTIONS, ..limits };
    let connections = Connections::new(limits, unexported, supervisor.stopping.clone());
    Ok(Port { name: "operator", number: port, address, secure: true, router, connections })
}

fn router(api: Arc<Api>) -> PortRouter {
    let entries = catalog::all();
    let described = bytes::Bytes::from(json::pretty(&description::describe(&entries)) + "\n");
    let describe = move || std::future::ready(document(StatusCode::OK, "application/json", described.clone()));
    let mut routes = Routes::new().route(description::PATH, Needs::Nothing, get(describe));
    routes = routes.route(BACKUP.path, Needs::Role(BACKUP.role), on(method(BACKUP), handlers::back_up));
    for entry in entries.into_iter().map(Arc::new) {
        let route = entry.route;
        let handler = move |call, request| handlers::operate(entry.clone(), call, request);
        routes = routes.route(route.path, Needs::Role(route.role), on(method(route), handler));
    }
    let advice = |what: &str| format!("{what}; {} describes the API", description::PATH);
    routes
        .into_router(api)
        .on_unknown_path(move |_: &_| Cause::NotFound.because(advice("there is no such route")))
        .on_wrong_method(move |_: &_| Cause::MethodNotAllowed.because(advice("this route takes another method")))
}

fn method(route: Route) -> MethodFilter {
    if route.is_change() { MethodFilter::POST } else { MethodFilter::GET }
}

fn problem(failure: Failure, warnings: Vec<String>) -> Response {
    let status = failure.cause.status();
    let body = json::compact(&Problem::new(failure, warnings)) + "\n";
    let mut response = document(status, "application/problem+json", body);
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "5")),
        _ => None,
    };
    if let Some((name, value)) = advice {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        problem(self, Vec::new())
    }
}
