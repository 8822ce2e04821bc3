//! What the usual images have at each path.

use std::borrow::Cow;

use super::network::{is_keyfile, is_networkd_file};
use crate::ignition::devices::BOOT_DISK;
use crate::ignition::path::relative_to;
use crate::ignition::{Config, v3};

/// The family of images that a config is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Os {
    /// Fedora CoreOS and Red Hat's CoreOS.
    CoreOs,
    /// Flatcar, and Container Linux before it.
    Flatcar,
}

const COREOS_LINKS: [(&str, &str); 7] = [
    ("/home", "/var/home"),
    ("/media", "/run/media"),
    ("/mnt", "/var/mnt"),
    ("/opt", "/var/opt"),
    ("/root", "/var/roothome"),
    ("/srv", "/var/srv"),
    ("/usr/local", "/var/usrlocal"),
];
const COMMON_LINKS: [(&str, &str); 5] = [
    ("/bin", "/usr/bin"),
    ("/lib", "/usr/lib"),
    ("/lib64", "/usr/lib64"),
    ("/sbin", "/usr/sbin"),
    ("/var/run", "/run"),
];

const COMMON_FILES: [&str; 8] = [
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/etc/shadow",
    "/etc/ssh/sshd_config",
];
const COREOS_FILES: [&str; 17] = [
    "/etc/NetworkManager/NetworkManager.conf",
    "/etc/audit/auditd.conf",
    "/etc/bashrc",
    "/etc/chrony.conf",
    "/etc/containers/policy.json",
    "/etc/containers/registries.conf",
    "/etc/environment",
    "/etc/issue",
    "/etc/login.defs",
    "/etc/logrotate.conf",
    "/etc/profile",
    "/etc/security/limits.conf",
    "/etc/selinux/config",
    "/etc/ssh/ssh_config",
    "/etc/sudoers",
    // The account is made from /etc/skel before any file is written.
    "/var/home/core/.bash_profile",
    "/var/home/core/.bashrc",
];

/// The partitions of each disk image: the number, the partition's label, and that of its filesystem.
const COREOS_PARTITIONS: [(i64, &str, &str); 4] =
    [(1, "BIOS-BOOT", ""), (2, "EFI-SYSTEM", "EFI-SYSTEM"), (3, "boot", "boot"), (4, "root", "root")];
const FLATCAR_PARTITIONS: [(i64, &str, &str); 7] = [
    (1, "EFI-SYSTEM", "EFI-SYSTEM"),
    (2, "BIOS-BOOT", ""),
    (3, "USR-A", ""),
    (4, "USR-B", ""),
    (6, "OEM", "OEM"),
    (7, "OEM-CONFIG", ""),
    (9, "ROOT", "ROOT"),
];

/// Paths and units that only one of the two has.
const COREOS_PATHS: [&str; 3] = ["/etc/zincati", "/etc/rpm-ostreed.conf", "/etc/ostree"];
const COREOS_UNITS: [&str; 3] = ["zincati.service", "rpm-ostreed.service", "rpm-ostree-countme.timer"];
const FLATCAR_PATHS: [&str; 4] = ["/etc/flatcar", "/etc/coreos/update.conf", "/oem", "/usr/share/oem"];
const FLATCAR_UNITS: [&str; 5] = [
    "locksmithd.service",
    "update-engine.service",
    "etcd-member.service",
    "flanneld.service",
    "coreos-metadata.service",
];

impl Os {
    /// Takes a config for CoreOS's, unless it is spec 2 or names something that only Flatcar has.
    pub fn guess(config: &Config) -> Self {
        let is_coreos = |path: &str| path.starts_with("/usr/local/") || is_keyfile(path);
        match config {
            // Early releases of Red Hat's CoreOS read spec 2 too, and only they have a use for those paths.
            Config::V2(config) if config.storage.files.iter().any(|file| is_coreos(&file.path)) => Self::CoreOs,
            Config::V2(_) => Self::Flatcar,
            Config::V3(config) if config.node_paths().any(|path| is_networkd_file(path)) => Self::Flatcar,
            Config::V3(config) => Self::of_configs([config]),
        }
    }

