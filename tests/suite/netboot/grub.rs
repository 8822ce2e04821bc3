//! An image's shim and GRUB, and what GRUB is told.

use std::io::Write;

use hadris_fat::FatOptions;
use hadris_fat::sync::{FatFs, format};
use hadris_fs::sync::Volume;
use hadris_fs::{MountOptions, OpenOptions};
use hadris_storage::{BlockSize, MemDevice};
use serde_json::{Value, json};

use super::mirror::Mirror;
use super::{Lab, fleet_of, local_image, spec};
use crate::fleet::Fleet;
use crate::support::iso::Iso;
use crate::support::process::Ran;
use crate::support::{Folder, assert_has, wait_until};

const AS_GRUB: &str = "User-Agent: UefiHttpBoot/1.0";
const ONE: &str = "mac=52:54:00:00:00:01&uuid=&arch=x86_64&serial=";

fn signed_image() -> Value {
    let mut image = local_image("fcos");
    image["shim"] = json!("os/shim");
    image["grub"] = json!("os/grub");
    image
}

fn signed_fleet(spec: Value) -> Fleet {
    let fleet = fleet_of(spec);
    fleet.0.write("os/shim", "the shim");
    fleet.0.write("os/grub", "the grub");
    fleet
}

fn with_arguments(arguments: &str) -> Fleet {
    let mut spec = spec(signed_image(), None);
    spec["pools"]["worker"]["kernelArguments"] = json!([arguments]);
    signed_fleet(spec)
}

#[track_caller]
fn get(lab: &Lab, path: &str) -> String {
    let response = lab.boot.get(path, &[AS_GRUB]);
    assert!(response.status == 200 && response.head.contains("Content-Length: "), "{path}: {}", response.head);
    response.text()
}

fn images(fleet: &Fleet, work: &Folder, command: &str) -> Ran {
    let state = work.path("state");
    crate::support::process::mcs(&["images", command, fleet.0.root(), "--state-dir", &state, "--output=json"])
}

fn efi_partition(files: &[(&str, &str)]) -> Vec<u8> {
    let mut device = MemDevice::new(vec![0; 4 << 20], BlockSize::new(512).unwrap());
    format(&mut device, &FatOptions::new()).unwrap();
    let volume = Volume::new(FatFs::mount(&mut device, MountOptions::new()).unwrap());
    volume.create_dir_all("/EFI/BOOT").unwrap();
    for (name, contents) in files {
        let path = format!("/EFI/BOOT/{name}");
        let mut file = volume.open(path.as_str(), OpenOptions::new().write().create()).unwrap();
        file.write_all(contents.as_bytes()).unwrap();
        file.close().unwrap();
    }
    hadris_fs::sync::FileSystem::sync(&mut *volume.lock().unwrap()).unwrap();
    drop(volume);
    device.into_inner()
}

#[test]
fn a_shim_finds_its_grub_and_grub_its_first_script_and_nothing_else_is_offered() {
    let ipxe = Folder::new();
    ipxe.write("snponly.efi", "the iPXE");
    ipxe.write("private", "private");
    let lab = Lab::serving(signed_fleet(spec(signed_image(), None)), Folder::new(), &["--ipxe-dir", ipxe.root()]);
    let programs = ["/efi/signed/os/shimx64.efi", "/efi/signed/os//grubx64.efi", "/efi/snponly.efi"];
    assert_eq!(programs.map(|path| get(&lab, path)), ["the shim", "the grub", "the iPXE"]);
    assert_eq!(lab.boot.get(programs[0], &[]).header("content-type"), Some("application/efi"));
    for path in ["/grub/grub.cfg", "/efi/signed/os/grub.cfg", "/efi/signed/os//grub.cfg"] {
        assert_has(&get(&lab, path), &[&format!("(http,{})", lab.boot.address), "/grub.cfg?${machine}"]);
    }
    for path in
        ["signed/os//revocations.efi", "signed/os/shimaa64.efi", "private", "signed/../private", "undionly.kpxe"]
    {
        lab.boot.get(&format!("/efi/{path}"), &[AS_GRUB]).refused(404, "NotFound");
    }
}

#[test]
fn grub_gets_the_decisions_of_ipxe_and_its_head_requests_spend_nothing() {
    let lab = Lab::serving(signed_fleet(spec(signed_image(), Some("/dev/sda"))), Folder::new(), &[]);
    let own = format!("/grub.cfg?{ONE}");
    let unarmed = get(&lab, &own);
    assert!(unarmed.contains("one is not armed") && unarmed.ends_with("exit 1\n") && !unarmed.contains("linux"));
    let stranger = get(&lab, "/grub.cfg?mac=52:54:00:00:00:09");
    assert!(stranger.contains("add a row") && !stranger.contains("exit"), "{stranger}");
    assert_has(&get(&lab, "/grub.cfg?mac=52:54:00:00:00:09&smbios=no"), &["cannot tell", "exit 1"]);

    lab.machines("install", &["one"]).ok();
    let ipxe = lab.script(ONE);
    let files: Vec<_> = [ipxe.kernel()].into_iter().chain(ipxe.initrds()).map(|url| lab.path(url)).collect();
    for _ in 0..10 {
        for path in [&own, &files[2]] {
            assert_eq!(lab.boot.send(&format!("HEAD {path} HTTP/1.1"), &[AS_GRUB], "").unwrap().status, 200);
        }
    }
    let [kernel, initrd, pointer] = [0, 1, 2].map(|index| format!("'(http,{}){}'", lab.boot.address, files[index]));
    let lines =
        [&format!("linux {kernel} 'ignition.firstboot' "), "'console=ttyS0'", &format!("initrd {initrd} {pointer};")];
    assert_has(&get(&lab, &own), &[&lines[..], &["installing one, which erases /dev/sda"]].concat());
}

