//! Keeps each pool's choice up to date. Only the configs that are served are ever fetched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::{debug, warn};

use super::choice::Choice;
use super::layering::Layering;
use super::problems;
use super::registry::Registry;
use super::stores::Stores;
use crate::document::{Text, json};
use crate::k8s::{ApiError, Cluster, kind};
use crate::refusal::{Reason, Refusal};
use crate::resource::release::{ClusterRelease, Feature};
use crate::resource::{Pool, resource_version};
use crate::telemetry::Problem;

/// How soon a failed fetch is tried again, and the registry's hosts are looked at.
const RECHECK: Duration = Duration::from_secs(1);

type ByPool = BTreeMap<String, Result<Choice, Refusal>>;

#[derive(Default, PartialEq)]
pub struct Choices {
    /// It is absent until every kind has answered.
    pub pools: Option<ByPool>,
    /// Whether a pool is refused only because the API has not yet handed over its config.
    pub awaits_a_config: bool,
    pub problems: Vec<Problem>,
}

/// What outlives one run of the source, so that a restart neither repeats a warning nor drops a layered image.
#[derive(Default)]
pub struct Memory {
    release: Mutex<ClusterRelease>,
    registry: tokio::sync::Mutex<Registry>,
}

impl Memory {
    pub fn note_release(&self, release: &ClusterRelease) {
        let mut noted = self.release.lock();
        if let Some(warning) = &release.warning
            && release.warning != noted.warning
        {
            warn!("{warning}");
        }
        if let Some((found, stated_by)) = release.found
            && release.found != noted.found
        {
            debug!(release = %found, stated_by, "following the rules of this OpenShift release");
        }
        noted.clone_from(release);
    }
}

struct Fetched {
    version: String,
    json: Text,
}

pub struct Chooser {
    cluster: Cluster,
    stores: Stores,
    memory: Arc<Memory>,
    /// The rendered configs by name, with nothing for one that does not exist.
    fetched: BTreeMap<String, Option<Fetched>>,
}

impl Chooser {
    pub fn new(cluster: Cluster, stores: Stores, memory: Arc<Memory>) -> Self {
        Self { cluster, stores, memory, fetched: BTreeMap::new() }
    }

    /// Runs until the watches are gone.
    pub async fn run(mut self, mut changes: watch::Receiver<()>, chosen: watch::Sender<Choices>) {
        loop {
            let mut choices = Choices { problems: self.problems(), ..Choices::default() };
            if self.is_synced() {
                let previous = chosen.borrow().pools.clone().unwrap_or_default();
                self.choose(&previous, &mut choices).await;
            }
            if *chosen.borrow() != choices {
                chosen.send_replace(choices);
            }
            if let Ok(Err(_closed)) = tokio::time::timeout(RECHECK, changes.changed()).await {
                return;
            }
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let stores = &self.stores;
        let mut found = Vec::new();
        found.extend(problems::of_required(&kind::POOLS, &stores.pools.borrow()));
        found.extend(problems::of_required(&kind::MACHINE_CONFIGS, &stores.config_versions.borrow()));
        found.extend(problems::of_extra(&kind::CLUSTER_VERSIONS, &stores.cluster_version.borrow()));
        if stores.release().has(Feature::LayeredFirstBoot) {
            found.extend(problems::of_optional(&kind::OS_CONFIGS, &stores.os_configs.borrow()));
            found.extend(problems::of_optional(&kind::OS_BUILDS, &stores.os_builds.borrow()));
        }
        found
    }

    fn is_synced(&self) -> bool {
        let stores = &self.stores;
        stores.pools.borrow().listed
            && stores.config_versions.borrow().listed
            && stores.controller.borrow().listed
            && !stores.cluster_version.borrow().is_pending()
            && !stores.os_configs.borrow().is_pending()
            && !stores.os_builds.borrow().is_pending()
    }

    async fn choose(&mut self, previous: &ByPool, choices: &mut Choices) {
        let pools: Vec<_> = self.stores.pools.borrow().objects.values().cloned().collect();
        self.fetched.retain(|name, _| pools.iter().any(|pool| pool.for_new_nodes().0.name == *name));
        let layering = self.stores.layering();
        self.memory.note_release(&layering.release);
        let (mut by_pool, mut failed) = (ByPool::new(), None);
        for pool in &pools {
            let earlier = previous.get(&pool.name).and_then(|choice| choice.as_ref().ok());
            let choice = match (self.fetch(&pool.for_new_nodes().0.name, &mut failed).await, earlier) {
                (Ok(machine_config), _) => match Choice::new(pool, machine_config) {
                    Ok(choice) => {
                        let layered_image = self.image(pool, &layering, &mut choices.problems).await;
                        Ok(Choice { layered_image, ..choice })
                    }
                    refused => refused,
                },
                (Err(_), Some(earlier)) => Ok(earlier.clone()),
                (Err(failure), None) => {
                    choices.awaits_a_config = true;
                    Err(Reason::RenderedConfigMissing.because(failure.message))
                }
            };
            if let Ok(choice) = &choice
                && earlier != Some(choice)
            {
                let is_layered = choice.layered_image.is_some();
                debug!(pool = pool.name, config = choice.name, is_layered, why = choice.why, "chose a config");
            }
            by_pool.insert(pool.name.clone(), choice);
        }
        if let Some(failure) = failed {
            let impact = if by_pool.values().any(Result::is_ok) { Problem::stale } else { Problem::blocking };
            choices.problems.push(impact("MachineConfig", failure.message));
        }
        choices.pools = Some(by_pool);
    }

    /// After one failure the round makes no more calls, since each could take as long.
    async fn fetch(&mut self, name: &str, failed: &mut Option<ApiError>) -> Result<Option<Text>, ApiError> {
        let watched = self.stores.config_versions.borrow().objects.get(name).map(|version| version.to_string());
        if let Some(known) = self.fetched.get(name)
            && known.as_ref().map(|known| &known.version) == watched.as_ref()
        {
            return Ok(known.as_ref().map(|known| known.json.clone()));
        }
        if let Some(failure) = failed {
            return Err(failure.clone());
        }
        let text = match self.cluster.get_text(&kind::MACHINE_CONFIGS, name).await {
            Ok(text) => text,
            Err(failure) => return Err(failed.insert(failure).clone()),
        };
        let fetched = text.map(|text| {
            let version = json::parse(&text).map_or(watched.unwrap_or_default(), |root| resource_version(&root));
            debug!(name, version, bytes = text.len(), "fetched a MachineConfig");
            Fetched { version, json: text.into() }
        });
        let json = fetched.as_ref().map(|fetched| fetched.json.clone());
        self.fetched.insert(name.into(), fetched);
        Ok(json)
    }

    async fn image(&self, pool: &Pool, layering: &Layering, problems: &mut Vec<Problem>) -> Option<String> {
        layering.built_image(pool)?;
        let image = match self.stores.hidden_release() {
            Some(failure) => Err((kind::CLUSTER_VERSIONS.name, failure)),
            None => {
                let mut registry = self.memory.registry.lock().await;
                layering.image(pool, &mut registry, &self.cluster).await.map_err(|failure| ("registry", failure))
            }
        };
        image.unwrap_or_else(|(part, failure)| {
            let impact = if failure.cause.is_refusal() { Problem::optional } else { Problem::stale };
            let problem = impact(part, format!("layered images are not served: {failure}"));
            if !problems.contains(&problem) {
                problems.push(problem);
            }
            None
        })
    }
}
