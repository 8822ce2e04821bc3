//! One machine's record, and how each request of the machine changes it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::arming::Arming;
use super::credential::Serial;
use super::history::{History, HistoryEntry};
use super::{Millis, State, Subject};
use crate::document::Text;
use crate::resource::HostId;

/// This is a minute. A step that seems older than that comes from a clock that was set back, and counts.
const LONGEST_OVERTAKING: Serial = 60_000_000;

/// Its JSON is part of the database's format.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub name: Text,
    pub identities: Vec<HostId>,
    pub pool: Option<Text>,
    pub state: State,
    pub since: Option<Millis>,
    pub detail: Option<String>,
    /// The machine is overdue from then on. There is no such time when no further step is expected.
    pub due: Option<Millis>,
    /// The boot that is under way, or the last one, began then.
    pub first_contact: Option<Millis>,
    pub last_seen: Option<Millis>,
    pub address: Option<IpAddr>,
    /// This is the name of the config that the machine got.
    pub config: Option<Text>,
    /// The machine would get another config today.
    pub outdated: bool,
    /// A check-in with an older credential comes from an earlier installation.
    pub oldest_check_in: Serial,
    pub checked_in: Option<Serial>,
    pub arming: Option<Arming>,
    /// This is the one installer whose report counts.
    pub installer: Option<Serial>,
    pub installer_reported: Option<Serial>,
    #[serde(skip)]
    pub history: History,
}

/// The time and the origin of a request.
#[derive(Debug, Clone, Copy)]
pub struct Contact {
    pub time: Millis,
    pub address: IpAddr,
    /// A step that follows this one must come by then.
    pub due: Millis,
}

/// An observation is a request that says something about a machine.
#[derive(Debug, Clone)]
pub struct Observation {
    pub subject: Subject,
    pub sighting: Sighting,
}

#[derive(Debug, Clone)]
pub enum Sighting {
    /// It got a boot script that loads an image. Credentials older than the serial belong to an earlier boot.
    NetworkBoot(Serial),
    /// It got a boot script that sends it on to its disk.
    DiskBoot,
    /// It was told to ask again, for this reason.
    Waiting(String),
    /// Ignition has the whole config, with a check-in of this serial if it has one.
    Configured { config: Text, serial: Serial, checks_in: bool, remark: Option<Text> },
    /// A refusal ended its boot.
    Refused(String),
    /// It was turned away before anything showed that it is the machine that it names.
    TurnedAway { why: String, for_good: bool },
}

impl Record {
    pub fn is_overdue(&self, now: Millis) -> bool {
        self.due.is_some_and(|due| now >= due)
    }

    pub(super) fn observe(&mut self, sighting: &Sighting, listed: bool, contact: Contact) {
        match sighting {
            // Anyone can name a MAC, so that is not enough to spoil the record of a machine that is done.
            Sighting::TurnedAway { why, .. } if self.is_done() => {
                return self.remember(contact.time, Some(contact.address), format!("a request in its name: {why}"));
            }
            Sighting::NetworkBoot(serial) | Sighting::Configured { serial, .. } if self.is_past(*serial) => return,
            Sighting::NetworkBoot(serial) => {
                self.oldest_check_in = *serial;
                self.advance(State::Booting, "fetched its boot script".into(), contact);
            }
            Sighting::DiskBoot => self.boot_from_disk(contact),
            Sighting::Waiting(why) | Sighting::TurnedAway { why, for_good: false } => self.wait(why, listed, contact),
            Sighting::Refused(why) | Sighting::TurnedAway { why, for_good: true } => {
                self.finish(State::Failed, format!("a refusal ended its boot: {why}"), contact);
            }
            Sighting::Configured { config, serial, checks_in, remark } => {
                self.disarm_if_installed(contact.time);
                (self.config, self.oldest_check_in) = (Some(config.clone()), *serial);
                let remark = remark.as_ref().map(|remark| format!("; {remark}")).unwrap_or_default();
                self.advance(State::Configured, format!("Ignition downloaded its config{remark}"), contact);
                if !checks_in {
                    self.due = None;
                }
            }
        }
        self.seen(contact);
    }

    /// Enters a state from which a further step is expected.
    pub(super) fn advance(&mut self, state: State, detail: String, contact: Contact) {
        if self.due.is_none() || self.is_overdue(contact.time) {
            self.first_contact = Some(contact.time);
        }
        self.finish(state, detail, contact);
        self.due = Some(contact.due);
    }

    /// Enters a state in which the machine may stay for ever.
    pub(super) fn finish(&mut self, state: State, detail: String, contact: Contact) {
        (self.state, self.since, self.due) = (state, Some(contact.time), None);
        self.detail = Some(detail.clone());
        self.remember(contact.time, Some(contact.address), detail);
    }

    pub(super) fn remember(&mut self, time: Millis, address: Option<IpAddr>, detail: String) {
        self.history.add(HistoryEntry { time, state: self.state, detail, address, count: 1 });
    }

    pub(super) fn seen(&mut self, contact: Contact) {
        (self.last_seen, self.address) = (Some(contact.time), Some(contact.address));
        self.since.get_or_insert(contact.time);
    }

    /// A step is observed only after its last byte has left, so the machine's next request can overtake it.
    fn is_past(&self, serial: Serial) -> bool {
        self.checked_in == Some(serial)
            || (1..LONGEST_OVERTAKING).contains(&self.oldest_check_in.saturating_sub(serial))
    }

    fn is_done(&self) -> bool {
        self.state == State::Ready || (self.state == State::Configured && self.due.is_none())
    }

    fn boot_from_disk(&mut self, contact: Contact) {
        if self.give_up_installing(contact) {
            return;
        }
        let detail = match self.arming {
            Some(_) => "sent on to its disk though armed: its identities contradict its row, or /readyz shows a fault",
            None => "sent on to its disk, since it is not armed",
        };
        if self.state == State::Expected {
            // It may have been running for years, so no deadline starts.
            self.finish(State::Booting, detail.into(), contact);
        } else {
            self.remember(contact.time, Some(contact.address), detail.into());
        }
    }

    /// Asking again is no step, so it does not put the deadline off.
    fn wait(&mut self, why: &str, listed: bool, contact: Contact) {
        let detail = format!("told to wait: {why}");
        if !listed || (self.state == State::Booting && self.due.is_some()) {
            self.detail = Some(detail.clone());
            self.remember(contact.time, Some(contact.address), detail);
        } else {
            self.advance(State::Booting, detail, contact);
        }
    }

    /// Makes a discovered machine's record that of its new row.
    pub(super) fn adopted(mut self) -> Self {
        if self.state == State::Expected {
            (self.since, self.detail) = (None, None);
        }
        self
    }
}
