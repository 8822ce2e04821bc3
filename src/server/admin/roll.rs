//! A fleet's machines at one moment, for the page, the JSON and the metrics.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::ser::{SerializeSeq, Serializer};
use tokio::time::timeout;

use crate::document::Text;
use crate::fleet::Fleet;
use crate::machines::{Cause, HistoryEntry, Machine, RollCall, State, Unavailable};
use crate::server::Server;

/// A scrape must end in time to tell Prometheus that the state has a problem.
const PATIENCE: Duration = Duration::from_secs(5);
/// The allocator would hold on to one buffer of many megabytes long after the response.
const CHUNK_BYTES: usize = 32 << 10;

/// A roll is what one request has learnt from calling every machine.
pub struct Roll<T> {
    pub fleet: Arc<Fleet>,
    pub answer: Result<T, Unavailable>,
}

impl<T: Send + 'static> Roll<T> {
    /// There is none unless a fleet is served.
    pub async fn call(
        server: &Server,
        ask: impl FnOnce(&RollCall<'_, '_>) -> Result<T, Cause> + Send + 'static,
    ) -> Option<Self> {
        let fleet = server.view().snapshot.as_ref()?.fleet()?.clone();
        let read = async { server.tracker().ok_or(Unavailable)?.call_roll(fleet.inventory.clone(), ask).await };
        let answer = timeout(PATIENCE, read).await.unwrap_or(Err(Unavailable));
        Some(Self { fleet, answer })
    }
}

pub async fn history(server: &Server, machine: &Machine) -> Result<Vec<HistoryEntry>, Unavailable> {
    let Some(name) = machine.record_name.clone() else { return Ok(Vec::new()) };
    Ok(machine.timeline(server.tracker().ok_or(Unavailable)?.history(name).await?))
}

/// A tally counts the machines of each pool and state. A count of none is left out.
#[derive(Default)]
pub struct Tally(pub BTreeMap<(Option<Text>, State), Counts>);

#[derive(Default)]
pub struct Counts {
    pub all: usize,
    pub armed: usize,
    pub outdated: usize,
}

impl Tally {
    pub fn of(roll: &RollCall<'_, '_>) -> Result<Self, Cause> {
        let mut tally = Self::default();
        for machine in roll.machines() {
            let Machine { pool, state, armed, outdated, .. } = machine?;
            let counts = tally.0.entry((pool, state)).or_default();
            counts.all += 1;
            counts.armed += usize::from(armed);
            counts.outdated += usize::from(outdated);
        }
        Ok(tally)
    }

    pub fn by_state(&self) -> BTreeMap<State, usize> {
        let mut by_state = BTreeMap::new();
        for ((_, state), counts) in &self.0 {
            *by_state.entry(*state).or_default() += counts.all;
        }
        by_state
    }
}

pub fn as_json(roll: &RollCall<'_, '_>) -> Result<Vec<Bytes>, Cause> {
    let mut chunks = Chunks(Vec::new());
    let mut out = BufWriter::with_capacity(CHUNK_BYTES, &mut chunks);
    let mut serializer = serde_json::Serializer::pretty(&mut out);
    let mut list = serializer.serialize_seq(None)?;
    for machine in roll.machines() {
        list.serialize_element(&machine?)?;
    }
    list.end()?;
    out.write_all(b"\n")?;
    out.flush()?;
    drop(out);
    Ok(chunks.0)
}

struct Chunks(Vec<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(Bytes::copy_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
