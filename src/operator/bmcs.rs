//! The BMCs of a site's machines.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Failure, Site};
use crate::bmc::{BmcError, Bmcs, Pins};
use crate::fleet::{BmcTarget, Inventory, Roster, Trust};
use crate::machines::{self, Context, Machine, Service, Store};
use crate::source::fleet::read_bmc_access;

/// The first calls to a thousand BMCs would otherwise wait for the disk a thousand times.
const TIME_TO_GATHER_PINS: Duration = Duration::from_millis(50);

/// Why nothing can be done for a machine.
#[derive(Clone, thiserror::Error, Debug)]
pub(super) enum Unreached {
    #[error("it has no BMC; give its row a cell under `bmc`, and the fleet a `spec.bmc`")]
    NoBmc,
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Failed(#[from] BmcError),
}

impl Site {
    pub(super) fn bmc_targets(
        &mut self,
        roster: &Roster,
        machines: &[Machine],
    ) -> Result<Vec<Result<BmcTarget, Unreached>>, Failure> {
        let access = read_bmc_access(self.dir(), roster, self.secrets_dir())?;
        let target = |machine: &Machine| {
            let host = roster.inventory.named(&machine.name).filter(|_| machine.is_listed);
            let target = host.and_then(|host| access.target(&roster.definition, &roster.inventory, host));
            target.ok_or(Unreached::NoBmc)?.map_err(Unreached::Unusable)
        };
        let targets: Vec<_> = machines.iter().map(target).collect();
        // In the wrong state directory, a changed certificate would be taken for a first one.
        if targets.iter().flatten().any(|target| matches!(target.trust, Trust::FirstUse)) {
            self.warn_without_state();
        }
        Ok(targets)
    }

    /// Makes all the calls at once, and returns their outcomes in the order of the targets.
    pub(super) fn call_bmcs<T>(
        &self,
        targets: &[Result<BmcTarget, Unreached>],
        call: impl AsyncFn(&Bmcs, &BmcTarget) -> Result<T, BmcError>,
    ) -> Result<Vec<Result<T, Unreached>>, Failure> {
        let own = || {
            Arc::new(Bmcs::new(Arc::new(StoredPins {
                store: Mutex::new(self.another_store()),
                waiting: Mutex::default(),
            })))
        };
        let bmcs = self.bmcs.clone().unwrap_or_else(own);
        let calls = targets.iter().map(async |target| Ok(call(&bmcs, target.as_ref().map_err(Clone::clone)?).await?));
        self.block_on(join_all(calls))
    }
}

/// These are the pins as a command keeps them. The server keeps them through its tracker.
struct StoredPins {
    store: Mutex<Box<dyn Store>>,
    waiting: Mutex<Vec<Wish>>,
}

struct Wish {
    endpoint: String,
    seen: String,
    replaces: bool,
    answer: oneshot::Sender<Result<String, String>>,
}

impl StoredPins {
    async fn pin(&self, endpoint: String, seen: String, replaces: bool) -> Result<String, String> {
        let (answer, mut answered) = oneshot::channel();
        self.waiting.lock().push(Wish { endpoint, seen, replaces, answer });
        tokio::select! {
            biased;
            pinned = &mut answered => return pinned.map_err(|error| error.to_string())?,
            () = tokio::time::sleep(TIME_TO_GATHER_PINS) => self.write_waiting(),
        }
        answered.await.map_err(|error| error.to_string())?
    }

    fn write_waiting(&self) {
        let wishes = std::mem::take(&mut *self.waiting.lock());
        let no_rows = Inventory::default();
        let pins = Service::write(&mut **self.store.lock(), Context::new(None, &no_rows, machines::now()), |service| {
            let grant = |wish: &Wish| {
                if wish.replaces {
                    service.pin(&wish.endpoint, &wish.seen);
                }
                service.pin_at_first_use(&wish.endpoint, &wish.seen)
            };
            wishes.iter().map(grant).collect::<Result<Vec<_>, _>>()
        });
        for (place, wish) in wishes.into_iter().enumerate() {
            _ = wish.answer.send(pins.as_ref().map(|pins| pins[place].clone()).map_err(ToString::to_string));
        }
    }
}

impl Pins for StoredPins {
    fn first_use(&self, endpoint: String, seen: String) -> BoxFuture<'_, Result<String, String>> {
        self.pin(endpoint, seen, false).boxed()
    }

    fn replace(&self, endpoint: String, seen: String) -> BoxFuture<'_, Result<(), String>> {
        self.pin(endpoint, seen, true).map(|pinned| pinned.map(drop)).boxed()
    }
}
