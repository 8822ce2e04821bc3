//! A fleet's machines at one moment, for the page, the JSON and the metrics.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::packed_text::PackedText;
use crate::document::{Text, json};
use crate::fleet::Fleet;
use crate::machines::{Machine, Service, StoreError, Unavailable};
use crate::server::Server;

/// A scrape must end in time to tell Prometheus that the state has a problem.
const PATIENCE: Duration = Duration::from_secs(5);
const MACHINES_AT_ONCE: usize = 500;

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
pub fn as_json(service: &Service<'_>) -> Result<PackedText, StoreError> {
    let mut names = Vec::new();
    service.each_machine(|machine| names.push((machine.place_in_a_list(), machine.record_name)))?;
    names.sort_unstable();
    let mut text = PackedText::default();
    text.push("[");
    let mut separator = "\n  ";
    for (position, (_, name)) in names.iter().enumerate() {
        if position.is_multiple_of(MACHINES_AT_ONCE) {
            service.prepare_to_find(names[position..].iter().take(MACHINES_AT_ONCE).map(|(_, name)| &**name))?;
        }
        let Some(mut machine) = service.find(name)? else { continue };
        add_shown_columns(&mut machine, service);
        text.push(separator);
        text.push(&json::pretty(&machine).replace('\n', "\n  "));
        separator = ",\n  ";
    }
    text.push("\n]\n");
    Ok(text)
}
