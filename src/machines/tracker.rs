//! The server's way to the database: a queue that requests add to, and that one task writes in batches.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus::Histogram;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::credential::{Credential, Purpose, Signer, next_serial};
use super::database::Cause;
use super::record::Contact;
use super::table::{Table, is_outdated};
use super::{Database, HistoryEntry, Millis, Observation, Receipt, Report, RollCall, State, Subject, now};
use crate::document::Text;
use crate::fleet::{Fleet, Host, Inventory};
use crate::resource::HostId;
use crate::telemetry::Problems;

mod installer;
#[cfg(test)]
mod tests;
mod writer;

/// So many observations wait while the database cannot be written. Made-up MACs have their own, smaller share.
const MOST_LISTED_WAITING: usize = 50_000;
const MOST_UNLISTED_WAITING: usize = 2000;
/// A disk that hangs must not hold a request for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

/// The database did not answer. The writer has reported why.
#[derive(Debug, thiserror::Error)]
#[error("the machines' state cannot be used now; /readyz on the admin address says why")]
pub struct Unavailable;

/// A job runs in a transaction, and what it returns is called once that is durable. Dropping either refuses the caller.
type Job = Box<dyn FnOnce(&Table<'_>) -> Result<Box<dyn FnOnce() + Send>, Cause> + Send>;

pub struct Tracker {
    pub signer: Signer,
    state_dir: PathBuf,
    boot_deadline: Duration,
    problems: Arc<Problems>,
    time_to_ready: Histogram,
    queue: Mutex<Queue>,
    has_work: Notify,
    fleet_is_stale: AtomicBool,
    database: Mutex<Option<Database>>,
}

#[derive(Default)]
struct Queue {
    observations: Vec<(Observation, Contact)>,
    unlisted: usize,
    writes: Vec<Job>,
    reads: Vec<Job>,
    fleet: Option<Arc<Fleet>>,
    /// The records have yet to be compared with the fleet, which was read then.
    unreviewed: Option<Millis>,
}

impl Queue {
    fn add(&mut self, observation: Observation, contact: Contact) {
        let has_room = if observation.subject.listed {
            self.observations.len() - self.unlisted < MOST_LISTED_WAITING
        } else {
            self.unlisted < MOST_UNLISTED_WAITING
        };
        if has_room {
            self.unlisted += usize::from(!observation.subject.listed);
            self.observations.push((observation, contact));
        }
    }
}

impl Tracker {
    /// This reads the key of the credentials, and leaves the database to `keep_writing`.
    pub fn new(
        state_dir: PathBuf,
        boot_deadline: Duration,
        problems: Arc<Problems>,
        time_to_ready: Histogram,
    ) -> std::io::Result<Self> {
        let signer = Signer::new(&state_dir)?;
        // The writer tries again, and reports a failure.
        _ = Database::create_directory(&state_dir).and_then(|()| signer.store());
        let (queue, has_work, fleet_is_stale, database) = Default::default();
        Ok(Self {
            signer,
            state_dir,
            boot_deadline,
            problems,
            time_to_ready,
            queue,
            has_work,
            fleet_is_stale,
            database,
        })
    }

    pub fn follow(&self, fleet: Arc<Fleet>, read_at: Millis) {
        let mut queue = self.queue();
        (queue.fleet, queue.unreviewed) = (Some(fleet), Some(read_at));
        self.has_work.notify_one();
    }

    /// While the last good fleet is served in place of a broken one, its rows may no longer be the operator's.
    pub fn set_fleet_stale(&self, is_stale: bool) {
        self.fleet_is_stale.store(is_stale, Ordering::Relaxed);
    }

    fn trusted_disk(&self, host: &Host) -> Option<Text> {
        host.install_disk.clone().filter(|_| !self.fleet_is_stale.load(Ordering::Relaxed))
    }

    /// This never waits. Past the queue's limit, the observation is lost.
    pub fn observe(&self, observation: Observation, address: IpAddr) {
        let contact = self.contact(address);
        self.queue().add(observation, contact);
        self.has_work.notify_one();
    }

    /// The report is on the disk when this returns.
    pub async fn receive(&self, subject: Subject, report: Report, address: IpAddr) -> Result<Receipt, Unavailable> {
        let (contact, fleet) = (self.contact(address), self.queue().fleet.clone());
        let (receipt, took) = self
            .write(move |table| {
                if report.credential.purpose == Purpose::Install && table.get(&subject.name)?.is_none() {
                    return Ok((Receipt::Superseded, None));
                }
                let mut record = table.take_up(&subject)?;
                let receipt = record.receive(&report, contact);
                record.outdated = fleet.is_some_and(|fleet| is_outdated(&record, &fleet));
                table.put(&record)?;
                if !subject.listed {
                    table.trim_unlisted()?;
                }
                let became_ready = receipt == Receipt::Recorded && record.state == State::Ready;
                Ok((receipt, record.first_contact.filter(|_| became_ready).map(|first| contact.time - first)))
            })
            .await?;
        if let Some(millis) = took {
            self.time_to_ready.observe(millis.max(0) as f64 / 1000.0);
        }
        Ok(receipt)
    }

    /// Returns the disk that may be erased now, for a request that names `named`. On any doubt there is none.
    pub async fn disk_to_install(&self, host: &Host, named: &[HostId]) -> Option<Text> {
        let (subject, disk, named) = (Subject::of_host(host), self.trusted_disk(host)?, named.to_vec());
        // This takes the lock for writing, since an installation whose end cannot be recorded would be repeated.
        let answer = self.write(move |table| {
            Ok(table
                .get(&subject.name)?
                .is_some_and(|record| record.may_install(&subject, &disk, &named))
                .then_some(disk))
        });
        answer.await.ok().flatten()
    }

    /// Records durably that an installer is handed out, and returns its disk and credential. Any earlier installer
    /// of the machine can no longer report. There are none unless `disk_to_install` would give a disk.
    pub async fn begin_installation(
        &self,
        host: &Host,
        named: &[HostId],
        address: IpAddr,
    ) -> Result<Option<(Text, String)>, Unavailable> {
        let Some(disk) = self.trusted_disk(host) else { return Ok(None) };
        let (subject, named, contact, serial) =
            (Subject::of_host(host), named.to_vec(), self.contact(address), next_serial());
        let machine = subject.identity_among(&named).clone();
        let credential = self.signer.sign(&Credential { purpose: Purpose::Install, machine, serial, config: None });
        self.write(move |table| {
            let armed = table.get(&subject.name)?.filter(|record| record.may_install(&subject, &disk, &named));
            let Some(mut record) = armed else { return Ok(None) };
            record.begin_installation(serial, contact);
            table.put(&record)?;
            Ok(Some((disk, credential)))
        })
        .await
    }

    /// The roll reflects everything that was observed before the call.
    pub async fn call_roll<T: Send + 'static>(
        &self,
        inventory: Arc<Inventory>,
        ask: impl FnOnce(&RollCall<'_, '_>) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.read(move |table| ask(&RollCall::new(&inventory, table, now())?)).await
    }

    pub async fn history(&self, name: Text) -> Result<Vec<HistoryEntry>, Unavailable> {
        self.read(move |table| table.history(&name)).await
    }

    /// Waits until what was observed so far is written, or cannot be.
    pub async fn flush(&self) {
        _ = self.write(|_| Ok(())).await;
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Table<'_>) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (job, answer) = job(work);
        self.queue().reads.push(job);
        self.wait_for(answer).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Table<'_>) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (job, answer) = job(work);
        self.queue().writes.push(job);
        self.wait_for(answer).await
    }

    async fn wait_for<T>(&self, answer: oneshot::Receiver<T>) -> Result<T, Unavailable> {
        self.has_work.notify_one();
        timeout(LONGEST_WAIT, answer).await.or(Err(Unavailable))?.or(Err(Unavailable))
    }

    fn contact(&self, address: IpAddr) -> Contact {
        let (time, deadline) = (now(), self.boot_deadline.as_millis().try_into().unwrap_or(Millis::MAX));
        Contact { time, address, due: time.saturating_add(deadline) }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn job<T: Send + 'static>(
    work: impl FnOnce(&Table<'_>) -> Result<T, Cause> + Send + 'static,
) -> (Job, oneshot::Receiver<T>) {
    let (reply, answer) = oneshot::channel();
    let job: Job = Box::new(move |table| {
        if reply.is_closed() {
            return Ok(Box::new(|| {}));
        }
        let result = work(table)?;
        Ok(Box::new(move || _ = reply.send(result)))
    });
    (job, answer)
}
