//! Puts the pools' choices together with everything else that the server needs.

use std::sync::Arc;

use super::choice::missing_controller_config;
use super::chooser::Choices;
use super::credentials::TokenDir;
use super::stores::Stores;
use super::{ClusterOptions, problems};
use crate::k8s::{Cause, kind};
use crate::pki::Profile;
use crate::refusal::{Reason, Refusal};
use crate::render::{Additions, HostIndex};
use crate::resource::Provisioning;
use crate::resource::release::Feature;
use crate::source::{Inputs, SourceState};
use crate::telemetry::Problem;

pub struct Assembler {
    options: ClusterOptions,
    stores: Stores,
    hosts: Arc<HostIndex>,
}

impl Assembler {
    pub fn new(options: ClusterOptions, stores: Stores) -> Self {
        Self { options, stores, hosts: Arc::default() }
    }

    pub fn state(&mut self, choices: &Choices, token_dir: &TokenDir) -> SourceState {
        let mut problems = choices.problems.clone();
        let inputs = self.inputs(choices, token_dir, &mut problems);
        SourceState { inputs, problems }
    }

    /// Whether no part of the state is waiting for the API's first answer.
    pub fn is_synced(&self, choices: &Choices) -> bool {
        let provisioning = self.stores.provisioning.as_ref();
        !choices.awaits_a_config
            && self.stores.hosts.borrow().is_settled()
            && provisioning.is_none_or(|store| store.borrow().is_settled())
    }

    fn inputs(&mut self, choices: &Choices, token_dir: &TokenDir, problems: &mut Vec<Problem>) -> Option<Inputs> {
        let additions = self.additions(token_dir, problems);
        let hosts = self.index_hosts(problems);
        let provisioning = self.provisioning(problems);
        // A refusal of the APIServer object is taken at once, since nothing should wait for a repeat of it.
        let profile_has_answered = {
            let store = self.stores.tls_profile.borrow();
            store.listed || store.fault().is_some()
        };
        let tls_profile = self.tls_profile(problems);
        let (choices, mut additions) = (choices.pools.as_ref()?, additions?);
        let hosts_unavailable = match hosts {
            _ if !profile_has_answered => return None,
            Hosts::Pending => return None,
            Hosts::Known => None,
            Hosts::Forbidden(refusal) => Some(refusal),
            Hosts::Failing(refusal) => {
                additions = Err(refusal.clone());
                Some(refusal)
            }
        };
        let pools = choices.iter().map(|(name, choice)| {
            (name.clone(), choice.clone().and_then(|choice| Ok(choice.with(additions.clone()?))))
        });
        let inputs = Inputs::of_pools(pools.collect());
        Some(Inputs { hosts: self.hosts.clone(), hosts_unavailable, provisioning, tls_profile, ..inputs })
    }

    /// Returns nothing until the kinds that it needs have answered.
    fn additions(&self, token_dir: &TokenDir, problems: &mut Vec<Problem>) -> Option<Result<Arc<Additions>, Refusal>> {
        let expects_api_ca = self.stores.release().has(Feature::ApiCaConfigMap);
        let (controller, api_ca) = (self.stores.controller.borrow(), self.stores.api_ca.borrow());
        problems.extend(problems::of_required(&kind::CONTROLLER_CONFIGS, &controller));
        match &api_ca.refusal {
            // Older roles cannot read ConfigMaps, and older releases have none to read.
            Some(_) if !api_ca.listed && !expects_api_ca => {}
            Some(refusal) if !api_ca.listed => {
                let message = format!("nodes get the mounted API CA: {refusal}");
                problems.push(Problem::optional(kind::CONFIG_MAPS.name, message));
            }
            _ => problems.extend(problems::of_awaited(&kind::CONFIG_MAPS, &api_ca)),
        }
        if !controller.listed || !api_ca.is_settled() {
            return None;
        }
        let controller = controller.only().map_or_else(|| Err(missing_controller_config()), |read| read.config.clone());
        if let Err(refusal) = &controller {
            problems.push(Problem::blocking("ControllerConfig", &*refusal.detail));
        }
        let kubeconfig = token_dir.kubeconfig(&self.options.apiserver_url, api_ca.only().map(Vec::as_slice));
        if let Err(refusal) = &kubeconfig {
            problems.push(Problem::blocking("credentials", &*refusal.detail));
        }
        Some(match (controller, kubeconfig) {
            (Ok(controller), Ok(kubeconfig)) => {
                Ok(Arc::new(Additions { controller, kubeconfig: Some(kubeconfig), ..Additions::default() }))
            }
            (Err(refusal), _) | (_, Err(refusal)) => Err(refusal),
        })
    }

    fn index_hosts(&mut self, problems: &mut Vec<Problem>) -> Hosts {
        let store = self.stores.hosts.borrow_and_update();
        if store.has_changed() {
            self.hosts = Arc::new(HostIndex::new(store.objects.values().cloned().collect()));
        }
        problems.extend(problems::of_awaited(&kind::HOST_CONFIGS, &store));
        let wait = |who: &str, failure| {
            Reason::HostConfigsUnavailable
                .because(format!("{who} waits, since its overlay cannot be added later: {failure}"))
        };
        match store.fault() {
            _ if store.is_pending() => Hosts::Pending,
            Some(failure) if !store.is_settled() => Hosts::Failing(wait("every host", failure)),
            Some(refusal) if store.is_refused(Cause::Forbidden) => Hosts::Forbidden(wait("a named host", refusal)),
            _ => Hosts::Known,
        }
    }

    fn provisioning(&self, problems: &mut Vec<Problem>) -> Option<Provisioning> {
        let (store, name) = (self.stores.provisioning.as_ref()?.borrow(), self.options.provisioning.as_ref()?);
        problems.extend(problems::of_required(&kind::PROVISIONINGS, &store));
        let mut block =
            |fault: &str| problems.push(Problem::blocking("Provisioning", format!("Provisioning {name} {fault}")));
        match store.only() {
            None if store.fault().is_none() => block("does not exist"),
            Some(found) if !found.network.is_usable() => block(&format!("is invalid: {}", found.faults)),
            _ => {}
        }
        store.only().map(|found| found.network.clone())
    }

    fn tls_profile(&self, problems: &mut Vec<Problem>) -> Option<Profile> {
        let store = self.stores.tls_profile.borrow();
        problems.extend(problems::of_extra(&kind::API_SERVERS, &store));
        match store.only()? {
            Ok(profile) => Some(profile.clone()),
            Err(cause) => {
                problems
                    .push(Problem::optional(kind::API_SERVERS.name, format!("its TLS profile is ignored: {cause}")));
                None
            }
        }
    }
}

/// What is known of the HostConfigs.
enum Hosts {
    Pending,
    /// They have been listed, or their CRD is not installed.
    Known,
    /// OpenShift's own role cannot list them, so requests that name no host must still be served.
    Forbidden(Refusal),
    /// They have never been listed because of an error, so any peer's address may have an overlay.
    Failing(Refusal),
}
