//! The metrics of connections.

use prometheus::{IntCounter, IntCounterVec, IntGauge, Result};

use crate::telemetry::metrics::Registry;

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
    BodyFailed,
}

impl Fault {
    const ALL: [Self; 9] = [
        Self::Idle,
        Self::BadProxyHeader,
        Self::HandshakeTimeout,
        Self::HandshakeAbandoned,
        Self::HandshakeFailed,
        Self::CertificateRejected,
        Self::BadRequest,
        Self::StalledWrite,
        Self::BodyFailed,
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
            Self::BodyFailed => "BodyFailed",
        }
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
