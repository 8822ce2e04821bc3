//! A pool's `installer`.

use serde_json::{Value, json};

use super::read::Reader;
use super::{FleetVersion, Reference};
use crate::document::{Element, Severity, Text};
use crate::resource::Fields;

const KEYS: [&str; 6] = ["keepPartitions", "console", "copyNetwork", "configs", "allowRemovable", "restoreBootOrder"];
/// A GPT entry has room for this many characters.
const LONGEST_LABEL: usize = 36;

pub struct InstallerSettings {
    /// The partitions of the install disk with these labels outlast an installation.
    pub keep_partitions: Vec<Text>,
    /// Without these, the installed system gets the consoles of the network boot.
    pub consoles: Option<Vec<Text>>,
    pub copy_network: bool,
    /// These are merged into the live system that installs.
    pub configs: Vec<Reference>,
    pub removable: Removable,
    pub restore_boot_order: bool,
    pub(in crate::fleet) offset: usize,
}

/// Whether a removable disk can be the install disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removable {
    Refused,
    /// A path may name one, as it always could in `v1alpha1`. Hints do not choose one.
    ByPath,
    Allowed,
}

impl InstallerSettings {
    /// Returns each setting under its key, for comparing two fleets.
    pub fn summary(&self) -> Value {
        json!({
            "keepPartitions": self.keep_partitions,
            "console": self.consoles,
            "copyNetwork": self.copy_network,
            "configs": self.configs.iter().map(|config| &config.path).collect::<Vec<_>>(),
            "allowRemovable": self.removable == Removable::Allowed,
            "restoreBootOrder": self.restore_boot_order,
        })
    }

    /// Returns the consoles of the installed system, such as `ttyS0,115200`.
    pub fn consoles_after(&self, network_boot: &[Text]) -> Vec<Text> {
        let words = network_boot.iter().flat_map(|argument| argument.split_whitespace());
        let booted = words.filter_map(|word| word.strip_prefix("console=")).filter(|console| is_console(console));
        self.consoles.clone().unwrap_or_else(|| booted.map(Text::from).collect())
    }
}

impl Reader<'_> {
    pub fn installer(&mut self, mut installer: Fields<'_>, version: FleetVersion) -> InstallerSettings {
        installer.only(&KEYS, Severity::Error);
        installer.texts("configs");
        let node = installer.node;
        let listed = node.get("configs").map_or(&[][..], Element::items);
        let removable = match node.get("allowRemovable") {
            None if version == FleetVersion::V1alpha1 => Removable::ByPath,
            _ if installer.flag("allowRemovable") => Removable::Allowed,
            _ => Removable::Refused,
        };
        InstallerSettings {
            keep_partitions: installer.list("keepPartitions", label),
            consoles: node.get("console").map(|written| consoles(&mut installer, written)),
            copy_network: installer.flag("copyNetwork"),
            configs: listed.iter().filter_map(|path| self.reference(path)).collect(),
            removable,
            restore_boot_order: node.get("restoreBootOrder").is_none() || installer.flag("restoreBootOrder"),
            offset: node.span.range().start,
        }
    }
}

/// coreos-installer splits a label at commas, and would then keep nothing.
fn label(text: &Text) -> Result<Text, &'static str> {
    if text.contains(',') {
        return Err("a label cannot hold a comma; list each one by itself");
    }
    if text.starts_with("/dev/") {
        return Err("this is a device; give the partition's label, such as `data`");
    }
    let is_padded = text.trim().len() != text.len();
    let is_odd = text.starts_with('-') || text.contains(char::is_control) || is_padded;
    if text.is_empty() || text.chars().count() > LONGEST_LABEL || is_odd {
        return Err("a partition's label has 1 to 36 characters, and no `-` at its start or space at either end");
    }
    Ok(text.clone())
}

fn consoles(installer: &mut Fields<'_>, written: &Element) -> Vec<Text> {
    const NO_CONSOLE: &str = "a console reads `tty0` or `ttyS0,115200n8`, without `console=` or `/dev/`";
    let checked = |text: &Text| if is_console(text) { Ok(text.clone()) } else { Err(NO_CONSOLE) };
    match written.text() {
        Some(lone) => checked(lone).map_err(|cause| _ = installer.error("console", cause)).into_iter().collect(),
        None => installer.list("console", checked),
    }
}

fn is_console(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == ',')
}
