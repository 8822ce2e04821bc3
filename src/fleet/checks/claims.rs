//! What only one machine may have: a static address, a hostname, and the id of a disk.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use indexmap::IndexMap;

use super::Target;
use crate::document::text::printable;
use crate::document::{At, Code, FieldPath, Finding, Findings, Text};
use crate::fleet::grouped_findings::listed;
use crate::fleet::inventory::Host;
use crate::ignition::devices::{disk_of_partition, each_device};
use crate::ignition::lint::{NetworkName, network_name_in_argument, network_names};
use crate::ignition::{each, v3};

/// udev builds these names from a disk's serial number or its world-wide name.
const SERIAL_PREFIXES: [&str; 6] = ["wwn-", "ata-", "scsi-", "nvme-", "usb-", "mmc-"];
/// A hypervisor gives the disks of all its machines the same serial numbers.
const VIRTUAL_VENDORS: [&str; 4] = ["QEMU", "VMware", "Google", "Virtual"];
const HOSTS_SHOWN: usize = 5;
/// Past this many, the fleet has one mistake that shows in many ways.
const MAX_REPORTED: usize = 20;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Claimed {
    Network(NetworkName),
    Disk(Text),
}

#[derive(Clone)]
pub struct Claim {
    claimed: Claimed,
    /// This is where the merged config has it. It is empty for the install disk.
    path: FieldPath,
}

impl Claim {
    /// Returns the path of the file that makes the claim.
    pub fn subject(&self) -> Option<&Text> {
        self.path.subject()
    }
}

pub fn claims_of_files(config: &v3::Config) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (file, at) in each(&config.storage.files, &At::Root.key("storage").key("files")) {
        for name in network_names(file) {
            claims.push(Claim { claimed: Claimed::Network(name), path: at.key("path").path() });
        }
    }
    claims
}

/// Returns the claims that lie in the machine's disks and kernel arguments.
pub fn claims_of_machine(config: &v3::Config, target: &Target<'_>) -> Vec<Claim> {
    let mut claims = Vec::new();
    let mut claim_disk = |device: &str, at: &At<'_>| {
        let disk = disk_of_partition(device).unwrap_or(device);
        if holds_serial(disk) {
            claims.push(Claim { claimed: Claimed::Disk(disk.into()), path: at.path() });
        }
    };
    if let Some(disk) = target.install_disk {
        claim_disk(disk, &At::Root);
    }
    each_device(config, |device, _, at| claim_disk(device, at));
    let arguments = config.kernel_arguments.should_exist.iter().chain(target.kernel_arguments);
    for name in arguments.flat_map(|argument| argument.split_whitespace()).filter_map(network_name_in_argument) {
        claims.push(Claim { claimed: Claimed::Network(name), path: At::Root.key("kernelArguments").path() });
    }
    claims
}

fn holds_serial(disk: &str) -> bool {
    disk.strip_prefix("/dev/disk/by-id/").is_some_and(|id| {
        SERIAL_PREFIXES.iter().any(|prefix| id.starts_with(prefix))
            && !VIRTUAL_VENDORS.iter().any(|vendor| id.contains(vendor))
    })
}

/// The claims of all the hosts so far.
#[derive(Default)]
pub struct Claims<'a> {
    first_hosts: HashMap<Claimed, &'a Host>,
    /// Each has the second host's claim, and all the hosts.
    shared: IndexMap<Claimed, (Claim, Vec<&'a Host>)>,
}

impl<'a> Claims<'a> {
    pub fn add(&mut self, host: &'a Host, claim: Claim) {
        match self.first_hosts.entry(claim.claimed.clone()) {
            Entry::Vacant(vacant) => _ = vacant.insert(host),
            Entry::Occupied(first) if first.get().position == host.position => {}
            Entry::Occupied(first) => {
                let (_, hosts) = self.shared.entry(first.key().clone()).or_insert_with(|| (claim, vec![first.get()]));
                if hosts.last().is_none_or(|last| last.position != host.position) {
                    hosts.push(host);
                }
            }
        }
    }

    /// Returns a finding for each thing that is shared, with the host in whose config it is to be placed.
    pub fn finish(self) -> Vec<(&'a Host, Finding)> {
        let left_out = self.shared.len().saturating_sub(MAX_REPORTED);
        let reported = self.shared.into_values().take(MAX_REPORTED);
        let mut findings: Vec<_> = reported.map(|(claim, hosts)| (hosts[1], finding(claim, &hosts))).collect();
        if let Some((_, last)) = findings.last_mut().filter(|_| left_out > 0) {
            last.message += &format!(" (and {left_out} more like this)");
        }
        findings
    }
}

fn finding(claim: Claim, hosts: &[&Host]) -> Finding {
    let (code, what, hint) = match &claim.claimed {
        Claimed::Network(NetworkName::Address(address)) => {
            (Code::SharedAddress, format!("the address {address}"), "fill it in from a column that differs for each")
        }
        Claimed::Network(NetworkName::Hostname(name)) => {
            (Code::SharedHostname, format!("the hostname {}", printable(name)), "write `{{ name }}` in a NAME.tmpl.bu")
        }
        Claimed::Disk(disk) => (
            Code::SharedDiskId,
            format!("{}, which only one machine can have", printable(disk)),
            "give each row its own, or name the disk by its slot, in /dev/disk/by-path",
        ),
    };
    let names = listed(hosts.iter().take(HOSTS_SHOWN).map(|host| host.name.to_string()), hosts.len());
    let mut findings = Findings::default();
    let finding = findings.warn(&At::Root, format!("hosts {names} each get {what}")).code(code).hint(hint);
    Finding { path: claim.path, ..finding.clone() }
}
