//! A fleet's responses: configs merged in order, some of them shared by the pool and some a host's own.
//!
//! The shared files and units that a host's configs cannot reach are merged and serialised once. A request merges
//! only the rest, so it costs as much as the host's own part is large.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::block::{Block, FILES_OPENING, UNITS_OPENING, has_empty_dropin};
use super::body::{Body, Encoding, Piece};
use super::client::{self, Effort, NoBody, Pace, SpecCheck, SpecError, for_client, for_client_unchecked};
use super::overlay::let_the_last_source_win;
use super::reach::Reach;
use crate::document::{Findings, json};
use crate::ignition::{self, Config, Spec, compression_follows_source, v3};
use crate::refusal::Refusal;

/// Merges as a fleet does: as Ignition merges, except that a file's compression and hash follow the source that wins.
fn merge_layers(mut layers: Vec<v3::Config>) -> v3::Config {
    let_the_last_source_win(layers.iter_mut());
    let mut with_key = HashSet::default();
    for volume in layers.iter_mut().rev().flat_map(|layer| &mut layer.storage.luks) {
        if volume.key_file.source.is_some() && !with_key.insert(volume.name.clone()) {
            volume.key_file = v3::Resource::default();
        }
    }
    compression_follows_source(ignition::merge(layers))
}

/// The layers that every host of a pool has.
pub struct SharedLayers {
    /// An absent layer is the place of one that each host has its own of.
    layers: Vec<Option<Arc<v3::Config>>>,
    merged: v3::Config,
    /// The files are numbered first, and then the units.
    reach: Reach,
    /// Hosts that reach the same entries share one split.
    splits: Mutex<HashMap<BTreeSet<usize>, Arc<Split>>>,
}

/// The shared layers, split into what some hosts reach and what they leave alone.
struct Split {
    /// These are the layers without the entries that are in a block.
    rest: Vec<Option<v3::Config>>,
    blocks: Vec<Arc<Block>>,
    /// It holds the spec and the mounts that the blocks are translated with.
    surroundings: v3::Config,
    specs: BTreeMap<Spec, OnceLock<Result<SerialisedBlocks, Findings>>>,
}

/// Each piece ends without a comma, since the frame's own list may be empty.
struct SerialisedBlocks {
    files: Vec<Arc<Piece>>,
    units: Vec<Arc<Piece>>,
    comma: Arc<Piece>,
}

/// One machine's config.
#[derive(Clone)]
pub struct LayeredConfig {
    split: Arc<Split>,
    own: Box<[Arc<v3::Config>]>,
}

/// Equal configs have equal digests, on every replica and after every restart.
#[derive(Clone, Copy)]
pub struct ConfigDigest([u8; 16]);

impl std::fmt::Display for ConfigDigest {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

impl SharedLayers {
    pub fn new(layers: Vec<Option<Arc<v3::Config>>>) -> Self {
        let merged = merge_layers(layers.iter().flatten().map(|layer| (**layer).clone()).collect());
        let mut reach = Reach::default();
        for (number, file) in merged.storage.files.iter().enumerate() {
            reach.add_file(file, number);
        }
        for (number, unit) in merged.systemd.units.iter().enumerate() {
            reach.add_unit(unit, merged.storage.files.len() + number);
        }
        Self { layers, merged, reach, splits: Mutex::default() }
    }

    pub fn merged(&self) -> &v3::Config {
        &self.merged
    }

    /// `own` fills the absent layers in order, and any that are left over are merged last.
    pub fn with(&self, own: Vec<Arc<v3::Config>>) -> LayeredConfig {
        let mut reached = BTreeSet::new();
        for layer in &own {
            self.reach.extend(&mut reached, layer);
            // The host may give a shared filesystem another mount point.
            if !layer.storage.filesystems.is_empty() {
                self.reach.extend_by_mounts(&mut reached, &self.merged);
            }
        }
        let mut splits = self.splits.lock();
        let split = splits.entry(reached).or_insert_with_key(|reached| Arc::new(self.split(reached)));
        LayeredConfig { split: split.clone(), own: own.into() }
    }

