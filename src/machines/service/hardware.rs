//! Looking at a machine: its report before an erase, an inspection, and what is kept of either.
//!
//! A report is a note of its own, which the record names. So no listing reads it, and it follows a renamed row.

use super::Service;
use super::ownership::Owner;
use crate::document::json;
use crate::machines::credential::Serial;
use crate::machines::event::Contact;
use crate::machines::hardware::{Expectation, Hardware, HardwareReport};
use crate::machines::record::Record;
use crate::machines::{Machine, MachineIdentity, StoreError, time_text};
use crate::refusal::{Reason, Refusal};

pub(super) const HARDWARE_NOTE: &str = "hardware ";

impl Service<'_> {
    /// Makes each machine's next network boot report its hardware.
    pub fn inspect(&mut self, machines: &[Machine]) -> Result<Vec<Machine>, StoreError> {
        let mut ordered = Vec::new();
        for machine in machines {
            let Some(mut record) = self.record_behind(machine)? else { continue };
            record.order_inspection(self.context.now);
            record.sign(self.context.operator);
            ordered.push(self.view_of(record.clone()));
            self.records.put(record)?;
        }
        Ok(ordered)
    }

    /// Returns what the machine last reported.
    pub fn hardware_of(&self, machine: &Machine) -> Result<Option<Hardware>, StoreError> {
        let Some(serial) = self.scratch().record_behind(machine)?.and_then(|record| record.hardware) else {
            return Ok(None);
        };
        Ok(self.records.note(&note_name(serial))?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// As `last_check`, for an installer that has sent its report. Returns the device to erase.
    pub(in crate::machines) fn check_hardware(
        &mut self,
        identity: &MachineIdentity,
        installer: Serial,
        report: &HardwareReport,
        contact: Contact,
    ) -> Result<Result<String, Refusal>, StoreError> {
        let (host, mut record) = match self.armed_for(identity, installer)? {
            Ok(armed) => armed,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (Some(server), Some(install_disk)) = (self.context.server, &host.install_disk) else {
            return Ok(Err(Reason::InternalError.because("only a server can check a machine's hardware")));
        };
        let fleet = &server.served.fleet;
        let expected = Expectation {
            install_disk,
            identities: &host.identities,
            removable: fleet.definition.pools[&host.pool].installer.removable,
            needs: fleet.disk_needs(host),
        };
        let has_an_iso = record.arming.as_ref().is_some_and(|arming| arming.iso.is_some());
        let board = if has_an_iso { report.check_board(&host.identities) } else { Ok(()) };
        let answer = match board.and_then(|()| report.disk_to_erase(&expected)) {
            Ok(disk) => {
                record.begin_erasing(Some(disk.title()), contact);
                Ok(disk.path.clone())
            }
            Err(misfit) if misfit.may_pass && report.can_wait => {
                return Ok(Err(Reason::DiskNotYetThere.because(fleet.without_secrets(&misfit.why))));
            }
            Err(misfit) => {
                let why = fleet.without_secrets(&misfit.why);
                record.refuse_installation(&why, contact);
                Err(Reason::HardwareRefused.because(why))
            }
        };
        self.keep_report(&mut record, report, contact)?;
        self.records.put(record)?;
        Ok(answer)
    }

    pub(in crate::machines) fn receive_inspection(
        &mut self,
        identity: &MachineIdentity,
        inspector: Serial,
        report: &HardwareReport,
        contact: Contact,
    ) -> Result<Result<(), Refusal>, StoreError> {
        let superseded = Reason::ReportSuperseded.because("this inspection has reported, or a later one has begun");
        let Some((Owner::Row(_) | Owner::Unlisted, mut record)) = self.record_for(identity)? else {
            return Ok(Err(superseded));
        };
        if !record.end_inspection(inspector, contact) {
            return Ok(Err(superseded));
        }
        self.keep_report(&mut record, report, contact)?;
        self.records.put(record)?;
        Ok(Ok(()))
    }

    /// Returns the machine as it then is, if it was to be inspected.
    pub(super) fn cancel_inspection(&mut self, machine: &Machine) -> Result<Option<Machine>, StoreError> {
        let Some(mut record) = self.record_behind(machine)?.filter(Record::is_to_be_inspected) else { return Ok(None) };
        record.cancel_inspection(self.context.now);
        record.sign(self.context.operator);
        self.records.put(record.clone())?;
        Ok(Some(self.view_of(record)))
    }

    pub(super) fn drop_report(&mut self, record: &mut Record) {
        if let Some(serial) = record.hardware.take() {
            self.records.set_note(note_name(serial), None);
        }
    }

    fn keep_report(
        &mut self,
        record: &mut Record,
        report: &HardwareReport,
        contact: Contact,
    ) -> Result<(), StoreError> {
        self.drop_report(record);
        // Two replicas can give out the same serial.
        let mut number = contact.serial;
        while self.records.note_to_change(&note_name(number))?.is_some() {
            number += 1;
        }
        let hardware = Hardware { reported_at: time_text(contact.time), ..report.hardware().clone() };
        self.records.set_note(note_name(number), Some(json::compact(&hardware)));
        record.hardware = Some(number);
        Ok(())
    }
}

pub(super) fn note_name(serial: Serial) -> String {
    format!("{HARDWARE_NOTE}{serial}")
}
