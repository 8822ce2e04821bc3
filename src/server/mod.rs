//! Wiring: a source, the builder, the listeners and their shutdown.

pub mod admin;
mod metrics;
pub mod net;
pub mod reload;
pub mod routes;
pub mod signals;
mod snapshot;
mod state;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use admin::listener::AdminAddress;
pub use reload::{ProfileSource, TlsFiles};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::net::ports::Listeners;
use self::net::{Connections, Limits};
use self::reload::{KeyFile, TlsFollower};
use self::signals::Signals;
use self::state::Server;
use crate::auth::Access;
use crate::resource::AddressRange;
use crate::source::Source;

/// Descriptors kept from nodes, for the API, files and the admin address.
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
}

/// Where the server turned out to listen.
pub struct Addresses {
    pub secure: Option<SocketAddr>,
    pub insecure: Option<SocketAddr>,
    pub admin: Option<SocketAddr>,
}

/// Serves until SIGTERM or SIGINT, and then until the downloads under way are done.
pub async fn serve(
    settings: ServerOptions,
    mut source: Source,
    announce: impl FnOnce(&Addresses),
) -> Result<(), String> {
    let mut signals = Signals::listen()?;
    let (secure_port, tls_files) = settings.secure.unzip();
    let (tls, identity) = tls_files.map(TlsFollower::start).transpose()?.unzip();
    let key_file = settings.token_key_file.map(|path| KeyFile::start(path, &settings.access.keys)).transpose()?;

    let (publisher, mut views) = watch::channel(Arc::default());
    tokio::spawn((source.follow)());
    snapshot::keep_built(source.states, publisher).map_err(|error| format!("cannot start a thread: {error}"))?;
    // A source that is already read is served from the first request on.
    _ = views.changed().await;
    let server = Server::new(settings.mode, views, settings.access, identity).map_err(|error| error.to_string())?;
    let server = Arc::new(server);
    tls.map(|tls| tokio::spawn(tls.follow(server.clone())));
    key_file.map(|keys| tokio::spawn(keys.follow_for(server.clone())));

    let stopping = CancellationToken::new();
    let limits = Limits { connections: connection_limit(settings.limits.connections), ..settings.limits };
    let connections = Connections::new(limits, server.metrics.connections.clone(), stopping.clone());
    let mut listeners = Listeners {
        server: server.clone(),
        connections: connections.clone(),
        address: settings.bind_address,
        interface: settings.bind_interface,
        ports: [secure_port, settings.insecure_port],
        proxies: settings.proxies,
    };
    let bound = listeners.bind_first()?;
    let admin = admin::listener::start(settings.admin, admin::router(server))?;
    let [secure, insecure] = bound.addresses();
    let text = |address: Option<SocketAddr>| address.map(|address| address.to_string());
    let version = env!("CARGO_PKG_VERSION");
    info!(version, mode = settings.mode, https = text(secure), http = text(insecure), admin = text(admin), "listening");
    announce(&Addresses { secure, insecure, admin });

    connections.tasks.spawn(listeners.run(bound, stopping.clone()));
    signals.next().await;
    info!("stopping once the downloads under way are done");
    stopping.cancel();
    connections.tasks.close();
    tokio::select! {
        () = connections.tasks.wait() => info!("stopped"),
        () = tokio::time::sleep(settings.shutdown_timeout) => warn!("--shutdown-timeout has passed, so downloads are cut"),
        () = signals.next() => warn!("asked twice to stop, so downloads are cut"),
    }
    Ok(())
}

/// Takes all the descriptors that the process may have, and fits the limit within them.
fn connection_limit(wanted: usize) -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let room = descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2);
    let limit = wanted.min(room.try_into().unwrap_or(usize::MAX));
    if limit < wanted {
        warn!(descriptors, connections = limit, "the descriptor limit lowers --max-connections; others will wait");
    }
    limit
}
