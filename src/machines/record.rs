//! One machine's record.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::arming::Arming;
use super::credential::Serial;
use super::event::Contact;
use super::history::{History, HistoryEntry};
use super::identity::includes;
use super::inspection::Inspection;
use super::{BootedImage, Millis, State};
use crate::document::Text;
use crate::resource::{HostId, HostKind};

const MOST_ALIASES: usize = 12;

/// Its JSON is part of the database's format. A field that the first release lacked has a default.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// This is a row's name, or else an identity such as `mac=52:54:00:00:00:01`, which no row can be named.
    pub name: Text,
    pub identities: Vec<HostId>,
    /// The hardware has these identities too, though its row does not list them. The latest comes last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<HostId>,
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
    /// The hardware is known to have a system on its disk. Only `machines forget` undoes that.
    #[serde(default)]
    pub installed: bool,
    /// Its name has passed to other hardware, and it has not been seen since, so it is not listed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// This is the name of the config that the machine got.
    pub config: Option<Text>,
    /// These are the digests of the stored outlines of that config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outlines: Vec<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<BootedImage>,
    /// The machine would get another config or image today.
    pub outdated: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated_because: Vec<String>,
    /// A check-in with an older credential comes from an earlier installation.
    pub oldest_check_in: Serial,
    pub checked_in: Option<Serial>,
    pub arming: Option<Arming>,
    /// This is why the last arming ended, if neither an operator nor an installer ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lapse: Option<String>,
    /// This is the one installer whose report counts.
    pub installer: Option<Serial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub installer_image: Option<BootedImage>,
    pub installer_reported: Option<Serial>,
    /// A failure with an older credential comes from an earlier boot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_failure: Option<Serial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inspection: Option<Inspection>,
    /// This names the note that holds the machine's last report of its hardware.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Serial>,
    /// This counts the writes. The first release did not, so its records have 0.
    #[serde(default)]
    pub revision: u64,
    #[serde(skip)]
    pub history: History,
}

/// The progress is that part of a record which an installation changes before it has written anything.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    state: State,
    since: Option<Millis>,
    detail: Option<String>,
    due: Option<Millis>,
    oldest_check_in: Serial,
}

/// A row's name is a hostname, so its case does not matter. That of a serial number does.
pub(super) fn key_of(name: &str) -> String {
    if name.contains('=') { name.to_owned() } else { name.to_ascii_lowercase() }
}

impl Record {
    pub(super) fn is_overdue(&self, now: Millis) -> bool {
        self.due.is_some_and(|due| now >= due)
    }

    pub(super) fn is_named_by_identity(&self) -> bool {
        self.name.contains('=')
    }

    /// Returns the time by which the record is ranked for eviction. One that protects a disk is never evicted.
    pub(super) fn evictable_since(&self) -> Option<Millis> {
        self.last_seen.filter(|_| self.is_named_by_identity() && !self.installed)
    }

    pub(super) fn all_identities(&self) -> Vec<HostId> {
        [&self.identities[..], &self.aliases].concat()
    }

    pub(super) fn add_alias(&mut self, alias: &HostId) {
        if alias.kind == HostKind::Hostname || alias.is_placeholder() || includes(&self.identities, alias) {
            return;
        }
        self.aliases.retain(|known| !known.is_same_hardware(alias));
        self.aliases.push(alias.clone());
        self.aliases.drain(..self.aliases.len().saturating_sub(MOST_ALIASES));
    }

    /// The first release kept no flag for an installed machine, but left these traces.
    pub(super) fn upgraded(mut self) -> Self {
        if self.revision == 0 && !self.is_named_by_identity() {
            self.installed = self.installer_reported.is_some() || self.history.mentions("sent on to its disk");
        }
        self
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
        self.settle(state, detail.clone(), contact.time);
        self.remember(contact.time, Some(contact.address), detail);
    }

    /// As `finish`, without an entry in the history.
    pub(super) fn settle(&mut self, state: State, detail: String, time: Millis) {
        self.state = state;
        self.since = Some(time);
        self.due = None;
        self.detail = Some(detail);
    }

    pub(super) fn remember(&mut self, time: Millis, address: Option<IpAddr>, detail: String) {
        self.history.add(HistoryEntry { time, state: self.state, detail, address, count: 1, by: None });
    }

    /// Puts the operator's name on what has just been remembered.
    pub(super) fn sign(&mut self, operator: Option<&str>) {
        if let Some(operator) = operator {
            self.history.sign(operator);
        }
    }

    pub(super) fn seen(&mut self, contact: Contact) {
        self.last_seen = Some(contact.time);
        self.address = Some(contact.address);
        self.replaced = false;
        self.since.get_or_insert(contact.time);
    }

    pub(super) fn set_config(&mut self, config: Option<Text>) {
        if self.config != config {
            self.outlines.clear();
        }
        self.config = config;
    }

    pub(super) fn progress(&self) -> Progress {
        Progress {
            state: self.state,
            since: self.since,
            detail: self.detail.clone(),
            due: self.due,
            oldest_check_in: self.oldest_check_in,
        }
    }

    pub(super) fn go_back_to(&mut self, progress: Progress) {
        self.state = progress.state;
        self.since = progress.since;
        self.detail = progress.detail;
        self.due = progress.due;
        self.oldest_check_in = progress.oldest_check_in;
    }
}
