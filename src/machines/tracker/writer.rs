//! The task that works off the tracker's queue, and keeps the records in line with what is served.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{sleep, timeout};
use tracing::{error, warn};

use super::queue::{Job, Queue};
use super::{Served, Tracker};
use crate::machines::event::BootEvent;
use crate::machines::service::ServerContext;
use crate::machines::{Context, Millis, RolloutProgress, ServerNote, Service, Store, StoreError, time_text};
use crate::telemetry::Problem;

const STATE: &str = "state";
const SECOND_SERVER: &str = "another server is using this state directory, so this one installs nothing";
/// The writer also looks at the store this often when nothing asks for it.
const RECHECK: Duration = Duration::from_secs(1);
/// This is half a minute.
const EXPIRY_INTERVAL: u64 = 30_000;
const MOST_IN_A_CALM_BATCH: u32 = 8;
/// This is ten seconds.
const CALM_AFTER: u64 = 10_000;
const EVENTS_A_COMMIT: usize = 2000;
/// A commit costs as much as many records, so the busier the server is, the longer it gathers them. The pause also
/// lets the `machines` commands take the lock.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("machines are not recorded, and none is installed: {0}")]
    Store(#[from] StoreError),
    #[error("machines that boot now cannot report once the server has restarted: {0}")]
    Key(#[from] std::io::Error),
}

pub(super) struct Writer {
    store: Box<dyn Store>,
    is_failing: bool,
    /// The store may be another than before, as after a restore, and its armings have yet to be logged.
    is_new: bool,
    /// The armings have been held against this.
    reviewed: Option<Served>,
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
    is_busy: bool,
}

impl Tracker {
    /// This ends only if writing panics.
    pub async fn keep_writing(self: Arc<Self>) -> Result<(), JoinError> {
        loop {
            let tracker = self.clone();
            let (pause, has_more) = spawn_blocking(move || tracker.work_off()).await?;
            sleep(pause).await;
            if !has_more {
                _ = timeout(RECHECK, self.has_work.notified()).await;
            }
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
        let mut round =
            Round { served: &served, now: (self.clock)(), hold: stale, is_busy: size > MOST_IN_A_CALM_BATCH };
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
        if writer.is_failing {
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
            store,
            is_failing: false,
            is_new: true,
            reviewed: None,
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

    /// Takes from the batch whatever it has written.
    fn write(&mut self, tracker: &Tracker, round: &mut Round<'_>, batch: &mut Queue) -> Result<(), Fault> {
        if self.store.connect()? {
            self.is_new = true;
            tracker.serials.go_past(self.store.newest_serial()?);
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
        let needs_key = self.is_new || self.is_failing;

        while batch.events.len() > EVENTS_A_COMMIT {
            self.commit(round, &batch.events[..EVENTS_A_COMMIT], &mut [])?;
            batch.events.drain(..EVENTS_A_COMMIT);
        }
        // A second server's files may be others, so it leaves the records as the first has them.
        if is_alone {
            self.review_armings(round)?;
        }
        // An installer in this batch must not pass its last check for something that its rollout did not confirm.
        if is_alone && self.is_rollout_unreviewed {
            self.advance_rollout(tracker, round)?;
        }
        self.commit(round, &batch.events, &mut batch.writes)?;
        batch.events.clear();
        for job in take(&mut batch.writes) {
            job.answer();
        }
        if is_alone {
            self.advance_rollout(tracker, round)?;
            self.leave_note(round)?;
            self.review_some_records(round)?;
            if round.now.abs_diff(self.swept_at) >= EXPIRY_INTERVAL
                && tracker.has_met_strangers.swap(false, Ordering::Relaxed)
            {
                Service::write(&mut *self.store, round.context(&[]), |service| service.drop_unused_notes())?;
                self.swept_at = round.now;
            }
        }
        if needs_key {
            tracker.signer.store()?;
        }
        Ok(())
    }

    fn commit(&mut self, round: &Round<'_>, events: &[BootEvent], jobs: &mut [Box<dyn Job>]) -> Result<(), StoreError> {
        Service::write(&mut *self.store, round.context(&[]), |service| {
            for event in events {
                service.observe(event)?;
            }
            jobs.iter_mut().try_for_each(|job| job.run(service))
        })
    }

    fn review_armings(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        let served = round.served;
        let previous = self.reviewed.as_ref().filter(|_| !self.is_new);
        let is_reviewed = previous.is_some_and(|previous| previous.fleet == served.fleet);
        if !is_reviewed {
            let previous = previous.map(|previous| &*previous.fleet);
            Service::write(&mut *self.store, round.context(&[]), |service| {
                service.review_armings(previous, served.read_at)
            })?;
        } else if round.now.abs_diff(self.expired_at) >= EXPIRY_INTERVAL {
            Service::write(&mut *self.store, round.context(&[]), |service| service.expire_armings())?;
            self.expired_at = round.now;
        }
        if !is_reviewed || previous.is_some_and(|previous| previous.images != served.images) {
            self.unreviewed_after = Some(String::new());
            self.is_rollout_unreviewed = true;
        }
        self.reviewed = Some(served.clone());
        if self.is_new {
            self.log_armings(round)?;
            self.is_new = false;
            self.note = None;
        }
        Ok(())
    }

    fn advance_rollout(&mut self, tracker: &Tracker, round: &Round<'_>) -> Result<(), StoreError> {
        let progress = Service::write(&mut *self.store, round.context(&[]), |service| {
            service.advance_rollout(tracker.rollout_means, self.is_rollout_unreviewed)
        })?;
        self.is_rollout_unreviewed = false;
        tracker.publish_rollout(progress);
        Ok(())
    }

    fn log_armings(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        for machine in Service::read(&mut *self.store, round.context(&[]), |service| service.armed_machines())? {
            warn!(
                machine = &*machine.name,
                disk = machine.install_disk.as_deref(),
                since = machine.armed_at.map(time_text),
                until = machine.armed_until.map(time_text),
                "a machine is armed, so its next network boot erases its disk"
            );
        }
        Ok(())
    }

    /// After a fault the note is written again, which shows whether writing works.
    fn leave_note(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        let images = round.served.images.as_deref();
        let note = ServerNote {
            hold: round.hold.clone(),
            has_boot_port: images.is_some(),
            unready_images: images.map(|images| images.unready.clone()).unwrap_or_default(),
        };
        if self.is_failing || self.note.as_ref() != Some(&note) {
            Service::write(&mut *self.store, round.context(&[]), |service| {
                service.leave_server_note(&note);
                Ok(())
            })?;
            self.note = Some(note);
        }
        Ok(())
    }

    /// A large fleet takes seconds to review, so requests get their turn between its pages.
    fn review_some_records(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        if round.is_busy {
            self.busy_at = Some(round.now);
        } else if self.busy_at.take_if(|time| round.now.abs_diff(*time) >= CALM_AFTER).is_some() {
            self.unreviewed_after = Some(String::new());
        }
        let Some(after) = &self.unreviewed_after else { return Ok(()) };
        let next = Service::write(&mut *self.store, round.context(&[]), |service| service.review_page(after))?;
        if next.is_none() {
            Service::write(&mut *self.store, round.context(&[]), |service| service.drop_unused_notes())?;
        }
        self.unreviewed_after = next;
        Ok(())
    }
}

impl Round<'_> {
    fn context<'a>(&'a self, backlog: &'a [BootEvent]) -> Context<'a> {
        let fleet = &self.served.fleet;
        let server = ServerContext { served: self.served, hold: self.hold.as_deref(), backlog, is_busy: self.is_busy };
        Context { server: Some(server), ..Context::new(Some(&fleet.definition), &fleet.inventory, self.now) }
    }
}
