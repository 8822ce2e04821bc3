//! One pool's responses, built once for every spec.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;

use super::added::{self, Embedded};
use super::body::{Body, Encoding, Piece, Pieces};
use super::{PoolInput, overlay};
use crate::document::{Findings, Text, json};
use crate::ignition::{self, Config, Spec, v3};
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostConfig, MachineConfig};

/// An overlay that touches a block has it serialised anew, so blocks are small. Each is
/// compressed alone, so they are not tiny.
const BLOCK_BYTES: usize = 24 << 10;

pub struct NodeConfig {
    /// The paths that the server added, which no overlay may touch.
    added_paths: Vec<Text>,
    specs: BTreeMap<Spec, Result<Prepared, Findings>>,
}

struct Prepared {
    /// All that is not in a block. It holds the last file and the last unit, so that every
    /// block's entries can end in a comma.
    frame: v3::Config,
    blocks: Vec<(Arc<Block>, Piece)>,
    plain: Body,
    gzip: Body,
}

/// A run of files, or a run of units.
#[derive(Default)]
pub(super) struct Block {
    pub files: Vec<v3::File>,
    pub units: Vec<v3::Unit>,
}

/// Why a spec cannot be served to a host.
enum BodyError {
    Unservable(Findings),
    Refused(Refusal),
}

impl NodeConfig {
    /// For serving: every spec, plain and compressed.
    pub fn build(input: &PoolInput) -> Result<Self, Refusal> {
        Self::build_with(input, Spec::served(), Pieces::compressing())
    }

    /// For a command that asks once. It may know only `specs`, and it compresses nothing.
    pub fn build_for(input: &PoolInput, specs: &[Spec]) -> Result<Self, Refusal> {
        let node = Self::build_with(input, specs, Pieces::default())?;
        // A refusal names the oldest spec that would do, which takes them all.
        match node.specs.values().any(Result::is_err) && specs != Spec::served() {
            true => Self::build_for(input, Spec::served()),
            false => Ok(node),
        }
    }

    /// The response for a spec, or for the oldest spec that can hold the config.
    pub fn body(
        &self,
        asked: Option<Spec>,
        hosts: &[&HostConfig],
        encoding: Encoding,
    ) -> Result<(Spec, Body), Refusal> {
        let attempt = |spec| self.attempt(spec, hosts, encoding).map(|body| (spec, body));
        let first = asked.unwrap_or(Spec::V2_2);
        let findings = match attempt(first) {
            Ok(served) => return Ok(served),
            Err(BodyError::Refused(refusal)) => return Err(refusal),
            Err(BodyError::Unservable(findings)) => findings,
        };
        let mut able = Spec::served().iter().filter(|spec| **spec != first).filter_map(|spec| match attempt(*spec) {
            Err(BodyError::Unservable(_)) => None,
            Err(BodyError::Refused(refusal)) => Some(Err(refusal)),
            Ok(served) => Some(Ok(served)),
        });
        let advice = match able.next().transpose()? {
            Some(served) if asked.is_none() => return Ok(served),
            Some((oldest, _)) => match able.flatten().find(|(spec, _)| oldest < first && *spec > first) {
                Some((next, _)) => {
                    format!("The oldest spec that can is {oldest}, and the oldest after {first} is {next}")
                }
                None => format!("The oldest spec that can is {oldest}"),
            },
            None => "No spec can".into(),
        };
        let detail = format!(
            "spec {first} cannot hold this config: {}. {advice}; use a newer boot image or drop the field",
            findings.summary()
        );
        Err(Reason::SpecTooOld.because(detail))
    }

    /// As `body`, but as a model. Findings about it have been dealt with.
    pub fn model(&self, asked: Option<Spec>, hosts: &[&HostConfig]) -> Result<Config, Refusal> {
        let (_, body) = self.body(asked, hosts, Encoding::Plain)?;
        let root = json::parse(&String::from_utf8_lossy(&body.to_vec()))
            .map_err(|error| Reason::InvalidConfig.because(error.message))?;
        let decoded = ignition::decode(&root);
        decoded.config.ok_or_else(|| Reason::InvalidConfig.because(decoded.findings.summary()))
    }

