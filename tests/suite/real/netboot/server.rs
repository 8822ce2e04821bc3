//! An emulated server with several disks, and the system that boots as CoreOS does, from tests/dracut-os.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::machines::{Emulated, MAC};
use super::{MANAGED, Site};
use crate::fleet::{Fleet, butane};
use crate::support::process::{Daemon, command, run};
use crate::support::{in_repository, wait_until};

/// It serves the disk's image, and answers 404 to any other path.
pub const FILE_SERVER: &str = "http://192.0.2.1:8081";
/// Each disk has this serial number and this many GiB, and the last one is removable. The files are sparse.
pub const DISKS: [(&str, u64); 4] = [("DATA1", 40), ("SYSTEM", 10), ("DATA2", 40), ("STICK", 8)];

pub fn dracut_os() -> &'static str {
    static FOLDER: OnceLock<String> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let tools = std::env::var("MCS_TEST_TOOLS").unwrap_or_else(|_| in_repository("target/real-parts"));
        let folder = format!("{tools}/dracut-os");
        run(command(&in_repository("tests/dracut-os/build"), &[&folder]), b"").ok();
        folder
    })
}

pub struct Rack {
    pub site: Site,
    pub server: Daemon,
    _file_server: Daemon,
}

impl Rack {
    /// `keys` are laid over those of the pool of machine `one`, whose config is `node.tmpl.bu`.
    pub fn new(keys: Value) -> Self {
        let site = Site::new(Fleet::new(json!({})));
        site.network.shell("ip tuntap add tap0 mode tap && ip link set tap0 master lan up");
        site.fleet.0.write("hosts.csv", format!("name,mac,pool\none,{MAC},worker\n"));
        site.fleet.0.write("node.tmpl.bu", butane("/etc/hostname", "{{ name }}"));
        site.work.write("secrets/word", "hunter2");
        site.work.write("variables", std::fs::read("/usr/share/OVMF/OVMF_VARS_4M.fd").unwrap());
        run(command("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &site.work.path("key")]), b"").ok();
        for (serial, gibibytes) in DISKS {
            let disk = File::create(site.work.path(serial)).unwrap();
            disk.set_len(gibibytes << 30).unwrap();
            disk.write_all_at(serial.as_bytes(), 1 << 20).unwrap();
        }
        define(&site, "first", keys);
        let files = ["httpd", "-f", "-p", "192.0.2.1:8081", "-h", dracut_os()];
        let _file_server = Daemon::start(site.network.command("busybox", &files));
        let server = site.serve(&[&MANAGED[..], &["--secrets-dir=secrets", "--ssh-key=key.pub"]].concat());
        Self { site, server, _file_server }
    }

    /// Returns once the server has the files as they are now.
    pub fn redefine(&self, keys: Value) {
        let name = format!("fleet-{}", fastrand::u64(..));
        define(&self.site, &name, keys);
        let status = || run(self.site.network.command("curl", &["-s", "http://127.0.0.1:22680/status"]), b"").ok();
        wait_until("the edit", || status().contains(&name));
    }

    pub fn arm(&self) {
        self.site.machines("install", &["one", "--yes"]).ok();
    }

    /// The machine tries the network, and then the disk SYSTEM.
    pub fn power_on_bios(&self) -> Emulated {
        self.power_on(&["-boot", "strict=on"], ",bootindex=1", ",bootindex=2")
    }

    /// The firmware keeps its boot order from one start to the next. `puts_network_first` is as its setup would do.
    pub fn power_on_uefi(&self, puts_network_first: bool) -> Emulated {
        let code = "if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M.fd";
        let variables = format!("if=pflash,format=raw,file={}", self.site.work.path("variables"));
        let card = if puts_network_first { ",romfile=,bootindex=1" } else { ",romfile=" };
        self.power_on(&["-drive", code, "-drive", &variables], card, "")
    }

    fn power_on(&self, firmware: &[&str], card: &str, system_disk: &str) -> Emulated {
        let machine =
            "-accel tcg -m 1536 -nographic -no-reboot -monitor none -device virtio-rng-pci -device virtio-scsi-pci";
        let mut qemu = self.site.network.command("qemu-system-x86_64", firmware);
        qemu.args(machine.split(' ')).args(["-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"]);
        qemu.args(["-device", &format!("virtio-net-pci,netdev=net,mac={MAC}{card}")]);
        for (serial, _) in DISKS {
            let device = match serial {
                "SYSTEM" => format!("virtio-blk-pci{system_disk}"),
                "STICK" => "scsi-hd,removable=on".into(),
                _ => "scsi-hd".into(),
            };
            let file = self.site.work.path(serial);
            qemu.args(["-drive", &format!("if=none,id={serial},format=raw,cache=unsafe,file={file}")]);
            qemu.args(["-device", &format!("{device},drive={serial},serial={serial}")]);
        }
        Emulated(Daemon::start(qemu))
    }

    /// Returns what changes with any write to the disk, even of the bytes that were there.
    pub fn last_write(&self, serial: &str) -> (u64, std::time::SystemTime) {
        let file = std::fs::metadata(self.site.work.path(serial)).unwrap();
        (file.blocks(), file.modified().unwrap())
    }

    /// Returns the SHA-256 of 16 MiB of the disk, from `start`.
    pub fn checksum(&self, serial: &str, start: u64) -> String {
        let mut bytes = vec![0; 16 << 20];
        File::open(self.site.work.path(serial)).unwrap().read_exact_at(&mut bytes, start).unwrap();
        run(command("sha256sum", &[]), &bytes).ok()
    }

    /// Runs a command on the machine, with the key of `--ssh-key`.
    pub fn ssh(&self, remote: &str) -> String {
        let login = format!("core@{}", self.site.record("one")["address"].as_str().unwrap());
        let options = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes -i";
        let mut ssh = self.site.network.command("ssh", &options.split(' ').collect::<Vec<_>>());
        ssh.args([&*self.site.work.path("key"), &login, remote]);
        run(ssh, b"").ok()
    }
}

/// Flatcar's conventions boot the same system, which then needs CoreOS's arguments from the pool.
fn define(site: &Site, name: &str, keys: Value) {
    let os = dracut_os();
    let [kernel, initrd, rootfs] = ["kernel", "initramfs.img", "rootfs.img"].map(|file| format!("{os}/{file}"));
    let images = json!({
        "fcos": {"os": "fcos", "kernel": kernel, "initrd": [initrd], "rootfs": rootfs},
        "flatcar": {"os": "flatcar", "kernel": kernel, "initrd": [initrd]},
    });
    let mut pool = json!({"configs": ["node.tmpl.bu"], "image": "fcos", "kernelArguments": []});
    pool.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let mut arguments = vec![
        format!("console=ttyS0,115200 {}", include_str!("../../../dracut-os/arguments").trim()),
        format!("coreos.inst.image_url={FILE_SERVER}/disk.img coreos.inst.insecure"),
    ];
    if pool["image"] == "flatcar" {
        arguments.push(format!("ignition.firstboot ignition.platform.id=metal rootfs_url={FILE_SERVER}/rootfs.img"));
    }
    pool["kernelArguments"].as_array_mut().unwrap().splice(..0, arguments.into_iter().map(Value::from));
    let spec = json!({"inventory": "hosts.csv", "images": images, "pools": {"worker": pool}});
    let head = "machineconfigserver.dev/v1beta1";
    site.fleet
        .0
        .put("fleet.yaml", &json!({"apiVersion": head, "kind": "Fleet", "metadata": {"name": name}, "spec": spec}));
}
