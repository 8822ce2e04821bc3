//! The task that empties the tracker's queue into the database.

use std::mem::take;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::{Job, Queue, Tracker};
use crate::machines::database::Cause;
use crate::machines::table::{Table, is_outdated};
use crate::machines::{Database, StoreError};
use crate::telemetry::Problem;

const PART: &str = "state";
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);
/// A commit costs as much as many records, so the busier the server is, the longer it gathers them. The pause also
/// lets the `machines` commands take the lock.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("machines are not recorded, and none is installed: {0}")]
    Database(#[from] StoreError),
    #[error("machines that boot now cannot report once the server has restarted: {0}")]
    Key(#[from] std::io::Error),
}

impl Tracker {
    /// This ends only if writing panics.
    pub async fn keep_writing(self: Arc<Self>) -> Result<(), JoinError> {
        let mut is_failing = false;
        loop {
            let batch = self.take_batch();
            let size = batch.observations.len() + batch.writes.len();
            let tracker = self.clone();
            let outcome = spawn_blocking(move || tracker.work_off(batch, is_failing)).await?;
            is_failing = outcome.is_err();
            if let Err(fault) = outcome {
                self.problems.report(Problem::optional(PART, fault.to_string()));
                sleep(LONGEST_PAUSE).await;
                _ = timeout(RETRY, self.has_work.notified()).await;
            } else {
                self.problems.recovered(PART);
                sleep(LONGEST_PAUSE.min(PAUSE_FOR_EACH.saturating_mul(size as u32))).await;
                self.has_work.notified().await;
            }
        }
    }

    fn take_batch(&self) -> Queue {
        let mut queue = self.queue();
        let batch = take(&mut *queue);
        queue.fleet = batch.fleet.clone();
        batch
    }

    fn work_off(&self, mut batch: Queue, was_failing: bool) -> Result<(), Fault> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot.take().filter(Database::is_in_place);
        let is_reopened = kept.is_none();
        let mut database = match kept.map_or_else(|| Database::create(&self.state_dir, LOCK_PATIENCE), Ok) {
            Ok(database) => database,
            Err(error) => {
                self.put_back(batch);
                return Err(error.into());
            }
        };
        let reads = take(&mut batch.reads);
        let probed = if was_failing { database.probe() } else { Ok(()) };
        let written = probed.and_then(|()| write(&mut database, &mut batch));
        if written.is_err() {
            self.put_back(batch);
        }
        // A full disk can still be read.
        if !reads.is_empty() {
            answer(database.read(|table| run(reads, table))?);
        }
        written?;
        *slot = Some(database);
        if is_reopened || was_failing {
            self.signer.store()?;
        }
        Ok(())
    }

    /// Observations wait for the next try. The jobs are dropped, which tells their callers.
    fn put_back(&self, batch: Queue) {
        let mut queue = self.queue();
        let newer = std::mem::replace(&mut queue.observations, batch.observations);
        queue.unlisted = batch.unlisted;
        queue.unreviewed = queue.unreviewed.or(batch.unreviewed);
        for (observation, contact) in newer {
            queue.add(observation, contact);
        }
    }
}

fn write(database: &mut Database, batch: &mut Queue) -> Result<(), StoreError> {
    if batch.observations.is_empty() && batch.writes.is_empty() && batch.unreviewed.is_none() {
        return Ok(());
    }
    let review = batch.fleet.as_deref().zip(batch.unreviewed);
    if let Some((fleet, _)) = review {
        // Naming thousands of configs takes a while, so the fleet learns the names before the lock is taken.
        database.read(|table| table.each(|record| _ = is_outdated(&record, fleet)))?;
    }
    let replies = database.write(|table| {
        for (observation, contact) in &batch.observations {
            let mut record = table.take_up(&observation.subject)?;
            record.observe(&observation.sighting, observation.subject.listed, *contact);
            record.outdated = batch.fleet.as_ref().is_some_and(|fleet| is_outdated(&record, fleet));
            table.put(&record)?;
        }
        if let Some((fleet, read_at)) = review {
            table.review(fleet, read_at)?;
        }
        if batch.unlisted > 0 {
            table.trim_unlisted()?;
        }
        run(take(&mut batch.writes), table)
    })?;
    answer(replies);
    Ok(())
}

fn run(jobs: Vec<Job>, table: &Table<'_>) -> Result<Vec<Box<dyn FnOnce() + Send>>, Cause> {
    jobs.into_iter().map(|job| job(table)).collect()
}

fn answer(replies: Vec<Box<dyn FnOnce() + Send>>) {
    for reply in replies {
        reply();
    }
}