    fn split(&self, reached: &BTreeSet<usize>) -> Split {
        let (all_files, all_units) = (&self.merged.storage.files, &self.merged.systemd.units);
        let files = (0..).zip(all_files).filter(|(number, _)| !reached.contains(number));
        let files: Vec<_> = files.map(|(_, file)| file.clone()).collect();
        let units = (all_files.len()..).zip(all_units).filter(|(number, _)| !reached.contains(number));
        let units: Vec<_> = units.map(|(_, unit)| unit.clone()).filter(|unit| !has_empty_dropin(unit)).collect();

        let paths: HashSet<_> = files.iter().map(|file| &file.path).collect();
        let names: HashSet<_> = units.iter().map(|unit| &unit.name).collect();
        let mut rest: Vec<_> = self.layers.iter().map(|layer| layer.as_deref().cloned()).collect();
        for layer in rest.iter_mut().flatten() {
            // An earlier link or directory at a file's path is one that the file has replaced.
            layer.storage.files.retain(|file| !paths.contains(&file.path));
            layer.storage.links.retain(|link| !paths.contains(&link.path));
            layer.storage.directories.retain(|directory| !paths.contains(&directory.path));
            layer.systemd.units.retain(|unit| !names.contains(&unit.name));
        }
        let mut surroundings = v3::Config::empty(self.merged.spec());
        surroundings.storage.filesystems = self.merged.storage.filesystems.clone();
        let specs = Spec::served().iter().map(|spec| (*spec, OnceLock::new())).collect();
        Split { rest, blocks: Block::cut(files, units), surroundings, specs }
    }
}

impl Split {
    fn serialise(&self, spec: Spec) -> Result<SerialisedBlocks, Findings> {
        let mut all = self.surroundings.clone();
        self.add_blocks_to(&mut all);
        SpecCheck::new(all).check(spec)?;
        let (mut files, mut units) = (Vec::new(), Vec::new());
        for block in &self.blocks {
            let entries = block.entries(&self.surroundings, spec)?;
            let list = if block.holds_files() { &mut files } else { &mut units };
            list.push(Piece::shared(entries.slice(..entries.len() - 1)));
        }
        Ok(SerialisedBlocks { files, units, comma: Piece::once(Bytes::from_static(b",")) })
    }

    fn add_blocks_to(&self, config: &mut v3::Config) {
        config.storage.files.splice(..0, self.blocks.iter().flat_map(|block| block.files.iter().cloned()));
        config.systemd.units.splice(..0, self.blocks.iter().flat_map(|block| block.units.iter().cloned()));
    }
}

impl LayeredConfig {
    pub fn own_layers(&self) -> &[Arc<v3::Config>] {
        &self.own
    }

    /// Returns the merge without the shared files and units that the host's layers leave alone. If the pool's shared
    /// layers are valid together, any fault of the whole merge shows here.
    pub fn frame(&self, last: Option<&v3::Config>) -> v3::Config {
        let mut own = self.own.iter().map(|layer| &**layer);
        let mut layers: Vec<_> =
            self.split.rest.iter().filter_map(|layer| layer.as_ref().or_else(|| own.next())).collect();
        layers.extend(own.chain(last));
        merge_layers(layers.into_iter().cloned().collect())
    }

    /// Returns the whole merge, in the newest of its layers' specs.
    pub fn whole(&self) -> v3::Config {
        ignition::merge(vec![self.shared_part(), self.frame(None)])
    }

    /// Returns the files and units that `frame` leaves out.
    pub fn shared_part(&self) -> v3::Config {
        let mut blocks = self.split.surroundings.clone();
        blocks.storage.filesystems.clear();
        self.split.add_blocks_to(&mut blocks);
        blocks
    }

    /// Equal digests mean an equal `shared_part`.
    pub fn shared_digests(&self) -> Vec<&[u8]> {
        self.split.blocks.iter().map(|block| block.digest.as_ref()).collect()
    }

    pub fn digest(&self) -> ConfigDigest {
        let mut hash = digest::Context::new(&SHA256);
        for block in &self.split.blocks {
            hash.update(block.digest.as_ref());
        }
        hash.update(json::compact(&self.frame(None)).as_bytes());
        let hash = hash.finish();
        ConfigDigest(std::array::from_fn(|position| hash.as_ref()[position]))
    }

