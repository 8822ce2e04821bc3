//! The route on which an installer, or a machine after its first boot, says how it went.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::routing::post;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;

use super::Routes;
use super::guard::Guard;
use super::request::{NodeRequest, harmless};
use crate::fleet::Fleet;
use crate::machines::check_in::REPORT_PATH;
use crate::machines::{Receipt, Report, Subject, Unavailable};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::event::Step;

const MOST_BYTES: usize = 16 << 10;
const LONGEST_DETAIL: usize = 1000;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn routes() -> Routes {
    Routes::new().route(REPORT_PATH, Guard::Credential(Step::Report), post(report))
}

async fn report(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    request: NodeRequest,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let (fleet, tracker) = request.synced()?.fleet().zip(server.tracker()).ok_or(Unavailable)?;
    let Some(credential) = request.token.as_deref().and_then(|text| tracker.signer.verify(text)) else {
        if !tracker.signer.is_stored() {
            return Err(Unavailable.into());
        }
        let detail = "a report needs the credential that this server gave the machine, under its present --state-dir";
        return Err(Reason::ReportCredentialInvalid.because(detail));
    };
    let superseded =
        || Reason::ReportSuperseded.because("this report is from an earlier installation, so it is ignored");
    let subject = Subject::named(fleet, std::slice::from_ref(&credential.machine)).ok_or_else(superseded)?;
    request.note(|notes| {
        notes.token_host = Some(credential.machine.clone());
        notes.machine = subject.listed.then(|| subject.name.clone());
        notes.pool = subject.pool.clone();
    });
    if !server.may_report(&subject.name) {
        return Err(Reason::TooManyReports.because("this machine reports too often; try again in a minute"));
    }
    let (succeeded, detail) = parse(&read(body).await?, fleet)?;
    request.note(|notes| notes.remark = Some(if succeeded { "ok".into() } else { format!("failed: {detail}").into() }));
    if request.is_check {
        return Ok(StatusCode::NO_CONTENT);
    }
    match tracker.receive(subject, Report { credential, succeeded, detail }, peer.address).await? {
        Receipt::Recorded | Receipt::Repeated => Ok(StatusCode::NO_CONTENT),
        Receipt::Superseded => Err(superseded()),
    }
}

async fn read(body: Body) -> Result<bytes::Bytes, Refusal> {
    let too_large = || Reason::ReportTooLarge.because(format!("a report has at most {} KiB", MOST_BYTES >> 10));
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MOST_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Reason::ReportIncomplete.because("the report did not arrive whole; send it again")),
    }
}

/// Returns whether all went well, and the detail as one line.
fn parse(form: &[u8], fleet: &Fleet) -> Result<(bool, String), Refusal> {
    let field = |wanted: &str| form_urlencoded::parse(form).find(|(name, _)| name == wanted).map(|(_, value)| value);
    let succeeded = match field("result").as_deref() {
        Some("ok") => true,
        Some("failed") => false,
        _ => return Err(Reason::MalformedReport.because("a report is a form with result=ok or result=failed")),
    };
    let mut detail = String::new();
    for word in fleet.without_secrets(&field("detail").unwrap_or_default()).split_whitespace().map(harmless) {
        if detail.len() + word.len() > LONGEST_DETAIL {
            detail.push('…');
            break;
        }
        detail = detail + &word + " ";
    }
    Ok((succeeded, detail.trim_end().to_owned()))
}
