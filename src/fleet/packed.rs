//! Machines' configs as a fleet keeps them between requests.
//!
//! A template's expansions differ in a few strings, and neighbouring hosts' strings are much alike. So a host keeps
//! only the strings in which it differs from the template's first expansion, compressed together with its neighbours'.
//!
//! The format is LZ4, because deflate allocates a large aligned state for each use. Thousands of those fragment glibc's
//! heap by more than the packing saves.

use std::sync::{Arc, OnceLock};

use crate::document::{Text, json};
use crate::ignition::v3;
use crate::render::{ConfigDigest, LayeredConfig};

/// More hosts would compress better, but each request expands its whole bundle.
pub(super) const HOSTS_IN_A_BUNDLE: usize = 16;
/// LZ4 looks back 64 KiB, so longer strings would gain little from the hosts before.
const MOST_PACKED_BYTES: usize = 30_000;

/// One machine's config, ready to be served.
#[derive(Clone)]
pub(super) struct MachineLayers {
    pub config: LayeredConfig,
    /// These name the layers of the inventory's `configs` column.
    pub extra_names: Box<[Text]>,
    pub has_stand_in: bool,
}

/// One machine's config, and what it may be packed against.
pub(super) struct Draft {
    pub layers: MachineLayers,
    /// Each of the config's own layers that no other host has is paired with its template's first expansion.
    pub patterns: Vec<Option<Arc<v3::Config>>>,
}

pub(super) struct PackedLayers {
    bundle: Arc<Bundle>,
    outline: u8,
    line: u8,
    /// Whoever first needs the config's name fills this in.
    pub digest: OnceLock<ConfigDigest>,
}

struct Bundle {
    /// An outline has patterns in place of a host's layers. It holds another host's values, so it must never be served.
    outlines: Vec<MachineLayers>,
    /// Each line is the JSON of one host's changes, layer by layer.
    compressed: Box<[u8]>,
}

/// Each has a string's position among all those of a config, and the string that belongs there.
type Changes = Vec<(usize, Text)>;

/// Packs no more than `HOSTS_IN_A_BUNDLE` configs, and keeps their order.
pub(super) fn pack(drafts: Vec<Draft>) -> Vec<PackedLayers> {
    let (mut outlines, mut lines, mut outline_of_each) = (Vec::<MachineLayers>::new(), String::new(), Vec::new());
    for draft in drafts {
        let (outline, changes) = draft.into_outline();
        lines += &json::compact(&changes);
        lines.push('\n');
        let known = outlines.iter().position(|known| known.is_made_of_the_same(&outline));
        outline_of_each.push(known.unwrap_or(outlines.len()) as u8);
        if known.is_none() {
            outlines.push(outline);
        }
    }
    // The copy is of the exact size, and the buffer that it came from can be used again whole.
    let compressed = Box::from(&*lz4_flex::compress_prepend_size(lines.as_bytes()));
    outlines.shrink_to_fit();
    let bundle = Arc::new(Bundle { outlines, compressed });
    let packed = |(line, outline)| PackedLayers { bundle: bundle.clone(), outline, line, digest: OnceLock::new() };
    (0..).zip(outline_of_each).map(packed).collect()
}

impl PackedLayers {
    /// This fails only if memory has been damaged.
    pub fn unpack(&self) -> Option<MachineLayers> {
        let lines = lz4_flex::decompress_size_prepended(&self.bundle.compressed).ok()?;
        let changes: Vec<Changes> =
            serde_json::from_str(str::from_utf8(&lines).ok()?.lines().nth(self.line.into())?).ok()?;
        let mut layers = self.bundle.outlines[usize::from(self.outline)].clone();
        for (layer, changes) in layers.config.own_layers_mut().iter_mut().zip(changes) {
            if !changes.is_empty() {
                *layer = Arc::new(with_changes(layer, &changes));
            }
        }
        Some(layers)
    }
}

impl Draft {
    fn into_outline(self) -> (MachineLayers, Vec<Changes>) {
        let Self { mut layers, patterns } = self;
        let (mut all_changes, mut room) = (Vec::new(), MOST_PACKED_BYTES);
        for (layer, pattern) in layers.config.own_layers_mut().iter_mut().zip(patterns) {
            let mut kept = Changes::new();
            if let Some(pattern) = pattern
                && let Some(changes) = changes_between(&pattern, layer)
                && let Some(left) = room.checked_sub(changes.iter().map(|(_, text)| text.len()).sum())
            {
                (*layer, kept, room) = (pattern, changes, left);
            }
            all_changes.push(kept);
        }
        (layers, all_changes)
    }
}

impl MachineLayers {
    fn is_made_of_the_same(&self, other: &Self) -> bool {
        let Self { config, extra_names, has_stand_in } = self;
        config.is_made_of_the_same(&other.config)
            && *extra_names == other.extra_names
            && *has_stand_in == other.has_stand_in
    }
}

/// There are none if the two differ in more than strings, as when a template fills in a mode.
fn changes_between(pattern: &v3::Config, config: &v3::Config) -> Option<Changes> {
    let (mut old, mut new) = (pattern.clone(), config.clone());
    let pairs = old.texts_mut().into_iter().zip(new.texts_mut()).enumerate();
    let changes: Changes = pairs.filter(|(_, (old, new))| old != new).map(|(at, (_, new))| (at, new.clone())).collect();
    (with_changes(pattern, &changes) == *config).then_some(changes)
}

fn with_changes(pattern: &v3::Config, changes: &Changes) -> v3::Config {
    let mut config = pattern.clone();
    let mut texts = config.texts_mut();
    for (position, text) in changes {
        *texts[*position] = text.clone();
    }
    config
}
