//! The admin listener. It has its own connections, so that a full server can still be looked at.

use std::net::SocketAddr;

use axum::Router;
use tokio_util::sync::CancellationToken;

use crate::server::metrics::ConnectionMetrics;
use crate::server::net::listener::{self, Endpoint};
use crate::server::net::{Connections, Limits};
use crate::telemetry::metrics::Registry;

const CONNECTIONS: usize = 32;

#[derive(Clone, Copy)]
pub enum AdminAddress {
    Off,
    /// Several servers may share a host, so one that finds its default taken goes on without.
    Default(SocketAddr),
    Given(SocketAddr),
}

/// It answers until the process ends, through the drain too.
pub fn start(address: AdminAddress, router: Router) -> Result<Option<SocketAddr>, String> {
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
    let unexported = Registry::new().and_then(|registry| ConnectionMetrics::new(&registry));
    let (limits, never) = (Limits { connections: CONNECTIONS, ..Limits::default() }, CancellationToken::new());
    let connections = Connections::new(limits, unexported.map_err(|error| error.to_string())?, never.clone());
    let bound = socket.local_addr().ok();
    let endpoint = Endpoint { router, identity: None, proxies: Vec::new(), interface: None };
    tokio::spawn(listener::accept(socket, endpoint, connections, never));
    Ok(bound)
}
