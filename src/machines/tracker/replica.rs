//! What the writer does as one of several replicas: it says that it runs, and learns where it stands.

#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};

use super::{Served, Tracker};
use crate::fleet::{Fleet, Inventory};
use crate::machines::credential::Signer;
use crate::machines::service::{BEHIND, Claim, Standing, edition_of};
use crate::machines::store::{Attendance, Company, LEASE};
use crate::machines::{Context, Millis, Service, Store, StoreError};
use crate::telemetry::Problem;

const PART: &str = "replica";
/// This is one second.
const ATTENDANCE_INTERVAL: u64 = 1000;
/// This is twenty seconds, in which a replica can restart, or read a large fleet's files.
const PATIENCE_WITH_OTHERS: u64 = 20_000;
/// This is five seconds. Some replica is always the last to read an edit, which is no problem.
const USUAL_LAG: u64 = 5000;
/// This is three seconds, in which the others reconnect and hand in the keys that they signed with meanwhile.
const TIME_FOR_KEYS: u64 = 3000;

#[derive(Default)]
pub(super) struct Replica {
    id: String,
    /// The edition is that of this fleet.
    fleet: Weak<Fleet>,
    edition: String,
    /// This edition was the last to be held against the current one.
    settled: Option<String>,
    /// This was the current edition then.
    current: String,
    company: Company,
    /// It last attended at this time, with this edition, and said whether it may lead.
    attended: Option<(Millis, String, bool)>,
    fell_behind_at: Option<Millis>,
    /// It fell behind then, or last saw a replica with the current files.
    behind_since: Option<Millis>,
    has_seen_a_better_one: bool,
    failed_at: Option<Millis>,
}

impl Replica {
    pub fn new() -> Self {
        Self { id: format!("{:016x}", RandomState::new().hash_one(std::process::id())), ..Self::default() }
    }

    /// `is_new` says that the connection is, which the others must hear of at once.
    pub fn take_stand(
        &mut self,
        store: &mut dyn Store,
        served: &Served,
        tracker: &Tracker,
        is_new: bool,
    ) -> Result<(), StoreError> {
        let now = (tracker.clock)();
        let no_rows = Inventory::default();
        let context = Context::new(None, &no_rows, now);
        if !Weak::ptr_eq(&self.fleet, &Arc::downgrade(&served.fleet)) {
            self.fleet = Arc::downgrade(&served.fleet);
            self.edition = edition_of(&served.fleet);
        }
        let is_due = self
            .attended
            .as_ref()
            .is_none_or(|(time, edition, _)| now.abs_diff(*time) >= ATTENDANCE_INTERVAL || *edition != self.edition);
        if is_new || is_due {
            self.attend(store, served, tracker)?;
            Service::write(store, context, |service| service.share_keys(&tracker.signer))?;
            tracker.signer.set_stored(self.failed_at.is_none_or(|time| now.abs_diff(time) >= TIME_FOR_KEYS));
        }

        let claim = Claim {
            edition: &self.edition,
            previous: self.settled.as_deref(),
            editions_of_others: &self.company.files_of_others,
            may_take_over: !self.has_seen_a_better_one || !self.is_passing(now),
        };
        self.current = Service::write(store, context, |service| service.settle_files(&claim))?;
        self.settled = Some(self.edition.clone());
        self.fell_behind_at = self.fell_behind_at.or(Some(now)).filter(|_| !self.is_current());
        if self.is_current() {
            self.behind_since = None;
            self.has_seen_a_better_one = false;
        } else if self.company.files_of_others.iter().any(|edition| edition.starts_with(&self.current)) {
            self.behind_since = Some(now);
            self.has_seen_a_better_one = true;
        } else {
            self.behind_since.get_or_insert(now);
        }
        if self.is_current() {
            tracker.problems.recovered(PART);
        } else if is_new || self.fell_behind_at.is_some_and(|time| now.abs_diff(time) >= USUAL_LAG) {
            let advice = "update them, or if they are the right ones, arm a machine with them";
            tracker.problems.report(Problem::optional(PART, format!("{BEHIND}, so it installs nothing; {advice}")));
        }
        if self.attended.as_ref().is_some_and(|(.., may_lead)| *may_lead != self.may_lead(served, tracker)) {
            self.attend(store, served, tracker)?;
        }
        Ok(())
    }

    /// The others cannot be seen while the store fails, which is no sign that they are gone.
    pub fn note_failure(&mut self, signer: &Signer, now: Millis) {
        self.failed_at = Some(now);
        self.behind_since = self.behind_since.and(Some(now));
        signer.set_stored(false);
    }

    pub fn standing(&self, now: Millis) -> Standing {
        match self.is_current() {
            true => Standing::Current,
            false => Standing::Behind { is_passing: self.is_passing(now) },
        }
    }

    /// A leader that cannot attend stops well before another may begin.
    pub fn leads(&self, now: Millis) -> bool {
        let is_recent = |time: Millis| u128::from(now.abs_diff(time)) < LEASE.as_millis() / 2;
        self.company.leads && self.attended.as_ref().is_some_and(|(time, ..)| is_recent(*time))
    }

    pub fn is_another_behind(&self) -> bool {
        self.company.files_of_others.iter().any(|edition| *edition != self.current)
    }

    fn is_current(&self) -> bool {
        self.settled.is_some() && self.current == self.edition
    }

    fn is_passing(&self, now: Millis) -> bool {
        self.behind_since.is_none_or(|since| now.abs_diff(since) < PATIENCE_WITH_OTHERS)
    }

    fn may_lead(&self, served: &Served, tracker: &Tracker) -> bool {
        // An edit reaches some replica first, and the leader's hooks should not be cut short for that.
        if let Some(time) = self.fell_behind_at {
            let has_tasks = tracker.rollout.borrow().as_ref().is_some_and(|progress| !progress.tasks.is_empty());
            return has_tasks && (tracker.clock)().abs_diff(time) < PATIENCE_WITH_OTHERS;
        }
        // One whose files have broken since installs nothing, so it gives way if another can take its place.
        let has_a_stand_in = self.company.files_of_others.contains(&self.edition);
        self.is_current() && (served.stale_because.is_none() || !has_a_stand_in)
    }

    fn attend(&mut self, store: &dyn Store, served: &Served, tracker: &Tracker) -> Result<(), StoreError> {
        let Some(replicas) = store.replicas() else { return Ok(()) };
        let now = (tracker.clock)();
        // A leader whose files have just changed is most likely still current, and its tasks should go on.
        let is_unsettled = self.settled.as_ref() != Some(&self.edition);
        let may_lead = if is_unsettled { self.company.leads } else { self.may_lead(served, tracker) };
        let clock = tracker.serials.clock(now);
        self.company = replicas.attend(&Attendance { id: &self.id, files: &self.edition, may_lead, clock })?;
        tracker.serials.follow(self.company.clock, (tracker.clock)());
        self.attended = Some((now, self.edition.clone(), may_lead));
        Ok(())
    }
}
