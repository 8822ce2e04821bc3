//! Which disks a config's partitions, arrays and volumes lie on.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::ignition::devices::{disk_of_partition, each_device_made};
use crate::ignition::v3::{Config, Filesystem};

pub struct Stack<'a> {
    /// Each device that the config makes, with those that it is made from.
    beneath: HashMap<String, Vec<&'a str>>,
}

impl<'a> Stack<'a> {
    pub fn of(config: &'a Config) -> Self {
        let mut beneath = HashMap::new();
        each_device_made(config, |name, parts| _ = beneath.insert(name, parts.iter().map(|part| &**part).collect()));
        Self { beneath }
    }

    pub fn is_made(&self, device: &str) -> bool {
        self.beneath.contains_key(device)
    }

    /// Returns the disks beneath the devices, by the names that the config has for them.
    pub fn disks_of(&self, devices: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let mut disks = BTreeSet::new();
        let mut unvisited: Vec<_> = devices.into_iter().collect();
        // A config can name an array as its own member.
        let mut visited = HashSet::new();
        while let Some(device) = unvisited.pop() {
            match self.beneath.get(device) {
                _ if !visited.insert(device) => {}
                Some(parts) => unvisited.extend(parts),
                None => match disk_of_partition(device) {
                    Some(disk) => unvisited.push(disk),
                    None => _ = disks.insert(device),
                },
            }
        }
        disks
    }
}

/// Returns the filesystem that takes the place of the image's own with this label.
pub fn remade<'a>(config: &'a Config, label: &str) -> Option<&'a Filesystem> {
    let mut filesystems = config.storage.filesystems.iter();
    filesystems
        .find(|filesystem| filesystem.label.as_deref() == Some(label) && filesystem.wipe_filesystem == Some(true))
}
