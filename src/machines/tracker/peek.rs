//! Questions to the records that do not join the queue, for requests that must work without the records too.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Tracker;
use crate::machines::credential::Serial;
use crate::machines::record::Record;
use crate::machines::{Context, MachineIdentity, Service};

const LONGEST_PEEK: Duration = Duration::from_secs(1);

impl Tracker {
    /// Whether the boot that was given this serial, or a later one, has checked in.
    pub async fn has_boot_ended(&self, identity: &MachineIdentity, boot: Serial) -> bool {
        self.peek(identity, move |record| record.has_checked_in_since(boot)).await
    }

    pub(super) async fn is_to_be_inspected(&self, identity: &MachineIdentity) -> bool {
        self.peek(identity, Record::is_to_be_inspected).await
    }

    /// Sees only what is on the disk. The answer is no if the store does not give one at once.
    async fn peek(&self, identity: &MachineIdentity, is_so: impl FnOnce(&Record) -> bool + Send + 'static) -> bool {
        let Some(served) = (self.served)().filter(|_| !self.is_failing.load(Ordering::Relaxed)) else { return false };
        let identity = identity.clone();
        let writer = self.writer.clone();
        let now = (self.clock)();
        let answer = spawn_blocking(move || {
            let context = Context::new(Some(&served.fleet.definition), &served.fleet.inventory, now);
            let writer = writer.try_lock_for(LONGEST_PEEK)?;
            Service::peek(writer.working_store()?, context, |service| service.record_is(&identity, is_so)).ok()
        });
        matches!(timeout(LONGEST_PEEK, answer).await, Ok(Ok(Some(true))))
    }
}
