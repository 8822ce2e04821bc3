//! The certificates that BMCs had at their first use.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Service;
use crate::bmc::Pins;
use crate::machines::{StoreError, Tracker};

fn note_name(endpoint: &str) -> String {
    format!("bmc-pin/{endpoint}")
}

impl Service<'_> {
    /// Returns the BMC's pin, which becomes `seen` if it has none.
    pub fn pin_at_first_use(&mut self, endpoint: &str, seen: &str) -> Result<String, StoreError> {
        if let Some(pinned) = self.records.note_to_change(&note_name(endpoint))? {
            return Ok(pinned);
        }
        self.pin(endpoint, seen);
        Ok(seen.into())
    }

    pub fn pin(&mut self, endpoint: &str, fingerprint: &str) {
        self.records.set_note(note_name(endpoint), Some(fingerprint.into()));
    }
}

impl Pins for Tracker {
    fn first_use(&self, endpoint: String, seen: String) -> BoxFuture<'_, Result<String, String>> {
        let pinned = self.write(move |service| service.pin_at_first_use(&endpoint, &seen));
        pinned.map(|outcome| outcome.map_err(|error| error.to_string())).boxed()
    }

    fn replace(&self, endpoint: String, seen: String) -> BoxFuture<'_, Result<(), String>> {
        let pinned = self.write(move |service| {
            service.pin(&endpoint, &seen);
            Ok(())
        });
        pinned.map(|outcome| outcome.map_err(|error| error.to_string())).boxed()
    }
}
