//! What a machine says of itself: an installer's result, a failure of Ignition, or a check-in after the first boot.

use super::State;
use super::credential::{Credential, Purpose, Serial};
use super::event::Contact;
use super::record::Record;

#[derive(Debug, Clone)]
pub struct Report {
    pub credential: Credential,
    pub succeeded: bool,
    /// These are the failed units, or the last words of the installer or of Ignition. The text is short, printable and
    /// free of secrets.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipt {
    Recorded,
    /// This credential has reported before. The answer may have been lost, so that is no fault.
    Repeated,
    /// A later installation has begun, or the record is gone.
    Superseded,
}

impl Record {
    pub(super) fn receive(&mut self, report: &Report, contact: Contact) -> Receipt {
        let receipt = match report.credential.purpose {
            Purpose::CheckIn => self.check_in(report, contact),
            Purpose::Install => self.end_installation(report, contact),
            Purpose::Failure => self.note_failure(report, contact),
            Purpose::Inspect => Receipt::Superseded,
        };
        if receipt == Receipt::Recorded {
            self.seen(contact);
        }
        receipt
    }

    /// A credential newer than the record is good: the download may have gone unrecorded, as on a full disk.
    fn check_in(&mut self, report: &Report, contact: Contact) -> Receipt {
        let serial = report.credential.serial;
        if serial < self.oldest_check_in {
            return Receipt::Superseded;
        }
        if self.checked_in == Some(serial) {
            return Receipt::Repeated;
        }
        self.note_running_system(contact.time);
        if serial > self.oldest_check_in {
            let download = Contact { time: contact.time.min(serial / 1000), ..contact };
            self.advance(State::Configured, "downloaded its config".into(), download);
        }
        self.oldest_check_in = serial;
        self.checked_in = Some(serial);
        self.set_config(report.credential.config.clone());
        if report.succeeded {
            self.finish(State::Ready, "checked in, with no failed unit".into(), contact);
        } else {
            self.finish(State::Failed, with_detail("failed units", &report.detail), contact);
        }
        Receipt::Recorded
    }

    pub(super) fn has_checked_in_since(&self, serial: Serial) -> bool {
        self.checked_in.is_some_and(|check_in| check_in > serial)
    }

    /// A first boot can fail, be restarted and fail in another way, so the credential serves until a check-in.
    fn note_failure(&mut self, report: &Report, contact: Contact) -> Receipt {
        let serial = report.credential.serial;
        if serial < self.oldest_failure.unwrap_or(0) || self.has_checked_in_since(serial) {
            return Receipt::Superseded;
        }
        let detail = report.detail.clone();
        let is_of_an_installer = self.installer.is_some() && !self.is_erasing();
        if is_of_an_installer && self.arming.is_some() {
            self.refuse_installation(&detail, contact);
        } else if is_of_an_installer || self.state == State::Failed {
            // The installation was cancelled, or the record has the server's own refusal, which says more.
            self.remember(contact.time, Some(contact.address), detail);
        } else {
            self.note_running_system(contact.time);
            self.finish(State::Failed, detail, contact);
        }
        Receipt::Recorded
    }

    /// An installer that was cancelled too late has written the disk all the same, so its report counts.
    fn end_installation(&mut self, report: &Report, contact: Contact) -> Receipt {
        let serial = Some(report.credential.serial);
        if self.installer_reported == serial {
            return Receipt::Repeated;
        }
        if self.installer != serial {
            return Receipt::Superseded;
        }
        self.arming = None;
        self.lapse = None;
        self.installer = None;
        self.installer_reported = serial;
        self.installed = true;
        self.image = self.installer_image.take().filter(|_| report.succeeded);
        self.set_config(None);
        if report.succeeded {
            self.advance(State::Installed, "the installer succeeded".into(), contact);
        } else {
            self.finish(State::Failed, with_detail("the installer failed", &report.detail), contact);
        }
        Receipt::Recorded
    }
}

fn with_detail(what: &str, detail: &str) -> String {
    if detail.is_empty() { what.to_owned() } else { format!("{what}: {detail}") }
}
