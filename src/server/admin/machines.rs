//! A fleet's machines at one moment, for the page, the JSON and the metrics.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;

use crate::document::{Text, json};
use crate::fleet::Fleet;
use crate::machines::{Machine, Service, StoreError, Unavailable};
use crate::server::Server;

/// A scrape must end in time to tell Prometheus that the state has a problem.
const PATIENCE: Duration = Duration::from_secs(5);
/// The allocator would hold on to one buffer of many megabytes long after the response.
const CHUNK_BYTES: usize = 32 << 10;

/// A reading is what one request has learnt from the machines' records.
pub struct Reading<T> {
    pub fleet: Arc<Fleet>,
    pub answer: Result<T, Unavailable>,
}

impl<T: Send + 'static> Reading<T> {
    /// There is none unless a fleet is served.
    pub async fn take(
        server: &Server,
        ask: impl Fn(&Service<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Option<Self> {
        let fleet = server.view().fleet()?.clone();
        let read = async { server.tracker()?.read(move |service| ask(service)).await };
        let answer = timeout(PATIENCE, read).await.unwrap_or(Err(Unavailable));
        Some(Self { fleet, answer })
    }
}

/// The admin address asks for no token, so it shows only the columns that `showColumns` names.
pub fn shown_columns<'a>(service: &'a Service<'_>) -> &'a [Text] {
    service.context().definition.map_or(&[], |definition| &definition.show_columns)
}

pub fn add_shown_columns(machine: &mut Machine, service: &Service<'_>) {
    let shown = shown_columns(service);
    machine.add_columns(service.context().inventory, |column| shown.iter().any(|name| **name == *column));
}

/// The machines are put in order first and read one at a time after that, so that they are never all in memory.
pub fn as_json(service: &Service<'_>) -> Result<Vec<Bytes>, StoreError> {
    let mut names = Vec::new();
    service.each_machine(|machine| names.push((machine.place_in_a_list(), machine.record_name)))?;
    names.sort_unstable();
    let mut chunks = Vec::new();
    let mut text = String::from("[");
    let mut separator = "\n  ";
    for (_, name) in names {
        let Some(mut machine) = service.find(&name)? else { continue };
        add_shown_columns(&mut machine, service);
        text += separator;
        text += &json::pretty(&machine).replace('\n', "\n  ");
        separator = ",\n  ";
        if text.len() >= CHUNK_BYTES {
            chunks.push(Bytes::copy_from_slice(text.as_bytes()));
            text.clear();
        }
    }
    chunks.push((text + "\n]\n").into());
    Ok(chunks)
}
