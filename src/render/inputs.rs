//! What a source hands to the builder.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::HostIndex;
use crate::document::Text;
use crate::refusal::Refusal;
use crate::resource::{ControllerConfig, Provisioning};

#[derive(Clone, Default, PartialEq)]
pub struct SourceState {
    /// Absent until the source has been read once.
    pub inputs: Option<Inputs>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, PartialEq)]
pub struct Inputs {
    pub pools: BTreeMap<String, Result<PoolInput, Refusal>>,
    /// The answer for any other pool, where that is not simply "unknown".
    pub other_pools: Option<Refusal>,
    pub hosts: Arc<HostIndex>,
    /// Why `hosts` may be incomplete.
    pub hosts_unavailable: Option<Refusal>,
    pub provisioning: Option<Provisioning>,
    /// Whether a pool that breaks goes on serving what it had.
    pub keep_last_good: bool,
}

impl Inputs {
    pub fn of_pools(pools: BTreeMap<String, Result<PoolInput, Refusal>>) -> Self {
        Self {
            pools,
            other_pools: None,
            hosts: Arc::default(),
            hosts_unavailable: None,
            provisioning: None,
            keep_last_good: false,
        }
    }
}

/// Everything that one pool's responses depend on. Equal inputs give equal bytes.
#[derive(Clone, PartialEq)]
pub struct PoolInput {
    /// The rendered MachineConfig's name.
    pub name: String,
    /// Why it is the one served.
    pub why: &'static str,
    /// The whole object as JSON.
    pub machine_config: Text,
    pub layered_image: Option<String>,
    pub additions: Arc<Additions>,
}

/// What the server adds to every pool. It has no `Debug`: the kubeconfig is a credential.
#[derive(Clone, Default, PartialEq)]
pub struct Additions {
    pub controller: ControllerConfig,
    pub kubeconfig: Option<Vec<u8>>,
    /// By registry host.
    pub registry_certificates: Vec<(String, Vec<u8>)>,
}

/// Something about the source that an operator should know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// A kind or a part of the source, from a fixed set.
    pub part: &'static str,
    pub message: String,
    pub impact: Impact,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Impact {
    /// An optional feature is off.
    Optional,
    /// What is served may be out of date.
    Stale,
    /// No node can boot.
    Blocking,
}

impl Impact {
    pub const ALL: [Self; 3] = [Self::Optional, Self::Stale, Self::Blocking];

    pub fn as_str(self) -> &'static str {
        ["optional", "stale", "blocking"][self as usize]
    }
}

impl Problem {
    pub fn optional(part: &'static str, message: impl Into<String>) -> Self {
        Self { part, message: message.into(), impact: Impact::Optional }
    }

    pub fn stale(part: &'static str, message: impl Into<String>) -> Self {
        Self { part, message: message.into(), impact: Impact::Stale }
    }

    pub fn blocking(part: &'static str, message: impl Into<String>) -> Self {
        Self { part, message: message.into(), impact: Impact::Blocking }
    }
}
