//! `images.lock`: the release that each stream is held at, so that a change of OS is a commit.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Architecture, Artifact, Image, Location, LockedRelease, Origin, Release, Role, Sha256};
use crate::butane::LocalError;
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Element, Findings, Severity, Source, Text, yaml};
use crate::fleet::FleetFiles;
use crate::fleet::config_cache::in_fleet_terms;
use crate::ignition::lint::Os;
use crate::resource::Fields;

pub const LOCK_FILE: &str = "images.lock";
const VERSION: u32 = 1;
const HEADING: &str = "# Written by `machine-config-server images lock`. Commit it beside fleet.yaml.\n";
const FILES: [(&str, Role); 4] =
    [("kernel", Role::Kernel), ("initrd", Role::Initrd), ("rootfs", Role::Rootfs), ("iso", Role::Iso)];
const RELOCK: &str = "run `images lock DIR`, or restore the file from git";

#[derive(Default)]
pub struct ImageLock {
    pub entries: Vec<LockEntry>,
}

/// An entry is one image's release for one architecture.
#[derive(Clone)]
pub struct LockEntry {
    pub name: Text,
    pub stream: Location,
    pub locked: LockedRelease,
    /// This is its place in the file that it was read from.
    offset: usize,
}

/// Holds each stream at the release that the fleet's lock gives it, if there is a lock.
pub fn apply(images: &mut BTreeMap<Text, Image>, files: &mut dyn FleetFiles, findings: &mut Vec<Diagnostic>) {
    let name = files.shown(LOCK_FILE);
    let source = match files.read(LOCK_FILE) {
        Ok(bytes) => Source::new(&name, &bytes),
        Err(LocalError::NotFound) => return,
        Err(cause) => {
            let message = format!("cannot use the lock: {}", in_fleet_terms(&cause));
            Err(Diagnostic::of_file(Severity::Error, &name, message).with_code(Code::Unreadable).into())
        }
    };
    match source {
        Ok(source) => match ImageLock::read(&source) {
            Ok(lock) => lock.hold(images, &source, findings),
            Err(faults) => findings.extend(faults),
        },
        Err(fault) => findings.push(*fault),
    }
}

impl ImageLock {
    pub fn read(source: &Source) -> Result<Self, Vec<Diagnostic>> {
        let root = source.document().map_err(|fault| vec![fault.with_hint(RELOCK)])?;
        let mut findings = Findings::default();
        let mut lock = Self::default();
        let mut fields = Fields::root(&root, &mut findings);
        if root.get("version").map(Element::to_value) != Some(VERSION.into()) {
            fields.error("version", format!("expected `version: {VERSION}`, the only format that this server reads"));
        } else if root.get("images").is_none() {
            fields.error("images", "the lock needs its `images`");
        } else {
            fields.only(&["version", "images"], Severity::Error);
            fields.each_object("images", |mut fields| match LockEntry::read(&mut fields) {
                Some(entry) if lock.find(&entry.name, entry.locked.architecture).is_some() => {
                    fields.error("name", "this image is locked twice for one architecture");
                }
                entry => lock.entries.extend(entry),
            });
        }
        if findings.has_errors() {
            let faults = source.locate_all(&root, &findings).into_iter();
            return Err(faults.map(|fault| fault.with_code(Code::FleetImageLock).with_hint(RELOCK)).collect());
        }
        Ok(lock)
    }

    pub fn find(&self, name: &str, architecture: Architecture) -> Option<&LockEntry> {
        self.entries.iter().find(|entry| &*entry.name == name && entry.locked.architecture == architecture)
    }

