//! What must hold for any of a fleet's files, and for anything that a machine reports.

use crate::Config;
use crate::butane::{self, LocalError, LocalFiles, TreeEntry};
use crate::document::{Diagnostic, Source, json};
use crate::fleet::{self, BuildOptions, DiskHints, DiskNeeds, FleetFiles, Removable, SecretError, SecretUse};
use crate::machines::failure_line;
use crate::machines::hardware::{Expectation, HardwareReport};

const FLEET: &str = "{apiVersion: machineconfigserver.dev/v1beta1, kind: Fleet, metadata: {name: a},
    spec: {inventory: hosts.csv, vars: {list: [a, b]}, pools: {worker: {configs: [a.tmpl.bu]}}}}";
const HOSTS: &str = "name,mac,pool,ip\none,52:54:00:00:00:01,worker,192.0.2.1/24\n";
const BUTANE: &str = "variant: fcos\nversion: 1.5.0\n";
const DISKS: &str = r#"{"blockdevices": [
    {"name": "sda", "type": "disk", "size": 480000000000, "serial": "A", "model": "Big Disk", "rota": false},
    {"name": "sdb", "type": "disk", "size": 480000000000, "serial": "B", "wwn": "0x50", "tran": "sas"},
    {"name": "sdc", "type": "disk", "size": 32000000000, "serial": "C", "rm": true},
    {"name": "zram0", "type": "disk", "size": 8000000000}]}"#;

/// Whatever is kept is short text, and whatever is chosen is a plain device that may be erased.
pub fn hardware(bytes: &[u8]) {
    assert!(!failure_line(&String::from_utf8_lossy(bytes), "a.service").contains('\n'));
    let in_a_disk = [br#"{"blockdevices":[{"type":"disk","size":9000000000,"name":"sda","#, bytes, b"}]}"].concat();
    for report in [bytes, &in_a_disk].into_iter().flat_map(HardwareReport::parse) {
        let hardware = report.hardware();
        let titles = hardware.disks.iter().map(|disk| disk.title());
        assert!(hardware.facts().into_iter().map(|(_, line)| line).chain(titles).all(|line| is_text(&line)));
        for install_disk in ["/dev/sda", "/dev/disk/by-id/a", "pick=largest", "serial=A"] {
            check_choice(&report, install_disk);
        }
    }
}

/// Hints choose a fixed disk or none, and a refusal is one line.
pub fn hints(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Ok(report) = HardwareReport::parse(DISKS.as_bytes()) else { panic!("the sample is no report") };
    match DiskHints::parse(&text) {
        Ok(hints) => {
            assert_eq!(DiskHints::parse(text.trim()), Ok(hints));
            assert!(matches!(check_choice(&report, &text).as_deref(), None | Some("/dev/sda" | "/dev/sdb")));
        }
        Err(cause) => assert!(is_text(&cause)),
    }
}

/// Whatever Butane gives is valid Ignition.
pub fn butane(bytes: &[u8]) {
    for text in [bytes, &[BUTANE.as_bytes(), bytes].concat()] {
        let Some(root) = Source::new("input.bu", text).and_then(|source| butane::parse(&source)).ok() else { continue };
        let (translated, findings) = butane::translate(&root, &mut Files::default(), &butane::Options::default());
        assert_eq!(translated.is_none(), findings.has_errors());
        if let Some(translated) = translated {
            assert_eq!(Config::parse("translated", json::compact(&translated.config).as_bytes()).err(), None);
        }
    }
}

/// The input is a template's body, and then the text of one of its values.
pub fn template(bytes: &[u8]) {
    let value = json::compact(&String::from_utf8_lossy(bytes));
    let file = format!("storage: {{files: [{{path: /etc/a, contents: {{inline: {value}}}}}]}}");
    for body in [bytes, file.as_bytes()] {
        check_fleet(Files { hosts: HOSTS.into(), template: [BUTANE.as_bytes(), body].concat() });
    }
}

/// The input is a whole inventory, and then its rows.
pub fn inventory(bytes: &[u8]) {
    let template = format!("{BUTANE}storage: {{files: [{{path: /etc/a, contents: {{inline: '{{{{ name }}}}'}}}}]}}");
    for hosts in [bytes.to_vec(), [b"pool,name,serial,mac,installDisk\nworker,", bytes].concat()] {
        check_fleet(Files { hosts, template: template.clone().into() });
    }
}

/// A fleet is refused with an error, or else each host is found by its identities and gets a valid config.
fn check_fleet(mut files: Files) {
    let Ok(source) = Source::new("fleet.yaml", FLEET.as_bytes()) else { panic!("the sample is no text") };
    let options = BuildOptions { ssh_keys: Vec::new(), secrets: SecretUse::Read, os: None };
    let (fleet, findings) = fleet::build(source, &mut files, &options);
    assert_eq!(fleet.is_none(), findings.iter().any(Diagnostic::is_error));
    let Some(fleet) = fleet else { return };
    for host in &fleet.inventory.hosts {
        let Ok(placed) = fleet.place(None, &host.identities) else { panic!("{} has no config", host.name) };
        assert_eq!(placed.host.map(|found| &found.name), Some(&host.name));
        assert_eq!(Config::parse("served", json::compact(&placed.config().whole()).as_bytes()).err(), None);
    }
}

fn check_choice(report: &HardwareReport, install_disk: &str) -> Option<String> {
    let expected =
        Expectation { install_disk, identities: &[], removable: Removable::Refused, needs: DiskNeeds::default() };
    let disk = report.disk_to_erase(&expected).inspect_err(|misfit| assert!(is_text(&misfit.why))).ok()?;
    assert!(disk.path.starts_with("/dev/") && !disk.path.contains([' ', '"', '$', '\\']) && is_text(&disk.path));
    assert!(!disk.removable && !disk.read_only && disk.bytes > 1 << 30);
    Some(disk.path.clone())
}

fn is_text(line: &str) -> bool {
    !line.contains(char::is_control)
}

#[derive(Default)]
struct Files {
    hosts: Vec<u8>,
    template: Vec<u8>,
}

impl LocalFiles for Files {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        match path {
            "hosts.csv" => Ok(self.hosts.clone()),
            "a.tmpl.bu" => Ok(self.template.clone()),
            "a" => Ok(b"text".into()),
            _ => Err(LocalError::NotFound),
        }
    }

    fn tree(&mut self, _: &str) -> Result<Vec<TreeEntry>, LocalError> {
        Err(LocalError::NotADirectory)
    }
}

impl FleetFiles for Files {
    fn shown(&self, path: &str) -> String {
        path.into()
    }

    fn folder(&mut self, _: &str) -> Result<Vec<String>, LocalError> {
        Err(LocalError::NotADirectory)
    }

    fn subfolders(&mut self, _: &str) -> Result<Vec<String>, LocalError> {
        Ok(Vec::new())
    }

    fn every_config(&mut self, _: &dyn Fn(&str) -> bool) -> Vec<String> {
        Vec::new()
    }

    fn certificates_in(&self, _: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        Err("there is none".into())
    }

    fn secret(&mut self, _: &str) -> Result<Vec<u8>, SecretError> {
        Ok(b"a secret".into())
    }
}
