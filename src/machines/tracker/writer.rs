//! The task that works off the tracker's queue, and keeps the records in line with what is served.

mod upkeep;

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::error;

use super::queue::{Job, Queue};
use super::replica::Replica;
use super::{Served, Tracker};
use crate::machines::credential::SPARE_KEYS_NOTE;
use crate::machines::event::BootEvent;
use crate::machines::service::{ServerContext, Standing};
use crate::machines::{Context, MachineIdentity, Millis, RolloutProgress, ServerNote, Service, Store, StoreError};
use crate::telemetry::Problem;

const STATE: &str = "state";
const SECOND_SERVER: &str = "another server is using this state directory, so this one installs nothing";
/// The writer also looks at the store this often when nothing asks for it.
const RECHECK: Duration = Duration::from_secs(1);
/// This is half a minute.
const EXPIRY_INTERVAL: u64 = 30_000;
const MOST_IN_A_CALM_BATCH: u32 = 8;
const EVENTS_A_COMMIT: usize = 2000;
/// A commit costs as much as many records, so the busier the server is, the longer it gathers them. The pause also
/// lets the `machines` commands take the lock.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// While only events come, which nobody waits for, the pause is taken up to so many times.
const MOST_PAUSES: usize = 4;

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("machines are not recorded, and none is installed: {0}")]
    Store(#[from] StoreError),
    #[error("machines that boot now cannot report once the server has restarted: {0}")]
    Key(#[from] std::io::Error),
}

pub(super) struct Writer {
    store: Box<dyn Store>,
    /// There is none if the store serves only one server.
    replica: Option<Replica>,
    is_failing: bool,
    /// The store may be another than before, as after a restore, and its armings have yet to be logged.
    is_new: bool,
    /// The armings have been held against this.
    reviewed: Option<Served>,
    was_behind: bool,
    /// The records after this key have yet to be.
    unreviewed_after: Option<String>,
    /// So has the rollout.
    is_rollout_unreviewed: bool,
    note: Option<ServerNote>,
    expired_at: Millis,
    /// The reports of evicted strangers were last dropped then.
    swept_at: Millis,
    /// Configs went without their outlines then, which a review makes up for once the server is calm.
    busy_at: Option<Millis>,
}

/// A round is what the writer knows while it works off one batch.
struct Round<'a> {
    served: &'a Served,
    now: Millis,
    hold: Option<String>,
    standing: Standing,
    is_busy: bool,
}

impl Tracker {
    /// This ends only if writing panics. One thread does all of it, since the allocator keeps memory for each thread.
    pub async fn keep_writing(self: Arc<Self>) -> Result<(), JoinError> {
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let runtime = Handle::current();
        let write = move || {
            while !stop.is_cancelled() {
                let (pause, has_more) = self.work_off();
                for _ in 0..MOST_PAUSES {
                    std::thread::sleep(pause);
                    if has_more || stop.is_cancelled() || !self.queue.lock().has_only_events() {
                        break;
                    }
                }
                if !has_more {
                    runtime.block_on(self.next_work(&stop));
                }
            }
        };
        spawn_blocking(write).await
    }

    async fn next_work(&self, stop: &CancellationToken) {
        tokio::select! {
            // A runtime that has stopped has no timers left, so this must be seen first.
            biased;
            () = stop.cancelled() => {}
            _ = timeout(RECHECK, self.has_work.notified()) => {}
        }
    }

    /// Works off one batch. Returns how long to pause, and whether there is more to do though nothing asks for it.
    pub(in crate::machines) fn work_off(&self) -> (Duration, bool) {
        let mut writer = self.writer.lock();
        // The batch is taken first, so that no request in it has seen a newer fleet than this round does.
        let mut batch = take(&mut *self.queue.lock());
        let size = (batch.events.len() + batch.writes.len()).try_into().unwrap_or(u32::MAX);
        let Some(served) = (self.served)() else { return (LONGEST_PAUSE, false) };
        let stale = served.stale_because.as_ref().map(|why| format!("the fleet's files cannot be used: {why}"));
        let now = (self.clock)();
        let mut round = Round {
            served: &served,
            now,
            hold: stale,
            standing: writer.standing(now),
            is_busy: size > MOST_IN_A_CALM_BATCH,
        };
        if batch.dropped > 0 {
            error!(events = batch.dropped, "events are lost, since too many wait for the state");
        }

        let outcome = writer.write(self, &mut round, &mut batch);
        writer.is_failing = outcome.is_err();
        match &outcome {
            Ok(()) => self.problems.recovered(STATE),
            Err(fault) => self.problems.report(Problem::optional(STATE, fault.to_string())),
        }
        if let Err(Fault::Store(error)) = &outcome {
            round.hold = Some(format!("the server cannot write its records: {error}"));
        }
        // A full disk can still be read.
        for mut job in take(&mut batch.reads) {
            match Service::read(&mut *writer.store, round.context(&batch.events), |service| job.run(service)) {
                Ok(()) => job.answer(),
                Err(error) => {
                    writer.is_failing = true;
                    self.problems.report(Problem::optional(STATE, Fault::Store(error).to_string()));
                    break;
                }
            }
        }
        // The jobs that are left are dropped only now, so that their callers find the events back in the queue.
        self.queue.lock().put_back(take(&mut batch.events));
        self.is_failing.store(writer.is_failing, Ordering::Relaxed);
        if writer.is_failing {
            writer.note_failure(self);
            return (LONGEST_PAUSE, false);
        }
        (LONGEST_PAUSE.min(PAUSE_FOR_EACH.saturating_mul(size)), writer.unreviewed_after.is_some())
    }

    fn publish_rollout(&self, progress: Option<RolloutProgress>) {
        if *self.rollout.borrow() != progress {
            self.rollout.send_replace(progress);
        }
    }
}

