//! Which machine is asking. Every route, and the record of its request, takes the one answer from here.

use crate::auth::harmless;
use crate::document::Text;
use crate::fleet::{Definition, FleetVersion, Host, Inventory};
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};

/// A machine is known by the first of these that it names.
const KINDS_BY_TRUST: [HostKind; 4] = [HostKind::Mac, HostKind::Uuid, HostKind::Serial, HostKind::Hostname];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// A hostname there comes from DHCP, where it may be left over from another machine.
    Boot,
    /// A hostname there was written into the machine's pointer.
    Config,
}

#[derive(Debug, Clone, Default)]
pub struct MachineIdentity {
    /// These are the request's identities that count, the most trusted first.
    pub named: Vec<HostId>,
    /// A machine that the inventory lacks has none.
    pub row: Option<Row>,
    pub doubt: Option<Doubt>,
}

/// This is what the inventory said of the machine when it asked.
#[derive(Debug, Clone)]
pub struct Row {
    pub name: Text,
    pub pool: Text,
    pub has_install_disk: bool,
    /// This is the row's spelling of an identity that the request used, which is thus known to be right.
    identity: HostId,
}

/// A reason to think that the machine may not be the one that it seems. Such a machine is never installed.
#[derive(Debug, Clone, PartialEq)]
pub enum Doubt {
    /// It gave the boot port nothing but a hostname.
    OnlyAHostname,
    /// Its serial number or UUID is not that of its row.
    Mismatch(String),
    /// It also gave an identity of the row with this name.
    AlsoNames(Text),
}

pub fn identify(inventory: &Inventory, given: &[HostId], channel: Channel) -> MachineIdentity {
    let mut named: Vec<_> = given.iter().filter(|identity| !identity.is_placeholder()).cloned().collect();
    let names_hardware = named.iter().any(|identity| identity.kind != HostKind::Hostname);
    if channel == Channel::Boot && names_hardware {
        named.retain(|identity| identity.kind != HostKind::Hostname);
    }
    named.sort_by_key(|identity| KINDS_BY_TRUST.iter().position(|kind| *kind == identity.kind));

    let host = row_of(inventory, &named);
    let doubt = match host {
        _ if channel == Channel::Boot && !names_hardware => Some(Doubt::OnlyAHostname),
        Some(host) => other_row(inventory, &named, host).or_else(|| mismatch(&named, host)),
        None => None,
    };
    MachineIdentity { row: host.map(|host| Row::of(host, &named)), named, doubt }
}

/// Returns the row of the most trusted identity that has one.
pub(super) fn row_of<'a>(inventory: &'a Inventory, named: &[HostId]) -> Option<&'a Host> {
    rows_of(inventory, named).next()
}

fn rows_of<'a>(inventory: &'a Inventory, named: &[HostId]) -> impl Iterator<Item = &'a Host> {
    named.iter().filter_map(|identity| inventory.find(std::slice::from_ref(identity)).ok().flatten())
}

/// Whether the two lists have a piece of hardware in common.
pub(super) fn overlap(one: &[HostId], other: &[HostId]) -> bool {
    one.iter().any(|identity| includes(other, identity))
}

pub(super) fn includes(list: &[HostId], wanted: &HostId) -> bool {
    list.iter().any(|identity| identity.is_same_hardware(wanted))
}

pub(super) fn of_kind(list: &[HostId], kind: HostKind) -> impl Iterator<Item = &HostId> {
    list.iter().filter(move |identity| identity.kind == kind && !identity.is_placeholder())
}

/// Whether both lists have identities of this kind, and none in common.
pub(super) fn differ_in(kind: HostKind, one: &[HostId], other: &[HostId]) -> bool {
    let both_have_one = of_kind(one, kind).next().is_some() && of_kind(other, kind).next().is_some();
    both_have_one && !of_kind(one, kind).any(|identity| includes(other, identity))
}

fn other_row(inventory: &Inventory, named: &[HostId], host: &Host) -> Option<Doubt> {
    rows_of(inventory, named).find(|other| other.name != host.name).map(|other| Doubt::AlsoNames(other.name.clone()))
}

/// Another MAC is no mismatch, since a row need not list every port.
fn mismatch(named: &[HostId], host: &Host) -> Option<Doubt> {
    let kind = [HostKind::Serial, HostKind::Uuid].into_iter().find(|kind| differ_in(*kind, named, &host.identities))?;
    let given = harmless(&of_kind(named, kind).next()?.value);
    let listed = of_kind(&host.identities, kind).next()?;
    Some(Doubt::Mismatch(format!("it reports {}={given}, and its row has {listed}", kind.as_str())))
}

impl Row {
    fn of(host: &Host, named: &[HostId]) -> Self {
        let used = host.identities.iter().find(|identity| includes(named, identity));
        Self {
            name: host.name.clone(),
            pool: host.pool.clone(),
            has_install_disk: host.install_disk.is_some(),
            identity: used.unwrap_or(&host.identities[0]).clone(),
        }
    }
}

impl MachineIdentity {
    pub fn host<'a>(&self, inventory: &'a Inventory) -> Option<&'a Host> {
        inventory.named(&self.row.as_ref()?.name)
    }

    pub fn pool<'a>(&'a self, definition: &'a Definition) -> Option<&'a Text> {
        match &self.row {
            Some(row) => Some(&row.pool),
            None => definition.default_pool.as_ref().filter(|_| !self.named.is_empty()),
        }
    }

    /// Returns the identity by which the machine's pointer and its credentials name it.
    pub fn primary(&self) -> Option<&HostId> {
        match &self.row {
            // A pointer claims no more than the request did.
            Some(_) if self.doubt == Some(Doubt::OnlyAHostname) => self.named.first(),
            Some(row) => Some(&row.identity),
            None => self.storable().next(),
        }
    }

    /// Returns the row's name, or else an identity such as `mac=52:54:00:00:00:01`.
    pub fn name(&self) -> String {
        match (&self.row, self.primary()) {
            (Some(row), _) => row.name.to_string(),
            (None, Some(identity)) => identity.to_string(),
            (None, None) => "this machine".into(),
        }
    }

    /// Returns the refusal for a machine that is in too much doubt to get any config.
    pub fn refusal(&self, definition: &Definition) -> Option<Refusal> {
        let doubt = self.doubt_text()?;
        match self.doubt.as_ref()? {
            Doubt::AlsoNames(_) => {
                Some(Reason::AmbiguousHost.because(format!("{doubt}; correct their rows in the inventory")))
            }
            Doubt::Mismatch(_) if definition.version != FleetVersion::V1alpha1 => {
                Some(Reason::IdentityMismatch.because(format!("{doubt}; if a card has moved, correct the row")))
            }
            Doubt::Mismatch(_) | Doubt::OnlyAHostname => None,
        }
    }

    pub fn doubt_text(&self) -> Option<String> {
        Some(match self.doubt.as_ref()? {
            Doubt::OnlyAHostname => "the request gives only a hostname, which comes from DHCP".into(),
            Doubt::Mismatch(how) => format!("the machine may not be {}: {how}", self.name()),
            Doubt::AlsoNames(other) => format!("the request names both {} and {other}", self.name()),
        })
    }

    /// A slip in a URL can put a token into an identity, and such a one must reach neither a record nor a credential.
    pub(super) fn storable(&self) -> impl Iterator<Item = &HostId> {
        self.named.iter().filter(|identity| harmless(&identity.value) == *identity.value)
    }
}
