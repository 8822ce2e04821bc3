//! The operator's leave to erase one disk of one machine, once.

use serde::{Deserialize, Serialize};

use super::credential::Serial;
use super::record::{Contact, Record};
use super::{Millis, State, Subject};
use crate::document::Text;
use crate::fleet::Host;
use crate::resource::{HostId, HostKind};

/// A machine that restarts in mid-installation gets the installer again, but it must not do so for ever.
const MOST_ATTEMPTS: u32 = 5;

/// An arming holds what the operator confirmed, and is void for a row that says anything else.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arming {
    pub time: Millis,
    identities: Vec<HostId>,
    disk: Text,
    attempts: u32,
}

impl Arming {
    pub fn holds_for(&self, host: &Host) -> bool {
        self.holds_for_row(&host.identities, host.install_disk.as_ref())
    }

    fn holds_for_row(&self, identities: &[HostId], disk: Option<&Text>) -> bool {
        disk == Some(&self.disk)
            && identities.iter().all(|identity| self.identities.contains(identity))
            && self.identities.iter().all(|identity| identities.contains(identity))
    }

    /// Firmware repeats serial numbers and UUIDs across machines, so one match does not outweigh a mismatch.
    fn is_for_requester(&self, named: &[HostId]) -> bool {
        let mut matched = false;
        for kind in [HostKind::Mac, HostKind::Uuid, HostKind::Serial] {
            let mut given = named.iter().filter(|identity| identity.kind == kind).peekable();
            if given.peek().is_some() && self.identities.iter().any(|identity| identity.kind == kind) {
                if !given.any(|identity| self.identities.contains(identity)) {
                    return false;
                }
                matched = true;
            }
        }
        matched
    }
}

impl Record {
    /// Arming a machine again changes nothing, so that an installation under way is not followed by a second.
    pub fn arm(&mut self, host: &Host, time: Millis) {
        let Some(disk) = &host.install_disk else { return };
        if self.arming.as_ref().is_some_and(|arming| arming.holds_for(host) && arming.attempts < MOST_ATTEMPTS) {
            return;
        }
        self.arming = Some(Arming { time, identities: host.identities.to_vec(), disk: disk.clone(), attempts: 0 });
        self.installer = None;
        self.remember(time, None, format!("armed to erase {disk}"));
    }

    /// Returns whether it was armed.
    pub fn disarm(&mut self, why: &str, time: Millis) -> bool {
        let was_armed = self.arming.take().is_some();
        if was_armed {
            self.remember(time, None, format!("disarmed: {why}"));
        }
        was_armed
    }

    /// Whether an installer has been handed out, and has not reported.
    pub fn is_installing(&self) -> bool {
        self.installer.is_some()
    }

    /// Whether the row is still the one that was armed, and the request comes from that very machine.
    pub(super) fn may_install(&self, row: &Subject, disk: &Text, named: &[HostId]) -> bool {
        self.arming.as_ref().is_some_and(|arming| {
            arming.holds_for_row(&row.identities, Some(disk))
                && arming.is_for_requester(named)
                && arming.attempts < MOST_ATTEMPTS
        })
    }

    pub(super) fn begin_installation(&mut self, serial: Serial, contact: Contact) {
        let Some(arming) = &mut self.arming else { return };
        arming.attempts += 1;
        let detail = match arming.attempts {
            1 => format!("installing to {}", arming.disk),
            attempt => format!("installing to {}, attempt {attempt} of {MOST_ATTEMPTS}", arming.disk),
        };
        (self.installer, self.oldest_check_in) = (Some(serial), serial);
        self.advance(State::Booting, detail, contact);
        self.seen(contact);
    }

    /// The installer's report may have been lost, and a disk that is in use must not stay armed.
    pub(super) fn disarm_if_installed(&mut self, time: Millis) {
        if let Some(installer) = self.installer.take() {
            self.installer_reported = Some(installer);
            self.disarm("the installed system has booted", time);
        }
    }

    pub(super) fn give_up_installing(&mut self, contact: Contact) -> bool {
        let is_spent = self.arming.take_if(|arming| arming.attempts >= MOST_ATTEMPTS).is_some();
        if is_spent {
            let detail = format!("the installer was started {MOST_ATTEMPTS} times and never reported");
            self.finish(State::Failed, detail, contact);
        }
        is_spent
    }
}
