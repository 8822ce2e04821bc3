//! The latest requests, for the status page.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::server::event::Event;

const KEPT: usize = 200;

#[derive(Default)]
pub struct RecentRequests(Mutex<VecDeque<Arc<Event>>>);

impl RecentRequests {
    pub fn add(&self, event: Arc<Event>) {
        let mut events = self.lock();
        events.truncate(KEPT - 1);
        events.push_front(event);
    }

    pub fn newest_first(&self) -> Vec<Arc<Event>> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Event>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