    /// Returns what stops each spec from holding the config.
    pub fn obstacles(&self) -> BTreeMap<Spec, String> {
        let check = SpecCheck::new(self.whole());
        Spec::served().iter().filter_map(|spec| Some((*spec, check.check(*spec).err()?.summary()))).collect()
    }

    /// Answers in the spec that is asked for, or else in the oldest spec 3 that can hold the config. `last` is merged
    /// over it, and must hold no path or unit that a shared layer has.
    pub fn answer(
        &self,
        asked: Option<Spec>,
        last: Option<&v3::Config>,
        encoding: Encoding,
        pace: Pace,
    ) -> Result<(Spec, Body), NoBody> {
        client::choose_spec(asked, Spec::V3_0, |spec| self.attempt(spec, last, encoding, pace))
    }

    /// As `answer`, but as a model and for a caller that can wait.
    pub fn model(&self, asked: Option<Spec>) -> Result<Config, Refusal> {
        let answer = self.answer(asked, None, Encoding::Plain, Pace::Patient);
        client::model_of(&answer.map_err(NoBody::into_refusal)?.1)
    }

    fn attempt(
        &self,
        spec: Spec,
        last: Option<&v3::Config>,
        encoding: Encoding,
        pace: Pace,
    ) -> Result<Body, SpecError> {
        let lazy = self.split.specs.get(&spec).ok_or_else(|| client::not_served(spec))?;
        if pace == Pace::Quick && lazy.get().is_none() {
            return Err(Effort::FirstOfPool.into());
        }
        let blocks = lazy.get_or_init(|| self.split.serialise(spec)).as_ref().map_err(Findings::clone)?;
        if pace == Pace::Quick {
            if !blocks.files.iter().chain(&blocks.units).all(|piece| piece.is_ready(encoding)) {
                return Err(Effort::FirstOfPool.into());
            }
            if client::is_large(self.split.rest.iter().flatten().chain(self.own.iter().map(|layer| &**layer)), spec) {
                return Err(Effort::LargeForHost.into());
            }
        }
        let frame = self.frame(last);
        // The merge was validated in its own spec when the fleet was read.
        let frame = if frame.spec() == spec { for_client_unchecked(frame, spec) } else { for_client(frame, spec) }?;
        Ok(Body::join(&blocks.around(frame), encoding))
    }
}

impl SerialisedBlocks {
    /// Returns the frame's JSON, with the blocks at the head of its file and unit lists.
    fn around(&self, mut frame: Config) -> Vec<Arc<Piece>> {
        // An empty list is not written, so a blank entry holds the blocks' place in each.
        let (blank_file, blank_unit) = match &mut frame {
            Config::V2(config) => (
                put_blank_first(&mut config.storage.files, &self.files),
                put_blank_first(&mut config.systemd.units, &self.units),
            ),
            Config::V3(config) => (
                put_blank_first(&mut config.storage.files, &self.files),
                put_blank_first(&mut config.systemd.units, &self.units),
            ),
        };
        let text = json::compact(&frame);
        let places = [(FILES_OPENING, blank_file, &self.files), (UNITS_OPENING, blank_unit, &self.units)];
        let places = places.map(|(opening, blank, blocks)| Some((text.find(opening)? + opening.len(), blank?, blocks)));
        let text = Bytes::from(text);
        let (mut pieces, mut written) = (Vec::new(), 0);
        for (start, blank_length, blocks) in places.into_iter().flatten() {
            pieces.push(Piece::once(text.slice(written..start)));
            for block in blocks {
                pieces.extend([block.clone(), self.comma.clone()]);
            }
            pieces.pop();
            written = start + blank_length;
        }
        pieces.push(Piece::once(text.slice(written..)));
        pieces
    }
}

/// Returns the length of the blank entry's JSON, if there are blocks to hold a place for.
fn put_blank_first<T: Default + serde::Serialize>(list: &mut Vec<T>, blocks: &[Arc<Piece>]) -> Option<usize> {
    if blocks.is_empty() {
        return None;
    }
    list.insert(0, T::default());
    Some(json::compact(&list[0]).len())
}
