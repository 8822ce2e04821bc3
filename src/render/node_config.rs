//! One pool's responses. Each spec is checked when the pool is built, and serialised when it is first asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::added::{self, Embedded};
use super::block::{Block, FILES_OPENING, UNITS_OPENING, has_empty_dropin};
use super::body::{Body, Encoding, Piece};
use super::client::{self, Effort, NoBody, Pace, SpecCheck, SpecError, for_client, for_client_unchecked};
use super::inputs::PoolInput;
use super::overlay;
use super::reach::Reach;
use crate::document::{Findings, Text, json};
use crate::ignition::{Config, Spec, v3};
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostConfig, MachineConfig};

pub struct NodeConfig {
    input: PoolInput,
    /// The spec that the MachineConfig's own config is written in.
    declared: Spec,
    /// No overlay may touch the paths that the server added.
    added_paths: Vec<Text>,
    /// The frame is all that is not in a block. It holds the last unit, and will hold the last file, so that every
    /// block's entries can end in a comma.
    frame: v3::Config,
    blocks: Vec<Arc<Block>>,
    reach: OnceLock<Box<Reach>>,
    specs: BTreeMap<Spec, Result<LazySpec, Findings>>,
}

type LazySpec = OnceLock<Result<Box<Prepared>, Findings>>;

/// The pool in one spec.
struct Prepared {
    frame: v3::Config,
    /// Each block's piece, in the order of the blocks.
    blocks: Vec<Arc<Piece>>,
    /// The file that holds the whole MachineConfig, which no overlay can touch.
    embedded: Arc<Piece>,
    pieces: Vec<Arc<Piece>>,
    plain: Body,
    gzip: OnceLock<Body>,
}

impl NodeConfig {
    pub fn build(input: &PoolInput) -> Result<Self, Refusal> {
        Self::build_for(input, Spec::served())
    }

    /// A command that asks once need not have every spec checked. The result may know only `specs`.
    pub fn build_for(input: &PoolInput, specs: &[Spec]) -> Result<Self, Refusal> {
        let invalid = |cause: &str| Reason::InvalidConfig.because(format!("{} is invalid: {cause}", input.name));
        let object = json::parse(&input.machine_config).map_err(|error| invalid(&error.message))?;
        let (machine_config, findings) = MachineConfig::read(&object);
        if findings.has_errors() {
            return Err(invalid(&findings.summary()));
        }
        let (Some(mut frame), Some(declared)) = (machine_config.ignition, machine_config.declared) else {
            return Err(invalid("it has no spec.config"));
        };
        let added_paths = added::add_files(&mut frame, input, &object)?;
        let mut checked = check_specs(&frame, specs);
        // A refusal names the oldest spec that would do, which takes them all.
        if checked.values().any(Result::is_err) && specs != Spec::served() {
            checked = check_specs(&frame, Spec::served());
        }

        let mut units = take(&mut frame.systemd.units);
        frame.systemd.units = units.extract_if(.., |unit| has_empty_dropin(unit)).collect();
        frame.systemd.units.extend(units.pop());
        let blocks = Block::cut(take(&mut frame.storage.files), units);
        Ok(Self { input: input.clone(), declared, added_paths, frame, blocks, reach: OnceLock::new(), specs: checked })
    }

    /// Answers in the spec that is asked for, or else in the oldest that can hold the config.
    pub fn answer(
        &self,
        asked: Option<Spec>,
        hosts: &[&HostConfig],
        encoding: Encoding,
        pace: Pace,
    ) -> Result<(Spec, Body), NoBody> {
        client::choose_spec(asked, Spec::V2_2, |spec| self.attempt(spec, hosts, encoding, pace))
    }

    /// As `answer`, for a caller that can wait.
    pub fn body(
        &self,
        asked: Option<Spec>,
        hosts: &[&HostConfig],
        encoding: Encoding,
    ) -> Result<(Spec, Body), Refusal> {
        self.answer(asked, hosts, encoding, Pace::Patient).map_err(NoBody::into_refusal)
    }

    /// As `body`, but as a model.
    pub fn model(&self, asked: Option<Spec>, hosts: &[&HostConfig]) -> Result<Config, Refusal> {
        client::model_of(&self.body(asked, hosts, Encoding::Plain)?.1)
    }

    /// Returns what stops `spec` from being served to the pool, if anything does.
    pub fn obstacle(&self, spec: Spec) -> Option<String> {
        self.specs.get(&spec)?.as_ref().err().map(Findings::summary)
    }

    pub fn added_paths(&self) -> &[Text] {
        &self.added_paths
    }

    /// Checks that the overlays can lie over this pool, in the newest spec.
    pub fn check_overlays(&self, hosts: &[&HostConfig]) -> Result<(), Refusal> {
        self.body(Some(Spec::NEWEST), hosts, Encoding::Plain).map(drop)
    }

    fn attempt(&self, spec: Spec, hosts: &[&HostConfig], encoding: Encoding, pace: Pace) -> Result<Body, SpecError> {
        let lazy = self.specs.get(&spec).ok_or_else(|| client::not_served(spec))?.as_ref().map_err(Findings::clone)?;
        if pace == Pace::Quick && lazy.get().is_none() {
            return Err(Effort::FirstOfPool.into());
        }
        let prepared = lazy.get_or_init(|| self.prepare(spec)).as_ref().map_err(Findings::clone)?;
        let whole = match encoding {
            Encoding::Plain => &prepared.plain,
            Encoding::Gzip if pace == Pace::Quick && prepared.gzip.get().is_none() => {
                return Err(Effort::FirstOfPool.into());
            }
            Encoding::Gzip => prepared.gzip.get_or_init(|| Body::join(&prepared.pieces, encoding)),
        };
        if hosts.is_empty() { Ok(whole.clone()) } else { self.with_overlays(prepared, spec, hosts, encoding, pace) }
    }

