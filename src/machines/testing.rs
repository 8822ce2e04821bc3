//! The real tracker, service and SQLite store, with a clock and a writer that a test moves by hand.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts};

use super::credential::{Credential, Purpose, Serial, Signer};
use super::store::shared_file::{Register, shared_if};
use super::*;
use crate::fleet::Fleet;
use crate::refusal::Refusal;
use crate::resource::{HostId, HostKind};
use crate::source::fleet::{Options, read};

pub const BOOT_DEADLINE: Duration = Duration::from_mins(30);
const PEER: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const POOLS: &str =
    "metal: {configs: [a.ign], installDisk: /dev/sda}, wide: {configs: [a.ign, b.ign], installDisk: /dev/sda},
    bare: {configs: [a.ign]}, live: {configs: [a.ign], live: true, image: os}";

pub struct Rig {
    pub tracker: Tracker,
    /// The commands read these files. The server has them only after `reload`.
    pub files: Arc<Fleet>,
    pub served: Arc<Mutex<Served>>,
    clock: Arc<AtomicI64>,
    /// This replica's clock is so far ahead of the others'.
    skew: Millis,
    folder: Arc<tempfile::TempDir>,
    /// There is none for a server without replicas.
    register: Option<Arc<Register>>,
    /// The tracker's timeouts need one, though nothing ever makes them fire.
    runtime: tokio::runtime::Runtime,
}

/// Reads identities such as `mac=52:54:00:00:00:01 serial=S1`. A `_` stands for a space.
pub fn identities(text: &str) -> Vec<HostId> {
    let parse = |word: &str| {
        let (kind, value) = word.split_once('=').unwrap();
        HostId::new(HostKind::from_parameter(kind).unwrap(), &value.replace('_', " ")).unwrap()
    };
    text.split_whitespace().map(parse).collect()
}

pub fn image() -> BootedImage {
    BootedImage {
        name: "os".into(),
        architecture: "x86_64".into(),
        version: None,
        digest: "a".into(),
        origin: "b".into(),
    }
}

/// The rows are `name,mac,serial,pool,installDisk`. The config of the pool `wide` wipes /dev/sdc.
pub fn fleet(version: &str, settings: &str, rows: &str) -> Option<Arc<Fleet>> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let head = format!("apiVersion: machineconfigserver.dev/{version}, kind: Fleet, metadata: {{name: a}}");
    write(
        "fleet.yaml",
        &format!(
            "{{{head}, spec: {{inventory: hosts.csv, images: {{os: {{stream: stable}}}}, pools: {{{POOLS}}}, {settings}}}}}"
        ),
    );
    write("hosts.csv", &format!("name,mac,serial,pool,installDisk\n{rows}\n"));
    write("a.ign", r#"{"ignition": {"version": "3.2.0"}}"#);
    write(
        "b.ign",
        r#"{"ignition": {"version": "3.2.0"}, "storage": {"disks": [{"device": "/dev/sdc", "wipeTable": true}]}}"#,
    );
    read(folder.path(), &Options::WITHOUT_SECRETS).ok().map(|(fleet, _)| fleet.into())
}

impl Rig {
    pub fn new(files: Arc<Fleet>) -> Self {
        Self::first(files, None)
    }

    pub fn first_replica(files: Arc<Fleet>) -> Self {
        Self::first(files, Some(Arc::default()))
    }

    /// Starts a replica of this one, on these files, whose clock is so many seconds ahead.
    pub fn another_replica(&self, files: Arc<Fleet>, seconds_ahead: i64) -> Self {
        Self::start(files, self.folder.clone(), self.clock.clone(), seconds_ahead * 1000, self.register.clone())
    }

    fn first(files: Arc<Fleet>, register: Option<Arc<Register>>) -> Self {
        let clock = Arc::new(AtomicI64::new(1_900_000_000_000));
        Self::start(files, tempfile::tempdir().unwrap().into(), clock, 0, register)
    }

    fn start(
        files: Arc<Fleet>,
        folder: Arc<tempfile::TempDir>,
        clock: Arc<AtomicI64>,
        skew: Millis,
        register: Option<Arc<Register>>,
    ) -> Self {
        let read_at = clock.load(Ordering::Relaxed);
        let served = Arc::new(Mutex::new(Served {
            fleet: files.clone(),
            read_at,
            stale_because: None,
            images: Some(Arc::default()),
        }));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let tracker = tracker(&folder.path().join("state"), register.as_ref(), &served, &clock, skew);
        Self { tracker, files, served, clock, skew, folder, register, runtime }
    }

    pub fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn now(&self) -> Millis {
        self.clock.load(Ordering::Relaxed)
    }

    pub fn move_clock(&self, seconds: i64) {
        self.clock.fetch_add(seconds * 1000, Ordering::Relaxed);
    }

    pub fn fleet(&self) -> Arc<Fleet> {
        self.served.lock().fleet.clone()
    }

    pub fn reload(&self) {
        *self.served.lock() = Served {
            fleet: self.files.clone(),
            read_at: self.now(),
            stale_because: None,
            images: Some(Arc::default()),
        };
    }

    pub fn edit(&mut self, files: Option<Arc<Fleet>>) {
        self.files = files.unwrap();
        self.move_clock(1);
        self.reload();
    }

    /// Whatever the server had not written is lost, as after `kill -9`.
    pub fn restart(&mut self) {
        // The first server must let go of the directory before the next takes it.
        self.tracker = tracker(&self.folder.path().join("elsewhere"), None, &self.served, &self.clock, 0);
        self.reload();
        self.tracker = tracker(&self.state_dir(), self.register.as_ref(), &self.served, &self.clock, self.skew);
    }