    /// What stops `spec` from being served to the pool, if anything does.
    pub fn obstacle(&self, spec: Spec) -> Option<String> {
        self.specs.get(&spec)?.as_ref().err().map(Findings::summary)
    }

    pub fn added_paths(&self) -> &[Text] {
        &self.added_paths
    }

    /// Whether the overlays can lie over this pool, in the newest spec.
    pub fn check_overlays(&self, hosts: &[&HostConfig]) -> Result<(), Refusal> {
        self.body(Some(Spec::NEWEST), hosts, Encoding::Plain).map(drop)
    }

    fn build_with(input: &PoolInput, wanted: &[Spec], mut pieces: Pieces) -> Result<Self, Refusal> {
        let invalid = |cause: &str| Reason::InvalidConfig.because(format!("{} is invalid: {cause}", input.name));
        let object = json::parse(&input.machine_config).map_err(|error| invalid(&error.message))?;
        let (machine_config, findings) = MachineConfig::read(&object);
        let (false, Some(mut config), Some(declared)) =
            (findings.has_errors(), machine_config.ignition, machine_config.declared)
        else {
            return Err(invalid(&if findings.has_errors() {
                findings.summary()
            } else {
                "it has no spec.config".into()
            }));
        };
        let added_paths = added::add_files(&mut config, input, &object)?;
        let mut frame = config.clone();
        let blocks = cut_blocks(&mut frame);

        let mut specs = BTreeMap::new();
        // Before 3.3 Ignition has no kernel arguments, and the node's daemon applies them instead.
        let first_native = if config.kernel_arguments.should_exist.is_empty() { Spec::V2_2 } else { Spec::V3_3 };
        let (older, newer) = wanted.split_at(wanted.partition_point(|spec| *spec < first_native));
        for (group, moves_arguments) in
            [(newer, false), (older, true)].into_iter().filter(|(group, _)| !group.is_empty())
        {
            if moves_arguments {
                config.kernel_arguments.should_exist.clear();
            }
            let moved = if moves_arguments { take(&mut frame.kernel_arguments.should_exist) } else { Vec::new() };
            let mut embedded = Embedded::new(&object, input.layered_image.as_deref(), &moved);
            let content = Arc::new(Block { files: vec![embedded.content_file()], units: Vec::new() });
            let blocks = [&blocks[..], &[content]].concat();
            for &spec in group {
                let mut frame = frame.clone();
                frame.storage.files.push(embedded.encapsulated_file(spec, declared));
                // The whole config is tried first, so that a refusal names a field by its true place.
                let prepared = for_client(config.clone(), spec, true)
                    .and_then(|_| Prepared::new(frame, &blocks, spec, &mut pieces));
                specs.insert(spec, prepared);
            }
        }
        Ok(Self { added_paths, specs })
    }

    fn attempt(&self, spec: Spec, hosts: &[&HostConfig], encoding: Encoding) -> Result<Body, BodyError> {
        let unsupported = || {
            BodyError::Refused(
                Reason::UnsupportedSpec.because(format!("spec {spec} is read but not served; ask for 2.2 or later")),
            )
        };
        let prepared = self
            .specs
            .get(&spec)
            .ok_or_else(unsupported)?
            .as_ref()
            .map_err(|findings| BodyError::Unservable(findings.clone()))?;
        if hosts.is_empty() {
            return Ok(if encoding == Encoding::Gzip { &prepared.gzip } else { &prepared.plain }.clone());
        }
        let reach = overlay::Reach::of(hosts);
        let (touched, shared): (Vec<_>, Vec<_>) = prepared.blocks.iter().partition(|(block, _)| reach.touches(block));
        let mut base = prepared.frame.clone();
        for (block, _) in touched {
            base.storage.files.extend_from_slice(&block.files);
            base.systemd.units.extend_from_slice(&block.units);
        }
        let merged = overlay::apply(base, hosts, &self.added_paths).map_err(BodyError::Refused)?;
        let frame = for_client(merged, spec, true).map_err(BodyError::Unservable)?;
        Ok(Body::join(&interleave(&frame, &shared, Piece::once), encoding))
    }
}

