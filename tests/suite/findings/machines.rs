//! A fleet's configs against the machines that get them.

use serde_json::{Value, json};

use super::{findings, text_file};
use crate::fleet::Fleet;

const ONE_HOST: &str = "name,mac,pool\none,52:54:00:00:00:01,worker\n";
const KEYFILE: &str = "/etc/NetworkManager/system-connections/lan.nmconnection";

fn image(os: &str) -> Value {
    let system = if os == "fcos" { "rootfs" } else { "diskImage" };
    json!({"os": os, "kernel": "kernel", "initrd": ["initrd"], system: "system"})
}

fn write_config(fleet: &Fleet, name: &str, variant: &str, mut sections: Value) {
    sections["variant"] = json!(variant);
    sections["version"] = json!(if variant == "fcos" { "1.5.0" } else { "1.1.0" });
    fleet.0.write(name, sections.to_string());
}

/// One host, in a pool with these settings and with one config that is written for the image.
fn fleet_of(os: &str, mut pool: Value, sections: Value) -> Fleet {
    pool["configs"] = json!(["a.bu"]);
    pool["image"] = json!("os");
    let fleet = Fleet::new(json!({"images": {"os": image(os)}, "pools": {"worker": pool}}));
    fleet.0.write("hosts.csv", ONE_HOST);
    write_config(&fleet, "a.bu", os, sections);
    fleet
}

fn edit(fleet: &Fleet, change: impl FnOnce(&mut Value)) {
    let mut object: Value = serde_json::from_str(&fleet.0.read("fleet.yaml")).unwrap();
    change(&mut object);
    fleet.0.write("fleet.yaml", serde_json::to_string_pretty(&object).unwrap());
}

/// Each finding as `FILE SEVERITY CODE`, joined by commas.
fn found(fleet: &Fleet, flags: &[&str]) -> String {
    let without_line = |finding: &String| {
        let (file, rest) = finding.split_once(':').unwrap();
        format!("{file} {}", rest.split_once(' ').unwrap().1)
    };
    findings(&[&[fleet.0.root()], flags].concat()).iter().map(without_line).collect::<Vec<_>>().join(", ")
}

fn formatting(device: &str, wipes: bool) -> Value {
    json!({"storage": {"filesystems": [{"device": device, "format": "xfs", "wipe_filesystem": wipes}]}})
}

fn partitioning(device: &str, partition: Value) -> Value {
    json!({"storage": {"disks": [{"device": device, "partitions": [partition]}]}})
}

fn mirror(devices: [&str; 2]) -> Value {
    json!({"boot_device": {"layout": "x86_64", "mirror": {"devices": devices}}})
}

