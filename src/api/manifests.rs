//! A directory of manifests.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Config, Error};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Text, json};
use crate::fs::shown;
use crate::ignition::Spec;
use crate::manifest::{ManifestFile, ManifestSet, PoolOutcome, in_reading_order};
use crate::render::NodeConfig;
use crate::render::merged::Rendered;
use crate::source::scan::read_once;

/// MachineConfigs, pools and HostConfigs that belong together.
///
/// ```
/// use machine_config_server::{Manifests, Spec};
///
/// let manifests = Manifests::read("deploy/example")?;
/// assert!(manifests.pools().any(|pool| pool == "worker"));
/// assert!(manifests.check().is_empty());
/// assert_eq!(manifests.node_config("worker", Spec::V3_4)?.spec(), Spec::V3_4);
/// # Ok::<(), machine_config_server::Error>(())
/// ```
pub struct Manifests {
    pub(crate) set: ManifestSet,
    name: String,
}

impl Manifests {
    /// Reads the `.yaml`, `.yml` and `.json` files under a directory. A mistake inside a file is no error
    /// yet: [`check`](Self::check) lists it, and rendering a pool that it affects fails.
    pub fn read(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read_with_keys(directory.as_ref(), &[])
    }

    /// The same for files that are in memory, as names and contents.
    pub fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        Self::parse_with_keys(files, &[])
    }

    /// The declared and the implied pools, by name.
    pub fn pools(&self) -> impl Iterator<Item = &str> {
        self.set.pool_names()
    }

    /// Every finding: in each file, in each pool's merge, and in each HostConfig over its pools.
    pub fn check(&self) -> Vec<Diagnostic> {
        self.set.check_everything()
    }

    /// The pool's rendered MachineConfig, as JSON.
    pub fn machine_config(&self, pool: &str) -> Result<String, Error> {
        Ok(json::compact(&self.rendered(pool)?.0.to_object()))
    }

    /// What a node of the pool receives, with the files that the server adds.
    pub fn node_config(&self, pool: &str, spec: Spec) -> Result<Config, Error> {
        let (outcome, warnings) = self.outcome(pool)?;
        let node = outcome.input(self.set.additions(None)).and_then(|input| NodeConfig::build_for(&input, &[spec]));
        let model = node.and_then(|node| node.model(Some(spec), &[]));
        let name = format!("pool {pool}");
        Ok(Config::unplaced(
            &name,
            model.map_err(|refusal| Error::about(&name, Code::Unrenderable, &*refusal.detail))?,
            warnings,
        ))
    }

    pub(crate) fn read_with_keys(directory: &Path, ssh_keys: &[Text]) -> Result<Self, Error> {
        let name = shown(directory);
        let files = read_once(directory).map_err(|error| Error::about(&name, Code::Unreadable, error.to_string()))?;
        Ok(Self { set: ManifestSet::new(files, ssh_keys), name })
    }

    pub(crate) fn parse_with_keys<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>, ssh_keys: &[Text]) -> Self {
        let files = files.into_iter().map(|(name, bytes)| Arc::new(ManifestFile::read(name, bytes)));
        Self { set: ManifestSet::new(files.collect(), ssh_keys), name: "the manifests".into() }
    }

    /// The one pool asked for, or else all that select something.
    pub(crate) fn chosen_pools<'a>(&'a self, only: Option<&'a str>) -> Vec<&'a str> {
        let has_sources = |pool: &&str| self.set.selects_anything(pool);
        only.map_or_else(|| self.pools().filter(has_sources).collect(), |only| vec![only])
    }

    /// Renders a pool, and gives the warnings that concern it too.
    pub(crate) fn rendered(&self, pool: &str) -> Result<(Rendered, Vec<Diagnostic>), Error> {
        let (outcome, warnings) = self.outcome(pool)?;
        Ok((
            outcome.rendered.map_err(|refusal| Error::about(&self.name, Code::Unrenderable, &*refusal.detail))?,
            warnings,
        ))
    }

    pub(crate) fn outcome(&self, pool: &str) -> Result<(PoolOutcome<'_>, Vec<Diagnostic>), Error> {
        let outcome = self.set.render(pool);
        let own = outcome.iter().flat_map(|outcome| &outcome.diagnostics);
        let mut warnings =
            Error::unless_clean(in_reading_order(self.set.diagnostics.iter().chain(own).cloned().collect()))?;
        let Some(outcome) = outcome else {
            let known = Some(self.pools().collect::<Vec<_>>().join(", ")).filter(|known| !known.is_empty());
            let known =
                known.map_or("no MachineConfig has a role label".into(), |known| format!("the pools are {known}"));
            warnings.extend(
                Error::about(&self.name, Code::UnknownPool, format!("there is no pool {}; {known}", printable(pool))).0,
            );
            return Err(Error(warnings));
        };
        Ok((outcome, warnings))
    }
}

impl fmt::Debug for Manifests {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Manifests").field("pools", &self.pools().collect::<Vec<_>>()).finish_non_exhaustive()
    }
}
