//! The flags of `serve` for network boot.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::console::{self, CommandError, Console, Outcome};
use super::server_flags::{Port, ServerFlags, port};
use crate::fleet::image::Architecture;
use crate::netboot::BootUrl;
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
    /// Print dnsmasq's configuration and exit: that of `managed` if there is a range, else that of `proxy`
    Print,
}

#[derive(Args)]
#[command(next_help_heading = "Network boot")]
pub struct BootFlags {
    /// The plain HTTP port for a fleet's iPXE scripts, pointers and images, or `off`
    #[arg(long, default_value = "off", value_name = "PORT", value_parser = port)]
    boot_port: Port,
    /// Run dnsmasq for DHCP and TFTP, on --bind-interface or the Provisioning object's interface
    #[arg(long, value_enum, value_name = "MODE")]
    dhcp: Option<Dhcp>,
    /// The addresses that `managed` leases [default: the Provisioning object's]
    #[arg(long, value_name = "FIRST,LAST", requires = "dhcp")]
    dhcp_range: Option<AddressRange>,
    /// The default gateway that `managed` announces [default: none]
    #[arg(long, value_name = "IP", requires = "dhcp")]
    dhcp_router: Option<Ipv4Addr>,
    /// The name servers that `managed` announces, comma-separated [default: none]
    #[arg(long, value_name = "IP", value_delimiter = ',', requires = "dhcp")]
    dhcp_dns: Vec<Ipv4Addr>,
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
    is_for_printing: bool,
    provisioning: Option<Provisioning>,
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
        let default_host = DefaultHost { interface: server.bind_interface.clone(), san };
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
            dhcp: self.dhcp_options(setting, provisioning.as_ref())?.map(Arc::new),
            lease_file: setting.state_dir.join("dnsmasq.leases"),
            default_host,
            own_certificate: None,
        };
        Ok(Some(NetworkBoot { host, options, is_for_printing: self.dhcp == Some(Dhcp::Print), provisioning }))
    }

    fn dhcp_options(
        &self,
        setting: &Setting<'_>,
        provisioning: Option<&Provisioning>,
    ) -> Result<Option<DhcpOptions>, CommandError> {
        let Some(dhcp) = self.dhcp else { return Ok(None) };
        let has_range = self.dhcp_range.is_some() || provisioning.is_some_and(|object| object.dhcp_range.is_some());
        let leases = dhcp == Dhcp::Managed || (dhcp == Dhcp::Print && has_range);
        if !leases && (self.dhcp_range.is_some() || self.dhcp_router.is_some() || !self.dhcp_dns.is_empty()) {
            return Err(usage("a proxy leases nothing; drop --dhcp-range, --dhcp-router and --dhcp-dns"));
        }
        if let Some(name) = setting.advertise.filter(|name| name.parse::<IpAddr>().is_err())
            && leases
            && self.dhcp_dns.is_empty()
        {
            console::warn(format!("machines get no name server, so they cannot find {name}; add --dhcp-dns"));
        }
        let ipxe = Ipxe::find(self.ipxe_dir.clone());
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
        if !ipxe.serves_aarch64() && images.any(|image| image.architectures.contains(&Architecture::Aarch64)) {
            console::warn("--ipxe-dir has no snponly-arm64.efi, so only aarch64 machines that have iPXE can boot");
        }
        Ok(Some(DhcpOptions {
            mode: if leases { DhcpMode::Managed } else { DhcpMode::Proxy },
            interface: setting.server.bind_interface.clone(),
            range: self.dhcp_range,
            router: self.dhcp_router,
            name_servers: self.dhcp_dns.clone(),
            ipxe,
        }))
    }
}

impl NetworkBoot {
    /// Returns the outcome of `--dhcp print`, if that is all that was asked for.
    pub fn print_if_asked(&self, console: &Console) -> Option<Outcome> {
        let dhcp = self.options.dhcp.as_ref().filter(|_| self.is_for_printing)?;
        let Some(host) = self.host.clone().filter(|_| self.options.port != 0) else {
            return Some(Err(usage("--dhcp print needs the URL that machines use; give --advertise and --boot-port")));
        };
        if host.parse::<Ipv4Addr>().is_ok_and(|address| address.is_loopback()) {
            console::warn(format!("no machine can reach {host}; give --advertise"));
        }
        Some(match dhcp.printed(self.provisioning.as_ref(), &BootUrl { host, port: self.options.port }) {
            Ok(text) => console.report(&serde_json::json!({"dnsmasq": text}), || text.clone()),
            Err(error) => Err(error.into()),
        })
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