    fn with_overlays(
        &self,
        prepared: &Prepared,
        spec: Spec,
        hosts: &[&HostConfig],
        encoding: Encoding,
        pace: Pace,
    ) -> Result<Body, SpecError> {
        let overlays = hosts.iter().filter_map(|host| host.overlay.as_ref().ok());
        if pace == Pace::Quick && (self.reach.get().is_none() || client::is_large(overlays.clone(), spec)) {
            return Err(Effort::LargeForHost.into());
        }
        let mut touched = BTreeSet::new();
        for overlay in overlays {
            self.reach().extend(&mut touched, overlay);
        }
        let mut base = prepared.frame.clone();
        for block in touched.iter().map(|position| &self.blocks[*position]) {
            base.storage.files.extend_from_slice(&block.files);
            base.systemd.units.extend_from_slice(&block.units);
        }
        if pace == Pace::Quick && client::is_large([&base], spec) {
            return Err(Effort::LargeForHost.into());
        }
        let frame = for_client(overlay::apply(base, hosts, &self.added_paths)?, spec)?;
        Ok(Body::join(&self.interleave(&frame, &prepared.blocks, &prepared.embedded, &touched, Piece::once), encoding))
    }

    fn reach(&self) -> &Reach {
        self.reach.get_or_init(|| {
            let mut reach = Box::<Reach>::default();
            for (position, block) in self.blocks.iter().enumerate() {
                for file in &block.files {
                    reach.add_file(file, position);
                }
                for unit in &block.units {
                    reach.add_unit(unit, position);
                }
            }
            reach
        })
    }

    fn prepare(&self, spec: Spec) -> Result<Box<Prepared>, Findings> {
        let _span = tracing::debug_span!("build", config = self.input.name, spec = spec.as_str()).entered();
        let mut frame = self.frame.clone();
        let moved = move_kernel_arguments(&mut frame, spec);
        // The text was parsed once already, when the pool was built.
        let object = json::parse(&self.input.machine_config).unwrap_or_default();
        let mut embedded = Embedded::new(&object, self.input.layered_image.as_deref(), &moved);
        let content = Block::cut(vec![embedded.content_file(self.input.secret_mode())], Vec::new());
        frame.storage.files.push(embedded.encapsulated_file(spec, self.declared));

        let piece = |block: &Arc<Block>| block.entries(&frame, spec).map(Piece::shared);
        let blocks = self.blocks.iter().map(piece).collect::<Result<Vec<_>, _>>()?;
        let embedded = piece(&content[0])?;
        let translated = for_client_unchecked(frame.clone(), spec)?;
        let pieces = self.interleave(&translated, &blocks, &embedded, &BTreeSet::new(), Piece::shared);
        let plain = Body::join(&pieces, Encoding::Plain);
        tracing::debug!(bytes = plain.length, "serialised the spec");
        Ok(Box::new(Prepared { frame, blocks, embedded, pieces, plain, gzip: OnceLock::new() }))
    }

    /// Returns the frame's JSON, with the untouched blocks at the head of its file and unit lists.
    fn interleave(
        &self,
        frame: &Config,
        blocks: &[Arc<Piece>],
        embedded: &Arc<Piece>,
        touched: &BTreeSet<usize>,
        piece: fn(Bytes) -> Arc<Piece>,
    ) -> Vec<Arc<Piece>> {
        let text = json::compact(frame);
        let after = |opening: &str| text.find(opening).map_or(text.len(), |start| start + opening.len());
        let (files, units) = (after(FILES_OPENING), after(UNITS_OPENING));
        let text = Bytes::from(text);
        let untouched = |of_files: bool| {
            let positions = (0..blocks.len()).filter(|position| !touched.contains(position));
            positions.filter(move |position| self.blocks[*position].holds_files() == of_files)
        };
        let mut list = vec![piece(text.slice(..files))];
        list.extend(untouched(true).map(|position| blocks[position].clone()));
        list.push(embedded.clone());
        list.push(piece(text.slice(files..units.max(files))));
        list.extend(untouched(false).map(|position| blocks[position].clone()));
        if units < text.len() {
            list.push(piece(text.slice(units..)));
        }
        list
    }
}

/// The whole config is checked, so that a refusal names a field by its true place.
fn check_specs(config: &v3::Config, specs: &[Spec]) -> BTreeMap<Spec, Result<LazySpec, Findings>> {
    let mut check = SpecCheck::new(config.clone());
    let mut checked = BTreeMap::new();
    // The newest go first, since the kernel arguments do not come back once they have moved.
    for &spec in specs.iter().rev() {
        move_kernel_arguments(&mut check.config, spec);
        checked.insert(spec, check.check(spec).map(|()| OnceLock::new()));
    }
    checked
}

/// Before 3.3 Ignition has no kernel arguments, and the node's daemon applies them instead.
fn move_kernel_arguments(config: &mut v3::Config, spec: Spec) -> Vec<Text> {
    if spec < Spec::V3_3 { take(&mut config.kernel_arguments.should_exist) } else { Vec::new() }
}
