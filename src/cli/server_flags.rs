//! The flags that the three serving commands share.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgMatches, Args, FromArgMatches};

use super::arguments::{address, admin_address, duration, plain_name};
use super::console::CommandError;
use crate::auth::{Access, AuthMode};
use crate::pki::{MinVersion, Profile};
use crate::resource::AddressRange;
use crate::runtime::admin::AdminAddress;
use crate::runtime::net::Limits;
use crate::server::{ProfileSource, ServerOptions, TlsFiles};
use crate::telemetry::logging::{self, LogFormat};

const ADMIN_PORT: u16 = 22680;

/// Absent for `off`.
#[derive(Clone, Copy)]
pub struct Port(pub Option<u16>);

#[derive(Args)]
pub struct ServerFlags {
    /// The HTTPS port, or `off`
    #[arg(long, default_value = "22623", value_name = "PORT", value_parser = port, help_heading = "Listening")]
    pub secure_port: Port,
    /// The plain HTTP port, or `off` [default: 22624; off in `serve`]
    #[arg(long, value_name = "PORT", value_parser = port, help_heading = "Listening")]
    pub insecure_port: Option<Port>,
    /// The address to listen on [default: all; 127.0.0.1 in `serve`]
    #[arg(long, value_name = "IP", value_parser = address, help_heading = "Listening")]
    pub bind_address: Option<IpAddr>,
    /// Listen on this interface only
    #[arg(long, value_name = "NAME", help_heading = "Listening")]
    pub bind_interface: Option<String>,
    /// Where metrics, readiness and the status page are, or `off` [default: 127.0.0.1:22680]
    #[arg(long, value_name = "IP:PORT", value_parser = admin_address, help_heading = "Listening")]
    admin_address: Option<AdminAddress>,

    /// The certificate, with its chain [default: /etc/ssl/mcs/tls.crt]
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub cert: Option<PathBuf>,
    /// Its private key [default: /etc/ssl/mcs/tls.key]
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub key: Option<PathBuf>,
    /// The oldest TLS version, by Go's name [default: VersionTLS12; in `start`, the cluster's profile]
    #[arg(long, value_name = "VERSION", help_heading = "TLS")]
    tls_min_version: Option<MinVersion>,
    /// The TLS 1.2 cipher suites, by Go's names, comma-separated [default: all]
    #[arg(long, value_name = "NAMES", help_heading = "TLS")]
    tls_cipher_suites: Vec<String>,

    /// Whether nodes need a token
    #[arg(long, value_enum, default_value = "off", value_name = "MODE", help_heading = "Access")]
    #[arg(requires_ifs = [("audit", "token_key_file"), ("enforce", "token_key_file")])]
    pub auth: AuthMode,
    /// The keys that verify tokens, one in base64 a line
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    pub token_key_file: Option<PathBuf>,
    /// Serve only this address, CIDR or range A-B; repeatable
    #[arg(long, value_name = "RANGE", help_heading = "Access")]
    allow_from: Vec<AddressRange>,
    /// Take the interface and the range from this Provisioning object
    #[arg(long, value_name = "NAME", value_parser = plain_name, help_heading = "Access")]
    pub provisioning: Option<String>,
    /// Take the peer's address from the PROXY header of these load balancers; repeatable
    #[arg(long, value_name = "CIDR", help_heading = "Access")]
    proxy_protocol_from: Vec<AddressRange>,
    /// Answer 503 to a named host that no HostConfig or inventory row matches. A request that names no host is not affected
    #[arg(long, help_heading = "Access", num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(
        default_value_t = false,
        default_missing_value = "true",
        hide_default_value = true,
        hide_possible_values = true
    )]
    require_host: bool,

    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    pub log: LogFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// Open connections; further ones wait
    #[arg(long, default_value_t = Limits::default().connections as u32, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    max_connections: u32,
    /// From accepting a connection to the end of its TLS handshake
    #[arg(long, default_value = seconds(Limits::default().handshake), value_name = "TIME", value_parser = duration)]
    handshake_timeout: Duration,
    /// For a request's headers, and between requests
    #[arg(long, default_value = seconds(Limits::default().header), value_name = "TIME", value_parser = duration)]
    header_timeout: Duration,
    /// For a download that makes no progress
    #[arg(long, default_value = seconds(Limits::default().stalled_write), value_name = "TIME", value_parser = duration)]
    write_timeout: Duration,
    /// The size of a request's line and headers
    #[arg(long, default_value_t = Limits::default().header_bytes as u32, value_name = "BYTES")]
    #[arg(value_parser = clap::value_parser!(u32).range(1024..=16 << 20))]
    max_header_bytes: u32,
    /// How long downloads may go on after SIGTERM
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = duration)]
    shutdown_timeout: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct LogFlags {
    /// The form of log lines
    #[arg(long, value_enum, default_value = "text", value_name = "FORM")]
    log_format: LogFormat,
    /// 4 and above add debug lines
    #[arg(long = "v", short = 'v', default_value_t = 0, value_name = "N")]
    verbosity: u32,
    /// The OpenShift release whose behaviour to follow [default: the cluster's]
    #[arg(long, value_name = "VERSION")]
    pub payload_version: Option<String>,
    #[command(flatten)]
    _klog: KlogFlags,
}

