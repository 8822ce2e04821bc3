//! The server's metrics. No label takes a value that a client chose.

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, Result};

use super::event::{Event, Step};
use crate::ignition::Spec;
use crate::refusal::Reason;
use crate::runtime::net::ConnectionMetrics;
use crate::telemetry::metrics::Registry;

/// The `pool` label of every pool that does not exist. No pool can have this name.
pub const OTHER_POOL: &str = "_other";
const DURATION_BUCKETS: [f64; 12] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0, 2.5, 10.0, 30.0];

pub struct Metrics {
    pub registry: Registry,
    pub connections: ConnectionMetrics,
    pub duration: Histogram,
    requests: IntCounterVec,
    steps: IntCounterVec,
    refusals: IntCounterVec,
    audited: IntCounterVec,
    unknown_hosts: IntCounter,
    bytes: IntCounter,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::of_process()?;
        let reasons = || Reason::ALL.iter().map(|reason| reason.as_str());
        let of_tokens = reasons().filter(|name| name.starts_with("Token") || *name == Reason::UnknownKey.as_str());
        let requests = registry.counters("requests_total", &["pool", "spec", "code"], "Config requests answered.")?;
        // The family must exist before the first node does.
        requests.with_label_values(&[OTHER_POOL, "none", "404"]);
        let duration = HistogramOpts::new("request_duration_seconds", "Time from a config request to its last byte.");
        Ok(Self {
            connections: ConnectionMetrics::new(&registry, "")?,
            duration: registry.add(Histogram::with_opts(duration.buckets(DURATION_BUCKETS.into()))?)?,
            requests,
            steps: registry.counters(
                "boot_requests_total",
                &["step", "code"],
                "Requests for boot scripts, pointers and image files, and reports.",
            )?,
            refusals: registry.counters_of("refusals_total", ("reason", reasons()), "Requests refused.")?,
            audited: registry.counters_of(
                "auth_audit_refusals_total",
                ("reason", of_tokens),
                "Requests that --auth audit served and enforce would refuse.",
            )?,
            unknown_hosts: registry.counter("unknown_hosts_total", "Requests whose named host has no HostConfig.")?,
            bytes: registry.counter("response_bytes_total", "Bytes of configs served.")?,
            registry,
        })
    }

    pub fn count(&self, event: &Event) {
        let pool = if event.pool_exists { &event.pool } else { OTHER_POOL };
        let spec = event.spec.map_or("none", Spec::as_str);
        if event.step == Step::Config {
            self.requests.with_label_values(&[pool, spec, &event.code.to_string()]).inc();
            self.bytes.inc_by(event.bytes);
            self.unknown_hosts.inc_by(event.unknown_host.into());
        } else {
            self.steps.with_label_values(&[event.step.as_str(), &event.code.to_string()]).inc();
        }
        if let Some(reason) = event.reason {
            self.refused(reason);
        }
        if let Some(reason) = event.would_refuse {
            self.audited.with_label_values(&[reason.as_str()]).inc();
        }
    }

    pub fn refused(&self, reason: Reason) {
        self.refusals.with_label_values(&[reason.as_str()]).inc();
    }
}
