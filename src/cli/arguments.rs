//! Flags and values that several commands share.

pub mod machine_choice;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::console::{self, CommandError, read_input};
use crate::Manifests;
use crate::document::Text;
use crate::ignition::{Spec, TranslateOptions};
use crate::k8s::Cluster;
use crate::pki::certificate::{Certificate, read_bundle};
use crate::pointer::edit::PointerFile;
pub use crate::resource::duration;
use crate::resource::{HostId, HostKind, is_plain_name};
use crate::runtime::admin::AdminAddress;

#[derive(Args)]
#[command(next_help_heading = "Naming a host")]
pub struct HostFlags {
    /// The machine's MAC address
    #[arg(long, value_parser = |text: &str| HostId::new(HostKind::Mac, text))]
    mac: Option<HostId>,
    /// The machine's hostname
    #[arg(long, value_parser = |text: &str| HostId::new(HostKind::Hostname, text))]
    hostname: Option<HostId>,
    /// The machine's SMBIOS UUID
    #[arg(long, value_parser = |text: &str| HostId::new(HostKind::Uuid, text))]
    uuid: Option<HostId>,
    /// The machine's serial number
    #[arg(long, value_parser = |text: &str| HostId::new(HostKind::Serial, text))]
    serial: Option<HostId>,
}

impl HostFlags {
    pub fn named(&self) -> Vec<HostId> {
        [&self.mac, &self.hostname, &self.uuid, &self.serial].into_iter().flatten().cloned().collect()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Lifting spec 2")]
pub struct TranslateFlags {
    /// Where a spec 2 filesystem is mounted; repeatable
    #[arg(long, value_name = "NAME=PATH", value_parser = mount)]
    filesystem: Vec<(String, String)>,
    /// The disks' logical sector size, for partitions measured in sectors
    #[arg(long, value_name = "BYTES", value_parser = ["512", "4096"])]
    sector_size: Option<String>,
}

impl TranslateFlags {
    pub fn options(&self) -> TranslateOptions {
        let options =
            self.filesystem.iter().fold(TranslateOptions::default(), |all, (name, path)| all.mount(name, path));
        self.sector_size.iter().flat_map(|bytes| bytes.parse()).fold(options, TranslateOptions::sector_size)
    }
}

pub fn served_spec(text: &str) -> Result<Spec, &'static str> {
    text.parse().ok().filter(|spec| Spec::served().contains(spec)).ok_or("expected 2.2 to 2.4 or 3.0 to 3.6")
}

pub fn plain_name(text: &str) -> Result<String, &'static str> {
    is_plain_name(text).then(|| text.into()).ok_or("a name holds only letters, digits, `-`, `.` and `_`")
}

pub fn token_lifetime(text: &str) -> Result<Duration, &'static str> {
    let sensible = Duration::from_secs(1)..=Duration::from_hours(100 * 365 * 24);
    Some(duration(text)?).filter(|lifetime| sensible.contains(lifetime)).ok_or("expected 1s to 36500d")
}

pub fn address(text: &str) -> Result<IpAddr, &'static str> {
    text.trim_start_matches('[').trim_end_matches(']').parse().or(Err("expected an IP address, such as 0.0.0.0 or ::"))
}

pub fn admin_address(text: &str) -> Result<AdminAddress, &'static str> {
    if text == "off" {
        return Ok(AdminAddress::Off);
    }
    // A manifest writes `[$(POD_IP)]:22680` without knowing the address family.
    let bracketed = text.strip_prefix('[').map(|rest| rest.replace("]:", ":")).and_then(|bare| bare.parse().ok());
    let on_all =
        text.strip_prefix(':').and_then(|port| Some(SocketAddr::from((Ipv4Addr::UNSPECIFIED, port.parse().ok()?))));
    let address = bracketed.or(on_all).or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    address.map(AdminAddress::Given).ok_or("expected ADDRESS:PORT, such as 127.0.0.1:22680, or `off`")
}

pub fn pair(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty())
}

fn mount(text: &str) -> Result<(String, String), &'static str> {
    let (name, path) = pair(text).filter(|(_, path)| path.starts_with('/')).ok_or("expected NAME=/absolute/path")?;
    Ok((name.into(), path.into()))
}

pub fn read_certificates(paths: &[PathBuf]) -> Result<Vec<Certificate>, CommandError> {
    let mut all = Vec::new();
    for path in paths {
        let (name, bytes) = read_input(path)?;
        all.extend(read_bundle(&bytes).map_err(|cause| format!("cannot use {}: {cause}", name.escape_debug()))?);
    }
    Ok(all)
}

pub fn read_pointer(path: &Path) -> Result<PointerFile, CommandError> {
    let (name, bytes) = read_input(path)?;
    PointerFile::read(&name, &bytes).map_err(CommandError::Findings)
}

/// For commands that go by the pointer's meaning, and so leave out what Ignition ignores.
pub fn read_pointer_with_warnings(path: &Path) -> Result<PointerFile, CommandError> {
    read_pointer(path).inspect(|file| console::show(&file.warnings()))
}

/// A directory, one file of manifests, or `-`.
pub fn read_manifests(path: &Path, ssh_keys: &[Text]) -> Result<Manifests, CommandError> {
    if path.is_dir() {
        return Ok(Manifests::read_with_keys(path, ssh_keys)?);
    }
    let (name, bytes) = read_input(path)?;
    Ok(Manifests::parse_with_keys([(&*name, &*bytes)], ssh_keys))
}

/// Fails within seconds if the API does not answer.
pub async fn reach_cluster(kubeconfig: Option<&Path>) -> Result<Cluster, CommandError> {
    let cluster = Cluster::new(kubeconfig).await?;
    cluster.probe().await?;
    Ok(cluster)
}

/// A program that cannot be run is better found at the start than in the middle of a rollout.
pub fn program(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    let is_runnable = path.is_file() && rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_ok();
    if is_runnable { Ok(path) } else { Err("this is not the path of an executable file".into()) }
}
