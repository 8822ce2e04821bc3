//! Users and groups that Ignition cannot find.
//!
//! The images keep most accounts in /usr. Ignition finds those for a file's owner, but `useradd` reads only /etc.

use std::collections::HashSet;

use super::entries::Merged;
use super::names::{Names, is_unfilled};
use super::{Carrier, Os};
use crate::document::text::printable;
use crate::document::{At, Code, Findings, nearest};
use crate::ignition::{each, v3};

const COREOS_JOINABLE: Names = Names("root core wheel sudo adm systemd-journal docker");
const FLATCAR_JOINABLE: Names = Names("root core wheel sudo shadow systemd-journal docker");
/// Both images have these groups in /usr, where they can be neither joined nor made anew.
const SYSTEM_GROUPS: Names =
    Names("adm audio cdrom dialout disk floppy input kmem kvm lock lp render sgx sys tape tty users utmp video");
/// The users and groups of either image. A name that only the other has is given the benefit of the doubt.
const SYSTEM_ACCOUNTS: Names = Names(
    "avahi-autoipd bin ceph cgred chrony clevis cockpit-ws console containers daemon dbus dhcp dip dnsmasq dockerroot \
     etcd ftp games halt hugetlbfs kube mail man mem messagebus news nfsnobody nobody nogroup ntp openvswitch operator \
     polkitd portage rpc rpcuser shutdown ssh_keys sshd sssd sync syslog tcpdump tss unbound usb uucp zincati",
);

pub(super) fn check(part: &v3::Config, merged: &Merged<'_>, findings: &mut Findings) {
    let accounts = Accounts::of(merged);
    check_memberships(&part.passwd, &accounts, merged, findings);

    let rewrites = |path| merged.file(path).is_some();
    // A cluster adds configs of its own.
    let is_whole = merged.context.carrier == Carrier::Ignition && !merged.is_partial();
    if !is_whole || rewrites("/etc/passwd") || rewrites("/etc/group") {
        return;
    }
    let mut reported = HashSet::new();
    let mut check_owners = |user: &v3::Owner, group: &v3::Owner, at: &At<'_>| {
        for (what, owner, known) in [("user", user, &accounts.users), ("group", group, &accounts.groups)] {
            let Some(name) = owner.name.as_ref().filter(|name| !known.contains(&***name)) else { continue };
            if !is_the_images(name) && !is_placeholder(name) && reported.insert((what, name.clone())) {
                let message = format!("there is no {what} `{}` when Ignition writes this", printable(name));
                let cure = format!("list it under `passwd.{what}s`, or give the owner by `id`");
                findings
                    .warn(&at.key(what).key("name"), message)
                    .code(Code::UnknownAccount)
                    .hint(hint(name, known, cure));
            }
        }
    };
    let storage = At::Root.key("storage");
    for (directory, at) in each(&part.storage.directories, &storage.key("directories")) {
        check_owners(&directory.user, &directory.group, &at);
    }
    for (file, at) in each(&part.storage.files, &storage.key("files")) {
        check_owners(&file.user, &file.group, &at);
    }
    for (link, at) in each(&part.storage.links, &storage.key("links")) {
        check_owners(&link.user, &link.group, &at);
    }
}

/// The accounts in /etc, once Ignition has made the config's.
struct Accounts<'a> {
    users: HashSet<&'a str>,
    groups: HashSet<&'a str>,
}

impl<'a> Accounts<'a> {
    fn of(merged: &Merged<'a>) -> Self {
        let joinable = if merged.context.os == Os::CoreOs { COREOS_JOINABLE } else { FLATCAR_JOINABLE };
        let mut accounts = Self { users: ["root", "core"].into(), groups: joinable.iter().collect() };
        for passwd in merged.configs().map(|config| &config.passwd) {
            for user in passwd.users.iter().filter(|user| user.should_exist.0 != Some(false)) {
                accounts.users.insert(&user.name);
                if user.no_user_group != Some(true) && user.primary_group.is_none() {
                    accounts.groups.insert(&user.name);
                }
            }
            let groups = passwd.groups.iter().filter(|group| group.should_exist.0 != Some(false));
            accounts.groups.extend(groups.map(|group| &*group.name).filter(|name| !SYSTEM_GROUPS.contains(name)));
        }
        accounts
    }
}

fn check_memberships(passwd: &v3::Passwd, accounts: &Accounts<'_>, merged: &Merged<'_>, findings: &mut Findings) {
    let mut check_group = |name: &str, at: &At<'_>| {
        if accounts.groups.contains(name) || name.parse::<u32>().is_ok() || is_placeholder(name) {
            return;
        }
        let shown = printable(name);
        if SYSTEM_GROUPS.contains(name) {
            let message =
                format!("{} keeps the group `{shown}` in /usr, where Ignition cannot use it", merged.context.os.name());
            let cure = format!("in a unit, add `getent group {shown}` to /etc/group, and then run `usermod`");
            findings.warn(at, message).code(Code::UnknownAccount).hint(cure);
        } else if !merged.is_partial() {
            let message = format!("there is no group `{shown}` when Ignition makes this user");
            let cure = "list it under `passwd.groups`".into();
            findings.warn(at, message).code(Code::UnknownAccount).hint(hint(name, &accounts.groups, cure));
        }
    };
    let at = At::Root.key("passwd");
    for (user, at) in each(&passwd.users, &at.key("users")).filter(|(user, _)| user.should_exist.0 != Some(false)) {
        if let Some(name) = &user.primary_group {
            check_group(name, &at.key("primaryGroup"));
        }
        for (index, name) in user.groups.iter().enumerate() {
            check_group(name, &at.key("groups").item(index, None));
        }
    }
}

fn is_the_images(name: &str) -> bool {
    SYSTEM_ACCOUNTS.contains(name) || SYSTEM_GROUPS.contains(name) || name.starts_with("systemd-")
}

fn is_placeholder(name: &str) -> bool {
    name.is_empty() || name.starts_with('$') || is_unfilled(name)
}

fn hint(name: &str, known: &HashSet<&str>, cure: String) -> String {
    const MOST_COMPARED: usize = 200;
    let meant = nearest(name, known.iter().copied().filter(|_| known.len() <= MOST_COMPARED));
    meant.map_or(cure, |meant| format!("did you mean `{}`?", printable(meant)))
}
