//! The ports that machines and operators use, moved whenever their interface changes.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::resource::AddressRange;
use crate::runtime::StartError;
use crate::runtime::net::{Connections, Endpoint, listener};
use crate::runtime::routes::PortRouter;
use crate::runtime::supervisor::{Supervisor, TaskResult};
use crate::telemetry::Problem;

const PART: &str = "listener";
const RECHECK: Duration = Duration::from_millis(500);

pub struct Port {
    pub name: &'static str,
    pub number: u16,
    /// With an address of its own, the port is tied to no interface.
    pub address: Option<IpAddr>,
    pub secure: bool,
    pub router: PortRouter,
    pub connections: Arc<Connections>,
}

pub struct Ports {
    server: Arc<Server>,
    address: Option<IpAddr>,
    given_interface: Option<String>,
    proxies: Vec<AddressRange>,
    ports: Vec<Port>,
}

#[derive(Clone, PartialEq)]
struct Interface {
    name: String,
    /// The kernel's index tells an interface from one that was deleted and made again. A missing one has none.
    index: Option<u32>,
}

/// The sockets, in the order of the ports, and the interface that they are on.
struct Bound {
    sockets: Vec<TcpListener>,
    interface: Option<Interface>,
}

impl Ports {
    pub fn new(
        server: Arc<Server>,
        address: Option<IpAddr>,
        interface: Option<String>,
        proxies: Vec<AddressRange>,
    ) -> Self {
        Self { server, address, given_interface: interface, proxies, ports: Vec::new() }
    }

    pub fn add(&mut self, port: Port) {
        self.ports.push(port);
    }

    /// Listens on every port, and returns their addresses by name.
    pub fn open(mut self, supervisor: &mut Supervisor) -> Result<BTreeMap<&'static str, SocketAddr>, StartError> {
        if let Some(name) = &self.given_interface
            && listener::interface_index(name).is_none()
        {
            return Err(StartError::NoInterface(name.clone()));
        }
        let bound = self.bind()?;
        let mut addresses = BTreeMap::new();
        for (port, socket) in self.ports.iter_mut().zip(&bound.sockets) {
            let address = socket.local_addr().map_err(|cause| StartError::Listen { place: port.name.into(), cause })?;
            // Port 0 must not become another port at the next move.
            port.number = address.port();
            addresses.insert(port.name, address);
        }
        let ports = Arc::new(self);
        let stopping = supervisor.stopping.clone();
        let mut first = Some(bound);
        supervisor.keep_running(PART, move || {
            // The shutdown waits for the listeners too, since they take in what the kernel has accepted already.
            let waited_for: Vec<_> = ports.ports.iter().map(|port| port.connections.tasks.token()).collect();
            let running = ports.clone().run(first.take(), stopping.clone());
            async move {
                let _waited_for = waited_for;
                running.await
            }
        });
        Ok(addresses)
    }

    async fn run(self: Arc<Self>, mut first: Option<Bound>, stopping: CancellationToken) -> TaskResult {
        while !stopping.is_cancelled() {
            let Bound { sockets, interface } = match first.take() {
                Some(bound) => bound,
                None => self.bind()?,
            };
            let stop = stopping.child_token();
            let mut accepting = JoinSet::new();
            for (port, socket) in self.ports.iter().zip(sockets) {
                let endpoint = self.endpoint(port, interface.as_ref());
                accepting.spawn(listener::accept(socket, endpoint, port.connections.clone(), stop.clone()));
            }
            tokio::select! {
                biased;
                () = stopping.cancelled() => {}
                () = self.must_move(interface.as_ref()) => {}
                Some(ended) = accepting.join_next() => return Ok(ended??),
            }
            stop.cancel();
            while accepting.join_next().await.is_some() {}
        }
        Ok(())
    }

    fn endpoint(&self, port: &Port, interface: Option<&Interface>) -> Arc<Endpoint> {
        Arc::new(Endpoint {
            router: port.router.clone(),
            identity: self.server.identity.as_ref().filter(|_| port.secure).map(|identity| identity.subscribe()),
            proxies: self.proxies.clone(),
            interface: interface.map(|interface| interface.name.clone()),
        })
    }

    /// Waits until the listeners belong on another interface than `current`.
    async fn must_move(&self, current: Option<&Interface>) {
        if self.given_interface.is_none() && self.server.access.provisioning.is_none() {
            return std::future::pending().await;
        }
        let mut views = self.server.views.subscribe();
        loop {
            _ = tokio::time::timeout(RECHECK, views.changed()).await;
            let wanted = self.wanted_interface();
            // Out of descriptors, the index cannot be asked for, and nor could a new socket be made.
            let exists = wanted.as_ref().is_none_or(|wanted| wanted.index.is_some());
            if exists && wanted.as_ref() != current {
                let interface = wanted.as_ref().map_or("all", |wanted| &wanted.name);
                return tracing::info!(interface, "moving the listeners");
            }
        }
    }

    /// While the provisioning interface is missing, the listeners stay where they can answer 503.
    fn wanted_interface(&self) -> Option<Interface> {
        let view = self.server.view();
        let network = view.snapshot.as_ref().and_then(|snapshot| snapshot.inputs.provisioning.as_ref());
        let find = |name: &String| Interface { name: name.clone(), index: listener::interface_index(name) };
        let provisioned = network.and_then(|network| network.interface.as_ref()).map(find);
        let given = self.given_interface.as_ref().map(find);
        match provisioned.as_ref().or(given.as_ref()) {
            Some(Interface { name, index: None }) => {
                let message = format!("interface {} does not exist", name.escape_debug());
                self.server.problems.report(Problem::blocking(PART, message));
            }
            _ => self.server.problems.recovered(PART),
        }
        provisioned.filter(|interface| interface.index.is_some()).or(given)
    }

    fn bind(&self) -> Result<Bound, StartError> {
        let interface = self.wanted_interface();
        let name = interface.as_ref().map(|interface| interface.name.as_str());
        let sockets = self.ports.iter().map(|port| match port.address {
            Some(own) => listener::bind(Some(own), port.number, None),
            None => listener::bind(self.address, port.number, name),
        });
        Ok(Bound { sockets: sockets.collect::<Result<_, _>>()?, interface })
    }
}
