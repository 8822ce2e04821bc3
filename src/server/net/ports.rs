//! The two ports for nodes, moved whenever their interface changes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Connections;
use crate::resource::AddressRange;
use crate::server::net::listener::{self, Endpoint};
use crate::server::{Server, routes};
use crate::telemetry::Problem;

const PART: &str = "listener";
const RECHECK: Duration = Duration::from_millis(500);

pub struct Listeners {
    pub server: Arc<Server>,
    pub connections: Arc<Connections>,
    pub address: Option<IpAddr>,
    pub interface: Option<String>,
    /// The TLS port, and the plain one.
    pub ports: [Option<u16>; 2],
    pub proxies: Vec<AddressRange>,
}

/// With the kernel's index, since one that is deleted and made again is another interface.
type Interface = Option<(String, Option<u32>)>;

#[derive(Default)]
pub struct Bound {
    sockets: [Option<TcpListener>; 2],
    interface: Interface,
}

impl Bound {
    pub fn addresses(&self) -> [Option<SocketAddr>; 2] {
        self.sockets.each_ref().map(|socket| socket.as_ref()?.local_addr().ok())
    }
}

impl Listeners {
    pub fn bind_first(&mut self) -> Result<Bound, String> {
        if let Some(name) = self.interface.as_ref().filter(|name| listener::interface_index(name).is_none()) {
            return Err(format!("--bind-interface: there is no interface named {}", name.escape_debug()));
        }
        let bound = self.bind(self.wanted())?;
        // Port 0 must not become another port at the next move.
        self.ports = bound.addresses().map(|address| address.map(|address| address.port()));
        Ok(bound)
    }

    pub async fn run(self, first: Bound, stopping: CancellationToken) {
        let mut next = Ok(first);
        loop {
            let (stop, mut accepting) = (stopping.child_token(), JoinSet::new());
            let current = next.map(|bound| self.accept(bound, &stop, &mut accepting));
            if let Err(cause) = &current {
                self.server.report(Problem::blocking(PART, cause));
            }
            let moved = stopping.run_until_cancelled(self.moved(current.ok())).await;
            stop.cancel();
            while accepting.join_next().await.is_some() {}
            let Some(interface) = moved else { return };
            tracing::info!(interface = interface.as_ref().map_or("all", |(name, _)| name), "moving the listeners");
            next = self.bind(interface);
        }
    }

    fn accept(&self, bound: Bound, stop: &CancellationToken, accepting: &mut JoinSet<()>) -> Interface {
        let router = routes::router(self.server.clone());
        let identities = [self.server.identity.as_ref().map(|identity| identity.subscribe()), None];
        for (socket, identity) in bound.sockets.into_iter().zip(identities) {
            let interface = bound.interface.as_ref().map(|(name, _)| name.clone());
            let endpoint = Endpoint { router: router.clone(), identity, proxies: self.proxies.clone(), interface };
            socket.map(|socket| {
                accepting.spawn(listener::accept(socket, endpoint, self.connections.clone(), stop.clone()))
            });
        }
        bound.interface
    }

    /// Waits until the listeners belong somewhere else than they are, if they are anywhere.
    async fn moved(&self, current: Option<Interface>) -> Interface {
        let mut views = self.server.views.clone();
        views.mark_unchanged();
        loop {
            _ = tokio::time::timeout(RECHECK, views.changed()).await;
            let wanted = self.wanted();
            // Out of descriptors, the index cannot be asked for, and nor could a new socket be made.
            let exists = wanted.as_ref().is_none_or(|(_, index)| index.is_some());
            if exists && current.as_ref() != Some(&wanted) {
                return wanted;
            }
        }
    }

    /// While the provisioning interface is missing, the listeners stay where they can answer 503.
    fn wanted(&self) -> Interface {
        let view = self.server.views.borrow().clone();
        let provisioned =
            view.snapshot.as_ref().and_then(|snapshot| snapshot.inputs.provisioning.as_ref()?.interface.clone());
        let located = |name: String| {
            let index = listener::interface_index(&name);
            (name, index)
        };
        let (provisioned, given) = (provisioned.map(located), self.interface.clone().map(located));
        match provisioned.as_ref().or(given.as_ref()) {
            Some((name, None)) => {
                self.server
                    .report(Problem::blocking(PART, format!("interface {} does not exist", name.escape_debug())));
            }
            _ => self.server.recovered(PART),
        }
        provisioned.filter(|(_, index)| index.is_some()).or(given)
    }

    fn bind(&self, interface: Interface) -> Result<Bound, String> {
        let name = interface.as_ref().map(|(name, _)| name.as_str());
        let [secure, plain] =
            self.ports.map(|port| port.map(|port| listener::bind(self.address, port, name)).transpose());
        Ok(Bound { sockets: [secure?, plain?], interface })
    }
}
