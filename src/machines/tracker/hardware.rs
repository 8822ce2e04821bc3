//! The way of a hardware report to the service.

use std::net::IpAddr;
use std::sync::atomic::Ordering;

use super::Tracker;
use crate::machines::credential::{Credential, Purpose};
use crate::machines::hardware::HardwareReport;
use crate::machines::{MachineIdentity, Service};
use crate::refusal::Refusal;

impl Tracker {
    /// Returns the device that an installer may erase now. An inspector gets none. Either answer is on the disk, unless
    /// this is a look.
    pub async fn receive_hardware(
        &self,
        identity: MachineIdentity,
        credential: Credential,
        report: HardwareReport,
        is_a_look: bool,
        address: IpAddr,
    ) -> Result<Option<String>, Refusal> {
        let contact = self.contact(address);
        let is_a_stranger = identity.row.is_none();
        let serial = credential.serial;
        let asking = identity.clone();
        let work = move |service: &mut Service<'_>| match credential.purpose {
            Purpose::Install => Ok(service.check_hardware(&identity, serial, &report, contact)?.map(Some)),
            _ => Ok(service.receive_inspection(&identity, serial, &report, contact)?.map(|()| None)),
        };
        let answer = if is_a_look { self.read(work).await? } else { self.write_about(asking, work).await? };
        self.has_met_strangers.fetch_or(is_a_stranger, Ordering::Relaxed);
        answer
    }
}
