//! The config of a live system that installs itself to a disk, reports the result and reboots.
//!
//! The pool's own config is no part of it. The installed system fetches that, through the pointer.

use super::BootUrl;
use super::images::BootImage;
use super::pointer::SPEC;
use crate::document::json;
use crate::fleet::image::Role;
use crate::ignition::lint::Os;
use crate::ignition::v3::{Config, Dropin, File, Unit};

const FOLDER: &str = "/etc/mcs-install";
const POINTER: &str = "/etc/mcs-install/pointer.ign";
/// SELinux lets systemd run a shell, where it would not let it run a file in /etc.
const HOOK: &str = "/bin/sh /etc/mcs-install/hook.sh";
const NEEDS_NETWORK: &str = "Wants=network-online.target\nAfter=network-online.target";
const ONE_SHOT: &str =
    "Type=oneshot\nRemainAfterExit=yes\nStandardOutput=journal+console\nStandardError=journal+console";

/// Every text but `pointer` and `authorities` is one word that is safe in a unit and between double quotes.
pub struct Installer<'a> {
    pub disk: &'a str,
    pub pointer: &'a str,
    pub authorities: &'a str,
    pub report_url: &'a str,
    pub credential: &'a str,
}

impl Installer<'_> {
    pub fn config(&self, image: &BootImage, server: &BootUrl) -> String {
        let Self { report_url, credential, .. } = self;
        let curl_config = format!("url = \"{report_url}\"\nheader = \"Authorization: Bearer {credential}\"\n");
        let mut config = Config::empty(SPEC);
        config.storage.files = vec![
            private_file(POINTER, self.pointer),
            private_file(&format!("{FOLDER}/credential"), &curl_config),
            private_file(&format!("{FOLDER}/ca.crt"), self.authorities),
            private_file(&format!("{FOLDER}/hook.sh"), include_str!("install-hook.sh")),
        ];
        match image.os {
            Os::CoreOs => self.add_coreos_installer(&mut config),
            Os::Flatcar => self.add_flatcar_install(&mut config, image, server),
        }
        json::compact(&config)
    }

    /// A file in installer.d makes CoreOS install and reboot. The two units are ordered as the hooks of
    /// `coreos-installer pxe customize` are, so the reboot waits for the report.
    fn add_coreos_installer(&self, config: &mut Config) {
        // A colon at the end of a plain YAML value would begin a map.
        let disk = if self.disk.ends_with(':') { format!("\"{}\"", self.disk) } else { self.disk.into() };
        let settings = format!("dest-device: {disk}\nignition-file: {POINTER}\n");
        config.storage.files.push(private_file("/etc/coreos/installer.d/0000-mcs.yaml", &settings));

        let confirm = format!(
            "[Unit]\nDescription=Confirm that this machine is still armed\n{NEEDS_NETWORK}\n\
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

    fn add_flatcar_install(&self, config: &mut Config, image: &BootImage, server: &BootUrl) {
        const NAME: &str = "mcs-install.service";
        let (mut download, mut from_file) = (String::new(), String::new());
        if let Some(asset) = image.with_role(Role::DiskImage).next() {
            // flatcar-install goes by the extension to know whether to unpack the file.
            let file = if asset.url_path.ends_with(".bz2") { "/tmp/flatcar.bin.bz2" } else { "/tmp/flatcar.bin" };
            let url = server.at(&asset.url_path);
            download = format!("ExecStartPre=curl -fsS --globoff --retry 20 --retry-connrefused -o {file} {url}\n");
            from_file = format!(" -f {file}");
        }
        let unit = format!(
            "[Unit]\nDescription=Install Flatcar to {disk}\n{NEEDS_NETWORK}\n\n\
             [Service]\n{ONE_SHOT}\n{download}ExecStartPre={HOOK} confirm\n\
             ExecStart=flatcar-install -d {disk} -i {POINTER}{from_file}\n\
             ExecStartPost={HOOK} succeeded\nExecStartPost=systemctl --no-block reboot\n{on_failure}\n\
             [Install]\nWantedBy=multi-user.target\n",
            disk = self.disk,
            on_failure = report_failure(NAME),
        );
        config.systemd.units = vec![enabled(NAME, unit)];
    }
}

fn report_failure(unit: &str) -> String {
    format!("ExecStopPost=-{HOOK} stopped {unit}\nTimeoutStopSec=infinity\n")
}

fn private_file(path: &str, contents: &str) -> File {
    File { mode: Some(0o600), ..File::inline(path, contents.as_bytes()) }
}

fn enabled(name: &str, contents: String) -> Unit {
    Unit { name: name.into(), enabled: Some(true), contents: Some(contents.into()), ..Unit::default() }
}
