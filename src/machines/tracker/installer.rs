//! The installer that a machine has been handed, and that has not reported yet.

use super::{Tracker, Unavailable};
use crate::fleet::Host;
use crate::machines::credential::Serial;

impl Tracker {
    /// Returns the serial of the one installer that may erase the host's disk now. A cancelled one may not.
    pub async fn armed_installer(&self, host: &Host) -> Result<Option<Serial>, Unavailable> {
        if host.install_disk.is_some() && self.trusted_disk(host).is_none() {
            return Err(Unavailable);
        }
        let name = host.name.clone();
        // As in `disk_to_install`, the lock for writing shows that the end could be recorded.
        let record = self.write(move |table| table.get(&name)).await?;
        let armed = record.filter(|record| record.arming.as_ref().is_some_and(|arming| arming.holds_for(host)));
        Ok(armed.and_then(|record| record.installer))
    }
}
