//! The admin listener. It has its own connections, so that a full server can still be looked at.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::StartError;
use super::net::{ConnectionMetrics, Connections, Endpoint, Limits, listener};
use super::routes::PortRouter;
use super::supervisor::Supervisor;
use crate::telemetry::metrics::Registry;

const CONNECTIONS: usize = 32;

#[derive(Clone, Copy)]
pub enum AdminAddress {
    Off,
    /// Several servers may share a host, so one that finds its default taken goes on without.
    Default(SocketAddr),
    Given(SocketAddr),
}

/// The listener answers until the process ends, and so through the drain too.
pub fn open(
    address: AdminAddress,
    router: PortRouter,
    supervisor: &mut Supervisor,
) -> Result<Option<SocketAddr>, StartError> {
    let bind = |address: SocketAddr| listener::bind(Some(address.ip()), address.port(), None);
    let socket = match address {
        AdminAddress::Off => return Ok(None),
        AdminAddress::Given(address) => bind(address)?,
        AdminAddress::Default(address) => match bind(address) {
            Ok(socket) => socket,
            Err(cause) => {
                tracing::warn!("going on without the admin address; set --admin-address: {cause}");
                return Ok(None);
            }
        },
    };
    let bound = socket.local_addr().ok();
    // Scrapes are not counted among the connections of nodes.
    let unexported = ConnectionMetrics::new(&Registry::new()?, "")?;
    let limits = Limits { connections: CONNECTIONS, ..Limits::default() };
    let connections = Connections::new(limits, unexported, CancellationToken::new());
    let endpoint = Arc::new(Endpoint { router, identity: None, proxies: Vec::new(), interface: None });
    supervisor.keep_running("admin listener", move || {
        let socket = socket.try_clone();
        let endpoint = endpoint.clone();
        let connections = connections.clone();
        async move { Ok(listener::accept(socket?, endpoint, connections, CancellationToken::new()).await?) }
    });
    Ok(bound)
}
