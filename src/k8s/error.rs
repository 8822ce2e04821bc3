//! Why a call to the API failed, in words that an operator can act on.

use std::error::Error;

use super::Kind;
use crate::document::text::printable;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub cause: Cause,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The object does not exist, or its whole kind does not.
    Absent,
    Forbidden,
    /// Someone else wrote first.
    Conflict,
    Other,
}

impl Cause {
    /// Whether the API said no, as opposed to failing.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Absent | Self::Forbidden)
    }
}

impl ApiError {
    pub(super) fn new(verb: &str, kind: &Kind, error: &kube::Error) -> Self {
        let (cause, why) = match error {
            kube::Error::Api(status) => match status.code {
                401 => (Cause::Other, "the API server rejects our credentials (401 Unauthorized)".into()),
                403 => (Cause::Forbidden, format!("it is forbidden; grant the permission to {verb} them")),
                404 if matches!(verb, "list" | "watch") => (Cause::Absent, "the CRD is not installed".into()),
                404 => (Cause::Absent, "not found".into()),
                409 => (Cause::Conflict, "it was changed meanwhile".into()),
                _ => (Cause::Other, text(error)),
            },
            _ => (Cause::Other, text(error)),
        };
        Self { cause, ..Self::other(verb, kind, &why) }
    }

    pub(super) fn other(verb: &str, kind: &Kind, why: &str) -> Self {
        Self { cause: Cause::Other, message: format!("cannot {verb} {kind}: {why}") }
    }
}

/// Returns the innermost cause. What the API or a parser says about an object is left out, since it can quote it.
pub(super) fn text(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("the API server answered {} {}", status.code, printable(&status.reason)),
        kube::Error::SerdeError(_) => "the answer is not what Kubernetes sends".into(),
        kube::Error::Auth(_) => "its user's token, token file or credential plugin does not work".into(),
        _ => {
            let chain = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
            printable(&chain.last().map(ToString::to_string).unwrap_or_default())
        }
    }
}
