//! The installer's report of the hardware, and the checks that it must pass before an erase.

use serde_json::{Value, json};

use super::rack::{Rack, VERSIONS, define, site};
use super::site::{detail, mac};
use crate::support::assert_has;
use crate::support::client::Response;
use crate::support::postgres::sql;

/// Machine `number` has an SSD, two equal data disks and a USB stick.
pub fn report(number: usize) -> Value {
    let disk = |name: &str, gigabytes: u64, serial: &str, transport: &str| {
        json!({
            "name": name, "path": format!("/dev/{name}"), "type": "disk", "size": gigabytes * 1_000_000_000,
            "serial": serial, "tran": transport, "rota": transport == "sas", "rm": transport == "usb", "ro": false,
        })
    };
    json!({
        "blockdevices": [disk("sda", 4000, "D1", "sas"), disk("sdb", 480, "OS", "sata"), disk("sdc", 4000, "D2", "sas"), disk("sdd", 32, "U", "usb")],
        "aliases": {"/dev/disk/by-id/ata-OS": "/dev/sdb"},
        "interfaces": [{"ifname": "eno1", "address": mac(number), "operstate": "UP"}],
        "serial": format!("SN-{number}"), "cpus": "8", "memoryKibibytes": "1000",
    })
}

pub fn send(rack: &Rack, credential: &str, body: &str) -> Response {
    let headers = [&*format!("Authorization: Bearer {credential}"), "User-Agent: curl/8.0"];
    rack.server.https.send("POST /hardware HTTP/1.1", &headers, body).unwrap()
}

fn pool(install_disk: Value, installer: Value) -> Value {
    let configs = ["base.ign", "disks.ign"];
    json!({"pools.metal": {"configs": configs, "image": "os", "installDisk": install_disk, "installer": installer}})
}

/// The config of `w1` has this `storage`.
fn rack(version: &str, settings: Value, storage: Value) -> Rack {
    let site = site(version, settings, "name,mac,pool\nw1,@1,metal\n");
    site.files.put("fleet/disks.ign", &json!({"ignition": {"version": "3.3.0"}, "storage": storage}));
    Rack::serving(site, &[])
}

fn armed_installer(rack: &Rack) -> String {
    rack.arm("w1");
    rack.installer("mac=@1")
}

#[test]
fn the_answer_names_the_disk_and_the_record_keeps_the_hardware() {
    let choices = [json!("/dev/disk/by-id/ata-OS"), json!("size=100G.. pick=smallest"), json!({"rotational": false})];
    for (version, install_disk) in VERSIONS.into_iter().cycle().zip(choices) {
        let rack = rack(version, pool(install_disk, json!({})), json!({}));
        let credential = armed_installer(&rack);
        // An answer may be lost on its way.
        for _ in 0..2 {
            let answer = send(&rack, &credential, &report(1).to_string());
            assert_eq!((answer.status, &*answer.text()), (200, "/dev/sdb"));
        }
        let machine = rack.site.show("w1");
        assert_has(detail(&machine), &["erases /dev/sdb (480 GB, serial OS)"]);
        assert_eq!(
            (&machine["hardware"]["cpus"], &machine["hardware"]["disks"][1]["serial"]),
            (&json!(8), &json!("OS"))
        );
        assert!(rack.site.list()[0].get("hardware").is_none());
        let page = rack.server.admin.get("/?machine=w1", &[]).text();
        assert_has(&page, &["SN-1", "480 GB", "/dev/disk/by-id/ata-OS", "sas, rotational", "removable"]);
        assert_eq!(rack.server.report(&credential, "result=ok").status, 204);

        rack.set_inventory("name,mac,pool\nrenamed,@1,metal\n");
        assert_has(&rack.site.machines("show", &["renamed"]).ok(), &["SN-1", "/dev/disk/by-id/ata-OS"]);
        rack.site.machines("forget", &["renamed"]).ok();
        let reports = "SELECT count(*) FROM notes WHERE name LIKE 'hardware %'";
        match &rack.site.state_url {
            Some(url) => assert_eq!(sql(url, &reports.replace("notes", "mcs_notes")), "0"),
            None => assert_eq!(rack.site.database().query_row(reports, [], |row| row.get(0)), Ok(0)),
        }
    }
}

