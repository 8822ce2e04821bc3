//! `bootstrap`: inputs from the tree that OpenShift's installer renders.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::cluster::choice::Choice;
use crate::document::{Element, Source, json};
use crate::fs::{BuildFollower, Recorder, Unsettled, shown};
use crate::refusal::{Reason, Refusal};
use crate::render::Additions;
use crate::resource::{ControllerConfig, Pool, is_plain_name};
use crate::source::{Inputs, SourceState};
use crate::telemetry::Problem;

pub const POOLS_DIR: &str = "machine-pools";
pub const CONFIGS_DIR: &str = "machine-configs";
pub const CONTROLLER_CONFIG_FILE: &str = "controller-config/machine-config-controller.yaml";
pub const API_SERVER_FILE: &str = "api-server/api-server.yaml";

/// A tree that looks half written must stand still for this long.
const SETTLE_IN_DOUBT: Duration = Duration::from_millis(1200);

pub struct Tree {
    pub base: PathBuf,
    pub kubeconfig: PathBuf,
    /// Each registry's host has a file, whose path is relative to `base`.
    pub registry_certificates: Vec<(String, PathBuf)>,
}

/// A reading is one look at the tree.
struct Reading<'a> {
    recorder: &'a mut Recorder,
}

impl Tree {
    /// Reads the tree now. The source's `follow` keeps it current.
    pub fn open(self) -> io::Result<super::Source> {
        let mut most_servable = 0;
        let (follower, first) = BuildFollower::start(move |recorder| {
            let state = self.state(&mut Reading { recorder });
            most_servable = servable(&state).max(most_servable);
            if servable(&state) < most_servable {
                recorder.doubt(SETTLE_IN_DOUBT);
            }
            state
        });
        Ok(super::Source::of_files(follower, next_state(first, &SourceState::default()), next_state))
    }

    /// Returns what the tree under `base` holds for a pool, whether or not `bootstrap` would serve it.
    pub fn choose(base: &Path, pool: &str) -> Result<(Choice, Option<ControllerConfig>), Refusal> {
        let mut reading = Reading { recorder: &mut Recorder::default() };
        Ok((reading.choice(base, pool)?, reading.controller_config(base).ok()))
    }

    fn state(&self, reading: &mut Reading<'_>) -> SourceState {
        // This only notices a copy that is under way, so a folder that cannot be listed is no fault.
        let controller_config = self.base.join(CONTROLLER_CONFIG_FILE);
        let folders = [self.base.clone(), self.base.join(POOLS_DIR), self.base.join(CONFIGS_DIR)];
        for folder in folders.iter().map(PathBuf::as_path).chain(controller_config.parent()) {
            _ = reading.recorder.survey(folder);
        }
        let additions = self.additions(reading);
        let mut pools = BTreeMap::new();
        for pool in ["master", "arbiter"] {
            if pool == "master" || !reading.is_absent(&pool_file(&self.base, pool)) {
                let choice = reading.choice(&self.base, pool);
                pools.insert(pool.to_owned(), choice.and_then(|choice| Ok(choice.with(additions.clone()?))));
            }
        }
        let refusal = pools.get("master").and_then(|master| master.as_ref().err());
        let problems = refusal.map(|refusal| Problem::blocking("tree", &*refusal.detail)).into_iter().collect();
        let detail = "bootstrap serves only master, and arbiter once the tree has it; other pools wait for the cluster";
        let inputs =
            Inputs { other_pools: Some(Reason::PoolNotInBootstrap.because(detail)), ..Inputs::of_pools(pools) };
        SourceState { inputs: Some(inputs), problems }
    }

    fn additions(&self, reading: &mut Reading<'_>) -> Result<Arc<Additions>, Refusal> {
        let controller = reading.controller_config(&self.base)?;
        let kubeconfig = Some(reading.filled(&self.kubeconfig, Reason::CredentialsMissing)?);
        let mut registry_certificates = Vec::new();
        for (host, file) in &self.registry_certificates {
            // The installer's paths start with a slash, and still mean the base directory.
            let path = self.base.join(file.strip_prefix("/").unwrap_or(file));
            registry_certificates.push((host.clone(), reading.filled(&path, Reason::CredentialsMissing)?));
        }
        Ok(Arc::new(Additions { controller, kubeconfig, registry_certificates, private_secrets: false }))
    }
}

pub fn is_tree(base: &Path) -> bool {
    [POOLS_DIR, CONFIGS_DIR].iter().all(|name| base.join(name).is_dir()) && base.join(CONTROLLER_CONFIG_FILE).exists()
}

pub fn pool_file(base: &Path, pool: &str) -> PathBuf {
    base.join(POOLS_DIR).join(format!("{pool}.yaml"))
}

impl Reading<'_> {
    fn is_absent(&mut self, path: &Path) -> bool {
        self.recorder.stat(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    fn choice(&mut self, base: &Path, pool: &str) -> Result<Choice, Refusal> {
        let read = Pool::read(&self.object(&pool_file(base, pool), Reason::PoolNotRendered)?).0;
        let pool = Pool { name: pool.into(), updated_nodes: 0, ..read };
        let mut machine_config = None;
        if is_plain_name(&pool.current.name) {
            let path = base.join(CONFIGS_DIR).join(format!("{}.yaml", pool.current.name));
            machine_config = Some(json::compact(&self.object(&path, Reason::RenderedConfigMissing)?).into());
        }
        Ok(Choice { why: "it is the pool's status.configuration", ..Choice::new(&pool, machine_config)? })
    }

    fn controller_config(&mut self, base: &Path) -> Result<ControllerConfig, Refusal> {
        let path = base.join(CONTROLLER_CONFIG_FILE);
        let object = self.object(&path, Reason::ControllerConfigMissing)?;
        ControllerConfig::read_valid(&object)
            .map_err(|cause| Reason::InvalidConfig.because(format!("{} {cause}", shown(&path))))
    }

    fn object(&mut self, path: &Path, if_missing: Reason) -> Result<Element, Refusal> {
        let invalid = |detail: String| Reason::InvalidConfig.because(detail);
        let source =
            Source::new(&shown(path), &self.filled(path, if_missing)?).map_err(|fault| invalid(fault.one_line()))?;
        // A YAML file can stop anywhere and still parse.
        if !source.text.ends_with('\n') && !json::looks_like(&source.text) {
            self.recorder.doubt(SETTLE_IN_DOUBT);
        }
        let object = source.document().map_err(|fault| invalid(fault.one_line()))?;
        if object.is_map() { Ok(object) } else { Err(invalid(format!("{} holds no Kubernetes object", shown(path)))) }
    }

    fn filled(&mut self, path: &Path, if_missing: Reason) -> Result<Vec<u8>, Refusal> {
        match self.recorder.read_argument(path) {
            Ok(bytes) if bytes.trim_ascii().is_empty() => Err(if_missing.because(format!("{} is empty", shown(path)))),
            Ok(bytes) => Ok(bytes),
            Err(error) => {
                let reason = if error.kind() == ErrorKind::FileTooLarge { Reason::InvalidConfig } else { if_missing };
                Err(reason.because(error.to_string()))
            }
        }
    }
}

fn next_state(reading: Result<SourceState, Unsettled>, current: &SourceState) -> SourceState {
    reading.unwrap_or_else(|unsettled| current.waiting_for("tree", &unsettled))
}

fn servable(state: &SourceState) -> usize {
    state.inputs.iter().flat_map(|inputs| inputs.pools.values().flatten()).count()
}
