//! A fleet's machines at one moment, for the page, the JSON and the metrics.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::fleet::Fleet;
use crate::machines::{self, HistoryEntry, Listing, Machine, Unavailable};
use crate::server::Server;

/// A scrape must end in time to tell Prometheus that the state has a problem.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Roll {
    pub fleet: Arc<Fleet>,
    pub listing: Result<Listing, Unavailable>,
}

impl Roll {
    /// There is none unless a fleet is served.
    pub async fn call(server: &Server) -> Option<Self> {
        let fleet = server.view().snapshot.as_ref()?.fleet()?.clone();
        let inventory = fleet.inventory.clone();
        let read = async {
            let records = server.tracker().ok_or(Unavailable)?.records().await?;
            let join = tokio::task::spawn_blocking(move || Listing::new(&inventory, records, machines::now()));
            join.await.or(Err(Unavailable))
        };
        Some(Self { fleet, listing: timeout(PATIENCE, read).await.unwrap_or(Err(Unavailable)) })
    }

    pub async fn history(server: &Server, machine: &Machine) -> Result<Vec<HistoryEntry>, Unavailable> {
        let Some(name) = machine.record_name.clone() else { return Ok(Vec::new()) };
        Ok(machine.timeline(server.tracker().ok_or(Unavailable)?.history(name).await?))
    }
}
