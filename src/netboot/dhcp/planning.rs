//! From the flags, the interface and the fleet to a plan.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ipnet::IpNet;

use super::plan::{Addressing, Lease, Plan};
use super::{DhcpError, DhcpMode, DhcpOptions, menu};
use crate::document::Text;
use crate::fleet::Fleet;
use crate::fleet::image::Architecture;
use crate::netboot::images::Loaders;
use crate::netboot::interface::{self, Family};
use crate::netboot::{BootUrl, loaders};
use crate::resource::{AddressRange, Provisioning};
use crate::runtime::net::listener::interface_index;

const MAX_BOOT_FILE_BYTES: usize = 127;

/// A site is all that a plan follows, beside the flags.
pub struct Site<'a> {
    pub provisioning: Option<&'a Provisioning>,
    pub fleet: Option<&'a Fleet>,
    pub server: Option<BootUrl>,
    /// These are the images whose shim and GRUB are at hand.
    pub signed: Vec<Arc<Loaders>>,
}

impl DhcpOptions {
    /// Returns what dnsmasq should do on this machine now. An image whose shim is not at hand is booted with iPXE.
    pub fn plan(&self, site: Site<'_>) -> Result<Plan, DhcpError> {
        let name = self.interface_name(site.provisioning)?.ok_or(DhcpError::NoInterfaceGiven)?.to_owned();
        let index = interface_index(&name).ok_or_else(|| DhcpError::NoSuchInterface(name.clone()))?;
        let signed = site.signed.clone();
        let is_at_hand = |image: &Text, architecture| {
            signed.iter().any(|signed| signed.image == *image && signed.architecture == architecture)
        };
        let ranges = self.leased(site.provisioning)?;
        let networks = self.networks(index, &ranges)?;
        let families = ranges.iter().map(|range| Family::of(range.first()));
        for family in families.chain((self.mode == DhcpMode::Proxy).then_some(Family::Ipv4)) {
            if !networks.iter().any(|network| Family::of(network.addr()) == family) {
                return Err(DhcpError::NoAddress(name, family));
            }
        }
        if let Some(range) = ranges.into_iter().find(|range| network_of(range, &networks).is_none()) {
            return Err(DhcpError::RangeElsewhere { range, interface: name });
        }
        self.plan_on(Some((index, networks)), site, &is_at_hand)
    }

    /// Returns what someone's own server should do, which may be on another machine.
    pub fn plan_for_printing(&self, site: Site<'_>) -> Result<Plan, DhcpError> {
        let ranges = self.leased(site.provisioning)?;
        let link = match self.interface_name(site.provisioning)?.and_then(interface_index) {
            Some(index) => Some((index, self.networks(index, &ranges)?)),
            None => None,
        };
        let fleet = site.fleet;
        let is_signed = |image: &Text, architecture| {
            let image = fleet.and_then(|fleet| fleet.definition.images.get(image));
            image.is_some_and(|image| image.secure_boot && image.architectures.contains(&architecture))
        };
        self.plan_on(link, site, &is_signed)
    }

    /// Whether machines get no IPv4 address, and so must be told an IPv6 one.
    pub fn leases_only_ipv6(&self, provisioning: Option<&Provisioning>) -> bool {
        let ranges = self.leased(provisioning).unwrap_or_default();
        !ranges.is_empty() && ranges.iter().all(|range| range.first().is_ipv6())
    }

