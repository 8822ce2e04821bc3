//! The task that takes an ISO out of a BMC's drive once it has ended.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::bmc::Bmcs;
use crate::document::Text;
use crate::machines::Tracker;
use crate::runtime::supervisor::TaskResult;

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// These are the seconds before each further try. An ISO that has ended is harmless, so it is then left where it is.
const PAUSES: [u64; 4] = [5, 30, 120, 600];

pub(super) struct Ejector {
    pub tracker: Arc<Tracker>,
    pub bmcs: Arc<Bmcs>,
}

impl Ejector {
    /// An arming can end in many ways and in any process, so the records are asked. Other fleets read nothing.
    pub async fn keep_ejecting(self: Arc<Self>) -> TaskResult {
        let mut running = JoinSet::<String>::new();
        let mut begun = HashSet::<String>::new();
        let mut may_have_work = false;
        loop {
            sleep(PAUSE_BETWEEN_LOOKS).await;
            may_have_work |= self.tracker.fleet().is_some_and(|fleet| fleet.definition.has_media_pool());
            if !may_have_work {
                continue;
            }
            while let Some(ended) = running.try_join_next() {
                begun.remove(&ended?);
            }
            for (name, mark) in self.tracker.read(|service| service.due_for_ejection()).await.unwrap_or_default() {
                if begun.insert(mark.clone()) {
                    running.spawn(self.clone().deal_with(name, mark));
                }
            }
        }
    }

    /// Returns the mark. If the outcome cannot be written down, the next look finds the ISO again.
    async fn deal_with(self: Arc<Self>, name: Text, mark: String) -> String {
        let outcome = match self.eject(&name, &mark).await {
            Ok(()) => {
                info!(machine = &*name, "an ISO that has ended is out of its drive");
                "its ISO is out of the drive".to_owned()
            }
            Err(cause) => {
                warn!(machine = &*name, cause, "an ISO that has ended is left in its drive");
                format!("its ISO, which has ended, could not be ejected: {cause}")
            }
        };
        let noted = mark.clone();
        _ = self.tracker.write(move |service| service.note_ejection(&name, &noted, &outcome)).await;
        mark
    }

    async fn eject(&self, name: &str, mark: &str) -> Result<(), String> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let target = self.tracker.fleet().and_then(|fleet| fleet.bmc_of(fleet.inventory.named(name)?));
            let target = target.unwrap_or_else(|| Err("its row no longer has a BMC".into()))?;
            match (self.bmcs.eject(&target, mark).await, pauses.next()) {
                (Err(error), Some(pause)) if !error.is_wrong_password() => sleep(Duration::from_secs(pause)).await,
                (outcome, _) => return outcome.map_err(|error| error.to_string()),
            }
        }
    }
}
