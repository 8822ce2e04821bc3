//! What a source hands to the server.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::Fleet;
use crate::pki::Profile;
use crate::refusal::Refusal;
use crate::render::{HostIndex, PoolInput};
use crate::resource::Provisioning;
use crate::telemetry::Problem;

#[derive(Clone, Default, PartialEq)]
pub struct SourceState {
    /// Absent until the source has been read once.
    pub inputs: Option<Inputs>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, PartialEq)]
pub struct Inputs {
    pub pools: BTreeMap<String, Result<PoolInput, Refusal>>,
    /// A fleet has pools and hosts of its own, in place of `pools` and `hosts`.
    pub fleet: Option<Arc<Fleet>>,
    /// The answer for any other pool, where that is not simply "unknown".
    pub other_pools: Option<Refusal>,
    pub hosts: Arc<HostIndex>,
    /// Why `hosts` may be incomplete.
    pub hosts_unavailable: Option<Refusal>,
    pub provisioning: Option<Provisioning>,
    /// The TLS profile that the source asks for. It counts when no flag gives one.
    pub tls_profile: Option<Profile>,
    /// Whether a pool that breaks goes on serving what it had.
    pub keep_last_good: bool,
}

impl Inputs {
    pub fn of_pools(pools: BTreeMap<String, Result<PoolInput, Refusal>>) -> Self {
        Self {
            pools,
            fleet: None,
            other_pools: None,
            hosts: Arc::default(),
            hosts_unavailable: None,
            provisioning: None,
            tls_profile: None,
            keep_last_good: false,
        }
    }
}
