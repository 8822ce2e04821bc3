//! The server: its state, the snapshot of what it serves, its ports and its routes.

pub mod admin;
pub mod boot;
mod event;
pub mod fleet_state;
mod metrics;
pub mod operator_api;
mod ports;
pub mod reload;
pub mod routes;
mod snapshot;
mod state;
mod workers;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
pub use reload::{ProfileSource, TlsFiles};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{info, warn};

use self::boot::{Boot, BootOptions};
use self::fleet_state::FleetOptions;
use self::operator_api::OperatorOptions;
use self::ports::{Port, Ports};
use self::reload::TlsFollower;
use self::snapshot::View;
use self::state::Server;
use crate::auth::Access;
use crate::auth::key_follower::KeyFollower;
use crate::resource::AddressRange;
use crate::runtime::admin::AdminAddress;
use crate::runtime::net::{Connections, Limits};
use crate::runtime::signals::Signals;
use crate::runtime::supervisor::Supervisor;
use crate::runtime::{self, StartError};
use crate::source::Source;

/// This many descriptors are kept from nodes, for the API, files and the admin address.
const RESERVED_DESCRIPTORS: u64 = 128;

pub struct ServerOptions {
    /// The serving command's name.
    pub mode: &'static str,
    pub secure: Option<(u16, TlsFiles)>,
    pub insecure_port: Option<u16>,
    pub bind_address: Option<IpAddr>,
    pub bind_interface: Option<String>,
    pub admin: AdminAddress,
    pub access: Access,
    pub token_key_file: Option<PathBuf>,
    pub proxies: Vec<AddressRange>,
    pub limits: Limits,
    pub shutdown_timeout: Duration,
    /// Only `serve` can have a fleet.
    pub fleet: Option<FleetOptions>,
    pub boot: Option<BootOptions>,
    pub operator: Option<OperatorOptions>,
}

/// Where the server turned out to listen.
pub struct Addresses {
    pub secure: Option<SocketAddr>,
    pub insecure: Option<SocketAddr>,
    pub admin: Option<SocketAddr>,
    pub operator: Option<SocketAddr>,
    /// This is the URL that machines begin a network boot with.
    pub boot_script: Option<String>,
}

