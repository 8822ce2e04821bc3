//! Spec 2 addresses a node by filesystem name and a path inside it; spec 3 by one absolute path.

use std::collections::HashMap;

use crate::document::Text;
use crate::ignition::path;
use crate::ignition::v2::ROOT;

/// Which filesystem is mounted where.
#[derive(Default)]
pub struct Layout {
    mount_of: HashMap<Text, Text>,
    mounted_at: HashMap<Text, Text>,
}

impl Layout {
    pub fn add(&mut self, name: Text, mount: Text) {
        self.mount_of.insert(name.clone(), mount.clone());
        self.mounted_at.insert(mount, name);
    }

    pub fn mount_of(&self, name: &str) -> Option<&str> {
        if name == ROOT { Some("/") } else { self.mount_of.get(name).map(|mount| &**mount) }
    }

    /// The filesystem that holds an absolute path, and the path inside it.
    pub fn split(&self, absolute: &Text) -> (Text, Text) {
        let candidates = [&**absolute].into_iter().chain(path::ancestors(absolute).rev()).chain(["/"]);
        let mut holders =
            candidates.filter_map(|mount| Some((self.mounted_at.get(mount)?, path::relative_to(absolute, mount)?)));
        holders.next().map_or_else(|| (ROOT.into(), absolute.clone()), |(name, inside)| (name.clone(), inside.into()))
    }
}
