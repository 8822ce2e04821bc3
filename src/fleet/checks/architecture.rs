//! Parts of a config that are for another architecture than the image's.

use crate::document::{At, Code, Findings};
use crate::fleet::image::Architecture;
use crate::ignition::each;
use crate::ignition::v3::{Config, File};

/// Each layout of `boot_device` starts a mirrored disk with a partition of its own.
const FIRST_PARTITIONS: [(&str, &str); 3] = [("bios-1", "x86_64"), ("reserved-1", "aarch64"), ("prep-1", "ppc64le")];
const NAMES_IN_URLS: [(&str, Architecture); 5] = [
    ("amd64", Architecture::X86_64),
    ("x86_64", Architecture::X86_64),
    ("x86-64", Architecture::X86_64),
    ("arm64", Architecture::Aarch64),
    ("aarch64", Architecture::Aarch64),
];

pub(super) fn check_mirror(config: &Config, architectures: &[Architecture], findings: &mut Findings) {
    for (disk, at) in each(&config.storage.disks, &At::Root.key("storage").key("disks")) {
        let first = disk.partitions.first().and_then(|partition| partition.label.as_deref());
        let Some((_, layout)) = FIRST_PARTITIONS.iter().find(|(label, _)| first == Some(label)) else { continue };
        if let Some(other) = architectures.iter().map(|own| own.as_str()).find(|own| own != layout) {
            findings
                .warn(&at.key("device"), format!("this mirror is laid out for {layout}, but the image is for {other}"))
                .code(Code::WrongArchitecture)
                .hint(format!("set `boot_device.layout: {other}`, and give each architecture a pool of its own"));
        }
    }
}

/// Checks the programs and system extensions that a layer downloads.
pub fn check_downloads(layer: &Config, architectures: &[Architecture], findings: &mut Findings) {
    for (file, at) in each(&layer.storage.files, &At::Root.key("storage").key("files")) {
        let Some(built_for) = architecture_of(file) else { continue };
        // With several, the machines that are there may well all be of one.
        if let [only] = architectures
            && *only != built_for
        {
            let message =
                format!("this downloads a program for {}, but the image is for {}", built_for.as_str(), only.as_str());
            findings
                .warn(&at.key("contents").key("source"), message)
                .code(Code::WrongArchitecture)
                .hint("take the architecture's name from a variable of the pool");
        }
    }
}

fn architecture_of(file: &File) -> Option<Architecture> {
    let is_program = file.mode.is_some_and(|mode| mode & 0o111 != 0) || file.path.ends_with(".raw");
    let url = file.contents.source.as_deref().filter(|_| is_program && !file.contents.is_inline())?;
    let mut named = NAMES_IN_URLS.iter().filter(|(name, _)| url.contains(name)).map(|(_, architecture)| *architecture);
    let first = named.next()?;
    named.all(|other| other == first).then_some(first)
}
