//! The entries of a machine's merged config, for the lints that hold one entry against the others.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use super::Context;
use super::os::Os;
use crate::document::Text;
use crate::ignition::content::Inflater;
use crate::ignition::v3::{Config, File, Resource, Unit};

/// The largest file that is read as a unit, a script's start or a network file.
const MAX_TEXT: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Entries {
    /// These are by their resolved paths.
    files: HashMap<Text, File>,
    units: HashMap<Text, Unit>,
    /// This is the config without its files and units.
    pub rest: Config,
    mentions: OnceLock<Mentions>,
}

/// What the units say of other units and of files. Few configs need it worked out.
#[derive(Default)]
pub(super) struct Mentions {
    /// Each word of a setting that can start a unit, and the name of each link.
    pub started: HashSet<String>,
    /// Each word of a command that runs `chmod`.
    pub made_executable: HashSet<String>,
    /// Each quadlet or unit that has a drop-in among the files.
    pub extended: HashSet<String>,
}

impl Entries {
    pub fn of(config: &Config, os: Os) -> Self {
        let mut rest = config.clone();
        let resolved = |file: &File| Text::from(os.resolve(&file.path));
        let files = std::mem::take(&mut rest.storage.files).into_iter().map(|file| (resolved(&file), file)).collect();
        let units = std::mem::take(&mut rest.systemd.units).into_iter().map(|unit| (unit.name.clone(), unit)).collect();
        Self { files, units, rest, mentions: OnceLock::new() }
    }

    pub fn files(&self) -> impl Iterator<Item = &File> + Clone {
        self.files.values()
    }

    pub fn units(&self) -> impl ExactSizeIterator<Item = &Unit> + Clone {
        self.units.values()
    }
}

/// All that one machine gets. Where two of the `entries` have a path or name, the first counts.
pub(super) struct Merged<'a> {
    pub entries: Vec<&'a Entries>,
    pub context: Context,
}

impl<'a> Merged<'a> {
    pub fn file(&self, path: &str) -> Option<&'a File> {
        let path = self.context.os.resolve(path);
        self.entries.iter().find_map(|entries| entries.files.get(&*path))
    }

    pub fn unit(&self, name: &str) -> Option<&'a Unit> {
        self.entries.iter().find_map(|entries| entries.units.get(name))
    }

    /// Returns the configs without their files and units.
    pub fn configs(&self) -> impl Iterator<Item = &'a Config> + Clone {
        self.entries.iter().map(|entries| &entries.rest)
    }

    pub fn mentions(&self) -> impl Iterator<Item = &'a Mentions> {
        self.entries.iter().map(|entries| entries.mentions.get_or_init(|| super::units::mentions_in(entries)))
    }

    /// Whether the machine gets further configs, which may hold whatever seems to be missing.
    pub fn is_partial(&self) -> bool {
        let mut references = self.configs().map(|config| &config.ignition.config);
        references.any(|references| !references.merge.is_empty() || references.replace.source.is_some())
    }

    /// Returns the whole text of a part's file, if that part is the last to write to it.
    pub fn text_finished_by(&self, own: &File) -> Option<String> {
        let merged = self.file(&own.path)?;
        let is_last = match merged.append.last() {
            Some(last) => own.append.last().is_some_and(|own| own.source == last.source),
            None => own.contents.source.is_some() && own.contents.source == merged.contents.source,
        };
        if is_last { whole_text(merged) } else { None }
    }
}

/// Returns a file's contents with all that is appended, if the config carries them and they are small.
pub(super) fn whole_text(file: &File) -> Option<String> {
    let resources = [&file.contents].into_iter().chain(file.append.iter());
    resources.filter(|resource| resource.source.is_some()).map(small_text).collect()
}

/// The text of an inline resource, unless it is too large for a unit or a table of mounts.
pub(super) fn small_text(resource: &Resource) -> Option<String> {
    resource.source.as_ref().filter(|source| resource.is_inline() && source.len() < MAX_TEXT)?;
    String::from_utf8(Inflater::with_allowance(MAX_TEXT).open(resource).ok()?).ok()
}