#[test]
fn arguments_stay_text_and_those_that_grub_changes_get_a_warning() {
    let lab = Lab::serving(with_arguments("a=$b;halt c=\"d e\" it's"), Folder::new(), &[]);
    assert_has(&get(&lab, &format!("/grub.cfg?{ONE}")), &[r"'a=$b;halt' 'c=d e' 'it'\''s'; then"]);
    lab.fleet.run("validate", &["--strict"]).exits(1, &["under Secure Boot, one gets other", "backslash"]);
    with_arguments("a=${serial}").run("validate", &["--strict"]).exits(1, &["GRUB expands only"]);
    with_arguments("a=${mac} b=\"c d\"").run("validate", &["--strict"]).ok();
}

#[test]
fn the_keys_are_checked_and_leave_the_digest_alone() {
    let with = |key: &str, value: Value| {
        let mut image = local_image("fcos");
        image[key] = value;
        image
    };
    let mut turned_off = signed_image();
    turned_off["secureBoot"] = json!(false);
    for (image, fault) in [
        (with("shim", json!("os/shim")), "needs its `grub`"),
        (with("grub", json!("os/grub")), "needs its `shim`"),
        (with("secureBoot", json!(true)), "needs a `shim` and a `grub`, or an `iso`"),
        (turned_off, "always boots through it"),
        (json!({"stream": "stable", "shim": "os/shim"}), "names its own"),
        (json!({"stream": "stable", "secureBoot": "please"}), "true or false"),
    ] {
        signed_fleet(spec(image, None)).run("validate", &[]).exits(1, &[fault]);
    }
    let digest = |image| images(&signed_fleet(spec(image, None)), &Folder::new(), "list").json()[0]["digest"].take();
    assert_eq!(digest(signed_image()).as_str().unwrap(), digest(local_image("fcos")));
}

#[test]
fn a_streams_shim_and_grub_come_out_of_its_iso() {
    let mirror = Mirror::start();
    let iso = |partition: Vec<u8>| Iso::coreos().with("images/efiboot.img", partition).bytes();
    let whole = efi_partition(&[("BOOTX64.EFI", "the shim"), ("grubx64.efi", "the grub")]);
    let fleet =
        fleet_of(spec(json!({"stream": mirror.release_with_iso("1", &iso(whole.clone())), "secureBoot": true}), None));
    let lab = Lab::serving(fleet, Folder::new(), &[]);
    wait_until("the download", || lab.boot.get("/efi/signed/os/shimx64.efi", &[]).text() == "the shim");
    assert_eq!(get(&lab, "/efi/signed/os/grubx64.efi"), "the grub");

    for (iso, fault) in [
        (Iso::coreos().bytes(), "it has no images/efiboot.img"),
        (iso(vec![7; 1 << 20]), "is no FAT file system"),
        (iso(whole[..1024].to_vec()), "images/efiboot.img"),
        (iso(efi_partition(&[("BOOTX64.EFI", "the shim")])), "has no /EFI/BOOT/grubx64.efi"),
    ] {
        mirror.release_with_iso("2", &iso);
        images(&lab.fleet, &Folder::new(), "pull").exits(1, &["its shim and GRUB cannot be read", fault]);
    }
}

#[test]
fn print_lists_only_the_exceptions_and_can_fill_a_tftp_folder() {
    let fleet = signed_fleet(spec(signed_image(), None));
    let root = Folder::new();
    for file in ["undionly.kpxe", "snponly.efi"] {
        root.write(&format!("ipxe/{file}"), file);
    }
    let ipxe = root.path("ipxe");
    let flags = ["--boot-port=8080", "--advertise=192.0.2.1", "--dhcp=print", "--ipxe-dir", &ipxe];
    let print = |extras: &[&str]| fleet.run("serve", &[&flags, extras].concat());
    print(&[]).exits(0, &["add --tftp-root"]);
    let printed = print(&["--tftp-root", &root.path("tftp")]).ok();
    assert!(printed.contains("signed/os/shimx64.efi") && !printed.contains("52:54:"), "{printed}");
    assert_has(&printed, &[&format!("tftp-root={}\n", root.path("tftp"))]);
    assert_eq!([root.read("tftp/signed/os/grubx64.efi"), root.read("tftp/snponly.efi")], ["the grub", "snponly.efi"]);
    assert_has(&root.read("tftp/grub/grub.cfg"), &["(http,192.0.2.1:8080)"]);
    assert_eq!(root.mode("tftp/signed") & 0o777, 0o755);
}
