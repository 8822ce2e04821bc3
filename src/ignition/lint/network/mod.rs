//! The files that give a machine its addresses and its name, as the machine gets them.

mod address;
mod hostname;
mod keyfile;
mod keyfile_ip;
mod networkd;
mod networkd_keys;

use std::net::IpAddr;

use super::entries::{Merged, whole_text};
use super::ini::Ini;
use super::names::is_unfilled;
use crate::document::{At, Code, Findings, Text};
use crate::ignition::{each, v3};

pub(super) const KEYFILE_DIRECTORY: &str = "/etc/NetworkManager/system-connections/";
pub(super) const NETWORKD_DIRECTORY: &str = "/etc/systemd/network/";
const HOSTNAME_FILE: &str = "/etc/hostname";
/// NetworkManager does not take files with these endings for profiles.
const NOT_KEYFILES: [&str; 8] = [".pem", ".der", ".crt", ".cer", ".key", ".p12", ".nmmeta", "~"];

/// What a machine calls its own on the network.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum NetworkName {
    Address(IpAddr),
    Hostname(Text),
}

/// Adds findings about the text of one file.
struct Faults<'a> {
    findings: &'a mut Findings,
    at: &'a At<'a>,
}

impl Faults<'_> {
    fn add(&mut self, code: Code, message: String, hint: impl Into<String>) {
        self.findings.warn(self.at, message).code(code).hint(hint);
    }
}

pub(super) fn check(part: &v3::Config, merged: &Merged<'_>, findings: &mut Findings) {
    for (file, at) in each(&part.storage.files, &At::Root.key("storage").key("files")) {
        let networkd_name = file.path.strip_prefix(NETWORKD_DIRECTORY);
        if !is_keyfile(&file.path) && networkd_name.is_none() && &*file.path != HOSTNAME_FILE {
            continue;
        }
        let Some(text) = merged.text_finished_by(file).filter(|text| !is_unfilled(text)) else { continue };
        let contents = at.key("contents");
        let at = if file.append.is_empty() { contents.key("source") } else { at.key("append") };
        let faults = &mut Faults { findings, at: &at };
        match networkd_name {
            Some(name) => networkd::check(name, &Ini::of_systemd(&text), merged, faults),
            None if &*file.path == HOSTNAME_FILE => hostname::check(&text, faults),
            None if is_private(&file.path, merged) => keyfile::check(&Ini::of_keyfile(&text), faults),
            // NetworkManager does not open a profile that others can read, which is a finding of its own.
            None => {}
        }
    }
}

fn is_private(path: &str, merged: &Merged<'_>) -> bool {
    merged.file(path).and_then(|file| file.mode).is_some_and(|mode| mode & 0o077 == 0)
}

pub(super) fn is_keyfile(path: &str) -> bool {
    path.strip_prefix(KEYFILE_DIRECTORY).is_some_and(|name| {
        !name.contains('/') && !name.starts_with('.') && !NOT_KEYFILES.iter().any(|ending| name.ends_with(ending))
    })
}

/// Whether only systemd-networkd reads the file. Every system's udev reads a `.link`.
pub(super) fn is_networkd_file(path: &str) -> bool {
    path.starts_with(NETWORKD_DIRECTORY) && (path.ends_with(".network") || path.ends_with(".netdev"))
}

/// Returns the static addresses or the hostname that a merged file sets, and that no other machine may have.
pub fn network_names(file: &v3::File) -> Vec<NetworkName> {
    let addresses = if &*file.path == HOSTNAME_FILE {
        let name = whole_text(file).and_then(|text| hostname::own_name(&text));
        return name.map(NetworkName::Hostname).into_iter().collect();
    } else if is_keyfile(&file.path) {
        whole_text(file).map(|text| keyfile_ip::own_addresses(&Ini::of_keyfile(&text)))
    } else if file.path.starts_with(NETWORKD_DIRECTORY) {
        whole_text(file).map(|text| networkd::own_addresses(&Ini::of_systemd(&text)))
    } else {
        None
    };
    addresses.into_iter().flatten().filter(address::is_exclusive).map(NetworkName::Address).collect()
}

/// The same for dracut's `ip=ADDRESS:PEER:GATEWAY:NETMASK:HOSTNAME:…`, which has IPv6 addresses in brackets.
pub fn network_name_in_argument(argument: &str) -> Option<NetworkName> {
    let fields = argument.strip_prefix("ip=")?;
    let (first, _) = fields.strip_prefix('[').map_or(fields.split_once(':'), |rest| rest.split_once(']'))?;
    first.parse().ok().filter(address::is_exclusive).map(NetworkName::Address)
}