#[test]
fn a_machine_that_does_not_fit_is_failed_disarmed_and_told_why() {
    let formats = |device: &str| json!({"filesystems": [{"device": device, "format": "xfs", "wipeFilesystem": true}]});
    let large = json!({"disks": [{"device": "/dev/sdb", "partitions": [{"label": "var", "sizeMiB": 500_000}]}]});
    for (install_disk, storage, number, why) in [
        ("rotational=true", json!({}), 1, "2 disks match"),
        ("/dev/sdb", formats("/dev/sdz1"), 1, "needs /dev/sdz, which is absent"),
        ("serial=OS", formats("/dev/sdb"), 1, "which is the install disk"),
        ("/dev/sdb", large, 1, "too small"),
        ("/dev/sdd", json!({}), 1, "is removable"),
        ("/dev/sdb", json!({}), 2, "no port with a MAC of its row"),
    ] {
        let rack = rack("v1beta1", pool(json!(install_disk), json!({})), storage);
        let credential = armed_installer(&rack);
        assert_has(&send(&rack, &credential, &report(number).to_string()).refused(409, "HardwareRefused"), &[why]);
        let machine = rack.site.show("w1");
        assert_eq!(json!([machine["state"], machine["armed"], machine["installed"]]), json!(["failed", false, false]));
        assert_has(&rack.site.machines("list", &[]).ok(), &[why]);
        assert_eq!(machine["hardware"]["disks"].as_array().unwrap().len(), 4);
        assert_eq!(rack.last_check(&credential).status, 409);
        assert_eq!(rack.server.report(&credential, "result=ok").status, 409);
        rack.goes_to_its_disk("mac=@1", why);
    }
}

#[test]
fn a_removable_disk_needs_leave_under_v1beta1() {
    for (version, installer) in [("v1alpha1", json!({})), ("v1beta1", json!({"allowRemovable": true}))] {
        let rack = rack(version, pool(json!("/dev/sdd"), installer), json!({}));
        assert_eq!(send(&rack, &armed_installer(&rack), &report(1).to_string()).text(), "/dev/sdd");
    }
}

#[test]
fn the_images_own_partitions_are_on_the_install_disk() {
    for (os, root) in [("fcos", "root"), ("flatcar", "ROOT")] {
        let storage = json!({
            "luks": [{"name": "safe", "device": format!("/dev/disk/by-partlabel/{root}"), "wipeVolume": true}],
            "filesystems": [
                {"device": "/dev/mapper/safe", "format": "xfs", "label": root, "wipeFilesystem": true},
                {"device": "/dev/sdc", "format": "xfs"},
            ],
        });
        let mut settings = pool(json!("/dev/sdb"), json!({}));
        settings["images.os"] = json!({"os": os, "kernel": "os/kernel", "initrd": ["os/initrd"], "rootfs": (os == "fcos").then_some("os/initrd")});
        let rack = rack("v1beta1", settings, storage);
        let plan = rack.site.machines("install", &["w1", "--yes", "--output=json"]).json();
        assert_eq!(plan[0]["disks"], json!(["/dev/sdb", "/dev/sdc"]));
        let installer = rack.boot.get(&format!("/pointer.ign?mac={}", mac(1)), &["User-Agent: iPXE/1.21.1"]).json();
        assert_eq!(send(&rack, &super::rack::credential_of(&installer), &report(1).to_string()).text(), "/dev/sdb");
    }
}

#[test]
fn a_bad_report_or_a_late_disk_changes_nothing() {
    let rack = rack("v1beta1", pool(json!("serial=LATE"), json!({})), json!({}));
    let credential = armed_installer(&rack);
    let mut early = report(1);
    early["canWait"] = json!(true);
    send(&rack, &credential, &early.to_string()).refused(503, "DiskNotYetThere");
    send(&rack, &credential, "{\"blockdevices\": [").refused(400, "MalformedReport");
    send(&rack, &credential, &"[".repeat(30_000)).refused(413, "ReportTooLarge");
    send(&rack, "other", &early.to_string()).refused(401, "ReportCredentialInvalid");
    send(&rack, &rack.server.boot(1), &early.to_string()).refused(401, "ReportCredentialInvalid");

    let credential = armed_installer(&rack);
    early["blockdevices"][1]["serial"] = json!("LATE");
    assert_eq!(send(&rack, &credential, &early.to_string()).text(), "/dev/sdb");
}

#[test]
fn an_arming_is_void_once_a_partition_that_was_to_be_kept_is_not() {
    let with_kept = |labels: Value| {
        let mut settings = pool(json!("/dev/sdb"), json!({"keepPartitions": labels}));
        settings["images.os"] =
            json!({"os": "fcos", "kernel": "os/kernel", "initrd": ["os/initrd"], "rootfs": "os/initrd"});
        settings
    };
    let rack = rack("v1beta1", with_kept(json!(["data"])), json!({}));
    rack.arm("w1");
    rack.edit(|site| define(site, "v1beta1", with_kept(json!(["date"]))));
    rack.goes_to_its_disk("mac=@1", "was to be kept");
}