#[test]
fn a_config_is_held_against_the_install_disk() {
    const OVERWRITTEN: &str = "a.bu warning install-disk-overwritten";
    const ERASED: &str = "a.bu warning data-disk-erased";
    let wiping = |device| json!({"storage": {"disks": [{"device": device, "wipe_table": true}]}});
    let mut kept = partitioning("/dev/vda", json!({"number": 5, "label": "data"}));
    kept["storage"]["filesystems"] = formatting("/dev/disk/by-partlabel/data", false)["storage"]["filesystems"].take();
    let mut kept_in_place = kept.clone();
    kept_in_place["storage"]["disks"][0]["partitions"][0]["start_mib"] = json!(20_000);
    let mount = json!({"name": "var-data.mount", "contents": "[Mount]\nWhat=/dev/vda1\nWhere=/var/data\n"});
    for (sections, expected) in [
        (wiping("/dev/vdb"), ""),
        (mirror(["/dev/vda", "/dev/vdb"]), ""),
        (json!({"boot_device": {"luks": {"tpm2": true}}}), ""),
        (kept_in_place, ""),
        (wiping("/dev/vda"), OVERWRITTEN),
        (wiping("/dev/disk/by-id/coreos-boot-disk"), OVERWRITTEN),
        (formatting("/dev/vda", true), OVERWRITTEN),
        (formatting("/dev/vda3", true), OVERWRITTEN),
        (
            json!({"storage": {"raid": [{"name": "a", "level": "raid1", "devices": ["/dev/vda", "/dev/vdb"]}]}}),
            OVERWRITTEN,
        ),
        (partitioning("/dev/vda", json!({"number": 4, "label": "data", "wipe_partition_entry": true})), OVERWRITTEN),
        (formatting("/dev/vda", false), ERASED),
        (formatting("/dev/vda5", false), ERASED),
        (partitioning("/dev/vda", json!({"number": 1, "label": "data"})), ERASED),
        (kept, ERASED),
        (json!({"systemd": {"units": [mount]}}), ERASED),
        (mirror(["/dev/vdb", "/dev/vdc"]), "a.bu warning mirror-omits-install-disk"),
    ] {
        let fleet = fleet_of("fcos", json!({"installDisk": "/dev/vda"}), sections.clone());
        assert_eq!(found(&fleet, &[]), expected, "{sections}");
    }
    let oem = json!({"device": "/dev/disk/by-label/OEM", "format": "btrfs", "label": "OEM", "wipe_filesystem": true});
    for (sections, expected) in
        [(json!({"storage": {"filesystems": [oem]}}), ""), (formatting("/dev/vda9", true), OVERWRITTEN)]
    {
        assert_eq!(found(&fleet_of("flatcar", json!({"installDisk": "/dev/vda"}), sections), &[]), expected);
    }
}

#[test]
fn each_host_is_judged_by_its_own_disk() {
    let fleet = fleet_of("fcos", json!({"installDisk": "/dev/vda"}), formatting("/dev/vdb", true));
    let rows = [
        "one,52:54:00:00:00:01,worker,",
        "two,52:54:00:00:00:02,worker,/dev/vdb",
        "three,52:54:00:00:00:03,worker,/dev/nvme0n1p1",
    ];
    fleet.0.write("hosts.csv", format!("name,mac,pool,installDisk\n{}\n", rows.join("\n")));
    let expected = ["a.bu:1 warning install-disk-overwritten", "hosts.csv:4 warning install-disk-is-partition"];
    assert_eq!(findings(&[fleet.0.root()]), expected);
    fleet.run("validate", &["--strict"]).exits(1, &["for host two: this wipes", "name the disk: /dev/nvme0n1"]);
}

#[test]
fn names_are_unstable_only_beside_a_disk_that_could_take_them() {
    const SLOT: &str = "/dev/disk/by-path/pci-0000:00:17.0-ata-2";
    for (install_disk, sections, expected) in [
        ("/dev/sda", json!({}), ""),
        ("/dev/nvme0n1", formatting("/dev/sda", true), ""),
        ("/dev/nvme0n1", formatting(SLOT, true), ""),
        ("/dev/sda", mirror(["/dev/sda", "/dev/sdb"]), ""),
        (SLOT, formatting("/dev/sdb1", false), "a.bu warning unstable-disk-name"),
        ("/dev/sda", formatting(SLOT, false), "fleet.yaml warning unstable-disk-name"),
        ("/dev/sda", formatting("/dev/disk/by-label/data", false), "fleet.yaml warning unstable-disk-name"),
        (
            "/dev/nvme0n1",
            formatting("/dev/nvme1n1", true),
            "a.bu warning unstable-disk-name, fleet.yaml warning unstable-disk-name",
        ),
    ] {
        let fleet = fleet_of("fcos", json!({"installDisk": install_disk}), sections.clone());
        assert_eq!(found(&fleet, &[]), expected, "{install_disk} {sections}");
    }
}

