//! Whether the system behind a BMC is the row's machine.

use super::BmcError;
use super::error::quoted;
use crate::fleet::BmcTarget;
use crate::resource::{HostId, HostKind};

/// A message names this many of the system's identities.
const MOST_SHOWN: usize = 4;

/// This gathers what a BMC says of its system.
pub struct Evidence<'a> {
    target: &'a BmcTarget,
    reported: Vec<HostId>,
}

impl<'a> Evidence<'a> {
    pub fn new(target: &'a BmcTarget) -> Self {
        Self { target, reported: Vec::new() }
    }

    /// What is absent, malformed or a placeholder proves nothing.
    pub fn add(&mut self, kind: HostKind, text: Option<&str>) {
        let identity = text.and_then(|text| HostId::new(kind, text).ok());
        self.reported.extend(identity.filter(|new| !new.is_placeholder() && !self.reported.contains(new)));
    }

    pub fn has(&self, kind: HostKind) -> bool {
        self.reported.iter().any(|identity| identity.kind == kind)
    }

    pub fn row_has(&self, kind: HostKind) -> bool {
        self.own().iter().any(|identity| identity.kind == kind)
    }

    pub fn names_the_row(&self) -> bool {
        self.reported.iter().any(|identity| self.is_own(identity))
    }

    /// Fails if the system has an identity of another row, even beside one of this row, as when a card has moved.
    pub fn refuse_another_row(&self) -> Result<(), BmcError> {
        let BmcTarget { name, address, inventory, .. } = self.target;
        for identity in self.reported.iter().filter(|identity| !self.is_own(identity)) {
            if let Ok(Some(other)) = inventory.find(std::slice::from_ref(identity)) {
                return Err(BmcError::new(format!(
                    "{} is the BMC of another machine, {}, and not of {name}: its system has {identity}; correct the row",
                    address.endpoint(),
                    other.name
                )));
            }
        }
        Ok(())
    }

    pub fn require_the_row(&self) -> Result<(), BmcError> {
        self.refuse_another_row()?;
        if self.names_the_row() {
            return Ok(());
        }
        let endpoint = self.target.address.endpoint();
        let name = &self.target.name;
        let mut reported: Vec<_> = self.reported.iter().collect();
        reported.sort_by_key(|identity| !self.row_has(identity.kind));
        let shown: Vec<_> = reported.iter().take(MOST_SHOWN).map(ToString::to_string).collect();
        let shown = quoted(&shown.join(" "), self.target);
        let own = self.own().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        Err(BmcError::new(match reported.first() {
            Some(first) if self.row_has(first.kind) => format!(
                "{endpoint} seems to be the BMC of another machine: its system has {shown}, and {name} has {own}; \
                 correct the row, or add one of the system's identities to it"
            ),
            Some(_) => format!(
                "{endpoint} may be the BMC of another machine: it shows only {shown}, and {name} has {own}; \
                 add one of the system's identities to the row"
            ),
            None => {
                format!("{endpoint} may be the BMC of another machine than {name}: it shows no MAC, serial or UUID")
            }
        }))
    }

    fn own(&self) -> &[HostId] {
        self.target.inventory.named(&self.target.name).map_or(&[], |host| &host.identities)
    }

    fn is_own(&self, identity: &HostId) -> bool {
        self.own().iter().any(|own| own.is_same_hardware(identity))
    }
}
