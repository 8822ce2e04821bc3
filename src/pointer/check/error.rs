//! Why a fetch failed, as a stable reason and a sentence.

use std::error::Error;
use std::io::{self, ErrorKind};

use reqwest::StatusCode;

use crate::document::json;
use crate::document::text::{printable, printable_words};

#[derive(Debug, thiserror::Error)]
#[error("{reason}: {detail}")]
pub struct FetchError {
    /// This is the server's own reason if it gave one, and otherwise ours.
    pub reason: String,
    pub detail: String,
    pub status: Option<u16>,
}

impl FetchError {
    pub(super) fn new(reason: &str, detail: impl Into<String>) -> Self {
        Self { reason: printable(reason), detail: detail.into(), status: None }
    }

    /// Names the failure of a request to `place` that got no response.
    pub(super) fn of_request(error: &reqwest::Error, place: &str) -> Self {
        if error.is_timeout() {
            return Self::new("Timeout", format!("the connection to {place} was not made in time"));
        }
        if error.is_builder() {
            return Self::new("InvalidPointer", "its URL or its proxy cannot be used over HTTP");
        }
        if !error.is_connect() {
            return Self::broken_answer(error);
        }
        let cause = root_cause(error);
        // A peer can only hang up on a connection that was made, so all that was left of connecting was TLS.
        let hung_up = matches!(
            cause.downcast_ref().map(io::Error::kind),
            Some(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
        );
        if hung_up || cause.is::<rustls::Error>() {
            let detail = format!("the TLS handshake failed: {cause}; check that this is the HTTPS port");
            return Self::new("HandshakeFailed", detail);
        }
        Self::new("Unreachable", format!("cannot connect to {place}: {cause}"))
    }

    pub(super) fn broken_answer(error: &(dyn Error + 'static)) -> Self {
        Self::new("InvalidResponse", format!("the answer is not whole HTTP: {}", root_cause(error)))
    }

    /// Our own server says why it refuses. Of any other, the status is all there is.
    pub(super) fn of_status(status: StatusCode, body: &[u8]) -> Self {
        let problem = json::parse(&String::from_utf8_lossy(body)).unwrap_or_default();
        let fate = match status.as_u16() {
            204 => "a node would boot with no config at all",
            500.. => "a node would retry for ever",
            _ => "a node would give up",
        };
        let detail = match problem.text_at(&["detail"]) {
            "" => format!("the server answered {status}, and {fate}"),
            detail => format!("the server answered {status}, and {fate}: {}", printable_words(detail)),
        };
        let reason = Some(problem.text_at(&["reason"])).filter(|reason| !reason.is_empty()).unwrap_or("HttpStatus");
        Self { status: Some(status.as_u16()), ..Self::new(reason, detail) }
    }
}

/// Only the innermost error is shown, since reqwest's own quotes the URL with its token.
fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    loop {
        // The `source` of an I/O error skips the error that it wraps.
        error = match (error.downcast_ref().and_then(io::Error::get_ref), error.source()) {
            (Some(wrapped), _) if wrapped.is::<io::Error>() || wrapped.is::<rustls::Error>() => wrapped,
            (_, Some(source)) => source,
            _ => return error,
        };
    }
}
