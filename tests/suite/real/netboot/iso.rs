//! A machine's ISO as `coreos-installer` reads it, and as an emulated machine boots it from sushy-tools.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Site;
use super::machines::{Emulated, MAC, boot_command, coreos, site};
use crate::fleet::butane;
use crate::netboot::iso::{ADDRESS, lab_of, path_of};
use crate::real::power::{SUSHY_PASSWORD, sushy, sushy_system};
use crate::support::iso::Iso;
use crate::support::process::{Daemon, PRODUCT, command, run};
use crate::support::redfish::USER;
use crate::support::{Folder, assert_has, wait_until};

const BMC_PORT: u16 = 8443;

#[test]
#[ignore = "needs coreos-installer"]
fn coreos_installer_reads_the_pointer_and_the_arguments_back() {
    let work = Folder::new();
    let show = |what: &str, file: &str| run(command("coreos-installer", &["iso", what, "show", file]), b"").ok();
    // CoreOS's own build made these, before and after it gave the initrd an index.
    for layout in ["2022-09", "2023-07.x86_64"] {
        let packed = format!("{}/embed-areas-{layout}.iso.xz", std::env::var("COREOS_ISOS").unwrap());
        let base = command("xz", &["-dc", &packed]).output().unwrap().stdout;
        let own_arguments = show("kargs", &work.write("base.iso", &base));
        let lab = lab_of(&base);
        let path = path_of(&lab, "one");
        let served = work.write("served.iso", lab.server.https.get(&path, &[]).body);

        assert_eq!(show("kargs", &served), format!("{} coreos.liveiso.fromram {ADDRESS}\n", own_arguments.trim_end()));
        let pointer = work.write("pointer.ign", show("ignition", &served));
        run(command("ignition-validate", &[&pointer]), b"").ok();
        let source = lab.server.https.url("/iso.ign?mac=52");
        assert_has(&work.read("pointer.ign"), &[&source, path.split('/').nth(2).unwrap()]);

        run(command("coreos-installer", &["iso", "reset", &served]), b"").ok();
        assert!(std::fs::read(served).unwrap() == base);
    }
}

fn bootable_iso() -> Vec<u8> {
    let image = coreos();
    let files = [
        ("images/pxeboot/vmlinuz", &image["kernel"]),
        ("images/pxeboot/initrd.img", &image["initrd"][0]),
        ("images/pxeboot/rootfs.img", &image["rootfs"]),
        ("isolinux/isolinux.bin", &json!("/usr/lib/ISOLINUX/isolinux.bin")),
        ("isolinux/ldlinux.c32", &json!("/usr/lib/syslinux/modules/bios/ldlinux.c32")),
    ];
    let add = |iso: Iso, (path, from): &(&str, &Value)| iso.with(path, std::fs::read(from.as_str().unwrap()).unwrap());
    files.iter().fold(Iso::coreos(), add).bytes()
}

/// sushy-tools downloads what it mounts into a temporary folder, and deletes it when it ejects it.
fn mounted_in(bmc: &Folder) -> Option<PathBuf> {
    std::fs::read_dir(bmc.root()).unwrap().map(|entry| entry.unwrap().path().join("one.iso")).find(|iso| iso.exists())
}

fn power_on(site: &Site, cd: Option<&str>) -> Emulated {
    let mut boot = boot_command(site, "bios", if cd.is_some() { "network" } else { "disk" });
    boot.envs(cd.map(|cd| ("CD", cd)));
    Emulated(Daemon::start(boot))
}

/// sushy-tools is the BMC, and the test is the board that starts what the BMC has been told to.
#[test]
#[ignore = "needs QEMU and sushy-tools"]
fn long_without_dhcp_a_machine_is_installed_from_virtual_media_and_its_iso_then_erases_nothing() {
    let site = site(Value::Null, None);
    let bmc = Folder::new();
    let _sushy = sushy(&bmc, BMC_PORT, 1, |program, arguments| site.network.command(program, arguments));
    let arguments = ["console=ttyS0", "quiet", "norandmaps", "ip={{ ip }}::192.0.2.1:24:{{ name }}::none"];
    let pool = json!({"configs": ["name.tmpl.bu"], "image": "os", "installDisk": "/dev/vda", "boot": "media", "kernelArguments": arguments});
    let spec = json!({
        "inventory": "hosts.csv",
        "bmc": {"user": USER, "passwordSecret": "bmc", "ca": "bmc.crt"},
        "images": {"os": {"os": "fcos", "iso": "live.iso"}},
        "pools": {"worker": pool},
    });
    let files = &site.fleet.0;
    files.put("fleet.yaml", &json!({"apiVersion": "machineconfigserver.dev/v1beta1", "kind": "Fleet", "spec": spec}));
    files.write(
        "hosts.csv",
        format!("name,mac,pool,ip,bmc\none,{MAC},worker,192.0.2.77,https://127.0.0.1:{BMC_PORT}\n"),
    );
    files.write("name.tmpl.bu", butane("/etc/hostname", "{{ name }}"));
    files.write("bmc.crt", bmc.read("bmc.crt"));
    files.write("live.iso", bootable_iso());
    site.work.write("secrets/bmc", SUSHY_PASSWORD);
    let _server = site.serve(&["--bind-interface=lan", "--secrets-dir=secrets"]);
    wait_until("the server's offer", || site.machines("iso", &["one"]).stderr.contains("is not armed"));

    let mut install = site
        .network
        .command(PRODUCT, &["machines", "install", files.root(), "one", "--now", "--yes", "--secrets-dir=secrets"]);
    install.current_dir(site.work.root());
    run(install, b"").ok();
    let url = format!("https://127.0.0.1:{BMC_PORT}{}", sushy_system(1));
    let login = format!("{USER}:{SUSHY_PASSWORD}");
    let curl =
        site.network.command("curl", &["-s", "--noproxy", "*", "--cacert", &bmc.path("bmc.crt"), "-u", &login, &url]);
    let system = run(curl, b"").json();
    assert_eq!([&system["PowerState"], &system["Boot"]["BootSourceOverrideTarget"]], ["On", "Cd"]);
    let cd = site.work.path("one.iso");
    std::fs::copy(mounted_in(&bmc).unwrap(), &cd).unwrap();

    assert_has(&power_on(&site, Some(&cd)).reboots(), &["WROTE /dev/vda"]);
    let record = site.record("one");
    assert_eq!(
        [&record["state"], &record["armed"], &record["address"]],
        [&json!("installed"), &json!(false), &json!("192.0.2.77")]
    );
    wait_until("the ejection", || mounted_in(&bmc).is_none());
    assert_has(&power_on(&site, None).becomes(&site, "ready"), &["RUNNING as one"]);

    // The disk is spared even while the machine is armed for a later installation.
    site.machines("install", &["one", "--yes"]).ok();
    let written = || std::fs::metadata(site.work.path("disk")).map(|disk| (disk.mtime(), disk.mtime_nsec())).unwrap();
    let before = written();
    assert_has(&power_on(&site, Some(&cd)).reboots(), &["one boots from its disk: this ISO has ended"]);
    assert_eq!(written(), before);
}
