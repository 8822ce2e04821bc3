//! The record of one request, which the log, the metrics, the status page and the machines' state all consume.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::ignition::Spec;
use crate::machines::credential::Serial;
use crate::refusal::Reason;

/// The step of a boot that a request belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    BootScript,
    Asset,
    Iso,
    Pointer,
    /// An installer asks whether it may still erase the disk.
    Arming,
    Config,
    Report,
}

impl Step {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BootScript => "bootScript",
            Self::Asset => "asset",
            Self::Iso => "iso",
            Self::Pointer => "pointer",
            Self::Arming => "arming",
            Self::Config => "config",
            Self::Report => "report",
        }
    }

    /// Returns the name of what is asked for, or sent.
    pub fn noun(self) -> &'static str {
        match self {
            Self::BootScript => "boot script",
            Self::Asset => "image file",
            Self::Iso => "ISO",
            Self::Arming => "leave to install",
            other => other.as_str(),
        }
    }
}

/// What a boot script tells a machine to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum BootAnswer {
    Network,
    Disk,
    Wait,
}

impl BootAnswer {
    fn as_str(self) -> &'static str {
        match self {
            Self::Network => "network",
            Self::Disk => "disk",
            Self::Wait => "wait",
        }
    }
}

/// Every field that a client chose is cut short, and is free of control characters and tokens.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(serialize_with = "crate::pki::certificate::as_text")]
    pub time: Timestamp,
    pub step: Step,
    pub peer: IpAddr,
    pub method: &'static str,
    pub pool: String,
    /// Only a pool that exists may become a metric's label.
    #[serde(skip)]
    pub pool_exists: bool,
    /// The host parameters, or the host of the token.
    pub host: Option<String>,
    /// The name that a fleet's inventory has for the host.
    pub machine: Option<Arc<str>>,
    pub user_agent: String,
    pub spec: Option<Spec>,
    pub code: u16,
    pub bytes: u64,
    /// The name of the config that was served.
    pub config: Option<Arc<str>>,
    /// The config has a check-in, whose credential has this serial.
    #[serde(skip)]
    pub check_in: Option<Serial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<BootAnswer>,
    pub host_configs: Option<String>,
    pub unknown_host: bool,
    #[serde(skip)]
    pub in_fleet: bool,
    /// `--require-host` is set, and the request named no host.
    #[serde(skip)]
    pub lacks_required_host: bool,
    pub reason: Option<Reason>,
    pub detail: Option<Arc<str>>,
    /// `--auth enforce` would have refused the request for this reason.
    pub would_refuse: Option<Reason>,
}

impl Event {
    /// A BMC reads an ISO in thousands of ranges. The first has a detail, and the others would drown all else.
    pub fn is_routine(&self) -> bool {
        self.step == Step::Iso && self.code == 206 && self.detail.is_none()
    }

    pub fn log(&self) {
        macro_rules! line {
            ($level:ident, $($message:tt)+) => {
                tracing::$level!(
                    peer = %self.peer,
                    method = self.method,
                    pool = self.pool,
                    host = self.host,
                    machine = self.machine.as_deref(),
                    spec = self.spec.map(Spec::as_str),
                    code = self.code,
                    bytes = self.bytes,
                    config = self.config.as_deref(),
                    boot = self.boot.map(BootAnswer::as_str),
                    host_configs = self.host_configs,
                    user_agent = self.user_agent,
                    would_refuse = self.would_refuse.map(Reason::as_str),
                    reason = self.reason.map(Reason::as_str),
                    detail = self.detail.as_deref(),
                    $($message)+
                )
            };
        }
        if self.reason.is_some() {
            line!(warn, "{} refused", self.step.noun());
        } else if self.step == Step::Report {
            line!(info, "report received");
        } else if self.step != Step::Config {
            line!(info, "{} served", self.step.noun());
        } else if self.in_fleet && self.detail.is_some() {
            line!(warn, "config served without its check-in");
        } else if self.unknown_host && self.in_fleet {
            line!(warn, "config of the default pool served to a machine that the inventory lacks");
        } else if self.unknown_host {
            line!(warn, "config served, but no HostConfig matches the named host");
        } else if self.would_refuse.is_some() {
            line!(warn, "config served, but --auth enforce would refuse it");
        } else if self.lacks_required_host {
            line!(warn, "config served to a request that names no host, which --require-host does not refuse");
        } else {
            line!(info, "config served");
        }
    }
}
