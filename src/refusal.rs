//! Why a request is not served. One reason stands in the response, the log and the metrics.

use std::fmt;
use std::sync::Arc;

macro_rules! reasons {
    ($($name:ident = $code:literal,)*) => {
        /// Ignition retries every 5xx and dies on every 4xx, so a reason that can pass is a 5xx.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
        pub enum Reason {
            $($name,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Self::$name,)*];

            pub fn code(self) -> u16 {
                match self {
                    $(Self::$name => $code,)*
                }
            }

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

reasons! {
    UnsupportedSpec = 400,
    MalformedHost = 400,
    MalformedReport = 400,
    ReportCredentialInvalid = 401,
    TokenMissing = 401,
    TokenInvalid = 401,
    TokenExpired = 401,
    TokenEnded = 401,
    AddressNotAllowed = 403,
    TokenForOtherPool = 403,
    TokenForOtherHost = 403,
    HostTokenRequired = 403,
    NotFound = 404,
    UnknownPool = 404,
    MethodNotAllowed = 405,
    ReportIncomplete = 408,
    ReportSuperseded = 409,
    HardwareRefused = 409,
    ReportTooLarge = 413,
    TooManyReports = 429,
    InvalidConfig = 500,
    PathClash = 500,
    InvalidHostConfig = 500,
    InternalError = 500,
    SpecTooOld = 501,
    NotSynced = 503,
    PoolNotYetKnown = 503,
    PoolNotRendered = 503,
    PoolNotInBootstrap = 503,
    RenderedConfigMissing = 503,
    ControllerConfigMissing = 503,
    CredentialsMissing = 503,
    HostConfigsUnavailable = 503,
    UnknownHost = 503,
    AmbiguousHost = 503,
    IdentityMismatch = 503,
    HostRequired = 503,
    WrongPool = 503,
    ProvisioningUnavailable = 503,
    ProxyHeaderMissing = 503,
    StateUnavailable = 503,
    NoSecureAddress = 503,
    NotArmed = 503,
    DiskNotYetThere = 503,
    ImageUnavailable = 503,
    UnknownKey = 511,
}

/// The detail says what to do, and never holds file contents, keys or tokens.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Refusal {
    pub reason: Reason,
    pub detail: Arc<str>,
}

impl Reason {
    pub fn because(self, detail: impl Into<Arc<str>>) -> Refusal {
        Refusal { reason: self, detail: detail.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", self.detail, self.reason.as_str())
    }
}

impl std::error::Error for Refusal {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_explains_every_reason_under_its_code() {
        let manual = include_str!("../docs/troubleshooting.md");
        for reason in Reason::ALL {
            assert!(manual.contains(&format!("| {} | `{}` |", reason.code(), reason.as_str())), "{reason:?}");
        }
    }
}
