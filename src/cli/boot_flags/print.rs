//! `--dhcp print`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::{NetworkBoot, usage};
use crate::cli::console::{self, CommandError, Console, Outcome};
use crate::fleet::Fleet;
use crate::netboot::BootUrl;
use crate::netboot::dhcp::{DhcpOptions, Dialect, Site};
use crate::netboot::images::{Loaders, Variant};
use crate::resource::Provisioning;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Dnsmasq,
    Kea,
    /// ISC's dhcpd
    Isc,
}

pub(super) struct Printing {
    pub format: Format,
    pub tftp_root: Option<PathBuf>,
    pub provisioning: Option<Provisioning>,
    pub fleet: Option<Arc<Fleet>>,
}

impl NetworkBoot {
    /// Returns the outcome of `--dhcp print`, if that is all that was asked for.
    pub fn print_if_asked(&self, console: &Console) -> Option<Outcome> {
        Some(self.print(self.printing.as_ref()?, self.options.dhcp.as_ref()?, console))
    }

    fn print(&self, printing: &Printing, dhcp: &DhcpOptions, console: &Console) -> Outcome {
        let Some(host) = self.host.clone().filter(|_| self.options.port != 0) else {
            return Err(usage("--dhcp print needs the URL that machines use; give --advertise and --boot-port"));
        };
        if host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
            console::warn(format!("no machine can reach {host}; give --advertise"));
        }
        let tftp_root = printing.tftp_root.as_deref();
        let fleet = printing.fleet.as_deref();
        let plan = dhcp.plan_for_printing(Site {
            provisioning: printing.provisioning.as_ref(),
            fleet,
            server: Some(BootUrl { host, port: self.options.port }),
            signed: fleet.filter(|_| tftp_root.is_some()).map_or(Ok(Vec::new()), |fleet| self.loaders(fleet))?,
        })?;
        let (name, dialect) = match printing.format {
            Format::Dnsmasq => ("dnsmasq", Dialect::Dnsmasq),
            Format::Kea => ("kea", Dialect::Kea),
            Format::Isc => ("isc", Dialect::Isc),
        };
        let text = plan.printed(dialect, &dhcp.ipxe, tftp_root)?;
        match tftp_root {
            Some(root) => plan.write_files(root, &dhcp.ipxe)?,
            None if dialect == Dialect::Dnsmasq && plan.hands_out_a_shim() => {
                console::warn("iPXE's folder has no shim; add --tftp-root DIR, which gets every file that TFTP needs");
            }
            None => {}
        }
        if dialect != Dialect::Dnsmasq && plan.needs_macs_over_ipv6() {
            console::warn(
                "over IPv6 this server cannot tell the pools apart, so all machines get the same boot loader",
            );
        }
        console.report(&serde_json::json!({name: text}), || text.clone())
    }

    fn loaders(&self, fleet: &Fleet) -> Result<Vec<Arc<Loaders>>, CommandError> {
        let mut loaders = Vec::new();
        for variant in Variant::all_of(&fleet.definition).iter().filter(|variant| variant.secure_boot) {
            let unusable = |cause| format!("--tftp-root needs the shim of {variant}, but {cause}; see `images pull`");
            loaders.extend(self.options.cache.examine(variant).map_err(unusable)?.loaders);
        }
        Ok(loaders)
    }
}
