//! The controller's metrics and readiness.

use prometheus::proto::MetricFamily;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use tokio::sync::watch;

use super::{Outcome, State, SyncError};
use crate::telemetry::metrics::Registry;

const STANDING: [State; 4] = [State::Current, State::Skipped, State::Broken, State::Failed];

pub struct Health {
    registry: Registry,
    /// Why the last pass could not run, or else the Secrets that it had to leave.
    pub last: watch::Sender<Result<Vec<String>, String>>,
    secrets: IntGaugeVec,
    writes: IntCounterVec,
    conflicts: IntCounter,
    errors: IntCounter,
    last_sync: IntGauge,
    token_expiry: IntGauge,
}

impl Health {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::of_process()?;
        let actions = ("action", State::WRITES.map(State::as_str));
        let health = Self {
            last: watch::Sender::new(Err("the first pass has not finished".into())),
            secrets: registry.gauges(
                "pointer_secrets",
                &["state"],
                "Secrets that hold a pointer, after the last pass.",
            )?,
            writes: registry.counters_of("pointer_writes_total", actions, "Writes to Secrets.")?,
            conflicts: registry
                .counter("pointer_conflicts_total", "Writes that lost a race and were planned again.")?,
            errors: registry
                .counter("pointer_sync_errors_total", "Passes that could not read the cluster or the bundle.")?,
            last_sync: registry
                .gauge("pointer_last_sync_timestamp_seconds", "When a pass last looked at every Secret.")?,
            token_expiry: registry.gauge(
                "pointer_token_expiry_timestamp_seconds",
                "When the first of the renewed tokens expires, or 0 if there is none.",
            )?,
            registry,
        };
        health.count_secrets(&[]);
        Ok(health)
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.0.gather()
    }

    pub(super) fn record(&self, pass: &Result<Vec<Outcome>, SyncError>) {
        let outcomes = match pass {
            Ok(outcomes) => outcomes,
            Err(cause) => {
                self.errors.inc();
                _ = self.last.send_replace(Err(cause.to_string()));
                return;
            }
        };
        self.count_secrets(outcomes);
        for outcome in outcomes.iter().filter(|outcome| State::WRITES.contains(&outcome.state)) {
            self.writes.with_label_values(&[outcome.state.as_str()]).inc();
        }
        self.conflicts.inc_by(outcomes.iter().map(|outcome| outcome.conflicts).sum());
        self.last_sync.set(jiff::Timestamp::now().as_second());
        self.token_expiry.set(outcomes.iter().filter_map(|outcome| outcome.token_expiry).min().unwrap_or(0));
        let faults = outcomes.iter().filter(|outcome| outcome.state.is_fault());
        _ = self
            .last
            .send_replace(Ok(faults.map(|fault| format!("Secret {}: {}", fault.secret, fault.message)).collect()));
    }

    fn count_secrets(&self, outcomes: &[Outcome]) {
        let standing =
            |outcome: &Outcome| if State::WRITES.contains(&outcome.state) { State::Current } else { outcome.state };
        for state in STANDING {
            let count = outcomes.iter().filter(|outcome| standing(outcome) == state).count();
            self.secrets.with_label_values(&[state.as_str()]).set(count as i64);
        }
    }
}