impl Writer {
    pub fn new(store: Box<dyn Store>) -> Self {
        Self {
            replica: store.replicas().map(|_| Replica::new()),
            store,
            is_failing: false,
            is_new: true,
            reviewed: None,
            was_behind: false,
            unreviewed_after: None,
            is_rollout_unreviewed: false,
            note: None,
            expired_at: 0,
            swept_at: 0,
            busy_at: None,
        }
    }

    /// There is none while the store fails.
    pub fn working_store(&self) -> Option<&dyn Store> {
        (!self.is_failing).then_some(&*self.store)
    }

    /// Does what must come before the first request. The first round tries again after a failure, and reports it.
    pub fn begin(&mut self, tracker: &Tracker) {
        match (&mut self.replica, (tracker.served)()) {
            (Some(replica), Some(served)) => {
                if replica.take_stand(&mut *self.store, &served, tracker, true).is_err() {
                    self.note_failure(tracker);
                }
            }
            (Some(_), None) => {}
            (None, _) => {
                _ = self.store.claim_for_server();
                _ = self.read_keys(tracker);
            }
        }
    }

    fn read_keys(&self, tracker: &Tracker) -> Result<(), Fault> {
        tracker.signer.store()?;
        // The state may have been copied from replicas.
        tracker.signer.take_spares(self.store.note(SPARE_KEYS_NOTE)?.as_deref());
        Ok(())
    }

    fn note_failure(&mut self, tracker: &Tracker) {
        if let Some(replica) = &mut self.replica {
            replica.note_failure(&tracker.signer, (tracker.clock)());
        }
        self.end_tasks_unless_leading(tracker);
    }

    fn end_tasks_unless_leading(&self, tracker: &Tracker) {
        if !self.leads((tracker.clock)()) {
            tracker.publish_rollout(None);
        }
    }

    fn standing(&self, now: Millis) -> Standing {
        self.replica.as_ref().map_or(Standing::Alone, |replica| replica.standing(now))
    }

    fn leads(&self, now: Millis) -> bool {
        self.replica.as_ref().is_none_or(|replica| replica.leads(now))
    }

    /// Takes from the batch whatever it has written.
    fn write(&mut self, tracker: &Tracker, round: &mut Round<'_>, batch: &mut Queue) -> Result<(), Fault> {
        let has_connected = self.store.connect()?;
        if has_connected {
            self.is_new = true;
            tracker.serials.go_past(self.store.newest_serial()?);
        }
        if let Some(replica) = &mut self.replica {
            replica.take_stand(&mut *self.store, round.served, tracker, has_connected)?;
            round.standing = replica.standing(round.now);
        }
        let is_alone = self.store.claim_for_server()?;
        if is_alone {
            tracker.problems.recovered("second server");
        } else {
            tracker.problems.report(Problem::optional("second server", SECOND_SERVER));
            round.hold = Some(SECOND_SERVER.into());
            self.is_new = true;
            tracker.publish_rollout(None);
        }
        let needs_key = self.replica.is_none() && (self.is_new || self.is_failing);
        // The files of a second server, or of a replica that is behind, must not be held against the records.
        let may_review = is_alone && !round.standing.is_behind();
        let leads = may_review && self.leads((tracker.clock)());
        if round.standing.is_behind() {
            self.unreviewed_after = None;
            self.was_behind = true;
        }
        if !leads {
            self.note = None;
            self.is_rollout_unreviewed = true;
        }
        self.end_tasks_unless_leading(tracker);

        while batch.events.len() > EVENTS_A_COMMIT {
            self.commit(round, &batch.events[..EVENTS_A_COMMIT], &mut [], &[])?;
            batch.events.drain(..EVENTS_A_COMMIT);
        }
        if may_review {
            self.review_armings(round)?;
        }
        // An installer in this batch must not pass its last check for something that its rollout did not confirm.
        if leads && self.is_rollout_unreviewed {
            self.advance_rollout(tracker, round)?;
        }
        self.commit(round, &batch.events, &mut batch.writes, &batch.asking)?;
        batch.events.clear();
        for job in take(&mut batch.writes) {
            job.answer();
        }
        if leads {
            self.advance_rollout(tracker, round)?;
            self.leave_note(round)?;
        }
        if may_review {
            self.review_some_records(round)?;
            if round.now.abs_diff(self.swept_at) >= EXPIRY_INTERVAL
                && tracker.has_met_strangers.swap(false, Ordering::Relaxed)
            {
                Service::write(&mut *self.store, round.context(&[]), |service| service.drop_unused_notes())?;
                self.swept_at = round.now;
            }
        }
        if needs_key {
            self.read_keys(tracker)?;
        }
        Ok(())
    }

    fn commit(
        &mut self,
        round: &Round<'_>,
        events: &[BootEvent],
        jobs: &mut [Box<dyn Job>],
        asking: &[MachineIdentity],
    ) -> Result<(), StoreError> {
        Service::write(&mut *self.store, round.context(&[]), |service| {
            service.read_ahead_for(events.iter().map(|event| &event.identity).chain(asking))?;
            for event in events {
                service.observe(event)?;
            }
            jobs.iter_mut().try_for_each(|job| job.run(service))
        })
    }
}

impl Round<'_> {
    fn context<'a>(&'a self, backlog: &'a [BootEvent]) -> Context<'a> {
        let fleet = &self.served.fleet;
        let server = ServerContext {
            served: self.served,
            hold: self.hold.as_deref(),
            standing: self.standing,
            backlog,
            is_busy: self.is_busy,
        };
        Context { server: Some(server), ..Context::new(Some(&fleet.definition), &fleet.inventory, self.now) }
    }
}
