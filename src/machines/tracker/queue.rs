//! What waits for the writer: events, which nobody waits for, and jobs, which a request does.

use std::collections::BTreeSet;

use tokio::sync::oneshot;

use crate::machines::event::BootEvent;
use crate::machines::{MachineIdentity, Service, StoreError};

/// So many events wait while the store cannot be written. Made-up MACs have their own, smaller share.
const MOST_LISTED_WAITING: usize = 50_000;
const MOST_UNLISTED_WAITING: usize = 2000;
const MOST_NAMES_LOGGED: usize = 50;

#[derive(Default)]
pub(super) struct Queue {
    pub events: Vec<BootEvent>,
    pub writes: Vec<Box<dyn Job>>,
    /// The writes are about these machines.
    pub asking: Vec<MachineIdentity>,
    pub reads: Vec<Box<dyn Job>>,
    unlisted: usize,
    /// So many events have found the queue full.
    pub dropped: usize,
}

/// Dropping a job refuses its caller.
pub(super) trait Job: Send {
    /// This runs again if the transaction has to be repeated.
    fn run(&mut self, service: &mut Service<'_>) -> Result<(), StoreError>;

    fn answer(self: Box<Self>);
}

struct Call<T, F> {
    work: F,
    result: Option<T>,
    reply: oneshot::Sender<T>,
}

pub(super) fn job<T: Send + 'static>(
    work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError> + Send + 'static,
) -> (Box<dyn Job>, oneshot::Receiver<T>) {
    let (reply, answer) = oneshot::channel();
    (Box::new(Call { work, result: None, reply }), answer)
}

impl<T: Send, F: FnMut(&mut Service<'_>) -> Result<T, StoreError> + Send> Job for Call<T, F> {
    fn run(&mut self, service: &mut Service<'_>) -> Result<(), StoreError> {
        // A caller that has given up was told that nothing is done.
        self.result = if self.reply.is_closed() { None } else { Some((self.work)(service)?) };
        Ok(())
    }

    fn answer(self: Box<Self>) {
        if let Some(result) = self.result {
            _ = self.reply.send(result);
        }
    }
}

impl Queue {
    pub fn has_only_events(&self) -> bool {
        !self.events.is_empty() && self.writes.is_empty() && self.reads.is_empty()
    }

    pub fn add(&mut self, event: BootEvent) {
        let is_listed = event.identity.row.is_some();
        let has_room = if is_listed {
            self.events.len() - self.unlisted < MOST_LISTED_WAITING
        } else {
            self.unlisted < MOST_UNLISTED_WAITING
        };
        if has_room {
            self.unlisted += usize::from(!is_listed);
            self.events.push(event);
        } else {
            self.dropped += usize::from(is_listed);
        }
    }

    /// Puts events that could not be written before those that have come since.
    pub fn put_back(&mut self, earlier: Vec<BootEvent>) {
        self.unlisted = earlier.iter().filter(|event| event.identity.row.is_none()).count();
        for event in std::mem::replace(&mut self.events, earlier) {
            self.add(event);
        }
    }

    pub fn log_as_lost(&self) {
        if self.events.is_empty() {
            return;
        }
        let rows = self.events.iter().flat_map(|event| &event.identity.row);
        let names: Vec<_> = rows.map(|row| &*row.name).collect::<BTreeSet<_>>().into_iter().collect();
        tracing::error!(
            events = self.events.len(),
            machines = names[..names.len().min(MOST_NAMES_LOGGED)].join(" "),
            "events are lost, since the state cannot be written; check `machines list --armed` before the next start"
        );
    }
}
