//! The variants and versions of Butane, and which of them has which field.

use std::fmt;

use crate::document::{At, Code, Element, Findings, nearest};
use crate::ignition::Spec::{self, *};
use crate::ignition::version_numbers;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    Fcos,
    Flatcar,
    OpenShift,
    R4e,
    Fiot,
}

/// A variant's name, its major version, and for each minor version the spec that it translates to.
type Family = (Variant, &'static str, u64, &'static [(u64, Spec)]);

#[rustfmt::skip]
const FAMILIES: [Family; 5] = [
    (Variant::Fcos, "fcos", 1, &[(0, V3_0), (1, V3_1), (2, V3_2), (3, V3_2), (4, V3_3), (5, V3_4), (6, V3_5), (7, V3_6)]),
    (Variant::Flatcar, "flatcar", 1, &[(0, V3_3), (1, V3_4)]),
    (Variant::OpenShift, "openshift", 4, &[
        (8, V3_2), (9, V3_2), (10, V3_2), (11, V3_2), (12, V3_2), (13, V3_2),
        (14, V3_4), (15, V3_4), (16, V3_4), (17, V3_4), (18, V3_4),
        (19, V3_5), (20, V3_5), (21, V3_5), (22, V3_5),
    ]),
    (Variant::R4e, "r4e", 1, &[(0, V3_3), (1, V3_4)]),
    (Variant::Fiot, "fiot", 1, &[(0, V3_4)]),
];

#[derive(Debug, Clone, Copy)]
pub struct Version {
    pub variant: Variant,
    pub minor: u64,
    pub spec: Spec,
    family: &'static Family,
}

impl Version {
    pub fn declared(root: &Element, findings: &mut Findings) -> Option<Self> {
        if !root.is_map() {
            findings
                .error(&At::Root, format!("a Butane config is a mapping, but this is {}", root.kind_name()))
                .code(Code::ButaneVersion);
            return None;
        }
        let family = declared_family(root, findings)?;
        let text = root.text_at(&["version"]);
        let numbers = version_numbers(text).unwrap_or_default();
        let (_, name, major, minors) = family;
        if let Some(version) = Self::all(family).find(|version| numbers == [*major, version.minor, 0]) {
            return Some(version);
        }
        let message = if root.get("version").is_none() {
            "`version` is missing".into()
        } else if text.ends_with("-experimental") {
            "experimental versions are not supported".into()
        } else {
            format!("variant {name} has no such version")
        };
        let (oldest, newest) = (minors.first()?.0, minors.last()?.0);
        let range = if oldest == newest { String::new() } else { format!("{major}.{oldest}.0 to ") };
        findings
            .error(&At::Root.key("version"), message)
            .code(Code::ButaneVersion)
            .hint(format!("use {range}{major}.{newest}.0, with all three numbers"));
        None
    }

    /// Whether the object at `parent` has the field `key`, given that some version has it.
    pub fn has(self, parent: &At<'_>, key: &str) -> bool {
        let (holder, in_list) = match parent {
            At::Key(_, holder) => (*holder, false),
            At::Item(At::Key(_, holder), ..) => (*holder, true),
            _ => ("", false),
        };
        let since = match (holder, key) {
            ("", "metadata" | "openshift") => return self.variant == Variant::OpenShift,
            ("", "boot_device") => return self.has_boot_device(),
            ("", "grub") => return self.has_boot_device() && self.spec >= V3_4,
            ("merge" | "replace" | "certificate_authorities", "inline" | "compression") => V3_1,
            (_, "local" | "http_headers" | "proxy" | "mount_options" | "with_mount_unit" | "trees") => V3_1,
            ("storage", "luks") | ("partitions", "resize") | ("users" | "groups", "should_exist") => V3_2,
            ("", "kernel_arguments") => V3_3,
            (_, "contents_local" | "ssh_authorized_keys_local" | "discard" | "open_options" | "advertisement") => V3_4,
            ("luks", "cex") => V3_5,
            ("luks", "device") if !in_list => V3_5,
            ("trees", "user" | "group" | "file_mode" | "dir_mode") => V3_6,
            _ => V3_0,
        };
        self.spec >= since
    }

    /// Returns the oldest version of this variant that has the field.
    pub fn first_with(self, parent: &At<'_>, key: &str) -> Option<Self> {
        Self::all(self.family).find(|version| version.has(parent, key))
    }

    pub fn has_boot_device(self) -> bool {
        self.variant == Variant::OpenShift || self.is_fcos_since(3)
    }

    pub fn is_fcos_since(self, minor: u64) -> bool {
        self.variant == Variant::Fcos && self.minor >= minor
    }

    /// OpenShift could not decompress a file before 4.10, and the first version of Butane never compressed one.
    pub fn compresses(self) -> bool {
        self.spec > V3_0 && !(self.variant == Variant::OpenShift && self.minor < 10)
    }

    fn all(family: &'static Family) -> impl Iterator<Item = Self> {
        let &(variant, _, _, minors) = family;
        minors.iter().map(move |&(minor, spec)| Self { variant, minor, spec, family })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name, major, _) = self.family;
        write!(out, "{name} {major}.{}.0", self.minor)
    }
}

fn declared_family(root: &Element, findings: &mut Findings) -> Option<&'static Family> {
    let declared = root.text_at(&["variant"]);
    if let Some(family) = FAMILIES.iter().find(|(_, name, ..)| *name == declared) {
        return Some(family);
    }
    let names = FAMILIES.map(|(_, name, ..)| name);
    let message = if root.get("variant").is_none() { "`variant` is missing" } else { "this variant is not known" };
    let hint = match nearest(declared, names) {
        _ if declared == "rhcos" => "`rhcos` was replaced by `openshift`".into(),
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of {}", names.join(", ")),
    };
    findings.error(&At::Root.key("variant"), message).code(Code::ButaneVersion).hint(hint);
    None
}
