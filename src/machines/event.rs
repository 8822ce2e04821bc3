//! A machine's requests, and how each changes its record.

use std::net::IpAddr;

use super::credential::Serial;
use super::identity::Doubt;
use super::record::Record;
use super::{BootPlan, BootRequest, BootedImage, MachineIdentity, Millis, State};
use crate::document::Text;

/// A boot event is a request that says something about a machine.
#[derive(Debug, Clone)]
pub struct BootEvent {
    pub identity: MachineIdentity,
    pub step: BootStep,
    pub contact: Contact,
}

/// The time and the origin of a request.
#[derive(Debug, Clone, Copy)]
pub struct Contact {
    pub time: Millis,
    pub address: IpAddr,
    /// A step that follows this one must come by then.
    pub due: Millis,
    /// This serial is newer than every one that this server had given out before.
    pub serial: Serial,
}

#[derive(Debug, Clone)]
pub enum BootStep {
    /// It got a boot script that runs this image from memory.
    Live(Option<BootedImage>),
    /// It got a boot script that loads an installer.
    Installer,
    /// It got a boot script that loads an inspector.
    Inspector,
    /// It got a boot script that sends it on to its disk, for this reason.
    Disk(Text),
    /// It was told to ask again, for this reason.
    Waiting(String),
    /// Ignition has the whole config, with a check-in of this serial if it has one.
    Configured { config: Text, check_in: Option<Serial>, remark: Option<Text> },
    /// A refusal ended its boot.
    Refused(String),
    /// It was turned away before anything showed that it is the machine that it names.
    TurnedAway { why: String, for_good: bool },
}

impl BootEvent {
    pub(super) fn of_script(request: &BootRequest, plan: &BootPlan, contact: Contact) -> Self {
        let step = match plan {
            BootPlan::Disk(refusal) => BootStep::Disk(refusal.detail.clone()),
            BootPlan::Wait(refusal) => BootStep::Waiting(refusal.detail.to_string()),
            BootPlan::Live => BootStep::Live(request.image.clone().ok()),
            BootPlan::Install { .. } => BootStep::Installer,
            BootPlan::Inspect => BootStep::Inspector,
        };
        Self { identity: request.identity.clone(), step, contact }
    }

    /// The boot port never runs a machine with an install disk from memory, so its Ignition runs from that disk.
    pub(super) fn shows_an_installed_system(&self) -> bool {
        let has_install_disk = self.identity.row.as_ref().is_some_and(|row| row.has_install_disk);
        let is_trusted = self.identity.doubt != Some(Doubt::OnlyAHostname);
        has_install_disk && is_trusted && matches!(self.step, BootStep::Disk(_) | BootStep::Configured { .. })
    }

    /// Returns one line for the history of a machine that this request may not have come from.
    pub(super) fn summary(&self) -> String {
        match &self.step {
            BootStep::Live(_) | BootStep::Installer => "fetched its boot script".into(),
            BootStep::Inspector => "booting to report its hardware".into(),
            BootStep::Disk(why) => format!("sent on to its disk: {why}"),
            BootStep::Waiting(why) | BootStep::TurnedAway { why, for_good: false } => format!("told to wait: {why}"),
            BootStep::Refused(why) | BootStep::TurnedAway { why, for_good: true } => {
                format!("a refusal ended its boot: {why}")
            }
            BootStep::Configured { remark: None, .. } => "Ignition downloaded its config".into(),
            BootStep::Configured { remark: Some(remark), .. } => format!("Ignition downloaded its config; {remark}"),
        }
    }
}

impl Record {
    pub(super) fn observe(&mut self, event: &BootEvent, is_listed: bool) {
        let contact = event.contact;
        let summary = event.summary();
        self.installed |= event.shows_an_installed_system();
        match &event.step {
            // Anyone can name a MAC, so that is not enough to spoil the record of a machine that is done.
            BootStep::TurnedAway { why, .. } if self.is_done() => {
                return self.remember(contact.time, Some(contact.address), format!("a request in its name: {why}"));
            }
            // Nor is a request that was turned down because it may be another machine's.
            BootStep::Disk(_) | BootStep::Waiting(_) if event.identity.doubt.is_some() && is_listed => {
                return self.remember(contact.time, Some(contact.address), summary);
            }
            BootStep::Live(image) => {
                self.oldest_check_in = contact.serial;
                self.oldest_failure = Some(contact.serial);
                self.image = image.clone();
                self.advance(State::Booting, summary, contact);
            }
            BootStep::Installer => {
                self.keep_progress_for_a_cancel();
                self.oldest_failure = Some(contact.serial);
                self.advance(State::Booting, summary, contact);
            }
            BootStep::Inspector => self.remember(contact.time, Some(contact.address), summary),
            BootStep::Disk(_) => self.boot_from_disk(summary, is_listed, contact),
            BootStep::Waiting(_) | BootStep::TurnedAway { for_good: false, .. } => {
                self.wait(summary, is_listed, contact);
            }
            BootStep::Refused(_) | BootStep::TurnedAway { for_good: true, .. } => {
                self.finish(State::Failed, summary, contact);
            }
            BootStep::Configured { check_in: Some(serial), .. } if self.has_overtaken(*serial, contact) => return,
            BootStep::Configured { config, check_in, .. } => {
                self.note_running_system(contact.time);
                self.set_config(Some(config.clone()));
                self.oldest_check_in = check_in.unwrap_or(contact.serial);
                self.advance(State::Configured, summary, contact);
                if check_in.is_none() {
                    self.due = None;
                }
            }
        }
        if let Some(doubt) = event.identity.doubt_text() {
            self.remember(contact.time, Some(contact.address), doubt);
        }
        self.seen(contact);
    }

    /// Takes from an event what later steps have not made untrue.
    pub(super) fn observe_late(&mut self, event: &BootEvent) {
        self.installed |= event.shows_an_installed_system();
        match &event.step {
            BootStep::Configured { .. } => return,
            BootStep::Live(image) => self.image = image.clone(),
            _ => {}
        }
        self.remember(event.contact.time, Some(event.contact.address), event.summary());
    }

    /// A download is observed only after its last byte has left, so the machine's next request can overtake it. A
    /// serial beyond all that this server has given out is no such request, but was left by another server's clock.
    fn has_overtaken(&self, download: Serial, contact: Contact) -> bool {
        self.checked_in == Some(download) || (download < self.oldest_check_in && self.oldest_check_in < contact.serial)
    }

    fn is_done(&self) -> bool {
        self.state == State::Ready || (self.state == State::Configured && self.due.is_none())
    }

    fn boot_from_disk(&mut self, summary: String, is_listed: bool, contact: Contact) {
        if self.give_up_installing(contact) {
            return;
        }
        if self.state == State::Expected && is_listed {
            // It may have been running for years, so no deadline starts.
            return self.finish(State::Booting, summary, contact);
        }
        if self.state == State::Expected {
            self.detail = Some(summary.clone());
        }
        self.remember(contact.time, Some(contact.address), summary);
    }

    /// Asking again is no step, so it does not put the deadline off.
    fn wait(&mut self, summary: String, is_listed: bool, contact: Contact) {
        self.keep_progress_for_a_cancel();
        if !is_listed || (self.state == State::Booting && self.due.is_some()) {
            self.detail = Some(summary.clone());
            self.remember(contact.time, Some(contact.address), summary);
        } else {
            self.advance(State::Booting, summary, contact);
        }
    }
}