#[test]
fn what_only_one_machine_can_have_is_not_given_to_two() {
    let file = |path, text: &str| json!({"storage": {"files": [text_file(path, 0o600, text)]}});
    let profile = |kind: &str, address: &str| {
        file(
            KEYFILE,
            &format!("[connection]\ntype={kind}\ninterface-name=a\n[ipv4]\nmethod=manual\naddress1={address}/24"),
        )
    };
    for (sections, expected) in [
        (profile("ethernet", "{{ ip }}"), ""),
        (profile("dummy", "10.1.2.3"), ""),
        (file("/etc/hostname", "{{ name }}"), ""),
        (formatting("/dev/disk/by-id/virtio-data", true), ""),
        (profile("ethernet", "10.1.2.3"), "a.tmpl.bu warning shared-address"),
        (file("/etc/hostname", "{{ pool }}"), "a.tmpl.bu warning shared-hostname"),
        (formatting("/dev/disk/by-id/wwn-0x5000c5-part1", true), "a.tmpl.bu warning shared-disk-id"),
        (
            json!({"kernel_arguments": {"should_exist": ["ip=10.1.2.3::10.1.2.1:24::a:none"]}}),
            "fleet.yaml warning shared-address",
        ),
    ] {
        let fleet = Fleet::writing("");
        write_config(&fleet, "a.tmpl.bu", "fcos", sections.clone());
        assert_eq!(found(&fleet, &[]), expected, "{sections}");
    }
    let fleet =
        fleet_of("fcos", json!({"installDisk": "/dev/disk/by-id/nvme-eui.01"}), profile("ethernet", "10.1.2.3"));
    assert_eq!(found(&fleet, &[]), "");
    fleet.0.write("hosts.csv", format!("{ONE_HOST}two,52:54:00:00:00:02,worker\n"));
    assert_eq!(found(&fleet, &[]), "a.bu warning shared-address, fleet.yaml warning shared-disk-id");
    fleet.run("validate", &[]).exits(0, &["hosts one, two each get the address 10.1.2.3"]);
}

#[test]
fn a_keyfile_is_judged_whole_and_for_each_host() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["base.bu", "own.tmpl.bu"]}}}));
    let start = text_file(KEYFILE, 0o600, "[connection]\ntype=ethernet\n[ipv4]\nmethod=manual\n");
    write_config(&fleet, "base.bu", "fcos", json!({"storage": {"files": [start]}}));
    let end = json!({"path": KEYFILE, "append": [{"inline": "address1={{ ip }}/24\n"}]});
    write_config(&fleet, "own.tmpl.bu", "fcos", json!({"storage": {"files": [end]}}));
    assert_eq!(found(&fleet, &[]), "");
    fleet.0.write("hosts.csv", fleet.0.read("hosts.csv").replace("192.0.2.2", "192.0.2.256"));
    fleet.run("validate", &["--strict"]).exits(1, &["own.tmpl.bu:1", "for host two: ", "`192.0.2.256/24` is not"]);
}

#[test]
fn the_image_or_else_the_flag_decides_the_system() {
    let at_top = json!({"storage": {"directories": [{"path": "/data"}]}});
    let pool = |image: &str| json!({"configs": ["a.bu"], "image": image, "installDisk": "/dev/sda"});
    let images = json!({"coreos": image("fcos"), "flatcar": image("flatcar")});
    let fleet = Fleet::new(json!({"images": images, "pools": {"worker": pool("flatcar")}}));
    write_config(&fleet, "a.bu", "fcos", at_top.clone());
    assert_eq!(found(&fleet, &[]), "");
    edit(&fleet, |object| object["spec"]["pools"]["other"] = pool("coreos"));
    assert_eq!(found(&fleet, &[]), "a.bu warning read-only-path");
    edit(&fleet, |object| object["spec"]["images"]["coreos"] = image("flatcar"));
    assert_eq!(found(&fleet, &[]), "a.bu warning wrong-os");

    let fleet = Fleet::writing("");
    write_config(&fleet, "a.tmpl.bu", "fcos", at_top);
    assert_eq!(found(&fleet, &[]), "a.tmpl.bu warning read-only-path");
    assert_eq!(found(&fleet, &["--os=flatcar"]), "");
}

