//! Every outcome of the checks, as one table, on the output of a newer and an older lsblk.

use serde_json::{Value, json};

use super::*;
use crate::fleet::{DiskNeeds, NeededDisk, Removable};
use crate::machines::testing::identities;
use crate::refusal::Reason;

const GB: u64 = 1_000_000_000;

/// A line is the `installDisk`, its circumstances, and the disk that is chosen or words of the refusal.
const CASES: &str = "
    /dev/sda                        |                 | /dev/sda
    /dev/disk/by-id/ata-B           |                 | /dev/sdb
    /dev/md/pair                    |                 | /dev/md127
    serial=b                        |                 | /dev/sdb
    transport=nvme                  |                 | /dev/nvme0n1
    size=400G..1T rotational=false  |                 | /dev/sda
    size=100G.. pick=smallest       |                 | /dev/sda
    rotational=false pick=largest   |                 | /dev/nvme0n1
    size=10G.. pick=smallest        | removable       | /dev/sde
    size=10G.. pick=smallest        | by-path         | /dev/sda
    /dev/sde                        | by-path         | /dev/sde
    /dev/sda                        | needs:/dev/sdb  | /dev/sda
    serial=A                        | mirror:/dev/sda | /dev/sda
    /dev/sda                        | mac:02          | /dev/sda
    /dev/sda                        | mac:09          | no port with a MAC of its row
    /dev/sdz                        |                 | /dev/sdz is absent; the machine has /dev/sda (480 GB, serial A)
    serial=Z                        |                 | no disk matches `serial=Z`
    size=8G..9G                     |                 | no disk matches
    rotational=true                 |                 | 2 disks match `rotational=true`: /dev/sdb
    pick=largest                    |                 | 2 disks match
    pick=smallest                   |                 | /dev/sdd (4.00 GB, serial D) is too small
    /dev/sda                        | large           | is too small: it needs 500 GB
    /dev/sdf                        |                 | is read-only
    /dev/sde                        |                 | is removable
    serial=E                        | by-path         | is removable
    /dev/sda1                       |                 | is not a whole disk
    /dev/zram0                      |                 | is not a whole disk
    /dev/sda                        | needs:/dev/sdz  | needs /dev/sdz, which is absent
    /dev/sda                        | needs:/dev/sdg  | needs /dev/sdg, which is absent
    /dev/sda                        | needs:/dev/sdf  | needs /dev/sdf, which is read-only
    /dev/sda                        | needs:/dev/sdd  | needs /dev/sdd, which is too small
    serial=B                        | needs:/dev/sdb  | which is the install disk
    /dev/sdb                        | needs:/dev/disk/by-id/ata-B | which is the install disk
    /dev/md127                      | needs:/dev/sdc  | which is the install disk
";

fn machine(is_old: bool) -> Value {
    let device = |name: &str, kind: &str, bytes: u64, serial: &str, traits: &str, children: Value| {
        let transport = ["usb", "nvme"].into_iter().find(|bus| traits.contains(bus)).unwrap_or("sata");
        let mut device = json!({"name": name, "kname": name, "type": kind, "serial": serial, "tran": transport});
        for (key, word) in [("rota", "spins"), ("rm", "usb"), ("ro", "locked")] {
            let is_so = traits.contains(word);
            device[key] = if is_old { json!(u8::from(is_so).to_string()) } else { json!(is_so) };
        }
        device["size"] = if is_old { json!(bytes.to_string()) } else { json!(bytes) };
        if !is_old {
            device["path"] = json!(format!("/dev/{name}"));
        }
        device["children"] = children;
        device
    };
    let array = json!([device("md127", "raid1", 4000 * GB, "", "", json!(null))]);
    json!({
        "blockdevices": [
            device("loop0", "loop", 8 * GB, "", "", json!(null)),
            device("zram0", "disk", 8 * GB, "", "", json!(null)),
            device("sda", "disk", 480 * GB, "A", "", json!([device("sda1", "part", 400 * GB, "", "", json!(null))])),
            device("sdb", "disk", 4000 * GB, "B", "spins", array.clone()),
            device("sdc", "disk", 4000 * GB, "C", "spins", array),
            device("sdd", "disk", 4 * GB, "D", "", json!(null)),
            device("sde", "disk", 32 * GB, "E", "usb", json!(null)),
            device("sdf", "disk", 1500 * GB, "F", "locked", json!(null)),
            device("sdg", "disk", 0, "G", "usb", json!(null)),
            device("nvme0n1", "disk", 1920 * GB, "N", "nvme", json!(null)),
        ],
        "aliases": {"/dev/disk/by-id/ata-B": "/dev/sdb", "/dev/md/pair": "/dev/md127"},
        "interfaces": [
            {"ifname": "lo", "address": "00:00:00:00:00:00"},
            {"ifname": "eno1", "address": "52:54:00:00:00:01", "operstate": "UP"},
            {"ifname": "eno2", "address": "52:54:00:00:00:01", "permaddr": "52:54:00:00:00:02"},
        ],
    })
}

