//! `serve`: inputs from a directory of manifests.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use super::last_good::Loaded;
use super::scan::Scanner;
use super::{Inputs, SourceState};
use crate::document::text::lenient;
use crate::document::{Diagnostic, Text};
use crate::fs::{Recorder, shown};
use crate::manifest::{ManifestFile, ManifestSet, in_reading_order};
use crate::resource::ssh_keys;
use crate::telemetry::Problem;

#[derive(Default)]
pub struct Directory {
    pub root: PathBuf,
    pub ssh_key_files: Vec<PathBuf>,
    pub node_kubeconfig: Option<PathBuf>,
    pub provisioning: Option<String>,
}

/// This is what a directory's builds keep, so that the next one repeats no work.
#[derive(Default)]
pub struct ManifestCache {
    scanner: Scanner,
    last: Option<(Ingredients, Loaded)>,
}

struct Ingredients {
    files: Vec<Arc<ManifestFile>>,
    ssh_keys: Vec<Text>,
    kubeconfig: Option<Vec<u8>>,
}

impl Directory {
    /// Reads the directory as one of `last_good::open`'s builds.
    pub fn build(&self, recorder: &mut Recorder, cache: &mut ManifestCache) -> io::Result<Loaded> {
        let ingredients = Ingredients {
            files: cache.scanner.scan(&self.root, recorder)?,
            ssh_keys: self.ssh_keys_through(recorder)?,
            kubeconfig: self.kubeconfig_through(recorder)?,
        };
        let loaded = match cache.last.take() {
            Some((earlier, loaded)) if earlier.are_the_same_as(&ingredients) => loaded,
            _ => self.load(&ingredients),
        };
        cache.last = Some((ingredients, loaded.clone()));
        Ok(loaded)
    }

    pub fn ssh_keys(&self) -> io::Result<Vec<Text>> {
        self.ssh_keys_through(&mut Recorder::default())
    }

    pub fn ssh_keys_through(&self, recorder: &mut Recorder) -> io::Result<Vec<Text>> {
        let mut all = Vec::new();
        for path in &self.ssh_key_files {
            let cause = match ssh_keys::parse(&lenient(&recorder.read_argument(path)?)) {
                Ok(keys) if keys.is_empty() => "it holds no SSH key".to_owned(),
                Ok(keys) => {
                    all.extend(keys);
                    continue;
                }
                Err(cause) => cause.to_string(),
            };
            return Err(unusable(format!("cannot use {}: {cause}", shown(path))));
        }
        Ok(all)
    }

    pub fn kubeconfig(&self) -> io::Result<Option<Vec<u8>>> {
        self.kubeconfig_through(&mut Recorder::default())
    }

    pub fn kubeconfig_through(&self, recorder: &mut Recorder) -> io::Result<Option<Vec<u8>>> {
        let Some(path) = &self.node_kubeconfig else { return Ok(None) };
        let bytes = recorder.read_argument(path)?;
        if bytes.trim_ascii().is_empty() {
            return Err(unusable(format!("{} is empty", shown(path))));
        }
        Ok(Some(bytes))
    }

    fn load(&self, ingredients: &Ingredients) -> Loaded {
        let set = ManifestSet::new(ingredients.files.clone(), &ingredients.ssh_keys);
        let additions = set.additions(ingredients.kubeconfig.clone());
        let (mut pools, mut diagnostics) = (BTreeMap::new(), set.diagnostics.clone());
        let mut with_invalid_source = Vec::new();
        for name in set.pool_names() {
            let Some(outcome) = set.render(name) else { continue };
            pools.insert(name.to_owned(), outcome.input(additions.clone()));
            if outcome.has_invalid_source {
                with_invalid_source.push(name);
            }
            diagnostics.extend(outcome.diagnostics);
        }
        diagnostics.extend(set.located_hosts().flat_map(|host| host.diagnostics.clone()));
        let diagnostics = in_reading_order(diagnostics);
        if let Some(error) = set.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
            return Loaded::broken(&error.one_line(), diagnostics);
        }
        let stops_the_start = with_invalid_source.iter().any(|pool| matches!(*pool, "master" | "worker" | "arbiter"))
            || (!with_invalid_source.is_empty() && pools.values().all(Result::is_err));

        let mut problems = Vec::new();
        if pools.is_empty() {
            problems.push(Problem::blocking("directory", format!("{} defines no pool", shown(&self.root))));
        }
        let mut inputs = Inputs { hosts: set.hosts.clone(), keep_last_good: true, ..Inputs::of_pools(pools) };
        if let Some(name) = &self.provisioning {
            let found = set.provisioning(name);
            if !found.is_some_and(|found| found.value.is_usable()) {
                let fault = match found.and_then(|found| found.diagnostics.first()).map(Diagnostic::one_line) {
                    Some(finding) => format!("is invalid: {finding}"),
                    None => "is not in the directory".into(),
                };
                problems.push(Problem::blocking("Provisioning", format!("Provisioning {name} {fault}")));
            }
            inputs.provisioning = found.map(|found| found.value.clone());
        }
        Loaded { state: SourceState { inputs: Some(inputs), problems }, diagnostics, stops_the_start }
    }
}

impl Ingredients {
    fn are_the_same_as(&self, other: &Self) -> bool {
        self.files.iter().map(Arc::as_ptr).eq(other.files.iter().map(Arc::as_ptr))
            && self.ssh_keys == other.ssh_keys
            && self.kubeconfig == other.kubeconfig
    }
}

fn unusable(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}
