//! Which program each firmware is handed: iPXE, or the shim of its machine's image.

use std::collections::BTreeMap;

use super::ipxe::{FIRMWARES, Firmware, Ipxe};
use crate::document::Text;
use crate::fleet::image::Architecture;
use crate::fleet::{Definition, Fleet, Host};
use crate::netboot::loaders;

#[derive(Clone, PartialEq)]
pub(super) struct Offer {
    pub firmware: &'static Firmware,
    /// This is a path under TFTP's root.
    pub file: String,
    /// With none, the offer is for every machine that no other offer of the firmware lists.
    pub macs: Vec<String>,
}

/// The choice for a machine is the image whose shim it gets. With none it gets iPXE.
type Choice<'a> = Option<&'a Text>;

/// Returns the offers of each firmware, with the one for all other machines last. Only exceptions are listed, so in a
/// fleet of one kind no change of the inventory changes the offers.
pub(super) fn offers(ipxe: &Ipxe, fleet: Option<&Fleet>, has_shim: &dyn Fn(&Text, Architecture) -> bool) -> Vec<Offer> {
    let mut offers = Vec::new();
    for firmware in &FIRMWARES {
        let own_ipxe = ipxe.programs.iter().find(|(known, _)| *known == firmware).map(|(_, file)| (*file).to_owned());
        let mut add = |choice: Choice<'_>, macs| {
            let shim = choice.zip(firmware.uefi).map(|(image, architecture)| loaders::shim_path(image, architecture));
            offers.extend(shim.or_else(|| own_ipxe.clone()).map(|file| Offer { firmware, file, macs }));
        };
        let chooser = fleet.zip(firmware.uefi).map(|(fleet, architecture)| Chooser::new(fleet, architecture, has_shim));
        let Some(chooser) = chooser.filter(|chooser| !chooser.signed.is_empty()) else {
            add(None, Vec::new());
            continue;
        };
        let usual = chooser.for_an_unknown_port();
        for (choice, macs) in chooser.exceptions_to(usual) {
            add(choice, macs);
        }
        add(usual, Vec::new());
    }
    offers
}

struct Chooser<'a> {
    definition: &'a Definition,
    hosts: &'a [Host],
    architecture: Architecture,
    signed: Vec<&'a Text>,
}

impl<'a> Chooser<'a> {
    fn new(fleet: &'a Fleet, architecture: Architecture, has_shim: &dyn Fn(&Text, Architecture) -> bool) -> Self {
        let signed = fleet.definition.images.keys().filter(|image| has_shim(image, architecture)).collect();
        Self { definition: &fleet.definition, hosts: &fleet.inventory.hosts, architecture, signed }
    }

    /// There is no choice to make for a machine that has no image of this architecture.
    fn choice(&self, pool: &str, host: Option<&Host>) -> Option<Choice<'a>> {
        let (name, image) = self.definition.image_of(pool, host)?;
        image.architectures.contains(&self.architecture).then(|| self.signed.contains(&name).then_some(name))
    }

    /// An unknown port may be a stranger's, or belong to a row that has only a serial number or a UUID.
    fn for_an_unknown_port(&self) -> Choice<'a> {
        let mut without_a_mac = self.hosts.iter().filter(|host| host.macs().next().is_none());
        let of_a_row = without_a_mac.find_map(|host| self.choice(&host.pool, Some(host)));
        let of_a_stranger = || self.choice(self.definition.default_pool.as_ref()?, None);
        // iPXE sorts first, so a shim is the usual program only where every pool has one.
        let of_the_pools = || self.definition.pools.keys().filter_map(|pool| self.choice(pool, None)).min();
        of_a_row.or_else(of_a_stranger).or_else(of_the_pools).flatten()
    }

    fn exceptions_to(&self, usual: Choice<'a>) -> BTreeMap<Choice<'a>, Vec<String>> {
        let mut exceptions = BTreeMap::<_, Vec<_>>::new();
        for host in self.hosts {
            let Some(choice) = self.choice(&host.pool, Some(host)).filter(|choice| *choice != usual) else { continue };
            for mac in host.macs() {
                exceptions.entry(choice).or_default().push(mac.to_owned());
            }
        }
        exceptions
    }
}
