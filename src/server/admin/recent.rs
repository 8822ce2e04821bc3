//! The latest requests, for the status page.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::server::event::Event;

const KEPT: usize = 200;

#[derive(Default)]
pub struct RecentRequests {
    lists: Mutex<Lists>,
    hasher: RandomState,
}

#[derive(Default)]
struct Lists {
    each: VecDeque<Arc<Event>>,
    /// One machine that keeps retrying takes one place here, and so pushes out no other.
    folded: VecDeque<Repeats>,
}

/// The requests that came from one client, asked the same and got the same.
#[derive(Clone)]
pub struct Repeats {
    pub latest: Arc<Event>,
    pub first: Timestamp,
    pub count: u64,
    /// This is the same for all of them, and differs from that of other requests.
    pub likeness: u64,
}

impl RecentRequests {
    pub fn add(&self, event: Arc<Event>) {
        let asked = (event.peer, event.step, event.method, &event.pool, &event.host, &event.user_agent);
        let refusals = [event.reason, event.would_refuse].map(|reason| reason.map(|reason| reason.as_str()));
        let answered = (event.spec.map(|spec| spec.as_str()), event.code, refusals, &event.config, event.boot);
        let likeness = self.hasher.hash_one((asked, answered));

        let Lists { each, folded } = &mut *self.lists.lock();
        let earlier = folded.iter().position(|row| row.likeness == likeness).and_then(|place| folded.remove(place));
        let (first, count) = earlier.map_or((event.time, 1), |row| (row.first, row.count + 1));
        folded.truncate(KEPT - 1);
        folded.push_front(Repeats { latest: event.clone(), first, count, likeness });
        each.truncate(KEPT - 1);
        each.push_front(event);
    }

    pub fn newest_first(&self) -> Vec<Arc<Event>> {
        self.lists.lock().each.iter().cloned().collect()
    }

    pub fn folded(&self) -> Vec<Repeats> {
        self.lists.lock().folded.iter().cloned().collect()
    }
}
