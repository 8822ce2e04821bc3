//! The server's metrics. No label takes a value that a client chose.

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Result};

use super::event::{Event, Step};
use crate::ignition::Spec;
use crate::refusal::Reason;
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

#[derive(Clone)]
pub struct ConnectionMetrics {
    pub accepted: IntCounter,
    pub open: IntGauge,
    pub limit: IntGauge,
    pub probes: IntCounter,
    pub waits: IntCounter,
    pub accept_errors: IntCounter,
    faults: IntCounterVec,
}

/// Why a connection ended early.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Idle,
    BadProxyHeader,
    HandshakeTimeout,
    HandshakeAbandoned,
    HandshakeFailed,
    CertificateRejected,
    BadRequest,
    StalledWrite,
}

impl Fault {
    const ALL: [Self; 8] = [
        Self::Idle,
        Self::BadProxyHeader,
        Self::HandshakeTimeout,
        Self::HandshakeAbandoned,
        Self::HandshakeFailed,
        Self::CertificateRejected,
        Self::BadRequest,
        Self::StalledWrite,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "Idle",
            Self::BadProxyHeader => "BadProxyHeader",
            Self::HandshakeTimeout => "HandshakeTimeout",
            Self::HandshakeAbandoned => "HandshakeAbandoned",
            Self::HandshakeFailed => "HandshakeFailed",
            Self::CertificateRejected => "CertificateRejected",
            Self::BadRequest => "BadRequest",
            Self::StalledWrite => "StalledWrite",
        }
    }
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

impl ConnectionMetrics {
    /// `prefix` tells the boot port's connections from the others.
    pub fn new(registry: &Registry, prefix: &str) -> Result<Self> {
        let name = |name: &str| format!("{prefix}{name}");
        Ok(Self {
            accepted: registry.counter(&name("connections_total"), "Connections accepted.")?,
            open: registry.gauge(&name("connections_open"), "Connections open now.")?,
            limit: registry.gauge(&name("connections_limit"), "The most connections that may be open.")?,
            probes: registry
                .counter(&name("connection_probes_total"), "Connections that closed without sending a byte.")?,
            waits: registry.counter(&name("connection_waits_total"), "Connections that had to wait for room.")?,
            accept_errors: registry
                .counter(&name("accept_errors_total"), "Failures to accept, as for want of descriptors.")?,
            faults: registry.counters_of(
                &name("connection_faults_total"),
                ("reason", Fault::ALL.map(Fault::as_str)),
                "Connections ended early.",
            )?,
        })
    }

    pub fn count(&self, fault: Fault) {
        self.faults.with_label_values(&[fault.as_str()]).inc();
    }
}
