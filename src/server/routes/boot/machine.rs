//! The machine that asks the boot port, and what it is due to boot.

use std::sync::Arc;

use hyper::Uri;

use crate::document::Text;
use crate::document::text::printable;
use crate::fleet::image::Architecture;
use crate::fleet::{Definition, Host, PoolDefinition};
use crate::netboot::images::{BootImage, Variant};
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::routes::request::NodeRequest;

pub struct Machine<'a> {
    /// A machine that the inventory lacks has none.
    pub host: Option<&'a Host>,
    /// Its pointer and its token name it by this.
    pub identity: &'a HostId,
    pub pool_name: &'a Text,
    pub pool: &'a PoolDefinition,
    definition: &'a Definition,
}

pub enum Due {
    RunFromMemory,
    Install(Text),
    BootFromDisk,
}

impl<'a> Machine<'a> {
    /// Firmware may have nonsense for a UUID or a serial number, so only a request with no usable name is refused.
    pub fn of(server: &Server, request: &'a NodeRequest) -> Result<Self, Refusal> {
        let fleet = request.synced()?.fleet().ok_or_else(|| Reason::NotSynced.because("the directory is no fleet"))?;
        let mut named: Vec<_> = request.hosts.iter().collect();
        // A hostname comes from DHCP, where it may be left over from another machine.
        if named.iter().any(|identity| identity.kind != HostKind::Hostname) {
            named.retain(|identity| identity.kind != HostKind::Hostname);
        }
        named.sort_by_key(|identity| identity.kind != HostKind::Mac);
        let Some(&first) = named.first() else {
            let unnamed = || Reason::HostRequired.because("the request names no machine; chain to /boot.ipxe");
            return Err(request.malformed_host.clone().unwrap_or_else(unnamed));
        };
        let owned: Vec<_> = named.iter().copied().cloned().collect();
        let host = fleet.inventory.find(&owned)?;
        request.note(|notes| {
            notes.machine = host.map(|host| host.name.clone());
            notes.pool = fleet.pool_of(&owned).cloned();
            notes.unknown_host = host.is_none();
        });
        if host.is_none() && (server.access.require_host || fleet.definition.default_pool.is_none()) {
            return Err(
                Reason::UnknownHost.because(format!("the inventory has no machine with {first}; add a row for it"))
            );
        }
        let pool_name = fleet.place(None, &owned)?.pool;
        let pool =
            fleet.definition.pools.get(pool_name).ok_or_else(|| Reason::NotSynced.because("the pool is gone"))?;
        let known = host.and_then(|host| named.into_iter().find(|identity| host.identities.contains(identity)));
        Ok(Self { host, identity: known.unwrap_or(first), pool_name, pool, definition: &fleet.definition })
    }

    pub async fn due(&self, server: &Server, request: &NodeRequest) -> Due {
        match self.host {
            Some(host) if host.install_disk.is_none() => Due::RunFromMemory,
            Some(host) => server.disk_to_install(host, &request.hosts).await.map_or(Due::BootFromDisk, Due::Install),
            None if self.pool.install_disk.is_none() => Due::RunFromMemory,
            None => Due::BootFromDisk,
        }
    }

    pub fn name(&self) -> String {
        self.host.map_or_else(|| self.identity.to_string(), |host| host.name.to_string())
    }

    /// Returns the pool's image for the architecture in the query, or else for the image's first.
    pub fn image(&self, boot: &Boot, uri: &Uri) -> Result<(Arc<BootImage>, Architecture), Refusal> {
        let unavailable = |detail: String| Reason::ImageUnavailable.because(detail);
        let Some((name, image)) = self.pool.image.as_ref().and_then(|name| self.definition.images.get_key_value(name))
        else {
            return Err(unavailable(format!("pool {} has no `image`; give it one in fleet.yaml", self.pool_name)));
        };
        let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let asked = query.find(|(key, value)| key == "arch" && !value.is_empty()).map(|(_, value)| value);
        let wanted = match asked.as_deref() {
            None => image.architectures.first().copied(),
            // iPXE for BIOS is a 32-bit program, whatever the processor.
            Some("i386") => Some(Architecture::X86_64),
            Some(other) => Architecture::named(other),
        };
        let Some(architecture) = wanted.filter(|wanted| image.architectures.contains(wanted)) else {
            let asked = wanted.map_or_else(|| printable(&asked.unwrap_or_default()), |wanted| wanted.as_str().into());
            return Err(unavailable(format!("image {name} is not for {asked}; see its `architectures` in fleet.yaml")));
        };
        let variant = Variant { name: name.clone(), architecture: Some(architecture), origin: image.origin.clone() };
        match boot.catalog.borrow().image(&variant) {
            Ok(image) => Ok((image.clone(), architecture)),
            Err(reason) => Err(unavailable(format!("{variant} is not ready: {reason}"))),
        }
    }
}