/// Serves until SIGTERM or SIGINT, and then until the downloads under way are done.
pub async fn serve(
    options: ServerOptions,
    source: Source,
    announce: impl FnOnce(&Addresses),
) -> Result<(), StartError> {
    let mut signals = Signals::listen()?;
    let (secure_port, tls_files) = options.secure.unzip();
    let (tls, identity) = tls_files.map(TlsFollower::start).transpose()?.unzip();
    let key_file = options.token_key_file.map(|path| KeyFollower::start(path, &options.access.keys)).transpose()?;
    // A source that is already read is served from the first request on.
    let first = View::default().after(&source.states.borrow());
    let server = Server::new(options.mode, first, options.access, identity)?;
    let server = Arc::new(server.with_fleet(options.fleet, secure_port));

    let mut supervisor = Supervisor::new(server.tasks.clone());
    follow_source(&mut supervisor, &server, source);
    if let Some(tls) = tls {
        tls.follow(&mut supervisor, server.clone());
    }
    if let Some(key_file) = key_file {
        key_file.follow(&mut supervisor, server.problems.clone());
    }

    let (mut descriptors, mut boot) = (take_descriptors(), None);
    let mut operator_port = None;
    if let Some(operator_options) = options.operator {
        // A request holds the database open too.
        descriptors -= (2 * operator_api::CONNECTIONS as u64).min(descriptors / 4);
        operator_port = Some(operator_api::port(operator_options, options.limits, &server, &supervisor)?);
    }
    if let Some(boot_options) = options.boot {
        let share = Boot::descriptors_of(descriptors);
        descriptors -= share;
        boot = Some(Boot::new(boot_options, options.limits, share, &server, &mut supervisor)?);
    }
    if let Some(fleet) = server.fleet.clone() {
        fleet.keep(&mut supervisor);
    }
    let limits = Limits { connections: connection_limit(options.limits.connections, descriptors), ..options.limits };
    let connections = Connections::new(limits, server.metrics.connections.clone(), supervisor.stopping.clone());
    let mut ports = Ports::new(server.clone(), options.bind_address, options.bind_interface, options.proxies);
    let router = routes::router(server.clone(), boot.clone());
    for (name, number, secure) in [("https", secure_port, true), ("http", options.insecure_port, false)] {
        if let Some(number) = number {
            ports.add(Port {
                name,
                number,
                address: None,
                secure,
                router: router.clone(),
                connections: connections.clone(),
            });
        }
    }
    let mut all_connections = vec![connections];
    for port in boot.iter().map(|boot| boot.port(&server)).chain(operator_port) {
        all_connections.push(port.connections.clone());
        ports.add(port);
    }
    let bound = ports.open(&mut supervisor)?;
    if let (Some(fleet), Some(address)) = (&server.fleet, bound.get("https")) {
        fleet.secure_port.get_or_init(|| address.port());
    }
    let admin = runtime::admin::open(options.admin, admin::router(server.clone()), &mut supervisor)?;
    if let (Some(boot), Some(address)) = (&boot, bound.get("boot")) {
        boot.listening_on(address.port(), &server, &mut supervisor).await?;
    }

    let boot_script = boot.as_ref().and_then(|boot| boot.url(&server)).map(|url| url.at("/boot.ipxe"));
    let addresses = Addresses {
        secure: bound.get("https").copied(),
        insecure: bound.get("http").copied(),
        admin,
        operator: bound.get("operator").copied(),
        boot_script,
    };
    log_start(&server, &addresses, bound.get("boot").copied());
    announce(&addresses);

    signals.stop_requested().await;
    info!("stopping once the downloads under way are done");
    supervisor.stopping.cancel();
    let drained = async {
        for connections in &all_connections {
            connections.tasks.close();
            connections.tasks.wait().await;
        }
    };
    tokio::select! {
        () = drained => info!("stopped"),
        () = tokio::time::sleep(options.shutdown_timeout) => warn!("--shutdown-timeout has passed, so downloads are cut"),
        () = signals.stop_requested() => warn!("asked twice to stop, so downloads are cut"),
    }
    if let Some(fleet) = &server.fleet {
        fleet.shut_down().await;
    }
    supervisor.shut_down().await;
    Ok(())
}

fn follow_source(supervisor: &mut Supervisor, server: &Server, source: Source) {
    let Source { states, mut follow } = source;
    supervisor.keep_running("source", move || follow().map(Ok));
    let views = server.views.clone();
    supervisor.keep_running("builder", move || snapshot::keep_built(states.clone(), views.clone()));
}

fn log_start(server: &Server, addresses: &Addresses, boot: Option<SocketAddr>) {
    if server.access.require_host {
        info!("--require-host refuses a request that names an unknown host; one that names no host is served");
    }
    let text = |address: Option<SocketAddr>| address.map(|address| address.to_string());
    info!(
        version = env!("CARGO_PKG_VERSION"),
        mode = server.mode,
        https = text(addresses.secure),
        http = text(addresses.insecure),
        boot = text(boot),
        admin = text(addresses.admin),
        operator = text(addresses.operator),
        "listening"
    );
}

/// Takes all the descriptors that the process may have, and returns how many are for connections.
fn take_descriptors() -> u64 {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2)
}

fn connection_limit(wanted: usize, descriptors: u64) -> usize {
    let limit = wanted.min(descriptors.try_into().unwrap_or(usize::MAX));
    if limit < wanted {
        warn!(descriptors, connections = limit, "the descriptor limit lowers --max-connections; others will wait");
    }
    limit
}
