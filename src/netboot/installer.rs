//! The config of a live system that installs itself to a disk, reports the result and reboots.
//!
//! The pool's own config is no part of it. The installed system fetches that, through the pointer.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};

use super::hook::{AWAIT_ALL_DISKS, FOLDER, HOOK, NEEDS_NETWORK, ONE_SHOT};
use super::hook::{enabled, hooks_file, over, private_file, with_hook};
use super::images::BootImage;
use super::{BootUrl, Reporter, failure};
use crate::document::{Text, json};
use crate::fleet::image::Role;
use crate::fleet::{DiskHints, InstallerSettings};
use crate::ignition::lint::Os;
use crate::ignition::v3::{Config, Dropin, File, Unit};

const POINTER: &str = "/etc/mcs-install/pointer.ign";
const BOOT_ORDER_SCRIPT: &str = "/etc/mcs-boot-order.sh";

pub struct Installer<'a> {
    /// This is a path or hints. The hook takes the device itself from the server's answer to its report.
    pub disk: &'a str,
    pub pointer: &'a str,
    pub reporter: Reporter<'a>,
    /// The first boot from the disk reports a failure of its Ignition with this.
    pub first_boot: Option<Reporter<'a>>,
    pub settings: &'a InstallerSettings,
    /// These are the arguments of this network boot.
    pub kernel_arguments: &'a [Text],
    /// This is the merge of `installer.configs` and `--ssh-key`.
    pub operators_layer: Option<Config>,
}

impl Installer<'_> {
    pub fn config(self, image: &BootImage, server: &BootUrl) -> String {
        let mut config = with_hook(&self.reporter, &self.hook_settings(image.os));
        config.storage.files.push(private_file(POINTER, self.pointer));
        let with_boot_order = with_boot_order(self.pointer).filter(|_| self.settings.restore_boot_order);
        config.storage.files.extend(with_boot_order.map(|pointer| hooks_file("pointer-uefi.ign", &pointer)));
        match image.os {
            Os::CoreOs => self.add_coreos_installer(&mut config),
            Os::Flatcar => self.add_flatcar_install(&mut config, image, server),
        }
        over(self.operators_layer, config)
    }

    fn hook_settings(&self, os: Os) -> String {
        let waits = if DiskHints::are_meant(self.disk) { AWAIT_ALL_DISKS } else { "" };
        let stays = if os == Os::CoreOs && self.lets_someone_in() { "stays_up=yes\n" } else { "" };
        format!("{waits}{stays}")
    }

    fn lets_someone_in(&self) -> bool {
        let mut users = self.operators_layer.iter().flat_map(|layer| &layer.passwd.users);
        users.any(|user| !user.ssh_authorized_keys.is_empty())
    }

    /// A file in installer.d makes CoreOS install and reboot. The two units are ordered as the hooks of
    /// `coreos-installer pxe customize` are, so the reboot waits for the report.
    fn add_coreos_installer(&self, config: &mut Config) {
        config.storage.files.push(private_file("/etc/coreos/installer.d/0000-mcs.yaml", &self.coreos_settings()));
        if let Some(reporter) = &self.first_boot {
            let files = failure::files(reporter);
            config.storage.files.extend(files.iter().map(|(name, text)| hooks_file(&format!("failure/{name}"), text)));
            config.storage.files.push(hooks_file("first-boot.cfg", &failure::first_boot_line()));
        }

        // An installing CoreOS starts neither by itself.
        let logins = if self.lets_someone_in() { "Wants=sshd.service systemd-user-sessions.service\n" } else { "" };
        let confirm = format!(
            "[Unit]\nDescription=Confirm that this machine is still armed\n{NEEDS_NETWORK}\n{logins}\
             After=coreos-installer-pre.target\nBefore=coreos-installer.service\n\n\
             [Service]\n{ONE_SHOT}\nExecStart={HOOK} confirm\n\n\
             [Install]\nRequiredBy=coreos-installer.service\n"
        );
        let report = format!(
            "[Unit]\nDescription=Report the installation\nRequires=coreos-installer.service\n\
             After=coreos-installer.service\nBefore=coreos-installer.target\n\n\
             [Service]\n{ONE_SHOT}\nExecStart={HOOK} succeeded\n\n\
             [Install]\nRequiredBy=coreos-installer.target\n"
        );
        // A unit started by OnFailure= would be too late, since emergency.target takes the network down.
        let on_failure = format!("[Service]\n{}", report_failure("coreos-installer.service"));
        let dropins = vec![Dropin { name: "mcs-report-failure.conf".into(), contents: Some(on_failure.into()) }];
        config.systemd.units = vec![
            enabled("mcs-install-confirm.service", confirm),
            enabled("mcs-install-report.service", report),
            Unit { name: "coreos-installer.service".into(), dropins, ..Unit::default() },
        ];
    }

    fn coreos_settings(&self) -> String {
        let mut settings = format!("ignition-file: {POINTER}\n");
        match self.disk {
            hints if DiskHints::are_meant(hints) => {}
            // A colon at the end of a plain YAML value would begin a map.
            path if path.ends_with(':') => settings += &format!("dest-device: \"{path}\"\n"),
            path => settings += &format!("dest-device: {path}\n"),
        }
        if !self.settings.keep_partitions.is_empty() {
            settings += &format!("save-partlabel: {}\n", json::compact(&self.settings.keep_partitions));
        }
        if self.settings.copy_network {
            settings += "copy-network: true\n";
        }
        let consoles = self.settings.consoles_after(self.kernel_arguments);
        if !consoles.iter().all(|console| is_known_to_grub(console)) {
            let arguments: Vec<_> = consoles.iter().map(|console| format!("console={console}")).collect();
            settings += &format!("append-karg: {}\n", json::compact(&arguments));
        } else if !consoles.is_empty() {
            settings += &format!("console: {}\n", json::compact(&consoles));
        }
        settings
    }

    /// After a failure flatcar-install wipes the disk, and keeps a copy of its signatures in `HOME`.
    fn add_flatcar_install(&self, config: &mut Config, image: &BootImage, server: &BootUrl) {
        const NAME: &str = "mcs-install.service";
        let mut download = String::new();
        let mut options = String::from(if self.settings.copy_network { " $COPY_NETWORK" } else { "" });
        if let Some(asset) = image.with_role(Role::DiskImage).next() {
            // flatcar-install goes by the extension to know whether to unpack the file.
            let file = if asset.url_path.ends_with(".bz2") { "/tmp/flatcar.bin.bz2" } else { "/tmp/flatcar.bin" };
            let url = server.at(&asset.url_path);
            download = format!("ExecStartPre=curl -fsS --globoff --retry 20 --retry-connrefused -o {file} {url}\n");
            options += &format!(" -f {file}");
        }
        let unit = format!(
            "[Unit]\nDescription=Install Flatcar\n{NEEDS_NETWORK}\n\n\
             [Service]\n{ONE_SHOT}\nEnvironment=HOME=/root\nEnvironmentFile=-{FOLDER}/environment\n\
             {download}ExecStartPre={HOOK} confirm\n\
             ExecStart=flatcar-install -d ${{DISK}} -i {POINTER}{options}\n\
             ExecStartPost={HOOK} succeeded\nExecStartPost=systemctl --no-block reboot\n{on_failure}\n\
             [Install]\nWantedBy=multi-user.target\n",
            on_failure = report_failure(NAME),
        );
        config.systemd.units = vec![enabled(NAME, unit)];
    }
}