    /// The same for configs that reach the same machines.
    pub fn of_configs<'a>(configs: impl IntoIterator<Item = &'a v3::Config>) -> Self {
        // CoreOS can have system extensions too, but seldom does.
        let signs = || FLATCAR_PATHS.iter().chain(&["/etc/extensions"]);
        let is_flatcars = |path: &str| signs().any(|known| relative_to(path, known).is_some());
        for config in configs {
            if config.node_paths().any(|path| is_flatcars(path))
                || config.systemd.units.iter().any(|unit| FLATCAR_UNITS.contains(&&*unit.name))
            {
                return Self::Flatcar;
            }
        }
        Self::CoreOs
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CoreOs => "CoreOS",
            Self::Flatcar => "Flatcar",
        }
    }

    pub(super) fn other(self) -> Self {
        if self == Self::CoreOs { Self::Flatcar } else { Self::CoreOs }
    }

    pub(super) fn own_paths(self) -> &'static [&'static str] {
        if self == Self::CoreOs { &COREOS_PATHS } else { &FLATCAR_PATHS }
    }

    pub(super) fn own_units(self) -> &'static [&'static str] {
        if self == Self::CoreOs { &COREOS_UNITS } else { &FLATCAR_UNITS }
    }

    /// The system boots from the filesystem that has this label, wherever it is.
    pub fn root_label(self) -> &'static str {
        if self == Self::CoreOs { "root" } else { "ROOT" }
    }

    /// Returns the label of the disk image's partition with this number.
    pub fn partition_label(self, number: i64) -> Option<&'static str> {
        self.partitions().iter().find(|(own, ..)| *own == number).map(|(_, label, _)| *label)
    }

    /// Whether installing the system makes a device of this name.
    pub fn has_device(self, device: &str) -> bool {
        let partition = device.strip_prefix("/dev/disk/by-partlabel/");
        let filesystem = device.strip_prefix("/dev/disk/by-label/");
        (self == Self::CoreOs && device == BOOT_DISK)
            || self.partitions().iter().any(|(_, own, label)| partition == Some(own) || filesystem == Some(label))
    }

    fn partitions(self) -> &'static [(i64, &'static str, &'static str)] {
        if self == Self::CoreOs { &COREOS_PARTITIONS } else { &FLATCAR_PARTITIONS }
    }

    /// The image's link at or above `path`, and its target.
    pub(super) fn link_over(self, path: &str) -> Option<(&'static str, &'static str)> {
        let own: &[_] = if self == Self::CoreOs { &COREOS_LINKS } else { &[] };
        own.iter().chain(&COMMON_LINKS).copied().find(|(link, _)| relative_to(path, link).is_some())
    }

    /// Where `path` really is, once the image's links are followed.
    pub(super) fn resolve(self, path: &str) -> Cow<'_, str> {
        match self.link_over(path) {
            Some((link, target)) => format!("{target}{}", &path[link.len()..]).into(),
            None => path.into(),
        }
    }

    /// Whether nothing can be made at a resolved path.
    pub(super) fn is_read_only(self, path: &str) -> bool {
        let under = |directory: &&str| relative_to(path, directory).is_some();
        match self {
            Self::CoreOs => path != "/" && !["/etc", "/var", "/run", "/tmp"].iter().any(under),
            Self::Flatcar => under(&"/usr") && !under(&"/usr/share/oem"),
        }
    }

    /// Whether the image has a file or link at a resolved path.
    pub(super) fn ships(self, path: &str) -> bool {
        COMMON_FILES.contains(&path) || (self == Self::CoreOs && COREOS_FILES.contains(&path))
    }
}
