//! `start`: inputs from a cluster's API and the mounted bootstrap token.

pub mod choice;
mod credentials;
pub mod layering;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use self::choice::{Choices, Chooser};
use self::credentials::TokenDir;
use crate::document::Element;
use crate::k8s::{Cause, Cluster, Kind, Store, Watched, Watches, kind};
use crate::refusal::{Reason, Refusal};
use crate::render::{Additions, HostIndex};
use crate::resource::{ControllerConfig, HostConfig, Provisioning};
use crate::source::{Inputs, SourceState};
use crate::telemetry::Problem;

/// Changes that come in a burst, such as thousands of HostConfigs, share one rebuild.
const PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct ClusterOptions {
    /// The value of `--payload-version`.
    pub payload_version: Option<String>,
    /// The API's address as nodes reach it.
    pub apiserver_url: String,
    pub token_dir: PathBuf,
    pub provisioning: Option<String>,
}

pub fn open(cluster: Cluster, options: ClusterOptions) -> super::Source {
    let (sender, states) = watch::channel(SourceState::default());
    super::Source {
        states,
        follow: Box::new(move || Box::pin(follow(cluster.clone(), options.clone(), sender.clone()))),
    }
}

/// Runs until it is dropped. Nothing here waits for the API, so a token is followed through an outage.
async fn follow(cluster: Cluster, settings: ClusterOptions, states: watch::Sender<SourceState>) {
    let mut watches = Watches::new(&cluster);
    let (chosen, mut choices) = watch::channel(Choices::default());
    let chooser = Chooser::new(cluster, &mut watches);
    let mut token_dir = TokenDir::new(&settings.token_dir);
    let mut assembler = Assembler::new(settings, &mut watches);
    let mut changes = watches.changes.subscribe();
    let assembling = async {
        loop {
            let mut state = assembler.state(&choices.borrow_and_update(), &token_dir);
            if let Some(outage) = watches.outage.borrow().clone() {
                let impact = if state.inputs.is_some() { Problem::stale } else { Problem::blocking };
                state.problems.insert(0, impact("API", outage));
            }
            super::publish(&states, state);
            tokio::time::sleep(PAUSE).await;
            tokio::select! {
                _ = changes.changed() => {}
                _ = choices.changed() => {}
                () = token_dir.changed() => {}
            }
        }
    };
    tokio::join!(chooser.run(chosen), assembling);
}

struct Assembler {
    settings: ClusterOptions,
    controller: Watched<Result<ControllerConfig, String>>,
    api_ca: Watched<Vec<u8>>,
    hosts: Watched<HostConfig>,
    provisioning: Option<Watched<(Provisioning, String)>>,
    index: Arc<HostIndex>,
}

impl Assembler {
    fn new(settings: ClusterOptions, watches: &mut Watches) -> Self {
        let provisioning = |object: &Element| {
            let (network, findings) = Provisioning::read(object);
            (network, findings.summary())
        };
        Self {
            controller: watches.add(
                kind::CONTROLLER_CONFIGS,
                Some(ControllerConfig::NAME),
                ControllerConfig::read_valid,
            ),
            api_ca: watches.add(kind::CONFIG_MAPS, Some(credentials::CONFIG_MAP), credentials::api_ca),
            hosts: watches.add(kind::HOST_CONFIGS, None, |object| HostConfig::read(object).0),
            provisioning: settings
                .provisioning
                .as_deref()
                .map(|name| watches.add(kind::PROVISIONINGS, Some(name), provisioning)),
            index: Arc::default(),
            settings,
        }
    }

    fn state(&mut self, choices: &Choices, token_dir: &TokenDir) -> SourceState {
        let mut problems = choices.problems.clone();
        let additions = self.additions(token_dir, &mut problems);
        let (hosts_answered, hosts_unavailable) = self.index_hosts(&mut problems);
        let provisioning = self.provisioning(&mut problems);
        let (Some(pools), Some(additions), true) = (&choices.pools, additions, hosts_answered) else {
            return SourceState { inputs: None, problems };
        };
        let pools = pools.iter().map(|(name, choice)| {
            (name.clone(), choice.clone().and_then(|choice| Ok(choice.with(additions.clone()?))))
        });
        let inputs = Inputs::of_pools(pools.collect::<BTreeMap<_, _>>());
        SourceState {
            inputs: Some(Inputs { hosts: self.index.clone(), hosts_unavailable, provisioning, ..inputs }),
            problems,
        }
    }

