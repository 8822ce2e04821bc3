//! What the records keep of power control.

use super::Service;
use crate::machines::{Machine, StoreError};

impl Service<'_> {
    /// Adds a line to the machine's history, in the operator's name.
    pub fn remark(&mut self, machine: &Machine, detail: &str) -> Result<(), StoreError> {
        let Some(mut record) = self.record_behind(machine)? else { return Ok(()) };
        record.remember(self.context.now, None, detail.into());
        record.sign(self.context.operator);
        self.records.put(record)
    }

    /// Notes how `install --now` fared with a machine's BMC. After a failure it takes the arming back, unless the
    /// machine had one `before` the command, or has begun to install after all.
    pub fn note_network_boot(&mut self, before: &Machine, failure: Option<String>) -> Result<Machine, StoreError> {
        let Some(mut record) = self.record_behind(before)? else { return Ok(before.clone()) };
        let now = self.context.now;
        match failure.map(|cause| format!("`machines install --now` could not boot it: {cause}")) {
            None => record.remember(now, None, "booted through its BMC by `machines install --now`".into()),
            Some(detail) => {
                if before.armed || record.is_erasing() || !record.disarm(&detail, now) {
                    record.remember(now, None, detail);
                }
            }
        }
        record.sign(self.context.operator);
        self.records.put(record.clone())?;
        Ok(self.view_of(record))
    }
}
