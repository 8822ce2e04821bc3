//! The flags of `serve` for network boot.

mod print;

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use self::print::{Format, Printing};
use super::console::{self, CommandError};
use super::server_flags::{Port, ServerFlags, port};
use crate::fleet::image::Architecture;
use crate::netboot::dhcp::{DhcpError, DhcpMode, DhcpOptions, Ipxe};
use crate::netboot::images::Cache;
use crate::resource::{AddressRange, Provisioning};
use crate::server::boot::{BootOptions, DefaultHost};
use crate::source::Inputs;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Dhcp {
    /// Add boot options beside the site's own DHCP server
    Proxy,
    /// Lease addresses too, on a network that has no DHCP server
    Managed,
    /// Serve only TFTP, for a DHCP server that has been given what `print` prints
    Tftp,
    /// Print a DHCP server's configuration and exit; it leases addresses if there is a range
    Print,
}

#[derive(Args)]
#[command(next_help_heading = "Network boot")]
pub struct BootFlags {
    /// The plain HTTP port for a fleet's boot loaders, scripts, pointers and images, or `off`
    #[arg(long, default_value = "off", value_name = "PORT", value_parser = port)]
    boot_port: Port,
    /// Run dnsmasq for DHCP and TFTP, on --bind-interface or the Provisioning object's interface
    #[arg(long, value_enum, value_name = "MODE")]
    dhcp: Option<Dhcp>,
    /// The addresses that `managed` leases; give it twice for IPv4 and IPv6 [default: the Provisioning object's]
    #[arg(long, value_name = "FIRST,LAST", requires = "dhcp")]
    dhcp_range: Vec<AddressRange>,
    /// The IPv4 gateway that `managed` announces [default: none]
    #[arg(long, value_name = "IP", requires = "dhcp")]
    dhcp_router: Option<Ipv4Addr>,
    /// The name servers that `managed` announces, comma-separated [default: none]
    #[arg(long, value_name = "IP", value_delimiter = ',', requires = "dhcp")]
    dhcp_dns: Vec<IpAddr>,
    /// The DHCP server that `print` prints for [default: dnsmasq]
    #[arg(long, value_enum, value_name = "SERVER", requires = "dhcp")]
    dhcp_format: Option<Format>,
    /// Have `print` also write the files that TFTP must offer into this folder, for a TFTP server of your own
    #[arg(long, value_name = "DIR", requires = "dhcp")]
    tftp_root: Option<PathBuf>,
    /// Where undionly.kpxe and snponly.efi or ipxe.efi are [default: /usr/lib/ipxe, or /usr/share/ipxe]
    #[arg(long, value_name = "DIR")]
    ipxe_dir: Option<PathBuf>,
    /// Image files that are sent at once; further ones wait
    #[arg(long, default_value_t = 256, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=3072))]
    max_downloads: u16,
}

/// The network boot that the flags ask for, checked against the directory.
pub struct NetworkBoot {
    /// This is the host that machines are told of at the start.
    pub host: Option<String>,
    pub options: BootOptions,
    printing: Option<Printing>,
}

/// What the other flags of `serve` say.
pub struct Setting<'a> {
    pub directory: &'a Path,
    pub state_dir: &'a Path,
    pub advertise: Option<&'a String>,
    pub san: &'a [String],
    pub server: &'a ServerFlags,
    /// There are none while the directory has not stood still.
    pub inputs: Option<&'a Inputs>,
}

impl BootFlags {
    pub fn check(self, setting: &Setting<'_>) -> Result<Option<NetworkBoot>, CommandError> {
        let Setting { server, inputs, .. } = setting;
        let Some(port) = self.boot_port.0 else {
            return match self.dhcp {
                Some(_) => Err(usage("--dhcp sends machines to the boot port; add --boot-port 8080")),
                None => Ok(None),
            };
        };
        if server.secure_port.0.is_none() {
            return Err(usage(
                "machines that boot from the network fetch their config over TLS; turn --secure-port on",
            ));
        }
        if inputs.is_some_and(|inputs| inputs.fleet.is_none()) {
            return Err("--boot-port needs a fleet, and this directory has no fleet.yaml; `init DIR` makes one"
                .to_owned()
                .into());
        }
        let provisioning = inputs.and_then(|inputs| inputs.provisioning.clone());
        let san = setting.san.iter().find(|name| !name.starts_with('*')).cloned();
        let ipxe = Ipxe::find(self.ipxe_dir.clone());
        let dhcp = self.dhcp_options(setting, provisioning.as_ref(), &ipxe)?.map(Arc::new);
        let default_host = DefaultHost { interface: server.bind_interface.clone(), san, dhcp: dhcp.clone() };
        let bound = server.bind_address.filter(|address| !address.is_unspecified());
        let address = bound.or(provisioning.as_ref().and_then(|object| object.ip)).map(|address| address.to_string());
        let host = setting.advertise.cloned().or(address).or_else(|| default_host.find(provisioning.as_ref()));
        if host.is_none() && server.bind_interface.is_none() && server.provisioning.is_none() {
            return Err(usage("machines must be told one address of this server; add --advertise HOST"));
        }
        let options = BootOptions {
            port,
            max_downloads: self.max_downloads.into(),
            cache: Cache::new(setting.state_dir, setting.directory),
            dhcp,
            ipxe,
            lease_file: setting.state_dir.join("dnsmasq.leases"),
            default_host,
            own_certificate: None,
        };
        let printing = (self.dhcp == Some(Dhcp::Print)).then(|| Printing {
            format: self.dhcp_format.unwrap_or(Format::Dnsmasq),
            tftp_root: self.tftp_root,
            provisioning,
            fleet: inputs.and_then(|inputs| inputs.fleet.clone()),
        });
        Ok(Some(NetworkBoot { host, options, printing }))
    }