    /// With `IMMEDIATE` the store can be read but not written, as on a full disk. With `EXCLUSIVE` it is neither.
    pub fn lock(&self, mode: &str) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.state_dir().join("machines.db")).unwrap();
        connection.execute_batch(&format!("BEGIN {mode}")).unwrap();
        connection
    }

    /// Runs an operation as a command does, through a connection of its own.
    pub fn command<T>(&self, work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let context = Context::new(Some(&self.files.definition), &self.files.inventory, self.now());
        Service::write(
            &mut *shared_if(self.register.as_ref(), Sqlite::creating(&self.state_dir(), Duration::ZERO)),
            context,
            work,
        )
    }

    pub fn arm(&self, name: &str, span: Option<Duration>) -> Result<Vec<Machine>, StoreError> {
        let disks_of_config = disks_of_config(&self.files, self.files.inventory.named(name).unwrap());
        let orders = [Order { name: name.into(), disks_of_config }];
        self.command(|service| {
            service.confirm_files(&self.files.files_digest, None)?;
            service.arm(&orders, span)
        })
    }

    pub fn cancel(&self, name: &str) -> Result<usize, StoreError> {
        let selection = Selection { names: vec![name.into()], ..Selection::default() };
        self.command(|service| Ok(service.cancel(&selection)?.disarmed.len()))
    }

    pub fn machine(&self, name: &'static str) -> Machine {
        self.finish(self.tracker.read(|service| service.find(name))).unwrap().unwrap()
    }

    pub fn identify(&self, named: &[HostId], channel: Channel) -> MachineIdentity {
        identify(&self.fleet().inventory, named, channel)
    }

    pub fn plan(&self, named: &[HostId], intent: Intent) -> (BootPlan, Serial) {
        let request = BootRequest {
            identity: self.identify(named, Channel::Boot),
            image: Ok(image()),
            can_be_inspected: true,
            needs_a_row: false,
            tells_only_its_port: false,
        };
        self.finish(self.tracker.plan(&self.fleet(), request, intent, PEER))
    }

    /// Follows the boot script as far as the installer, and returns its disk and credential.
    pub fn installer(&self, named: &[HostId]) -> Option<(crate::document::Text, Credential)> {
        let machine = self.identify(named, Channel::Boot).primary()?.clone();
        match self.plan(std::slice::from_ref(&machine), Intent::LiveConfig) {
            (BootPlan::Install { disk }, serial) => {
                Some((disk, Credential { purpose: Purpose::Install, machine, serial, config: None }))
            }
            _ => None,
        }
    }

    pub fn last_check(&self, credential: &Credential) -> Result<(), Refusal> {
        let identity = self.identify(std::slice::from_ref(&credential.machine), Channel::Config);
        self.finish(self.tracker.last_check(identity, credential.serial, false, PEER))
    }

    /// Returns the device that an installer may erase. An inspector gets none.
    pub fn send_hardware(&self, credential: &Credential, report: &str) -> Result<Option<String>, Refusal> {
        let identity = self.identify(std::slice::from_ref(&credential.machine), Channel::Config);
        let report = hardware::HardwareReport::parse(report.as_bytes())?;
        self.finish(self.tracker.receive_hardware(identity, credential.clone(), report, false, PEER))
    }

    pub fn report(&self, credential: &Credential, succeeded: bool) -> Result<Receipt, Unavailable> {
        let identity = self.identify(std::slice::from_ref(&credential.machine), Channel::Config);
        let report = Report { credential: credential.clone(), succeeded, detail: "no such disk".into() };
        self.finish(self.tracker.receive(identity, report, PEER))
    }

    pub fn finish_task(&self, task: Task, result: Result<(), String>) -> Result<(), Unavailable> {
        self.finish(self.tracker.finish_task(task, result))
    }

    pub fn check_in_credential(&self, machine: &HostId) -> Credential {
        let config = self.fleet().config_name_of(std::slice::from_ref(machine));
        Credential { purpose: Purpose::CheckIn, machine: machine.clone(), serial: self.tracker.next_serial(), config }
    }

    pub fn see_download(&self, credential: &Credential) {
        let config = credential.config.clone().unwrap_or_default();
        let step = BootStep::Configured { config, check_in: Some(credential.serial), remark: None };
        self.tracker.observe(self.identify(std::slice::from_ref(&credential.machine), Channel::Config), step, PEER);
    }

    fn finish<T>(&self, call: impl Future<Output = T>) -> T {
        let _runtime = self.runtime.enter();
        let mut call = pin!(call);
        loop {
            match call.as_mut().now_or_never() {
                Some(answer) => return answer,
                None => _ = self.tracker.work_off(),
            }
        }
    }
}

fn tracker(
    state_dir: &Path,
    register: Option<&Arc<Register>>,
    served: &Arc<Mutex<Served>>,
    clock: &Arc<AtomicI64>,
    skew: Millis,
) -> Tracker {
    let served = served.clone();
    let clock = clock.clone();
    Tracker::new(TrackerOptions {
        store: shared_if(register, Sqlite::for_server(state_dir, Duration::ZERO)),
        signer: Signer::new(state_dir).unwrap(),
        served: Box::new(move || Some(served.lock().clone())),
        clock: Box::new(move || clock.load(Ordering::Relaxed) + skew),
        boot_deadline: BOOT_DEADLINE,
        has_rollout_hook: true,
        problems: Arc::default(),
        time_to_ready: Histogram::with_opts(HistogramOpts::new("a", "b")).unwrap(),
    })
}