fn parse(report: &Value) -> HardwareReport {
    HardwareReport::parse(report.to_string().as_bytes()).unwrap()
}

#[test]
fn each_machine_gets_its_disk_or_the_true_reason() {
    for (line, is_old) in CASES.lines().filter(|line| !line.is_empty()).flat_map(|line| [(line, false), (line, true)]) {
        let [install_disk, circumstance, expected] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (kind, value) = circumstance.split_once(':').unwrap_or((circumstance, ""));
        let row = identities(&format!("mac=52:54:00:00:00:{}", if kind == "mac" { value } else { "01" }));
        let mut expectation =
            Expectation { install_disk, identities: &row, removable: Removable::Refused, needs: DiskNeeds::default() };
        let needed = NeededDisk { bytes: 5 * GB, is_written: true, takes_the_system: kind == "mirror" };
        match kind {
            "removable" => expectation.removable = Removable::Allowed,
            "by-path" => expectation.removable = Removable::ByPath,
            "large" => expectation.needs.bytes_of_install_disk = 500 * GB,
            "needs" | "mirror" => _ = expectation.needs.others.insert(value.into(), needed),
            _ => {}
        }
        match parse(&machine(is_old)).disk_to_erase(&expectation) {
            Ok(disk) => assert_eq!(disk.path, expected, "{line}"),
            Err(misfit) => assert!(expected.contains(' ') && misfit.why.contains(expected), "{line}\n{misfit:?}"),
        }
    }
}

#[test]
fn the_record_has_whole_disks_and_each_ports_own_address() {
    let Hardware { disks, interfaces, .. } = parse(&machine(false)).hardware;
    let paths: Vec<_> = disks.iter().map(|disk| &disk.path[5..]).collect();
    assert_eq!(paths, ["sda", "sdb", "sdc", "sdd", "sde", "sdf", "nvme0n1"]);
    assert_eq!(disks[1].links, ["/dev/disk/by-id/ata-B"]);
    assert_eq!(interfaces.iter().map(|port| &port.mac[15..]).collect::<Vec<_>>(), ["01", "02"]);
    assert_eq!(parse(&machine(true)).hardware.disks, disks);
}

#[test]
fn a_report_stays_short_text_and_names_no_odd_device() {
    let model = format!("\u{1b}[2J\n{}", "a".repeat(9000));
    let disk = json!({"path": "/dev/sda\nimage-url: x", "type": "disk", "size": 100 * GB, "model": model});
    let report = parse(&json!({"blockdevices": [disk], "cpus": {"a": 1}, "vendor": 7}));
    let kept = report.hardware.disks[0].model.as_ref().unwrap();
    assert!(kept.len() < 300 && !kept.contains(char::is_control));
    let expectation = Expectation {
        install_disk: "pick=largest",
        identities: &[],
        removable: Removable::Refused,
        needs: DiskNeeds::default(),
    };
    assert!(report.disk_to_erase(&expectation).unwrap_err().why.contains("no installer can be given"));

    let reason = |body: &str| HardwareReport::parse(body.as_bytes()).err().map(|refusal| refusal.reason);
    let nested = format!("{{\"blockdevices\":[{}", "{\"children\":[".repeat(5000));
    for body in ["", "[]", "{}", "result=ok", r#"{"blockdevices": 1}"#, &nested] {
        assert_eq!(reason(body), Some(Reason::MalformedReport));
    }
    assert_eq!(reason(&format!("{{\"blockdevices\":[{}{{}}]}}", "{},".repeat(30_000))), Some(Reason::ReportTooLarge));
}
