//! The server's way to the service: a queue that requests add to, and that one writer works off in batches.

mod hardware;
mod peek;
mod queue;
mod replica;
#[cfg(test)]
mod tests;
mod writer;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::Histogram;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::timeout;

use self::queue::{Queue, job};
use self::writer::Writer;
use super::credential::{Serial, Serials, Signer};
use super::event::{BootEvent, Contact};
use super::plan::{Case, decide, is_always_live};
use super::{BootPlan, BootRequest, BootStep, MachineIdentity, Millis, ReadyImages, Receipt, Report};
use super::{RolloutMeans, RolloutProgress, Service, Store, StoreError, Task, after};
use crate::fleet::Fleet;
use crate::refusal::{Reason, Refusal};
use crate::telemetry::Problems;

/// A disk that hangs must not hold a request for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

/// The store did not answer. The writer has reported why.
#[derive(Debug, thiserror::Error)]
#[error("the machines' state cannot be used now; /readyz on the admin address says why")]
pub struct Unavailable;

/// This is what the server serves at one moment.
#[derive(Clone)]
pub struct Served {
    pub fleet: Arc<Fleet>,
    pub read_at: Millis,
    /// The files have changed since, and cannot be read for this reason. So the rows may no longer be the operator's.
    pub stale_because: Option<String>,
    /// There are none without a boot port.
    pub images: Option<Arc<ReadyImages>>,
}

pub struct TrackerOptions {
    pub store: Box<dyn Store>,
    pub signer: Signer,
    pub served: Box<dyn Fn() -> Option<Served> + Send + Sync>,
    pub clock: Box<dyn Fn() -> Millis + Send + Sync>,
    pub boot_deadline: Duration,
    pub has_rollout_hook: bool,
    pub problems: Arc<Problems>,
    pub time_to_ready: Histogram,
}

/// The intent is what a request to the boot port is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// An operator wants to see what the machine would get. That changes nothing.
    Look,
    Script,
    /// It wants the config of its live system: a pointer, an installer or an inspector.
    LiveConfig,
}

pub struct Tracker {
    pub signer: Signer,
    serials: Serials,
    served: Box<dyn Fn() -> Option<Served> + Send + Sync>,
    clock: Box<dyn Fn() -> Millis + Send + Sync>,
    boot_deadline: Duration,
    problems: Arc<Problems>,
    time_to_ready: Histogram,
    rollout_means: RolloutMeans,
    /// There is none without a rollout, or while another server has the state.
    rollout: watch::Sender<Option<RolloutProgress>>,
    queue: Mutex<Queue>,
    has_work: Notify,
    /// A stranger has reported its hardware, and another's record may have been evicted for it.
    has_met_strangers: AtomicBool,
    /// The writer's last round failed, so it may hang on the store now.
    is_failing: AtomicBool,
    writer: Arc<Mutex<Writer>>,
}

impl From<Unavailable> for Refusal {
    fn from(error: Unavailable) -> Self {
        Reason::StateUnavailable.because(error.to_string())
    }
}

impl Tracker {
    /// This reads the key and the newest serial, since credentials are made from the first request on. The writer
    /// tries again after a failure, and reports it.
    pub fn new(options: TrackerOptions) -> Self {
        let TrackerOptions {
            mut store,
            signer,
            served,
            clock,
            boot_deadline,
            has_rollout_hook,
            problems,
            time_to_ready,
        } = options;
        let serials = Serials::default();
        serials.go_past(store.connect().and_then(|_| store.newest_serial()).unwrap_or_default());
        let tracker = Self {
            signer,
            serials,
            served,
            clock,
            boot_deadline,
            problems,
            time_to_ready,
            rollout_means: RolloutMeans { has_hook: has_rollout_hook, boot_deadline },
            rollout: watch::Sender::default(),
            queue: Mutex::default(),
            has_work: Notify::new(),
            has_met_strangers: AtomicBool::default(),
            is_failing: AtomicBool::default(),
            writer: Arc::new(Mutex::new(Writer::new(store))),
        };
        tracker.writer.lock().begin(&tracker);
        tracker
    }

    pub fn next_serial(&self) -> Serial {
        self.serials.next((self.clock)())
    }

    /// Has the writer look at what is served now.
    pub fn wake(&self) {
        self.has_work.notify_one();
    }

    /// This never waits. Past the queue's limit, the event is lost.
    pub fn observe(&self, identity: MachineIdentity, step: BootStep, address: IpAddr) {
        self.add_event(BootEvent { identity, step, contact: self.contact(address) });
    }

