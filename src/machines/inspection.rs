//! A boot that only reports the machine's hardware.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::credential::Serial;
use super::event::Contact;
use super::record::Record;

/// A machine that cannot report must not be kept from its disk for ever.
const MOST_ATTEMPTS: u32 = 3;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Inspection {
    attempts: u32,
    /// This is the one inspector whose report counts.
    inspector: Option<Serial>,
}

impl Record {
    pub(super) fn is_to_be_inspected(&self) -> bool {
        self.inspection.as_ref().is_some_and(|inspection| inspection.attempts < MOST_ATTEMPTS)
    }

    pub(super) fn was_never_inspected(&self) -> bool {
        self.inspection.is_none() && self.hardware.is_none()
    }

    pub(super) fn order_inspection(&mut self, time: Millis) {
        self.inspection.get_or_insert_default().attempts = 0;
        self.remember(time, None, "its next network boot is to report its hardware".into());
    }

    /// An inspector that is under way may still report, since that does no harm.
    pub(super) fn cancel_inspection(&mut self, time: Millis) {
        self.inspection.get_or_insert_default().attempts = MOST_ATTEMPTS;
        self.remember(time, None, "its inspection is cancelled".into());
    }

    pub(super) fn hand_out_inspector(&mut self, contact: Contact) {
        let inspection = self.inspection.get_or_insert_default();
        inspection.attempts += 1;
        inspection.inspector = Some(contact.serial);
        let attempts = inspection.attempts;
        if attempts > 1 {
            let detail = format!("inspecting it, attempt {attempts} of {MOST_ATTEMPTS}");
            self.remember(contact.time, Some(contact.address), detail);
        }
        self.seen(contact);
    }

    /// Returns whether this inspector's report was the one that was awaited.
    pub(super) fn end_inspection(&mut self, inspector: Serial, contact: Contact) -> bool {
        let is_awaited = self.inspection.take_if(|inspection| inspection.inspector == Some(inspector)).is_some();
        if is_awaited {
            self.remember(contact.time, Some(contact.address), "reported its hardware, and wrote nothing".into());
            self.seen(contact);
        }
        is_awaited
    }
}
