//! A fleet's directory: read once for a command, or followed for `serve`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory::{Directory, ManifestCache};
use super::fleet_files::FleetDir;
use super::last_good::{self, Loaded, StartError};
use super::{Inputs, Source, SourceState};
use crate::document::{self, Code, Diagnostic, Severity};
use crate::fleet::{self, BmcAccess, BuildOptions, Definition, FLEET_FILE, Fleet, Roster, SecretUse};
use crate::fs::{Recorder, shown};
use crate::ignition::lint::Os;
use crate::telemetry::Problem;

/// Where a fleet's secrets come from.
#[derive(Clone, Copy)]
pub enum SecretSource<'a> {
    /// They are read from this directory. Without one, a template that names a secret is an error.
    Directory(Option<&'a Path>),
    /// The command shows no contents, so it needs none.
    StandIns,
}

/// The findings of a fleet that has at least one error.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the fleet has mistakes")]
pub struct InvalidFleet(pub Vec<Diagnostic>);

pub fn is_fleet(root: &Path) -> bool {
    root.is_dir() && definition(root, &mut Recorder::default()).is_ok_and(|source| source.is_some())
}

/// Reads a fleet, and returns it with its warnings.
pub fn read(root: &Path, options: &Options<'_>) -> Result<(Fleet, Vec<Diagnostic>), InvalidFleet> {
    read_through(root, options, &mut Recorder::default())
}

pub fn read_through(
    root: &Path,
    options: &Options<'_>,
    recorder: &mut Recorder,
) -> Result<(Fleet, Vec<Diagnostic>), InvalidFleet> {
    match build(root, required_definition(root, recorder)?, options, recorder) {
        (Some(fleet), warnings) => Ok((fleet, warnings)),
        (None, findings) => Err(InvalidFleet(findings)),
    }
}

/// Reads `fleet.yaml` and the inventory, and no config.
pub fn read_roster(root: &Path) -> Result<Roster, InvalidFleet> {
    read_roster_through(root, &mut Recorder::default())
}

pub fn read_roster_through(root: &Path, recorder: &mut Recorder) -> Result<Roster, InvalidFleet> {
    let mut findings = Vec::new();
    let source = required_definition(root, recorder)?;
    let roster = Roster::read(source, &mut FleetDir::new(root, None, recorder), &mut findings);
    roster.filter(|_| !findings.iter().any(Diagnostic::is_error)).ok_or(InvalidFleet(findings))
}

/// Reads what the roster's BMCs need, and no config, so that power can be controlled while a template is broken.
pub fn read_bmc_access(root: &Path, roster: &Roster, secrets_dir: Option<&Path>) -> Result<BmcAccess, InvalidFleet> {
    let mut findings = Vec::new();
    let access =
        BmcAccess::read(roster, &mut FleetDir::new(root, secrets_dir, &mut Recorder::default()), &mut findings);
    if findings.iter().any(Diagnostic::is_error) { Err(InvalidFleet(findings)) } else { Ok(access) }
}

/// Reads `fleet.yaml` alone, so no stream in it is locked.
pub fn read_definition(root: &Path) -> Result<Definition, InvalidFleet> {
    let mut findings = Vec::new();
    let definition = Definition::read(required_definition(root, &mut Recorder::default())?, &mut findings);
    definition.ok_or(InvalidFleet(findings))
}

/// Returns what would change if the fleet were `v1beta1`. There is nothing to say of one that is invalid as it is.
pub fn changes_in_v1beta1(root: &Path) -> Vec<Diagnostic> {
    let mut recorder = Recorder::default();
    let Ok(source) = required_definition(root, &mut recorder) else { return Vec::new() };
    fleet::changes_in_v1beta1(source, &mut FleetDir::new(root, None, &mut recorder))
}

pub struct Options<'a> {
    pub ssh_keys: Vec<document::Text>,
    pub secrets: SecretSource<'a>,
    /// The checks assume this for a machine that has no image.
    pub os: Option<Os>,
}

impl Options<'_> {
    pub const WITHOUT_SECRETS: Self = Self { ssh_keys: Vec::new(), secrets: SecretSource::StandIns, os: None };
}