    fn dhcp_options(
        &self,
        setting: &Setting<'_>,
        provisioning: Option<&Provisioning>,
        ipxe: &Ipxe,
    ) -> Result<Option<DhcpOptions>, CommandError> {
        let Some(dhcp) = self.dhcp else { return Ok(None) };
        let has_range = !self.dhcp_range.is_empty() || provisioning.is_some_and(|object| object.dhcp_range.is_some());
        let leases = dhcp == Dhcp::Managed || (dhcp == Dhcp::Print && has_range);
        if !leases && (!self.dhcp_range.is_empty() || self.dhcp_router.is_some() || !self.dhcp_dns.is_empty()) {
            let mode = if dhcp == Dhcp::Tftp { "TFTP" } else { "a proxy" };
            return Err(usage(format!("{mode} leases nothing; drop --dhcp-range, --dhcp-router and --dhcp-dns")));
        }
        if dhcp != Dhcp::Print && (self.dhcp_format.is_some() || self.tftp_root.is_some()) {
            return Err(usage("--dhcp-format and --tftp-root are for `--dhcp print`"));
        }
        // `print` listens nowhere, so its bind address means nothing.
        self.check_families(setting.server.bind_address.filter(|_| dhcp != Dhcp::Print))?;
        if let Some(name) = setting.advertise.filter(|name| name.parse::<IpAddr>().is_err())
            && leases
            && self.dhcp_dns.is_empty()
        {
            console::warn(format!("machines get no name server, so they cannot find {name}; add --dhcp-dns"));
        }
        if dhcp != Dhcp::Print {
            if setting.server.provisioning.is_none() && setting.server.bind_interface.is_none() {
                return Err(usage(DhcpError::NoInterfaceGiven));
            }
            if setting.server.provisioning.is_none() && leases && !has_range {
                return Err(usage(DhcpError::NoRange));
            }
            ipxe.check()?;
        }
        let fleet = setting.inputs.and_then(|inputs| inputs.fleet.as_ref());
        let mut images = fleet.iter().flat_map(|fleet| fleet.definition.images.values());
        if !ipxe.serves_aarch64()
            && images.any(|image| image.architectures.contains(&Architecture::Aarch64) && !image.secure_boot)
        {
            console::warn("--ipxe-dir has no snponly-arm64.efi, so only aarch64 machines that have iPXE can boot");
        }
        let mode = match dhcp {
            Dhcp::Tftp => DhcpMode::Tftp,
            _ if leases => DhcpMode::Managed,
            _ => DhcpMode::Proxy,
        };
        Ok(Some(DhcpOptions {
            mode,
            interface: setting.server.bind_interface.clone(),
            ranges: self.dhcp_range.clone(),
            router: self.dhcp_router,
            name_servers: self.dhcp_dns.clone(),
            ipxe: ipxe.clone(),
        }))
    }

    fn check_families(&self, bind_address: Option<IpAddr>) -> Result<(), CommandError> {
        let ipv4_ranges = self.dhcp_range.iter().filter(|range| range.first().is_ipv4()).count();
        let ipv6_ranges = self.dhcp_range.len() - ipv4_ranges;
        if ipv4_ranges > 1 || ipv6_ranges > 1 {
            return Err(usage("give --dhcp-range at most once for IPv4, and once for IPv6"));
        }
        if ipv6_ranges == 1 && bind_address.is_some_and(|address| address.is_ipv4()) {
            return Err(usage("machines that boot over IPv6 cannot reach an IPv4 --bind-address; drop that flag"));
        }
        if (ipv4_ranges, ipv6_ranges) == (0, 1) && self.dhcp_router.is_some() {
            return Err(usage("an IPv6 router announces itself; drop --dhcp-router"));
        }
        let is_unleased = |server: &&IpAddr| (if server.is_ipv4() { ipv4_ranges } else { ipv6_ranges }) == 0;
        match self.dhcp_dns.iter().find(is_unleased).filter(|_| !self.dhcp_range.is_empty()) {
            Some(server) => Err(usage(format!("the name server {server} needs a --dhcp-range of its own family"))),
            None => Ok(()),
        }
    }
}

impl From<DhcpError> for CommandError {
    fn from(error: DhcpError) -> Self {
        Self::Message(error.to_string())
    }
}

fn usage(message: impl ToString) -> CommandError {
    CommandError::Usage(message.to_string())
}
