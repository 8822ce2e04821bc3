//! Who may talk to which BMC now.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, Semaphore, SemaphorePermit};

use crate::document::Text;
use crate::fleet::{BmcAddress, BmcTarget, Protocol};

/// Each call holds a connection, and together they stay well within the usual limit of 1,024 open files.
const MOST_REDFISH_CALLS: usize = 256;
/// Each call runs a process.
const MOST_IPMI_CALLS: usize = 64;

/// These users and passwords were refused. They are remembered while calls are waiting for the BMC, so that the
/// blades of one enclosure try a wrong password only once between them.
type Refusals = Vec<(Text, Text)>;
type Queue = tokio::sync::Mutex<Refusals>;

pub struct Turns {
    queues: Mutex<HashMap<String, Weak<Queue>>>,
    redfish: Semaphore,
    ipmi: Semaphore,
}

pub struct Turn<'a> {
    refusals: OwnedMutexGuard<Refusals>,
    _place: Option<SemaphorePermit<'a>>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            queues: Mutex::default(),
            redfish: Semaphore::new(MOST_REDFISH_CALLS),
            ipmi: Semaphore::new(MOST_IPMI_CALLS),
        }
    }
}

impl Turns {
    /// The BMC's queue comes first, so that calls which wait for one slow BMC hold up no other.
    pub async fn wait(&self, address: &BmcAddress) -> Turn<'_> {
        let refusals = self.queue_of(address.endpoint()).lock_owned().await;
        let places = if address.protocol == Protocol::Ipmi { &self.ipmi } else { &self.redfish };
        Turn { refusals, _place: places.acquire().await.ok() }
    }

    fn queue_of(&self, endpoint: String) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        if let Some(queue) = queues.get(&endpoint).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::default();
        queues.insert(endpoint, Arc::downgrade(&queue));
        queue
    }
}

impl Turn<'_> {
    pub fn has_refused(&self, target: &BmcTarget) -> bool {
        self.refusals.iter().any(|(user, password)| *user == target.user && *password == target.password)
    }

    pub fn note_refusal(&mut self, target: &BmcTarget) {
        self.refusals.push((target.user.clone(), target.password.clone()));
    }
}