    /// The same releases always give the same text.
    pub fn to_text(&self) -> String {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| (&entry.name, entry.locked.architecture.as_str()));
        let images: Vec<_> = entries.into_iter().map(LockEntry::to_value).collect();
        HEADING.to_owned() + &yaml::write(&json!({"version": VERSION, "images": images}))
    }

    /// An image that is locked otherwise than it is defined is an error, since either reading may be the wrong OS.
    fn hold(&self, images: &mut BTreeMap<Text, Image>, source: &Source, findings: &mut Vec<Diagnostic>) {
        let mut report = |entry: &LockEntry, severity, fault: &str| {
            let name = entry.name.escape_debug();
            let finding = source.at(entry.offset, severity, &format!("the lock of image {name} is stale: {fault}"));
            let hint = if severity == Severity::Error {
                format!("run `images lock DIR {name}`")
            } else {
                "delete the entry".into()
            };
            findings.push(finding.with_code(Code::FleetImageLock).with_hint(hint));
        };
        for entry in &self.entries {
            let architecture = entry.locked.architecture;
            match images.get(&entry.name).and_then(|image| Some((image.origin.stream()?, &image.architectures))) {
                None => report(entry, Severity::Warning, "fleet.yaml has no stream of this name"),
                Some((_, wanted)) if !wanted.contains(&architecture) => {
                    report(entry, Severity::Warning, &format!("the image is no longer for {}", architecture.as_str()));
                }
                Some((stream, _)) if *stream != entry.stream => {
                    let fault = format!("it is of {}, and fleet.yaml names {}", entry.stream.shown(), stream.shown());
                    report(entry, Severity::Error, &fault);
                }
                Some(_) => {}
            }
        }
        for (name, image) in images {
            let Some(stream) = image.origin.stream().cloned() else { continue };
            let Some(first) = self.entries.iter().find(|entry| entry.name == *name) else { continue };
            let mut releases = Vec::new();
            for architecture in &image.architectures {
                match self.find(name, *architecture) {
                    Some(entry) if image.needs_iso() && !entry.locked.release.has_iso() => {
                        report(entry, Severity::Error, &format!("it has no ISO for {}", architecture.as_str()));
                    }
                    Some(entry) => releases.push(entry.locked.clone()),
                    None => report(first, Severity::Error, &format!("it has no release for {}", architecture.as_str())),
                }
            }
            image.origin = Origin::Locked { stream, releases };
        }
    }
}

impl LockEntry {
    pub fn new(name: Text, stream: Location, locked: LockedRelease) -> Self {
        Self { name, stream, locked, offset: 0 }
    }

    fn read(entry: &mut Fields<'_>) -> Option<Self> {
        entry
            .only(&["name", "architecture", "stream", "release", "kernel", "initrd", "rootfs", "iso"], Severity::Error);
        let name = required(entry, "name", |name| Ok(Text::from(name)))?;
        let known = |name: &str| Architecture::named(name).ok_or("expected x86_64 or aarch64");
        let architecture = required(entry, "architecture", known)?;
        let stream =
            required(
                entry,
                "stream",
                |text| if text.contains("://") { Location::url(text) } else { Location::path(text) },
            )?;
        let version = Some(printable(&entry.text("release"))).filter(|version| !version.is_empty());
        let mut artifacts = Vec::new();
        for (key, role) in FILES {
            if role == Role::Iso && entry.node.get(key).is_none() {
                continue;
            }
            let mut file = entry.object(key);
            file.only(&["url", "sha256"], Severity::Error);
            let location = required(&mut file, "url", Location::url)?;
            let sha256 = required(&mut file, "sha256", |text| Sha256::try_from(text.to_owned()))?;
            artifacts.push(Artifact { role, location, sha256: Some(sha256) });
        }
        let locked = LockedRelease { architecture, release: Release { os: Os::CoreOs, version, artifacts } };
        Some(Self { name, stream, locked, offset: entry.node.span.range().start })
    }

    fn to_value(&self) -> Value {
        let LockedRelease { architecture, release } = &self.locked;
        let mut entry = json!({"name": self.name, "architecture": architecture, "stream": self.stream.as_str()});
        if let Some(version) = &release.version {
            entry["release"] = json!(version);
        }
        for (key, role) in FILES {
            if let Some(artifact) = release.artifacts.iter().find(|artifact| artifact.role == role) {
                entry[key] = json!({"url": artifact.location.as_str(), "sha256": artifact.sha256});
            }
        }
        entry
    }
}

fn required<T>(
    fields: &mut Fields<'_>,
    key: &'static str,
    parse: impl FnOnce(&str) -> Result<T, &'static str>,
) -> Option<T> {
    let parsed = match fields.node.get(key).map(Element::text) {
        Some(Some(text)) => parse(text).map_err(String::from),
        Some(None) => Err("expected a string; put the value in quotes".into()),
        None => Err(format!("the `{key}` is missing")),
    };
    parsed.map_err(|message| _ = fields.error(key, message)).ok()
}