    fn plan_on(
        &self,
        link: Option<(u32, Vec<IpNet>)>,
        site: Site<'_>,
        has_shim: &dyn Fn(&Text, Architecture) -> bool,
    ) -> Result<Plan, DhcpError> {
        let interface = self.interface_name(site.provisioning)?.map(str::to_owned);
        let no_address = || DhcpError::NoAddress(interface.clone().unwrap_or_default(), Family::Ipv4);
        let server = site.server.ok_or_else(no_address)?;
        if self.leases_only_ipv6(site.provisioning) && server.ipv4_address().is_some() {
            return Err(DhcpError::UnreachableOverIpv6(server.host));
        }
        let networks = link.as_ref().map_or(&[][..], |(_, networks)| networks);
        let own = |family| networks.iter().map(IpNet::addr).filter(move |address| Family::of(*address) == family);
        let addressing = match self.mode {
            DhcpMode::Tftp => Addressing::Elsewhere,
            DhcpMode::Proxy if own(Family::Ipv4).next().is_some() => Addressing::Proxy(own(Family::Ipv4).collect()),
            DhcpMode::Proxy => Addressing::Proxy(server.ipv4_address().map(IpAddr::from).into_iter().collect()),
            DhcpMode::Managed => {
                let ranges = self.leased(site.provisioning)?.into_iter();
                Addressing::Lease(ranges.map(|range| self.lease(range, networks)).collect())
            }
        };
        let server_over_ipv6 = server.over_ipv6(own(Family::Ipv6).next());
        let offers = menu::offers(&self.ipxe, site.fleet, has_shim);
        let plan = Plan { interface, addressing, server, server_over_ipv6, offers, signed: site.signed, link };
        let mut urls = plan.offers.iter().map(|offer| loaders::url(&plan.server, &offer.file));
        urls.find(|url| url.len() > MAX_BOOT_FILE_BYTES).map_or(Ok(()), |url| Err(DhcpError::LongBootFile(url)))?;
        Ok(plan)
    }

    /// IPv6 addresses come and go with router advertisements, so only those that matter are followed.
    fn networks(&self, index: u32, ranges: &[AddressRange]) -> Result<Vec<IpNet>, DhcpError> {
        let mut networks = interface::addresses(index, Family::Ipv4)?;
        if self.mode == DhcpMode::Tftp || ranges.iter().any(|range| range.first().is_ipv6()) {
            networks.extend(interface::addresses(index, Family::Ipv6)?);
            networks.sort_by_key(|network| !ranges.iter().any(|range| network.contains(&range.first())));
        }
        Ok(networks)
    }

    /// The object's interface wins, as it does for the listeners.
    fn interface_name<'a>(&'a self, provisioning: Option<&'a Provisioning>) -> Result<Option<&'a str>, DhcpError> {
        let name = provisioning.and_then(|object| object.interface.as_deref()).or(self.interface.as_deref());
        // dnsmasq reads `*` as a wildcard, and a comma as the start of another name.
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        match name {
            Some(name) if name.is_empty() || !name.chars().all(is_plain) => {
                Err(DhcpError::OddInterfaceName(name.into()))
            }
            name => Ok(name),
        }
    }

    fn leased(&self, provisioning: Option<&Provisioning>) -> Result<Vec<AddressRange>, DhcpError> {
        match self.mode {
            DhcpMode::Tftp | DhcpMode::Proxy => Ok(Vec::new()),
            DhcpMode::Managed if !self.ranges.is_empty() => Ok(self.ranges.clone()),
            DhcpMode::Managed => Ok(vec![provisioning.and_then(|object| object.dhcp_range).ok_or(DhcpError::NoRange)?]),
        }
    }

    fn lease(&self, range: AddressRange, networks: &[IpNet]) -> Lease {
        let family = Family::of(range.first());
        let router = self.router.filter(|_| family == Family::Ipv4);
        let name_servers = self.name_servers.iter().copied().filter(|server| Family::of(*server) == family).collect();
        let network = network_of(&range, networks).unwrap_or_else(|| likely_network(&range, router));
        Lease { range, network, router, name_servers }
    }
}

fn network_of(range: &AddressRange, networks: &[IpNet]) -> Option<IpNet> {
    let holds = |network: &&IpNet| network.contains(&range.first()) && network.contains(&range.last());
    networks.iter().find(holds).map(IpNet::trunc)
}

/// Returns a /24 or a /64, widened until it holds the range and the router. A printed range may be behind a relay.
fn likely_network(range: &AddressRange, router: Option<Ipv4Addr>) -> IpNet {
    let usual = if range.first().is_ipv4() { 24 } else { 64 };
    let holds = |network: &IpNet| {
        network.prefix_len() <= usual
            && network.contains(&range.last())
            && router.is_none_or(|router| network.contains(&IpAddr::from(router)))
    };
    let narrowest = IpNet::from(range.first());
    std::iter::successors(Some(narrowest), IpNet::supernet).find(holds).unwrap_or(narrowest).trunc()
}
