//! Telling operators what a pass did: in the log, and as Events on the Secrets.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::pass::CONCURRENT_CALLS;
use super::{Outcome, State};
use crate::k8s::{Cluster, kind};

/// The API's limit for an Event's note.
const MAX_NOTE_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(10);

/// kube's own recorder folds Events of one reason together, which would hide the steps of a rotation.
pub struct Announcer {
    cluster: Cluster,
    namespace: String,
    /// The warnings that stood after the last pass, which are not repeated.
    standing: HashSet<(String, String)>,
}

impl Announcer {
    pub fn new(cluster: &Cluster, namespace: &str) -> Self {
        Self { cluster: cluster.clone(), namespace: namespace.into(), standing: HashSet::new() }
    }

    pub async fn announce(&mut self, outcomes: &[Outcome]) {
        let (earlier, mut events) = (std::mem::take(&mut self.standing), Vec::new());
        for outcome in outcomes {
            let (secret, message) = (&outcome.secret, &outcome.message);
            let mut warnings: Vec<_> =
                outcome.warnings.iter().map(|warning| ("PointerWarning", warning.clone())).collect();
            match outcome.state {
                State::Updated | State::Created => {
                    info!(secret, "{message}");
                    let reason = if outcome.state == State::Created { "PointerCreated" } else { "PointerUpdated" };
                    events.push(self.event(outcome, "Normal", reason, message));
                }
                State::Broken => warnings.push(("PointerInvalid", format!("left as it is: {message}"))),
                State::Failed => warnings.push(("PointerNotUpdated", message.clone())),
                State::Current | State::Recorded | State::Skipped => {}
            }
            for (reason, note) in warnings {
                let key = (secret.clone(), note.clone());
                if !earlier.contains(&key) {
                    warn!(secret, reason, "{note}");
                    events.push(self.event(outcome, "Warning", reason, &note));
                }
                self.standing.insert(key);
            }
        }
        let kind = kind::EVENTS.within(&self.namespace);
        let calls: Vec<_> = events.iter().map(|event| self.cluster.create(&kind, event)).collect();
        let all = futures::stream::iter(calls).buffer_unordered(CONCURRENT_CALLS).try_collect::<Vec<_>>();
        match tokio::time::timeout(PATIENCE, all).await {
            Ok(Ok(_)) => {}
            Ok(Err(failure)) => warn!("{failure}"),
            Err(_) => warn!("some Events were not recorded within {} s", PATIENCE.as_secs()),
        }
    }

    fn event(&self, outcome: &Outcome, severity: &str, reason: &str, note: &str) -> Value {
        let (name, instance) = (&outcome.secret, rustix::system::uname());
        json!({
            "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"generateName": "pointer-sync-"},
            "eventTime": format!("{:.6}", jiff::Timestamp::now()), "action": "Sync", "type": severity, "reason": reason,
            "note": note[..note.floor_char_boundary(MAX_NOTE_BYTES)],
            "regarding": {"apiVersion": "v1", "kind": "Secret", "namespace": self.namespace, "name": name, "uid": outcome.uid},
            "reportingController": "machineconfigserver.dev/pointer-sync",
            "reportingInstance": instance.nodename().to_string_lossy(),
        })
    }
}
