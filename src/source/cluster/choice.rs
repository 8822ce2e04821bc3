//! Which rendered config and image each pool gives new nodes. Only those configs are ever fetched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::layering::{self, OsBuild, OsConfig, Registry};
use super::{optional, required};
use crate::document::text::printable;
use crate::document::{Text, json};
use crate::k8s::{ApiError, Cause, Cluster, Watched, Watches, kind};
use crate::refusal::{Reason, Refusal};
use crate::render::{Additions, PoolInput};
use crate::resource::{Pool, resource_version};
use crate::telemetry::Problem;

/// How soon a failed fetch is tried again, and the registry's hosts are looked at.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default, PartialEq)]
pub struct Choices {
    /// Absent until every kind has answered.
    pub pools: Option<BTreeMap<String, Result<Choice, Refusal>>>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, PartialEq)]
pub struct Choice {
    pub name: String,
    pub why: &'static str,
    pub machine_config: Text,
    pub layered_image: Option<String>,
}

impl Choice {
    /// `machine_config` is the one that the pool names for new nodes, if it exists.
    pub fn new(pool: &Pool, machine_config: Option<Text>) -> Result<Self, Refusal> {
        let (configuration, why) = pool.for_new_nodes();
        let (pool, name) = (printable(&pool.name), printable(&configuration.name));
        match machine_config {
            Some(machine_config) => Ok(Self { name, why, machine_config, layered_image: None }),
            None if name.is_empty() => Err(Reason::PoolNotRendered
                .because(format!("pool {pool} has no rendered config yet; look at the pool's conditions"))),
            None => Err(Reason::RenderedConfigMissing
                .because(format!("pool {pool} names MachineConfig {name}, which does not exist; restore it"))),
        }
    }

    pub fn with(self, additions: Arc<Additions>) -> PoolInput {
        let Self { name, why, machine_config, layered_image } = self;
        PoolInput { name, why, machine_config, layered_image, additions }
    }
}

pub struct Chooser {
    cluster: Cluster,
    changes: watch::Receiver<()>,
    pools: Watched<Pool>,
    versions: Watched<String>,
    os_configs: Watched<OsConfig>,
    os_builds: Watched<OsBuild>,
    registry: Registry,
    /// By name: the resource version and the JSON, or nothing for one that does not exist.
    fetched: BTreeMap<String, Option<(String, Text)>>,
}

impl Chooser {
    pub fn new(cluster: Cluster, watches: &mut Watches) -> Self {
        Self {
            changes: watches.changes.subscribe(),
            pools: watches.add(kind::POOLS, None, |object| Pool::read(object).0),
            versions: watches.add(kind::MACHINE_CONFIGS, None, resource_version),
            os_configs: watches.add(kind::OS_CONFIGS, None, OsConfig::read),
            os_builds: watches.add(kind::OS_BUILDS, None, OsBuild::read),
            registry: Registry::default(),
            fetched: BTreeMap::new(),
            cluster,
        }
    }

    pub async fn run(mut self, chosen: watch::Sender<Choices>) {
        loop {
            let mut problems: Vec<_> = self.problems().into_iter().flatten().collect();
            let previous = chosen.borrow().pools.clone().unwrap_or_default();
            let pools = if self.is_synced() { Some(self.choose(&previous, &mut problems).await) } else { None };
            let choices = Choices { pools, problems };
            if *chosen.borrow() != choices {
                chosen.send_replace(choices);
            }
            _ = tokio::time::timeout(RECHECK, self.changes.changed()).await;
        }
    }

    fn problems(&self) -> [Option<Problem>; 4] {
        [
            required(&kind::POOLS, &self.pools.borrow()),
            required(&kind::MACHINE_CONFIGS, &self.versions.borrow()),
            optional(&kind::OS_CONFIGS, &self.os_configs.borrow()),
            optional(&kind::OS_BUILDS, &self.os_builds.borrow()),
        ]
    }

    fn is_synced(&self) -> bool {
        let layering_known = self.os_configs.borrow().has_answered() && self.os_builds.borrow().has_answered();
        self.pools.borrow().listed && self.versions.borrow().listed && layering_known
    }

    async fn choose(
        &mut self,
        previous: &BTreeMap<String, Result<Choice, Refusal>>,
        problems: &mut Vec<Problem>,
    ) -> BTreeMap<String, Result<Choice, Refusal>> {
        let pools: Vec<_> = self.pools.borrow().objects.values().cloned().collect();
        self.fetched.retain(|name, _| pools.iter().any(|pool| pool.for_new_nodes().0.name == *name));
        let (mut choices, mut failed) = (BTreeMap::new(), None);
        for pool in &pools {
            let choice = match self.fetch(&pool.for_new_nodes().0.name, &mut failed).await {
                Ok(machine_config) => match Choice::new(pool, machine_config) {
                    Ok(choice) => Ok(Choice { layered_image: self.image(pool, problems).await, ..choice }),
                    refused => refused,
                },
                Err(failure) => {
                    let good = previous.get(&pool.name).and_then(|choice| choice.clone().ok());
                    good.ok_or_else(|| Reason::RenderedConfigMissing.because(failure.message))
                }
            };
            choices.insert(pool.name.clone(), choice);
        }
        let impact = if choices.values().any(Result::is_ok) { Problem::stale } else { Problem::blocking };
        problems.extend(failed.map(|failure| impact("MachineConfig", failure.message)));
        choices
    }

    /// After one failure the round makes no more calls, since each could take as long.
    async fn fetch(&mut self, name: &str, failed: &mut Option<ApiError>) -> Result<Option<Text>, ApiError> {
        let watched = self.versions.borrow().objects.get(name).map(|version| version.to_string());
        let known = self.fetched.get(name).map(|known| known.as_ref().map(|(version, _)| version));
        if known != Some(watched.as_ref()) {
            failed.clone().map_or(Ok(()), Err)?;
            let fetched = self.cluster.get_text(&kind::MACHINE_CONFIGS, name).await;
            let text = fetched.map_err(|failure| failed.insert(failure).clone())?;
            let version =
                |text: &str| json::parse(text).map_or(watched.unwrap_or_default(), |root| resource_version(&root));
            self.fetched.insert(name.into(), text.map(|text| (version(&text), text.into())));
        }
        Ok(self.fetched.get(name).and_then(|found| Some(found.as_ref()?.1.clone())))
    }

    async fn image(&mut self, pool: &Pool, problems: &mut Vec<Problem>) -> Option<String> {
        let image = {
            let (configs, builds) = (self.os_configs.borrow(), self.os_builds.borrow());
            layering::built_image(
                pool,
                configs.objects.values().map(Arc::as_ref),
                builds.objects.values().map(Arc::as_ref),
            )?
        };
        match self.registry.is_external(&self.cluster, &image).await {
            Ok(external) => external.then_some(image),
            Err(failure) => {
                let impact = if failure.cause == Cause::Other { Problem::stale } else { Problem::optional };
                let problem = impact("registry", format!("layered images are not served: {failure}"));
                problems.extend((!problems.contains(&problem)).then_some(problem));
                None
            }
        }
    }
}
