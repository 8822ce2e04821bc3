//! An image's shim and GRUB, from its own files or out of its ISO. They are small, and are served from memory.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use hadris_fat::sync::FatFs;
use hadris_fs::{MountOptions, OpenOptions};
use hadris_storage::{BlockSize, MemDevice};
use parking_lot::Mutex;

use super::cache::FileIdentity;
use super::{Asset, ImageError, Variant};
use crate::document::Text;
use crate::fleet::image::{Architecture, Role};
use crate::netboot::iso::Volume;

const EFI_PARTITION: &str = "images/efiboot.img";
const MOST_PARTITION_BYTES: u64 = 64 << 20;
const MOST_PROGRAM_BYTES: u64 = 16 << 20;
const SECTOR: BlockSize = BlockSize::new(512).unwrap();

#[derive(PartialEq, Eq)]
pub struct Loaders {
    pub image: Text,
    pub architecture: Architecture,
    pub shim: Bytes,
    pub grub: Bytes,
}

/// Images are looked at again and again, so what was read is kept until the files change.
#[derive(Default)]
pub(super) struct KnownLoaders(Mutex<HashMap<String, Known>>);

struct Known {
    sources: Vec<FileIdentity>,
    outcome: Result<Arc<Loaders>, String>,
}

impl KnownLoaders {
    pub fn of(&self, variant: &Variant, assets: &[Asset]) -> Result<Option<Arc<Loaders>>, ImageError> {
        let Some(architecture) = variant.architecture.filter(|_| variant.secure_boot) else { return Ok(None) };
        let sources: Vec<_> = assets.iter().map(|asset| asset.identity).collect();
        let mut all = self.0.lock();
        let known = match all.remove(&variant.to_string()).filter(|known| known.sources == sources) {
            Some(known) => known,
            None => {
                let loaders =
                    |[shim, grub]: [Bytes; 2]| Loaders { image: variant.name.clone(), architecture, shim, grub };
                let outcome = read(assets, architecture).map(loaders).map(Arc::new).map_err(|cause| cause.to_string());
                Known { sources, outcome }
            }
        };
        let outcome = known.outcome.clone();
        all.insert(variant.to_string(), known);
        outcome.map(Some).map_err(ImageError::NoLoaders)
    }
}

fn read(assets: &[Asset], architecture: Architecture) -> io::Result<[Bytes; 2]> {
    let open = |role| {
        let opened = assets.iter().find(|asset| asset.role == role).and_then(Asset::open);
        opened.map(|(file, _)| file).ok_or_else(|| io::Error::other("a file has changed or gone since it was verified"))
    };
    if assets.iter().any(|asset| asset.role == Role::Shim) {
        return Ok([program(open(Role::Shim)?, "`shim`")?, program(open(Role::Grub)?, "`grub`")?]);
    }
    let in_the_iso = |cause| io::Error::other(format!("they are to come from its ISO, but {cause}"));
    from_iso(open(Role::Iso)?, architecture).map_err(in_the_iso)
}

fn from_iso(iso: std::fs::File, architecture: Architecture) -> io::Result<[Bytes; 2]> {
    let partition = Volume::open(iso)?.read(EFI_PARTITION, MOST_PARTITION_BYTES)?;
    let partition = partition.ok_or_else(|| io::Error::other(format!("it has no {EFI_PARTITION}")))?;
    let mounted = FatFs::mount(MemDevice::new(partition, SECTOR), MountOptions::new());
    let files = mounted.map_err(|_| io::Error::other(format!("its {EFI_PARTITION} is no FAT file system")))?;
    let files = hadris_fs::sync::Volume::new(files);
    let read = |name: &str| {
        let path = format!("/EFI/BOOT/{name}{}.efi", architecture.uefi_name());
        let file = files.open(path.as_str(), OpenOptions::new().read());
        program(file.map_err(|_| io::Error::other(format!("its {EFI_PARTITION} has no {path}")))?, &path)
    };
    Ok([read("boot")?, read("grub")?])
}

fn program(file: impl Read, name: &str) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    let length = file.take(MOST_PROGRAM_BYTES + 1).read_to_end(&mut bytes)?;
    if !(1..=MOST_PROGRAM_BYTES).contains(&(length as u64)) {
        return Err(io::Error::other(format!(
            "{name} is empty, or past the limit of {} MiB",
            MOST_PROGRAM_BYTES >> 20
        )));
    }
    Ok(bytes.into())
}
