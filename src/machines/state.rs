//! The states of a machine.

use serde::{Deserialize, Serialize};

/// Where a machine stands.
///
/// `discovered` and `overdue` are never stored, since they follow from the inventory and the clock.
#[derive(
    Debug,
    Default,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Expected,
    Discovered,
    Booting,
    Installed,
    Configured,
    Ready,
    Failed,
    Overdue,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Expected,
        Self::Discovered,
        Self::Booting,
        Self::Installed,
        Self::Configured,
        Self::Ready,
        Self::Failed,
        Self::Overdue,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Expected => "expected",
            Self::Discovered => "discovered",
            Self::Booting => "booting",
            Self::Installed => "installed",
            Self::Configured => "configured",
            Self::Ready => "ready",
            Self::Failed => "failed",
            Self::Overdue => "overdue",
        }
    }
}