    /// Returns what the machine is to do, and the serial for the credential if that is to install. `fleet` is the one
    /// that the request was identified in. An installer is planned only once that is on the disk.
    pub async fn plan(
        &self,
        fleet: &Arc<Fleet>,
        request: BootRequest,
        intent: Intent,
        address: IpAddr,
    ) -> (BootPlan, Serial) {
        let contact = self.contact(address);
        let asked = Arc::new((fleet.clone(), request));
        let needs_records = !is_always_live(&fleet.definition, &fleet.inventory, &asked.1.identity)
            || self.is_to_be_inspected(&asked.1.identity).await;
        if needs_records && intent != Intent::Look {
            let asked = asked.clone();
            let recorded = self.write_about(asked.1.identity.clone(), move |service| match intent {
                Intent::LiveConfig => service.hand_out_live_config(&asked.0, &asked.1, contact),
                _ => service.boot(&asked.0, &asked.1, contact),
            });
            if let Ok(plan) = recorded.await {
                return (plan, contact.serial);
            }
        }
        let mut plan = None;
        if needs_records {
            let asked = asked.clone();
            plan = self.read(move |service| service.plan(&asked.0, &asked.1)).await.ok();
        }
        let request = &asked.1;
        let plan = match plan {
            // The store has only just recovered, and nothing has been written down for this request.
            Some(BootPlan::Install { .. } | BootPlan::Inspect) if intent != Intent::Look => {
                BootPlan::Wait(Unavailable.into())
            }
            Some(plan) => plan,
            None => decide(&Case {
                definition: &fleet.definition,
                inventory: &fleet.inventory,
                request,
                past: None,
                hold: None,
            }),
        };
        if intent == Intent::Script {
            self.add_event(BootEvent::of_script(request, &plan, contact));
        }
        (plan, contact.serial)
    }

    /// Asks whether the installer with this serial may erase its disk now. A yes is on the disk, unless it is a look.
    pub async fn last_check(
        &self,
        identity: MachineIdentity,
        installer: Serial,
        is_a_look: bool,
        address: IpAddr,
    ) -> Result<(), Refusal> {
        let contact = self.contact(address);
        let asking = identity.clone();
        let check = move |service: &mut Service<'_>| service.last_check(&identity, installer, contact);
        if is_a_look { self.read(check).await? } else { self.write_about(asking, check).await? }
    }

    /// The report is on the disk when this returns.
    pub async fn receive(
        &self,
        identity: MachineIdentity,
        report: Report,
        address: IpAddr,
    ) -> Result<Receipt, Unavailable> {
        self.serials.go_past(report.credential.serial);
        let contact = self.contact(address);
        let (receipt, took) =
            self.write_about(identity.clone(), move |service| service.receive(&identity, &report, contact)).await?;
        if let Some(millis) = took {
            self.time_to_ready.observe(millis.max(0) as f64 / 1000.0);
        }
        Ok(receipt)
    }

    pub fn fleet(&self) -> Option<Arc<Fleet>> {
        (self.served)().map(|served| served.fleet)
    }

    pub fn follow_rollout(&self) -> watch::Receiver<Option<RolloutProgress>> {
        self.rollout.subscribe()
    }

    pub async fn finish_task(&self, task: Task, result: Result<(), String>) -> Result<(), Unavailable> {
        let means = self.rollout_means;
        self.write(move |service| service.finish_task(&task, &result, means)).await
    }

    /// The service reflects every event before the call that could be written. Whatever the work changes is dropped.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (job, answer) = job(work);
        self.queue.lock().reads.push(job);
        self.wait_for(answer).await
    }

    /// Writes what waits, and says so if any of it is lost.
    pub async fn shut_down(&self) {
        if self.write(|_| Ok(())).await.is_err() {
            self.queue.lock().log_as_lost();
        }
    }

    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (job, answer) = job(work);
        self.queue.lock().writes.push(job);
        self.wait_for(answer).await
    }

    /// As `write`, for work on one machine, whose record is then read together with the rest of its batch.
    async fn write_about<T: Send + 'static>(
        &self,
        identity: MachineIdentity,
        work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.queue.lock().asking.push(identity);
        self.write(work).await
    }

    async fn wait_for<T>(&self, answer: oneshot::Receiver<T>) -> Result<T, Unavailable> {
        self.wake();
        timeout(LONGEST_WAIT, answer).await.or(Err(Unavailable))?.or(Err(Unavailable))
    }

    fn add_event(&self, event: BootEvent) {
        self.queue.lock().add(event);
        self.wake();
    }

    fn contact(&self, address: IpAddr) -> Contact {
        let time = (self.clock)();
        Contact { time, address, due: after(time, self.boot_deadline), serial: self.serials.next(time) }
    }
}
