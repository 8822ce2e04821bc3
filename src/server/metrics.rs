//! The server's metrics. No label takes a value that a client chose.

use prometheus::proto::MetricFamily;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Result};

use crate::ignition::Spec;
use crate::refusal::Reason;
use crate::server::admin::status::Status;
use crate::server::routes::boots::Boot;
use crate::telemetry::Impact;
use crate::telemetry::metrics::Registry;

/// The `pool` label of every pool that does not exist. No pool can have this name.
const OTHER_POOL: &str = "_other";
const DURATION_BUCKETS: [f64; 12] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0, 2.5, 10.0, 30.0];

pub struct Metrics {
    registry: Registry,
    pub connections: ConnectionMetrics,
    pub duration: Histogram,
    requests: IntCounterVec,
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

const FAULT_NAMES: [&str; 8] = [
    "Idle",
    "BadProxyHeader",
    "HandshakeTimeout",
    "HandshakeAbandoned",
    "HandshakeFailed",
    "CertificateRejected",
    "BadRequest",
    "StalledWrite",
];

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::of_process()?;
        let reasons = || Reason::ALL.iter().map(|reason| reason.as_str());
        let of_tokens = reasons().filter(|name| name.starts_with("Token") || *name == Reason::UnknownKey.as_str());
        let duration = HistogramOpts::new("request_duration_seconds", "Time from a config request to its last byte.");
        Ok(Self {
            connections: ConnectionMetrics::new(&registry)?,
            duration: registry.add(Histogram::with_opts(duration.buckets(DURATION_BUCKETS.into()))?)?,
            requests: registry.counters("requests_total", &["pool", "spec", "code"], "Config requests answered.")?,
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

    pub fn count(&self, boot: &Boot, pool_exists: bool) {
        let pool = if pool_exists { &boot.pool } else { OTHER_POOL };
        self.requests.with_label_values(&[pool, boot.spec.map_or("none", Spec::as_str), &boot.code.to_string()]).inc();
        self.bytes.inc_by(boot.bytes as u64);
        self.unknown_hosts.inc_by(boot.unknown_host.into());
        boot.reason.into_iter().for_each(|reason| self.refused(reason));
        boot.would_refuse.iter().for_each(|reason| self.audited.with_label_values(&[reason.as_str()]).inc());
    }

    pub fn refused(&self, reason: Reason) {
        self.refusals.with_label_values(&[reason.as_str()]).inc();
    }

    pub fn gather(&self, status: &Status) -> Result<Vec<MetricFamily>> {
        // So that the family exists before the first node does.
        self.requests.with_label_values(&[OTHER_POOL, "none", "404"]);
        Ok([self.registry.0.gather(), state(status)?.0.gather()].concat())
    }
}

impl ConnectionMetrics {
    pub fn new(registry: &Registry) -> Result<Self> {
        Ok(Self {
            accepted: registry.counter("connections_total", "Connections accepted.")?,
            open: registry.gauge("connections_open", "Connections open now.")?,
            limit: registry.gauge("connections_limit", "The most connections that may be open.")?,
            probes: registry.counter("connection_probes_total", "Connections that closed without sending a byte.")?,
            waits: registry.counter("connection_waits_total", "Connections that had to wait for room.")?,
            accept_errors: registry
                .counter("accept_errors_total", "Failures to accept, as for want of descriptors.")?,
            faults: registry.counters_of(
                "connection_faults_total",
                ("reason", FAULT_NAMES),
                "Connections ended early.",
            )?,
        })
    }

    pub fn count(&self, fault: Fault) {
        self.faults.with_label_values(&[FAULT_NAMES[fault as usize]]).inc();
    }
}

/// Made anew for each scrape, so that a pool that has gone leaves no series behind.
fn state(status: &Status) -> Result<Registry> {
    let registry = Registry::new()?;
    let build = registry.gauges("build_info", &["version", "mode"], "Always 1.")?;
    build.with_label_values(&[status.version, status.mode]).set(1);
    registry.gauge("ready", "Whether /readyz answers 200.")?.set(status.ready.into());
    let stale = registry.gauge("source_stale_seconds", "For how long changes may have gone unserved.")?;
    stale.set(status.source.stale_seconds.unwrap_or(0));
    let problems = registry.gauges("problems", &["impact"], "Problems that /readyz lists.")?;
    let parts = registry.gauges("problem_info", &["part", "impact"], "1 for each part that has a problem.")?;
    for impact in Impact::ALL {
        let found = status.problems.iter().filter(|problem| problem.impact == impact);
        found.clone().for_each(|problem| parts.with_label_values(&[problem.part, impact.as_str()]).set(1));
        problems.with_label_values(&[impact.as_str()]).set(found.count() as i64);
    }
    let servable =
        registry.gauges("pool_servable", &["pool", "spec"], "Whether the pool can be served in the spec.")?;
    let rejected =
        registry.gauges("pool_stale", &["pool"], "Whether a broken change left the last good config served.")?;
    let info = registry.gauges("pool_info", &["pool", "config"], "1 for the rendered config that the pool serves.")?;
    for pool in &status.pools {
        for spec in &pool.specs {
            servable.with_label_values(&[&*pool.name, spec.spec.as_str()]).set(spec.servable.into());
        }
        rejected.with_label_values(&[&pool.name]).set(pool.rejected_change.is_some().into());
        pool.config.iter().for_each(|config| info.with_label_values(&[&pool.name, config]).set(1));
    }
    let hosts = registry.gauges("host_configs", &["state"], "HostConfigs read.")?;
    hosts.with_label_values(&["valid"]).set((status.host_configs.total - status.host_configs.invalid) as i64);
    hosts.with_label_values(&["invalid"]).set(status.host_configs.invalid as i64);
    if let Some(certificate) = &status.certificate {
        let expiry = registry.gauge("tls_certificate_expiry_timestamp_seconds", "When the certificate expires.")?;
        expiry.set(certificate.not_after.as_second());
    }
    let dropped = registry.counter("log_lines_dropped_total", "Log lines dropped because nothing read them.")?;
    dropped.inc_by(crate::telemetry::logging::dropped_lines());
    Ok(registry)
}