/// Follows the directory of `serve`, whether it is a fleet or holds manifests.
pub fn open(directory: Directory, secrets_dir: Option<PathBuf>) -> Result<Source, StartError> {
    let (mut manifests, mut has_been_fleet) = (ManifestCache::default(), false);
    last_good::open(move |recorder| match definition(&directory.root, recorder)? {
        Some(source) => {
            let loaded = load(&directory, secrets_dir.as_deref(), source, recorder)?;
            has_been_fleet |= loaded.state.inputs.is_some();
            Ok(loaded)
        }
        // Its MachineConfigs would otherwise be served under other rules, to any host.
        None if has_been_fleet => {
            let file = shown(&directory.root.join(FLEET_FILE));
            Ok(Loaded::broken(&format!("{file} is gone, or no longer holds a Fleet"), Vec::new()))
        }
        None => directory.build(recorder, &mut manifests),
    })
}

fn load(
    directory: &Directory,
    secrets_dir: Option<&Path>,
    source: document::Source,
    recorder: &mut Recorder,
) -> io::Result<Loaded> {
    if directory.node_kubeconfig.is_some() {
        return Err(io::Error::other("--node-kubeconfig is not for a fleet; put the file in one of its configs"));
    }
    // This notices the temporary files of a copy that is under way.
    recorder.survey(&directory.root)?;
    let options = Options {
        ssh_keys: directory.ssh_keys_through(recorder)?,
        secrets: SecretSource::Directory(secrets_dir),
        os: None,
    };
    let (fleet, diagnostics) = build(&directory.root, source, &options, recorder);
    let Some(fleet) = fleet else {
        let cause = diagnostics.iter().find(|finding| finding.is_error()).map(Diagnostic::one_line);
        return Ok(Loaded::broken(&cause.unwrap_or_default(), diagnostics));
    };
    let (mut inputs, mut problems) = (Inputs { keep_last_good: true, ..Inputs::of_pools(BTreeMap::new()) }, Vec::new());
    if let Some(name) = &directory.provisioning {
        inputs.provisioning = fleet.definition.provisionings.get(name).cloned();
        if inputs.provisioning.is_none() {
            problems.push(Problem::blocking("Provisioning", format!("Provisioning {name} is not in {FLEET_FILE}")));
        }
    }
    inputs.fleet = Some(Arc::new(fleet));
    Ok(Loaded { state: SourceState { inputs: Some(inputs), problems }, diagnostics, stops_the_start: false })
}

fn build(
    root: &Path,
    source: document::Source,
    options: &Options<'_>,
    recorder: &mut Recorder,
) -> (Option<Fleet>, Vec<Diagnostic>) {
    let (secrets, secrets_dir) = match options.secrets {
        SecretSource::Directory(directory) => (SecretUse::Read, directory),
        SecretSource::StandIns => (SecretUse::StandIn, None),
    };
    let options = BuildOptions { ssh_keys: options.ssh_keys.clone(), secrets, os: options.os };
    fleet::build(source, &mut FleetDir::new(root, secrets_dir, recorder), &options)
}

/// Returns `fleet.yaml`, if the directory has one that is meant as a Fleet.
fn definition(root: &Path, recorder: &mut Recorder) -> io::Result<Option<document::Source>> {
    let path = root.join(FLEET_FILE);
    let bytes = match recorder.read(&path) {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory) =>
        {
            return Ok(None);
        }
        outcome => outcome?,
    };
    Ok(document::Source::new(&path.to_string_lossy(), &bytes).ok().filter(Definition::is_meant))
}

fn required_definition(root: &Path, recorder: &mut Recorder) -> Result<document::Source, InvalidFleet> {
    let message = match definition(root, recorder) {
        Ok(Some(source)) => return Ok(source),
        Ok(None) => format!("this is no fleet: it has no {FLEET_FILE} of kind Fleet"),
        Err(error) => error.to_string(),
    };
    let finding = Diagnostic::of_file(Severity::Error, &root.to_string_lossy(), message).with_code(Code::Unreadable);
    Err(InvalidFleet(vec![finding.with_hint("`init DIR` makes a fleet")]))
}