    /// Absent until the kinds that it needs have been listed.
    fn additions(&self, token_dir: &TokenDir, problems: &mut Vec<Problem>) -> Option<Result<Arc<Additions>, Refusal>> {
        let (controller, api_ca) = (self.controller.borrow(), self.api_ca.borrow());
        problems.extend(required(&kind::CONTROLLER_CONFIGS, &controller));
        problems.extend(required(&kind::CONFIG_MAPS, &api_ca));
        if !(controller.listed && api_ca.listed) {
            return None;
        }
        let controller =
            controller.objects.values().next().map_or(Err("does not exist".into()), |read| (**read).clone());
        let controller = controller.map_err(|cause| format!("ControllerConfig {} {cause}", ControllerConfig::NAME));
        let kubeconfig =
            token_dir.kubeconfig(&self.settings.apiserver_url, api_ca.objects.values().next().map(|ca| &ca[..]));
        let mut blocked = |part, reason: Reason, detail: String| {
            problems.push(Problem::blocking(part, &detail));
            reason.because(detail)
        };
        let controller =
            controller.map_err(|detail| blocked("ControllerConfig", Reason::ControllerConfigMissing, detail));
        let kubeconfig = kubeconfig.map_err(|detail| blocked("credentials", Reason::CredentialsMissing, detail));
        Some(controller.and_then(|controller| {
            Ok(Arc::new(Additions { controller, kubeconfig: Some(kubeconfig?), registry_certificates: Vec::new() }))
        }))
    }

    /// Whether the API has answered at all, and why named hosts must wait.
    fn index_hosts(&mut self, problems: &mut Vec<Problem>) -> (bool, Option<Refusal>) {
        let store = self.hosts.borrow_and_update();
        if store.has_changed() {
            self.index = Arc::new(HostIndex::new(store.objects.values().cloned().collect()));
        }
        problems.extend(optional(&kind::HOST_CONFIGS, &store));
        let unavailable = store.failure.as_ref().filter(|failure| match failure.cause {
            Cause::Absent => false,
            cause => cause == Cause::Forbidden || !store.listed,
        });
        let refusal = |failure| format!("a named host waits, since its overlay cannot be added later: {failure}");
        (store.has_answered(), unavailable.map(|failure| Reason::HostConfigsUnavailable.because(refusal(failure))))
    }

    fn provisioning(&self, problems: &mut Vec<Problem>) -> Option<Provisioning> {
        let (store, name) = (self.provisioning.as_ref()?.borrow(), self.settings.provisioning.as_ref()?);
        problems.extend(required(&kind::PROVISIONINGS, &store));
        let found = store.objects.values().next();
        let fault = match found.map(|found| &found.1) {
            None => store.failure.is_none().then(|| "does not exist".into()),
            Some(fault) => (!fault.is_empty()).then(|| format!("is invalid: {fault}")),
        };
        problems.extend(fault.map(|fault| Problem::blocking("Provisioning", format!("Provisioning {name} {fault}"))));
        found.map(|found| found.0.clone())
    }
}

fn required<T>(kind: &Kind, store: &Store<T>) -> Option<Problem> {
    let failure = store.failure.as_ref()?;
    let impact = if store.listed && failure.cause != Cause::Absent { Problem::stale } else { Problem::blocking };
    Some(impact(kind.name, &failure.message))
}

fn optional<T>(kind: &Kind, store: &Store<T>) -> Option<Problem> {
    let failure = store.failure.as_ref()?;
    let impact = if store.listed && failure.cause != Cause::Absent { Problem::stale } else { Problem::optional };
    Some(impact(kind.name, &failure.message))
}
