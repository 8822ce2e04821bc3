//! The route on which an installer or an inspector reports the machine's hardware.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hyper::StatusCode;

use super::Routes;
use super::guard::Guard;
use super::report::receive_body;
use super::request::NodeRequest;
use crate::machines::credential::{Credential, Purpose};
use crate::machines::hardware::{HardwareReport, MOST_REPORT_BYTES};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::runtime::response;
use crate::server::Server;
use crate::server::event::Step;

pub const HARDWARE_PATH: &str = "/hardware";

pub fn routes() -> Routes {
    Routes::new().route(HARDWARE_PATH, Guard::Credential(Step::Arming), post(hardware))
}

/// This is an installer's last check, and 200 names the device that it may erase. An inspector never gets 200.
async fn hardware(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    Extension(credential): Extension<Credential>,
    request: NodeRequest,
    body: Body,
) -> Result<Response, Refusal> {
    if !matches!(credential.purpose, Purpose::Install | Purpose::Inspect) {
        return Err(Reason::ReportCredentialInvalid.because("this needs an installer's or an inspector's credential"));
    }
    let (_, identity) = request.in_fleet()?;
    let report = HardwareReport::parse(&receive_body(&server, identity, body, MOST_REPORT_BYTES).await?)?;
    let tracker = server.tracker()?;
    let device = tracker.receive_hardware(identity.clone(), credential, report, request.is_check, peer.address).await?;
    let remark = device.as_ref().map_or("an inspection, which erases nothing".into(), |path| format!("erase {path}"));
    request.note(|notes| notes.remark = Some(remark.into()));
    Ok(match device {
        Some(path) => response::document(StatusCode::OK, "text/plain; charset=utf-8", path),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}
