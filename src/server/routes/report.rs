//! The route on which an installer asks for its leave, and on which it or a first boot says how it went.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::routing::{get, post};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;

use super::Routes;
use super::guard::Guard;
use super::request::NodeRequest;
use crate::auth::harmless;
use crate::fleet::Fleet;
use crate::machines::check_in::REPORT_PATH;
use crate::machines::credential::{Credential, Purpose};
use crate::machines::{MachineIdentity, Receipt, Report, failure_line};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::event::Step;

const MOST_BYTES: usize = 16 << 10;
const LONGEST_DETAIL: usize = 1000;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn routes() -> Routes {
    Routes::new().route(REPORT_PATH, Guard::Credential(Step::Arming), get(last_check)).route(
        REPORT_PATH,
        Guard::Credential(Step::Report),
        post(report),
    )
}

/// An installer asks this just before it erases the disk, which can be minutes after it was handed out.
async fn last_check(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    Extension(credential): Extension<Credential>,
    request: NodeRequest,
) -> Result<StatusCode, Refusal> {
    if credential.purpose != Purpose::Install {
        return Err(Reason::ReportCredentialInvalid.because("only an installer may ask, with its own credential"));
    }
    let (_, identity) = request.in_fleet()?;
    server.tracker()?.last_check(identity.clone(), credential.serial, request.is_check, peer.address).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn report(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    Extension(credential): Extension<Credential>,
    request: NodeRequest,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let (fleet, identity) = request.in_fleet()?;
    if credential.purpose == Purpose::Inspect {
        return Err(Reason::ReportCredentialInvalid.because("an inspector may report only the machine's hardware"));
    }
    let form = receive_body(&server, identity, body, MOST_BYTES).await?;
    let (succeeded, detail) = parse(&form, credential.purpose, fleet)?;
    request.note(|notes| notes.remark = Some(if succeeded { "ok".into() } else { format!("failed: {detail}").into() }));
    if request.is_check {
        return Ok(StatusCode::NO_CONTENT);
    }
    match server.tracker()?.receive(identity.clone(), Report { credential, succeeded, detail }, peer.address).await? {
        Receipt::Recorded | Receipt::Repeated => Ok(StatusCode::NO_CONTENT),
        Receipt::Superseded => {
            Err(Reason::ReportSuperseded.because("this report is from an earlier installation, so it is ignored"))
        }
    }
}

/// Holds the machine to its rate of reports, and the body to its size and time.
pub(super) async fn receive_body(
    server: &Server,
    identity: &MachineIdentity,
    body: Body,
    most_bytes: usize,
) -> Result<bytes::Bytes, Refusal> {
    if !server.fleet_state()?.may_report(identity.name()) {
        return Err(Reason::TooManyReports.because("this machine reports too often; try again in a minute"));
    }
    let too_large = || Reason::ReportTooLarge.because(format!("a report has at most {} KiB", most_bytes >> 10));
    if body.size_hint().lower() > most_bytes as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, most_bytes).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Reason::ReportIncomplete.because("the report did not arrive whole; send it again")),
    }
}

/// Returns whether all went well, and the detail as one line.
fn parse(form: &[u8], purpose: Purpose, fleet: &Fleet) -> Result<(bool, String), Refusal> {
    let field = |wanted: &str| form_urlencoded::parse(form).find(|(name, _)| name == wanted).map(|(_, value)| value);
    let succeeded = match field("result").as_deref() {
        Some("ok") if purpose != Purpose::Failure => true,
        Some("failed") => false,
        _ => return Err(Reason::MalformedReport.because("a report is a form with result=ok or result=failed")),
    };
    let mut said = fleet.without_secrets(&field("detail").unwrap_or_default());
    if purpose == Purpose::Failure {
        said = failure_line(&said, &field("unit").unwrap_or_default());
    }
    let mut detail = String::new();
    for word in said.split_whitespace().map(harmless) {
        if detail.len() + word.len() > LONGEST_DETAIL {
            detail.push('…');
            break;
        }
        detail = detail + &word + " ";
    }
    Ok((succeeded, detail.trim_end().to_owned()))
}
