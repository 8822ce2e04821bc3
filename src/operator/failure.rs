//! Why an operation has failed, in a form that crosses the API whole.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::auth::harmless;
use crate::document::Diagnostic;
use crate::machines::StoreError;
use crate::source::fleet::InvalidFleet;

/// The stable name of a kind of failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Cause {
    BadRequest,
    NoSelection,
    TokenMissing,
    TokenInvalid,
    RoleTooLow,
    NotFound,
    UnknownMachine,
    UnknownPool,
    UnknownColumn,
    NothingSelected,
    NoRollout,
    MethodNotAllowed,
    BodyIncomplete,
    NotInstallable,
    PlanChanged,
    Conflict,
    BodyTooLarge,
    TooManyRequests,
    InternalError,
    FleetInvalid,
    StateUnavailable,
    Busy,
    /// Only a client says this. It also stands for the reasons of later releases.
    #[serde(other)]
    NoAnswer,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    pub detail: String,
    /// These are the mistakes in the fleet's files, as `validate` prints them.
    pub findings: Vec<String>,
    /// This is the reply for the part that was done all the same.
    pub done: Option<Box<Value>>,
}

/// The body of every failure, as RFC 9457 has it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: String,
    title: String,
    status: u16,
    reason: Cause,
    detail: String,
    /// The mistakes in the fleet's files, as `validate` prints them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    findings: Vec<String>,
    /// What was done all the same, in the form of a success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    done: Option<Box<Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Cause {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { cause: self, detail: detail.into(), findings: Vec::new(), done: None }
    }

    pub fn status(self) -> hyper::StatusCode {
        use hyper::StatusCode as Status;
        match self {
            Self::BadRequest | Self::NoSelection => Status::BAD_REQUEST,
            Self::TokenMissing | Self::TokenInvalid => Status::UNAUTHORIZED,
            Self::RoleTooLow => Status::FORBIDDEN,
            Self::NotFound
            | Self::UnknownMachine
            | Self::UnknownPool
            | Self::UnknownColumn
            | Self::NothingSelected
            | Self::NoRollout => Status::NOT_FOUND,
            Self::MethodNotAllowed => Status::METHOD_NOT_ALLOWED,
            Self::BodyIncomplete => Status::REQUEST_TIMEOUT,
            Self::NotInstallable | Self::PlanChanged | Self::Conflict => Status::CONFLICT,
            Self::BodyTooLarge => Status::PAYLOAD_TOO_LARGE,
            Self::TooManyRequests => Status::TOO_MANY_REQUESTS,
            Self::InternalError => Status::INTERNAL_SERVER_ERROR,
            Self::FleetInvalid | Self::StateUnavailable | Self::Busy | Self::NoAnswer => Status::SERVICE_UNAVAILABLE,
        }
    }
}

impl Failure {
    /// Whether the same request may succeed later, as after a lock or a restart.
    pub fn may_pass(&self) -> bool {
        self.cause == Cause::TooManyRequests || self.cause.status() == hyper::StatusCode::SERVICE_UNAVAILABLE
    }

    /// serde quotes what it was sent, which may be anything.
    pub(super) fn of_request(error: serde_json::Error) -> Self {
        let words: Vec<_> = error.to_string().split(' ').take(50).map(harmless).collect();
        Cause::BadRequest.because(words.join(" "))
    }
}

impl Problem {
    pub fn new(failure: Failure, warnings: Vec<String>) -> Self {
        let Failure { cause, detail, findings, done } = failure;
        let title = cause.status().canonical_reason().unwrap_or_default().into();
        Self {
            kind: "about:blank".into(),
            title,
            status: cause.status().as_u16(),
            reason: cause,
            detail,
            findings,
            done,
            warnings,
        }
    }

    pub(super) fn into_parts(self) -> (Failure, Vec<String>) {
        (Failure { cause: self.reason, detail: self.detail, findings: self.findings, done: self.done }, self.warnings)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Cause::StateUnavailable.because(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Cause::InternalError.because(error.to_string())
    }
}

impl From<InvalidFleet> for Failure {
    fn from(InvalidFleet(findings): InvalidFleet) -> Self {
        let first = findings.iter().find(|finding| finding.is_error()).map(Diagnostic::one_line);
        Self {
            cause: Cause::FleetInvalid,
            detail: first.unwrap_or_default(),
            findings: findings.iter().map(Diagnostic::to_string).collect(),
            done: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::catalog::Schema;

    #[test]
    fn the_manual_explains_every_reason_under_its_status() {
        let manual = include_str!("../../docs/api.md");
        for name in Schema::of::<Cause>().own["enum"].as_array().unwrap() {
            let cause: Cause = serde_json::from_value(name.clone()).unwrap();
            let start = format!("| {} |", cause.status().as_u16());
            let is_its_row = |line: &str| line.starts_with(&start) && line.contains(&format!("`{cause:?}`"));
            assert!(cause == Cause::NoAnswer || manual.lines().any(is_its_row), "{cause:?}");
        }
    }
}