/// Returns the pointer with a unit that puts the network first again. The hook fills in the firmware's entries.
fn with_boot_order(pointer: &str) -> Option<String> {
    let unit = format!(
        "[Unit]\nDescription=Put the network first in the boot order again\nConditionPathExists={BOOT_ORDER_SCRIPT}\n\n\
         [Service]\nType=oneshot\nExecStart=-timeout 60 /bin/sh {BOOT_ORDER_SCRIPT} @ENTRIES@\n\n\
         [Install]\nWantedBy=multi-user.target\n"
    );
    let script = File { overwrite: Some(true), ..private_file(BOOT_ORDER_SCRIPT, include_str!("boot-order.sh")) };
    let mut pointer: Value = serde_json::from_str(pointer).ok()?;
    let sections = pointer.as_object_mut()?;
    sections.insert("storage".into(), json!({"files": [script]}));
    sections.insert("systemd".into(), json!({"units": [enabled("mcs-boot-order.service", unit)]}));
    Some(json::compact(&pointer))
}

/// coreos-installer's `console` sets GRUB's too, and refuses any other than these.
fn is_known_to_grub(console: &str) -> bool {
    const PATTERN: &str = "^(tty0|hvc0|(ttyS|ttyAMA)[0-9]{1,2}(,[0-9]{1,9}([noe][5-8]?)?)?)$";
    static KNOWN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    KNOWN.as_ref().is_some_and(|known| known.is_match(console))
}

fn report_failure(unit: &str) -> String {
    format!("ExecStopPost=-{HOOK} stopped {unit}\nTimeoutStopSec=infinity\n")
}