#[test]
fn the_image_decides_the_architecture() {
    let tool =
        json!({"path": "/usr/local/bin/tool", "mode": 493, "contents": {"source": "https://example.com/amd64/tool"}});
    for sections in [mirror(["/dev/sda", "/dev/sdb"]), json!({"storage": {"files": [tool]}})] {
        let fleet = fleet_of("fcos", json!({"installDisk": "/dev/sda"}), sections);
        assert_eq!(found(&fleet, &[]), "");
        edit(&fleet, |object| object["spec"]["images"]["os"]["architectures"] = json!(["aarch64"]));
        assert_eq!(found(&fleet, &[]), "a.bu warning wrong-architecture");
    }
}

#[test]
fn a_machine_that_runs_from_memory_has_no_boot_disk() {
    const NEEDS: &str = "a.bu warning needs-installation";
    let arguments = |key: &str, argument: &str| json!({"kernel_arguments": {key: [argument]}});
    let own_var = partitioning("/dev/disk/by-id/coreos-boot-disk", json!({"label": "var", "start_mib": 20_000}));
    for (os, sections, expected) in [
        ("fcos", formatting("/dev/sda", true), ""),
        ("fcos", arguments("should_exist", "nosmt"), ""),
        ("fcos", arguments("should_not_exist", "quiet"), ""),
        ("fcos", arguments("should_exist", "quiet"), NEEDS),
        ("fcos", arguments("should_not_exist", "nosmt"), NEEDS),
        ("flatcar", arguments("should_exist", "nosmt"), NEEDS),
        ("fcos", own_var, NEEDS),
        ("fcos", json!({"boot_device": {"luks": {"tpm2": true}}}), NEEDS),
        ("fcos", mirror(["/dev/sda", "/dev/sdb"]), NEEDS),
        ("flatcar", formatting("/dev/disk/by-label/OEM", false), NEEDS),
    ] {
        let fleet = fleet_of(os, json!({"kernelArguments": ["nosmt"]}), sections.clone());
        assert_eq!(found(&fleet, &[]), expected, "{os} {sections}");
    }
}

#[test]
fn a_default_pool_may_not_write_a_strangers_disk() {
    let fleet = fleet_of("fcos", json!({"live": true}), formatting("/dev/sda", true));
    edit(&fleet, |object| object["spec"]["defaultPool"] = json!("worker"));
    assert_eq!(found(&fleet, &[]), "a.bu warning default-pool-writes-disk");
    edit(&fleet, |object| {
        object["apiVersion"] = json!("machineconfigserver.dev/v1beta1");
        object["spec"]["accept"] = json!([{"code": "default-pool-writes-disk", "file": "a.bu"}]);
    });
    assert_eq!(found(&fleet, &[]), "a.bu error default-pool-writes-disk, fleet.yaml note unused-acceptance");
    edit(&fleet, |object| {
        object["spec"]["pools"]["worker"] = json!({"configs": ["a.bu"], "image": "os", "installDisk": "/dev/vda"});
        object["spec"]["accept"] = json!([]);
    });
    assert_eq!(found(&fleet, &[]), "");
}

#[test]
fn a_fleet_accepts_a_finding_by_code_and_file() {
    let fleet = fleet_of("fcos", json!({"installDisk": "/dev/sda"}), formatting("/dev/sdb", true));
    let accept = |list: Value| edit(&fleet, |object| object["spec"]["accept"] = list);
    let entry = |file: &str| json!({"code": "unstable-disk-name", "file": file});
    accept(json!([entry("./a.bu")]));
    assert_eq!(found(&fleet, &[]), "fleet.yaml warning unstable-disk-name");
    accept(json!([entry("a.bu"), entry("fleet.yaml"), entry("b.bu")]));
    assert_eq!(found(&fleet, &["--strict"]), "fleet.yaml note unused-acceptance");
    accept(json!([{"code": "unstable-disk-nam", "file": "a.bu"}, {"code": "quadlet"}]));
    fleet.run("validate", &[]).exits(1, &["did you mean `unstable-disk-name`", "needs the `file`"]);
}
