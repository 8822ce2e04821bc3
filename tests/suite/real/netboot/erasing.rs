//! The real coreos-installer, on an emulated server whose disks the server has looked at first.

use std::os::unix::fs::FileExt;

use serde_json::json;

use super::server::{DISKS, Rack};
use crate::support::assert_has;
use crate::support::process::{command, run};

const HINTS: &str = "size=5G.. pick=smallest";
const DATA_PARTITION: u64 = 5 << 30;
/// The firmware's setup would drop the other kinds of network boot. The array is as an earlier system would leave one.
const PREPARE: &str = "[Unit]
Before=mcs-install-confirm.service
[Service]
Type=oneshot
ExecStart=sh -c 'efibootmgr -q -o $(efibootmgr | sed -n \"s/^BootCurrent: //p\")'
ExecStart=sgdisk -n 1:0:+32M /dev/vda
ExecStart=udevadm settle
ExecStart=mdadm --create --run /dev/md0 --level 1 --raid-devices 2 /dev/vda1 missing
[Install]
RequiredBy=coreos-installer.service
";

#[test]
#[ignore = "needs QEMU, dnsmasq and root"]
fn long_a_uefi_machine_is_installed_twice_by_its_hints_and_keeps_its_data() {
    let rack = Rack::new(json!({"installDisk": HINTS}));
    let units = json!([{"name": "prepare.service", "enabled": true, "contents": PREPARE}]);
    rack.site.fleet.0.put("prepare.ign", &json!({"ignition": {"version": "3.3.0"}, "systemd": {"units": units}}));
    rack.redefine(json!({"installDisk": HINTS, "installer": {"configs": ["prepare.ign"]}}));
    let other_disks = || ["DATA1", "DATA2", "STICK"].map(|disk| (rack.checksum(disk, 0), rack.last_write(disk)));
    let before = other_disks();
    let install = |is_the_first_start: bool| {
        rack.arm();
        assert_has(
            &rack.power_on_uefi(is_the_first_start).reboots(),
            &["installer erase /dev/vda", "Install complete"],
        );
        let mut machine = rack.power_on_uefi(false);
        assert_has(&machine.becomes(&rack.site, "ready"), &["one is not armed"]);
        machine
    };

    drop(install(true));
    let hardware = &rack.site.machines("show", &["one", "--output=json"]).json()["hardware"];
    assert_has(&hardware.to_string(), &["\"uefi\"", "DATA2", "/dev/disk/by-id/virtio-SYSTEM", "QEMU"]);

    let disk = rack.site.work.path("SYSTEM");
    run(command("sgdisk", &["-e", "-n", "5:5G:+16M", "-c", "5:data", &disk]), b"").ok();
    let data: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(16 << 20).collect();
    std::fs::File::options().write(true).open(&disk).unwrap().write_all_at(&data, DATA_PARTITION).unwrap();
    let kept = rack.checksum("SYSTEM", DATA_PARTITION);
    rack.redefine(json!({"installDisk": HINTS, "installer": {"keepPartitions": ["data"]}}));
    drop(install(false));
    assert_has(
        &run(command("sgdisk", &["-i", "5", &disk]), b"").ok(),
        &["'data'", &(DATA_PARTITION / 512).to_string()],
    );
    assert_eq!((rack.checksum("SYSTEM", DATA_PARTITION), other_disks()), (kept, before));
}

#[test]
#[ignore = "needs QEMU, dnsmasq and root"]
fn long_an_inspection_and_each_refusal_leave_every_disk_as_it_was() {
    let rack = Rack::new(json!({"installDisk": HINTS}));
    let disks = || DISKS.map(|(disk, _)| (rack.checksum(disk, 0), rack.last_write(disk)));
    let before = disks();
    rack.site.machines("inspect", &["one"]).ok();
    assert_has(&rack.power_on_bios().reboots(), &["inspecting one", "HTTP 204"]);
    assert_has(&rack.site.machines("show", &["one"]).ok(), &["bios", "DATA1", "42.9 GB", "removable"]);

    let absent = json!({"disks": [{"device": "/dev/disk/by-id/virtio-GONE", "wipeTable": true}]});
    rack.site.fleet.0.put("absent.ign", &json!({"ignition": {"version": "3.3.0"}, "storage": absent}));
    for (keys, why) in [
        (json!({"installDisk": "size=20G.."}), "2 disks match"),
        (json!({"installDisk": "/dev/vda", "configs": ["absent.ign"]}), "virtio-GONE, which is absent"),
        (json!({"installDisk": "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_STICK"}), "is removable"),
    ] {
        rack.redefine(keys);
        rack.arm();
        assert_has(&rack.power_on_bios().reboots(), &[why]);
        assert_has(&rack.site.machines("list", &[]).ok(), &["failed", why]);
        assert_eq!((disks(), &rack.site.record("one")["armed"]), (before.clone(), &json!(false)));
    }
}

#[test]
#[ignore = "needs QEMU, dnsmasq, ssh and root"]
fn long_a_failed_installer_can_be_examined_over_ssh() {
    let rack = Rack::new(
        json!({"installDisk": "/dev/vda", "kernelArguments": ["coreos.inst.image_url=http://192.0.2.1:8081/gone"]}),
    );
    rack.arm();
    let mut machine = rack.power_on_bios();
    machine.becomes(&rack.site, "failed");
    assert_has(rack.site.record("one")["detail"].as_str().unwrap(), &["the installer failed", "404"]);
    assert_has(&rack.ssh("cat /proc/cmdline"), &["coreos.live.rootfs_url"]);
}
