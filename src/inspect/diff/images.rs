//! How two fleets' images differ, in releases and files.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Row;
use super::fleets::row;
use crate::document::Text;
use crate::fleet::Definition;
use crate::fleet::image::{Artifact, Image, Origin, Role};

/// Returns a row for each image that is added, removed or changed.
pub fn of_fleets(old: &Definition, new: &Definition) -> Vec<Row> {
    let names: BTreeSet<_> = old.images.keys().chain(new.images.keys()).collect();
    let changes =
        names.into_iter().map(|name| change(&format!("images.{name}"), old.images.get(name), new.images.get(name)));
    changes.flatten().collect()
}

/// Returns a row if a machine that boots from the network gets other files than it did.
pub fn of_machine(old: Option<(&Text, &Image)>, new: Option<(&Text, &Image)>) -> Option<Row> {
    change("release", Some(old?.1), Some(new?.1))
}

/// What both sides share is left out.
fn change(field: &str, old: Option<&Image>, new: Option<&Image>) -> Option<Row> {
    let is_same = |(old, new): (&Image, &Image)| {
        old.origin == new.origin && old.architectures == new.architectures && old.secure_boot == new.secure_boot
    };
    if old.zip(new).is_some_and(is_same) {
        return None;
    }
    let mut before = old.map(facts).unwrap_or_default();
    let mut after = new.map(facts).unwrap_or_default();
    if before == after {
        // A locked release has kept its name, and not its files.
        before = old.map(locked_files).unwrap_or_default();
        after = new.map(locked_files).unwrap_or_default();
    }
    let only = |own: &[String], other: &[String]| {
        let facts: Vec<_> = own.iter().filter(|fact| !other.contains(fact)).map(String::as_str).collect();
        if facts.is_empty() { Value::Null } else { facts.join(", ").into() }
    };
    Some(row(field, "changed", only(&before, &after), only(&after, &before)))
}

fn facts(image: &Image) -> Vec<String> {
    let architectures = image.architectures.iter().map(|architecture| architecture.as_str());
    let mut facts: Vec<_> =
        image.origin.stream().map(|stream| format!("stream {}", stream.shown())).into_iter().collect();
    match &image.origin {
        Origin::Stream(_) => facts.extend(architectures.map(|name| format!("the release last pulled for {name}"))),
        Origin::Locked { releases, .. } => facts.extend(releases.iter().map(|locked| {
            let version = locked.release.version.as_deref().unwrap_or("an unnamed release");
            format!("{version} for {}", locked.architecture.as_str())
        })),
        Origin::Files(release) => {
            facts.extend(architectures.map(|name| format!("{} for {name}", release.os_name())));
            facts.extend(release.artifacts.iter().map(file));
        }
    }
    facts.extend(image.secure_boot.then(|| "Secure Boot".to_owned()));
    facts
}

fn locked_files(image: &Image) -> Vec<String> {
    match &image.origin {
        Origin::Locked { releases, .. } => {
            releases.iter().flat_map(|locked| &locked.release.artifacts).map(file).collect()
        }
        Origin::Stream(_) | Origin::Files(_) => Vec::new(),
    }
}

fn file(artifact: &Artifact) -> String {
    let role = match artifact.role {
        Role::Kernel => "kernel",
        Role::Initrd => "initrd",
        Role::Rootfs => "rootfs",
        Role::Iso => "iso",
        Role::Shim => "shim",
        Role::Grub => "grub",
        Role::DiskImage | Role::ProvisioningOs => "diskImage",
    };
    let checksum = artifact.sha256.as_ref().map(|sha256| format!(" (sha256 {})", &sha256.as_str()[..12]));
    format!("{role} {}{}", artifact.location.shown(), checksum.unwrap_or_default())
}