impl Prepared {
    fn new(frame: v3::Config, blocks: &[Arc<Block>], spec: Spec, pieces: &mut Pieces) -> Result<Self, Findings> {
        let blocks = blocks.iter().map(|block| Ok((block.clone(), pieces.share(block.entries(&frame, spec)?))));
        let blocks = blocks.collect::<Result<Vec<_>, Findings>>()?;
        let list = interleave(&for_client(frame.clone(), spec, false)?, &blocks.iter().collect::<Vec<_>>(), |bytes| {
            pieces.share(bytes)
        });
        Ok(Self { frame, blocks, plain: Body::join(&list, Encoding::Plain), gzip: Body::join(&list, Encoding::Gzip) })
    }
}

impl Block {
    /// The entries in `spec`, each followed by a comma.
    fn entries(&self, frame: &v3::Config, spec: Spec) -> Result<Bytes, Findings> {
        let mut config = v3::Config::empty(frame.spec());
        config.storage.filesystems = frame.storage.filesystems.clone();
        (config.storage.files, config.systemd.units) = (self.files.clone(), self.units.clone());
        let mut list = match (for_client(config, spec, false)?, self.units.is_empty()) {
            (Config::V2(config), true) => json::compact(&config.storage.files),
            (Config::V2(config), false) => json::compact(&config.systemd.units),
            (Config::V3(config), true) => json::compact(&config.storage.files),
            (Config::V3(config), false) => json::compact(&config.systemd.units),
        };
        list.pop();
        list.push(',');
        Ok(Bytes::from(list).slice(1..))
    }
}

/// Moves the files and units of `frame` into blocks.
fn cut_blocks(frame: &mut v3::Config) -> Vec<Arc<Block>> {
    let mut units = take(&mut frame.systemd.units);
    // In spec 2 an empty drop-in becomes a file, so its unit cannot be translated on its own.
    frame.systemd.units =
        units.extract_if(.., |unit| unit.dropins.iter().any(|dropin| dropin.contents.as_deref() == Some(""))).collect();
    frame.systemd.units.extend(units.pop());
    let files = runs(take(&mut frame.storage.files)).into_iter().map(|files| Block { files, units: Vec::new() });
    files.chain(runs(units).into_iter().map(|units| Block { files: Vec::new(), units })).map(Arc::new).collect()
}

fn runs<T: serde::Serialize>(entries: Vec<T>) -> Vec<Vec<T>> {
    let (mut runs, mut filled) = (Vec::<Vec<T>>::new(), 0);
    for entry in entries {
        let size = json::compact(&entry).len();
        filled += size;
        match runs.last_mut() {
            Some(run) if filled <= BLOCK_BYTES => run.push(entry),
            _ => {
                runs.push(vec![entry]);
                filled = size;
            }
        }
    }
    runs
}

/// The frame's JSON, with the blocks at the head of its file and unit lists.
fn interleave(frame: &Config, blocks: &[&(Arc<Block>, Piece)], mut piece: impl FnMut(Bytes) -> Piece) -> Vec<Piece> {
    let text = json::compact(frame);
    // Quotes inside strings are escaped, so these can only match the keys themselves.
    let after = |opening: &str| text.find(opening).map_or(text.len(), |start| start + opening.len());
    let (files, units) = (after(r#""files":["#), after(r#""systemd":{"units":["#));
    let text = Bytes::from(text);
    let shared = |of_files: bool| {
        blocks.iter().filter(move |(block, _)| block.units.is_empty() == of_files).map(|(_, piece)| piece.clone())
    };
    let mut list = vec![piece(text.slice(..files))];
    list.extend(shared(true));
    list.push(piece(text.slice(files..units.max(files))));
    list.extend(shared(false));
    list.extend((units < text.len()).then(|| piece(text.slice(units..))));
    list
}

fn for_client(mut config: v3::Config, spec: Spec, validated: bool) -> Result<Config, Findings> {
    let mut findings = Findings::default();
    if spec == Spec::V3_0 {
        ignition::inflate_inline_files(&mut config, &mut findings);
    }
    let translated = match validated {
        true => ignition::translate(Config::V3(config), spec, &Default::default(), &mut findings),
        false => ignition::from_v3(config, spec, &mut findings),
    };
    if findings.has_errors() { Err(findings) } else { Ok(translated) }
}
