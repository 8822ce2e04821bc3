//! Small ISOs with the embed areas of CoreOS.

use std::collections::BTreeMap;

use hadris_fs::{Content, Node, Tree};
use hadris_iso::{BootEntry, BootInfo, ElTorito, IsoOptions};
use hadris_storage::{BlockSize, MemDevice};
use serde_json::json;

pub const OWN_ARGUMENTS: &str = "coreos.liveiso=test ignition.firstboot ignition.platform.id=metal";
const ISOLINUX: &str = "isolinux/isolinux.bin";
const LINE_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Iso(BTreeMap<String, Vec<u8>>);

impl Iso {
    pub fn coreos() -> Self {
        let line = format!("{:#<LINE_BYTES$}\n", format!("{OWN_ARGUMENTS}\n"));
        let grub = "linux /images/pxeboot/vmlinuz ";
        let initrds = "/images/pxeboot/initrd.img,/images/pxeboot/rootfs.img,/images/ignition.img";
        let isolinux = format!("default linux\nlabel linux\nkernel /images/pxeboot/vmlinuz\nappend initrd={initrds} ");
        let files = json!([
            {"path": "EFI/fedora/grub.cfg", "offset": grub.len(), "end": "\n", "pad": "#"},
            {"path": "isolinux/isolinux.cfg", "offset": isolinux.len()},
        ]);
        Self(BTreeMap::new())
            .with(
                "coreos/kargs.json",
                json!({"default": OWN_ARGUMENTS, "files": files, "size": LINE_BYTES}).to_string(),
            )
            .with("coreos/igninfo.json", json!({"file": "images/ignition.img"}).to_string())
            .with("images/ignition.img", vec![0; 256 << 10])
            .with("EFI/fedora/grub.cfg", grub.to_owned() + &line)
            .with("isolinux/isolinux.cfg", isolinux + &line)
    }

    pub fn with(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.0.insert(path.into(), contents.into());
        self
    }

    pub fn without(mut self, path: &str) -> Self {
        self.0.remove(path);
        self
    }

    /// BIOS can boot it if it has ISOLINUX.
    pub fn bytes(&self) -> Vec<u8> {
        let mut options = IsoOptions::default().with_rock_ridge();
        if self.0.contains_key(ISOLINUX) {
            let entry = BootEntry::bios(ISOLINUX).with_load_size(4).with_boot_info(BootInfo::Table);
            options = options.with_el_torito(ElTorito::new().with_entry(entry));
        }
        self.bytes_with(&options)
    }

    pub fn bytes_with(&self, options: &IsoOptions) -> Vec<u8> {
        let mut tree = Tree::new();
        for (path, contents) in &self.0 {
            tree.insert(path.as_str(), Node::file(Content::bytes(contents.clone()))).unwrap();
        }
        let length = hadris_iso::plan(&tree, options).unwrap().size();
        let mut device = MemDevice::new(vec![0; length as usize], BlockSize::new(2048).unwrap());
        hadris_iso::sync::write(&mut device, &tree, options).unwrap();
        device.into_inner()
    }
}
