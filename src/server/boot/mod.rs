//! The part of a server that only `--boot-port` brings: its port, its images and its dnsmasq.

mod dhcp;
mod images;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::timeout;

pub use self::images::booted_image;
use super::ports::Port;
use super::{Server, routes};
use crate::netboot::dhcp::{DhcpOptions, Ipxe};
use crate::netboot::images::{Cache, Catalog};
use crate::netboot::interface::Family;
use crate::netboot::{BootUrl, interface};
use crate::pki::authority::CertificateDir;
use crate::resource::Provisioning;
use crate::runtime::StartError;
use crate::runtime::net::{ConnectionMetrics, Connections, Limits};
use crate::runtime::supervisor::{Supervisor, TaskResult};

/// What no event announces, such as an image's file or an interface's address, is looked at this often.
const RECHECK: Duration = Duration::from_millis(500);
const MAX_CONNECTIONS: usize = 4096;

pub struct BootOptions {
    pub port: u16,
    pub max_downloads: usize,
    pub cache: Cache,
    pub dhcp: Option<Arc<DhcpOptions>>,
    pub ipxe: Ipxe,
    pub lease_file: PathBuf,
    pub default_host: DefaultHost,
    /// These are the folder and the names of a certificate that the server made itself, and so can make again.
    pub own_certificate: Option<(PathBuf, Vec<String>)>,
}

/// These name the server where neither `--advertise`, the bind address nor `provisioningIP` does.
pub struct DefaultHost {
    pub interface: Option<String>,
    pub san: Option<String>,
    /// Where this leases only IPv6 addresses, machines are told no IPv4 address.
    pub dhcp: Option<Arc<DhcpOptions>>,
}

pub struct Boot {
    pub catalog: watch::Sender<Arc<Catalog>>,
    pub downloads: Arc<Semaphore>,
    pub connections: Arc<Connections>,
    options: BootOptions,
    /// For port 0 this is set once the kernel has chosen.
    chosen_port: OnceLock<u16>,
    /// An ISO holds the ports' numbers, which are known from then on.
    has_begun_to_listen: Notify,
}

impl DefaultHost {
    pub fn find(&self, provisioning: Option<&Provisioning>) -> Option<String> {
        let is_ipv6_only = self.dhcp.as_ref().is_some_and(|dhcp| dhcp.leases_only_ipv6(provisioning));
        let ipv4 = self.address(provisioning, Family::Ipv4).filter(|_| !is_ipv6_only);
        let address = ipv4.or_else(|| self.address(provisioning, Family::Ipv6));
        address.map(|address| address.to_string()).or_else(|| self.san.clone())
    }

    fn address(&self, provisioning: Option<&Provisioning>, family: Family) -> Option<IpAddr> {
        let name = provisioning.and_then(|object| object.interface.as_ref()).or(self.interface.as_ref())?;
        interface::primary_address(name, family)
    }
}

impl Boot {
    /// Returns the boot port's share of the descriptors.
    pub(super) fn descriptors_of(all: u64) -> u64 {
        (all / 2).min(2 * MAX_CONNECTIONS as u64)
    }

    pub(super) fn new(
        options: BootOptions,
        limits: Limits,
        descriptors: u64,
        server: &Arc<Server>,
        supervisor: &mut Supervisor,
    ) -> Result<Arc<Self>, StartError> {
        // A download holds two descriptors, and some are kept back so that scripts and pointers are still answered.
        let downloads = options.max_downloads.min(descriptors as usize * 3 / 7).max(1);
        let connections = (descriptors as usize - downloads).min(MAX_CONNECTIONS);
        // GRUB compares the names of headers with their case.
        let limits = Limits { connections, title_case: true, ..limits };
        let metrics = ConnectionMetrics::new(&server.metrics.registry, "boot_")?;
        let boot = Arc::new(Self {
            catalog: watch::Sender::default(),
            downloads: Arc::new(Semaphore::new(downloads)),
            connections: Connections::new(limits, metrics, supervisor.stopping.clone()),
            options,
            chosen_port: OnceLock::new(),
            has_begun_to_listen: Notify::new(),
        });
        images::keep(supervisor, server.clone(), boot.clone());
        Ok(boot)
    }

    pub(super) fn port(self: &Arc<Self>, server: &Arc<Server>) -> Port {
        let (router, connections) = (routes::boot::router(server.clone(), self.clone()), self.connections.clone());
        Port { name: "boot", number: self.options.port, address: None, secure: false, router, connections }
    }

    /// DHCP sends machines to the port, so it begins only once that listens.
    pub(super) async fn listening_on(
        self: &Arc<Self>,
        port: u16,
        server: &Arc<Server>,
        supervisor: &mut Supervisor,
    ) -> Result<(), StartError> {
        self.chosen_port.get_or_init(|| port);
        self.has_begun_to_listen.notify_one();
        if let Some(options) = &self.options.dhcp {
            dhcp::keep(supervisor, server.clone(), self.clone(), options.clone())
                .await
                .map_err(|error| StartError::Task(error.into()))?;
        }
        if self.options.own_certificate.is_some() && server.access.provisioning.is_some() {
            let (server, boot) = (server.clone(), self.clone());
            supervisor.keep_running("advertised name", move || boot.clone().keep_certified(server.clone()));
        }
        Ok(())
    }

    pub fn url(&self, server: &Server) -> Option<BootUrl> {
        let host = server
            .fleet
            .as_ref()?
            .advertised_host()
            .or_else(|| self.options.default_host.find(provisioning(server).as_ref()))?;
        Some(BootUrl { host, port: *self.chosen_port.get().unwrap_or(&self.options.port) })
    }

    /// Returns the URL for a machine that boots over IPv6.
    pub fn over_ipv6(&self, server: &Server, url: &BootUrl) -> BootUrl {
        url.over_ipv6(self.options.default_host.address(provisioning(server).as_ref(), Family::Ipv6))
    }

    pub fn ipxe(&self) -> &Ipxe {
        &self.options.ipxe
    }

    /// A Provisioning object can move the server to an address that its certificate lacks.
    async fn keep_certified(self: Arc<Self>, server: Arc<Server>) -> TaskResult {
        let mut certified = None;
        loop {
            let host = self.url(&server).map(|url| url.host);
            if host != certified
                && let Some((folder, mut names)) = self.options.own_certificate.clone()
            {
                names.extend(host.clone());
                names.sort();
                names.dedup();
                tokio::task::spawn_blocking(move || CertificateDir::prepare(&folder, &names)).await??;
                certified = host;
            }
            next_look(&server).await;
        }
    }
}

fn provisioning(server: &Server) -> Option<Provisioning> {
    server.view().snapshot.as_ref()?.inputs.provisioning.clone()
}

async fn next_look(server: &Server) {
    _ = timeout(RECHECK, server.views.subscribe().changed()).await;
}
