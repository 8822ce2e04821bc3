//! Which of a pool's files and units a host's config could change, clash with or move.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::document::Text;
use crate::ignition::{path, v3};

/// An index of files and units, each under a number that the caller chooses. A look-up costs as much as the host's
/// config is large, however large the pool's is.
#[derive(Default)]
pub(super) struct Reach {
    at_path: HashMap<Text, usize>,
    /// The root's key is the empty string.
    beneath: HashMap<Box<str>, BTreeSet<usize>>,
    /// Each unit, and the files that lie where it or its drop-ins would be written.
    of_unit: HashMap<Box<str>, BTreeSet<usize>>,
}

impl Reach {
    pub fn add_file(&mut self, file: &v3::File, number: usize) {
        self.at_path.insert(file.path.clone(), number);
        for directory in path::ancestors(&file.path).chain([""]) {
            self.beneath.entry(directory.into()).or_default().insert(number);
        }
        if let Some(unit) = unit_at(&file.path) {
            self.of_unit.entry(unit.into()).or_default().insert(number);
        }
    }

    pub fn add_unit(&mut self, unit: &v3::Unit, number: usize) {
        self.of_unit.entry((*unit.name).into()).or_default().insert(number);
    }

    /// Adds the numbers of all that `config` reaches to `reached`.
    pub fn extend(&self, reached: &mut BTreeSet<usize>, config: &v3::Config) {
        for node in config.node_paths() {
            reached.extend(path::ancestors(node).chain([&**node]).filter_map(|path| self.at_path.get(path)));
        }
        let files = config.storage.files.iter().map(|file| &*file.path);
        let links = config.storage.links.iter().map(|link| &*link.path);
        for leaf in files.chain(links) {
            reached.extend(self.beneath.get(leaf).into_iter().flatten());
        }
        self.extend_by_mounts(reached, config);
        let units = config.systemd.units.iter().map(|unit| &*unit.name);
        for unit in units.chain(config.node_paths().filter_map(|path| unit_at(path))) {
            reached.extend(self.of_unit.get(unit).into_iter().flatten());
        }
    }

    /// Spec 2 names a file by its filesystem, so a mount moves all that lies beneath it.
    pub fn extend_by_mounts(&self, reached: &mut BTreeSet<usize>, config: &v3::Config) {
        for mount in config.storage.filesystems.iter().filter_map(|filesystem| filesystem.path.as_deref()) {
            reached.extend(self.at_path.get(mount));
            reached.extend(self.beneath.get(mount.trim_end_matches('/')).into_iter().flatten());
        }
    }
}

/// The unit whose file or drop-in would be written to `path`.
fn unit_at(path: &str) -> Option<&str> {
    let name = path::relative_to(path, path::UNIT_DIR)?.split('/').nth(1)?;
    Some(name.strip_suffix(".d").unwrap_or(name))
}
