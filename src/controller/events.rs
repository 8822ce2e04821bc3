//! Telling operators what a pass did: in the log, and as Events on the Secrets.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tracing::{info, warn};

use super::pass::{CONCURRENT_CALLS, Outcome, State};
use crate::cluster::Cluster;

/// The API's limit for an Event's note.
const MAX_NOTE_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Announcer {
    recorder: Recorder,
    namespace: String,
    /// The warnings that stood after the last pass, which are not repeated.
    standing: HashSet<(String, String)>,
}

impl Announcer {
    pub fn new(cluster: &Cluster, namespace: &str) -> Self {
        let reporter = Reporter { controller: "machineconfigserver.dev/pointer-sync".into(), instance: None };
        Self {
            recorder: Recorder::new(cluster.client.clone(), reporter),
            namespace: namespace.into(),
            standing: HashSet::new(),
        }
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
                    events.push((outcome, EventType::Normal, reason, message.clone()));
                }
                State::Broken => warnings.push(("PointerInvalid", format!("left as it is: {message}"))),
                State::Failed => warnings.push(("PointerNotUpdated", message.clone())),
                State::Current | State::Recorded | State::Skipped => {}
            }
            for (reason, note) in warnings {
                let key = (secret.clone(), note.clone());
                if !earlier.contains(&key) {
                    warn!(secret, reason, "{note}");
                    events.push((outcome, EventType::Warning, reason, note));
                }
                self.standing.insert(key);
            }
        }
        let sent = futures::stream::iter(events)
            .map(|(outcome, kind, reason, note)| self.publish(outcome, kind, reason, note));
        let all = tokio::time::timeout(PATIENCE, sent.buffer_unordered(CONCURRENT_CALLS).collect::<Vec<_>>()).await;
        if !all.is_ok_and(|all| all.into_iter().all(|published| published)) {
            warn!("some Events were not recorded; check the permission to create and patch events.events.k8s.io");
        }
    }

    async fn publish(&self, outcome: &Outcome, type_: EventType, reason: &str, mut note: String) -> bool {
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        let regarding = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Secret".into()),
            namespace: Some(self.namespace.clone()),
            name: Some(outcome.secret.clone()),
            uid: Some(outcome.uid.clone()).filter(|uid| !uid.is_empty()),
            ..ObjectReference::default()
        };
        let event = Event { type_, reason: reason.into(), note: Some(note), action: "Sync".into(), secondary: None };
        self.recorder.publish(&event, &regarding).await.is_ok()
    }
}
