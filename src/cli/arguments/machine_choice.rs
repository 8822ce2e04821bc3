//! The flags by which `render` and `explain` choose one machine of a fleet.

use std::collections::BTreeSet;

use crate::cli::console::CommandError;
use crate::document::nearest;
use crate::document::text::printable;
use crate::fleet::{Fleet, RenderedConfig};
use crate::pointer::edit::Pointer;
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};
use crate::source::fleet::InvalidFleet;

pub const HOST_NEEDS_A_FLEET: &str =
    "--host is for a directory that has a fleet.yaml; for manifests, pass --pool and --hostname";

pub struct MachineChoice {
    /// The inventory must have a row of this name.
    name: Option<String>,
    pub pool: Option<String>,
    pub hosts: Vec<HostId>,
}

impl MachineChoice {
    /// What the flags leave open is taken from the pointer.
    pub fn new(
        name: Option<String>,
        pool: Option<String>,
        mut hosts: Vec<HostId>,
        pointer: Option<&Pointer>,
    ) -> Result<Self, CommandError> {
        hosts.extend(name.iter().flat_map(|name| HostId::new(HostKind::Hostname, name)));
        let known: BTreeSet<_> = pool.iter().cloned().collect();
        let entry = pointer.and_then(|pointer| pointer.server_entry(&known)).filter(|_| hosts.is_empty());
        let pool = pool.or(entry.and_then(|entry| entry.named_pool()).map(str::to_owned));
        hosts.extend(entry.iter().flat_map(|entry| entry.hosts()));
        if pool.is_none() && hosts.is_empty() {
            return Err(CommandError::Usage("name a machine with --host, or a pool with --pool".into()));
        }
        Ok(Self { name, pool, hosts })
    }

    pub fn place<'a>(&self, fleet: &'a Fleet) -> Result<RenderedConfig<'a>, Refusal> {
        if let Some(name) = self.name.as_ref().filter(|name| fleet.inventory.named(name).is_none()) {
            let meant = nearest(name, fleet.inventory.hosts.iter().map(|host| &*host.name));
            let hint = meant.map_or(String::new(), |meant| format!("; did you mean {meant}?"));
            return Err(Reason::UnknownHost.because(format!("the inventory has no host {}{hint}", printable(name))));
        }
        fleet.place(self.pool.as_deref(), &self.hosts)
    }
}

impl From<InvalidFleet> for CommandError {
    fn from(invalid: InvalidFleet) -> Self {
        Self::Findings(invalid.0)
    }
}