impl ServerFlags {
    /// With the defaults of a cluster. `profile` replaces the one that the flags describe.
    pub fn settings(self, mode: &'static str, profile: Option<ProfileSource>) -> Result<ServerOptions, CommandError> {
        let insecure_port = self.insecure_port.map_or(Some(22624), |port| port.0);
        if self.secure_port.0.is_none() && insecure_port.is_none() {
            return Err(CommandError::Usage("both ports are off; set --secure-port or --insecure-port".into()));
        }
        let suites = self.tls_cipher_suites.iter().flat_map(|list| list.split(','));
        let of_flags = match self.tls_min_version {
            None if self.tls_cipher_suites.is_empty() => ProfileSource::Source,
            minimum => ProfileSource::Fixed(Profile::new(minimum.unwrap_or(MinVersion::Tls12), suites)),
        };
        let tls = TlsFiles {
            chain: self.cert.unwrap_or_else(|| "/etc/ssl/mcs/tls.crt".into()),
            key: self.key.unwrap_or_else(|| "/etc/ssl/mcs/tls.key".into()),
            profile: profile.unwrap_or(of_flags),
        };
        Ok(ServerOptions {
            mode,
            secure: self.secure_port.0.map(|port| (port, tls)),
            insecure_port,
            bind_address: self.bind_address,
            bind_interface: self.bind_interface,
            admin: self.admin_address.unwrap_or(AdminAddress::Default((Ipv4Addr::LOCALHOST, ADMIN_PORT).into())),
            access: Access {
                mode: self.auth,
                keys: Default::default(),
                allowed: self.allow_from,
                provisioning: self.provisioning,
                require_host: self.require_host,
            },
            token_key_file: self.token_key_file,
            proxies: self.proxy_protocol_from,
            limits: Limits {
                connections: self.limits.max_connections as usize,
                handshake: self.limits.handshake_timeout,
                header: self.limits.header_timeout,
                stalled_write: self.limits.write_timeout,
                header_bytes: self.limits.max_header_bytes as usize,
                title_case: false,
            },
            shutdown_timeout: self.limits.shutdown_timeout,
            fleet: None,
            boot: None,
            operator: None,
        })
    }
}

impl LogFlags {
    pub fn start(&self) -> Result<tracing_appender::non_blocking::WorkerGuard, CommandError> {
        let flush = logging::start(self.log_format, self.verbosity);
        if let Some(payload) = &self.payload_version {
            tracing::info!(payload, "starting");
        }
        Ok(flush)
    }
}

/// Go programs have these, so manifests may pass them. They do nothing here.
struct KlogFlags;

impl Args for KlogFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let switches = [
            "add_dir_header",
            "alsologtostderr",
            "legacy_stderr_threshold_behavior",
            "logtostderr",
            "one_output",
            "skip_headers",
            "skip_log_headers",
        ];
        let valued = [
            "alsologtostderrthreshold",
            "log_backtrace_at",
            "log_dir",
            "log_file",
            "log_file_max_size",
            "log_flush_frequency",
            "stderrthreshold",
            "vmodule",
        ];
        let hidden = |name: &'static str| {
            let flag = Arg::new(name).long(name).hide(true);
            if name.contains('_') { flag.alias(name.replace('_', "-")) } else { flag }
        };
        command.args(switches.map(|name| hidden(name).num_args(0..=1).require_equals(true))).args(valued.map(hidden))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for KlogFlags {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}

pub fn port(text: &str) -> Result<Port, &'static str> {
    if text == "off" {
        Ok(Port(None))
    } else {
        text.parse().map(Some).map(Port).or(Err("expected 0 to 65535, or `off`"))
    }
}

fn seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs())
}
