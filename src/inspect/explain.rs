//! What one node would get, from where, and in which specs.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use serde::Serialize;

use super::subject::Subject;
use crate::document::{Findings, json};
use crate::ignition::{Spec, TranslateOptions};
use crate::inspect::diff::{Provenance, Winner};
use crate::pointer::edit::{self, Flattened, Pointer};
use crate::refusal::{Reason, Refusal};
use crate::render::{Encoding, NodeConfig, unmatched_hosts};
use crate::resource::{HostConfig, HostId, MachineConfig};

pub struct Question<'a> {
    pub pool: &'a str,
    pub hosts: Vec<HostId>,
    pub address: Option<IpAddr>,
    pub pointer: Option<&'a Pointer>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// The machine's name in a fleet's inventory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub pool: String,
    /// The rendered MachineConfig's name.
    pub config: Option<String>,
    pub why: Option<&'static str>,
    pub layered_image: Option<String>,
    pub sources: Vec<String>,
    pub host_configs: Vec<String>,
    /// What every request gets, if nothing can be served.
    pub refusal: Option<Refused>,
    pub specs: Vec<Servability>,
    pub entries: Vec<Winner>,
    /// The pointer's customisations that the served config beats.
    pub overridden_in_pointer: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Refused {
    pub status: u16,
    pub reason: Reason,
    pub detail: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Servability {
    pub spec: Spec,
    pub servable: bool,
    pub blocked_by: Option<String>,
}

pub fn explain(subject: &Subject, question: &Question<'_>) -> Explanation {
    let mut explanation = Explanation {
        pool: question.pool.into(),
        sources: subject.sources.iter().map(|source| source.name.clone()).collect(),
        warnings: subject.warnings.clone(),
        ..Explanation::default()
    };
    if let Err(Refusal { reason, detail }) = explanation.fill(subject, question) {
        explanation.refusal = Some(Refused { status: reason.code(), reason, detail: detail.to_string() });
    }
    explanation
}

impl Explanation {
    fn fill(&mut self, subject: &Subject, question: &Question<'_>) -> Result<(), Refusal> {
        let input = subject.input.as_ref().map_err(Refusal::clone)?;
        self.config = Some(input.name.clone());
        self.why = Some(input.why);
        self.layered_image.clone_from(&input.layered_image);
        let node = NodeConfig::build_for(input, Spec::served())?;
        let overlays = subject.hosts.matching(question.pool, &question.hosts, question.address);
        self.host_configs = overlays.iter().map(|overlay| overlay.name.to_string()).collect();
        self.warnings.extend(unmatched_hosts(&question.hosts, &overlays));
        node.check_overlays(&overlays)?;
        for &spec in Spec::served() {
            let refusal = node.body(Some(spec), &overlays, Encoding::Plain).err();
            let blocked_by = refusal.map(|refusal| node.obstacle(spec).unwrap_or_else(|| refusal.detail.to_string()));
            self.specs.push(Servability { spec, servable: blocked_by.is_none(), blocked_by });
        }

        let served = node.model(Some(Spec::NEWEST), &overlays)?;
        let flattened = self.flattened(question, served);
        let rendered = MachineConfig::read(&json::parse(&input.machine_config).unwrap_or_default()).0;
        let winners = |sources: &[MachineConfig]| provenance(flattened.as_ref(), sources, &node, &overlays).winners();
        // The rendered config says what there is. Its sources, which may have changed since, only say whence.
        let traced = winners(&subject.sources).into_iter().map(|winner| ((winner.kind, winner.name.clone()), winner));
        let mut traced: HashMap<_, _> = traced.collect();
        let present = winners(std::slice::from_ref(&rendered)).into_iter();
        self.entries =
            present.map(|winner| traced.remove(&(winner.kind, winner.name.clone())).unwrap_or(winner)).collect();
        Ok(())
    }

    pub(super) fn flattened(&mut self, question: &Question<'_>, served: crate::ignition::Config) -> Option<Flattened> {
        let (pointer, options) = (question.pointer?, TranslateOptions::default());
        let entry = pointer.server_entry(&BTreeSet::from([question.pool.into()]));
        if let Some(asked) = entry.and_then(|entry| entry.named_pool()).filter(|asked| *asked != question.pool) {
            self.warnings.push(format!("the pointer asks for pool {asked}"));
        }
        let served = served.into_v3(&options, &mut Findings::default())?;
        let flattened = match edit::flatten(pointer, entry.as_ref(), served, &options) {
            Ok(flattened) => flattened,
            Err(error) => {
                self.warnings.push(format!("the pointer is left out: {error}"));
                return None;
            }
        };
        self.overridden_in_pointer = flattened.overridden.iter().map(ToString::to_string).collect();
        self.warnings.extend(flattened.warnings.iter().cloned());
        self.warnings.extend(flattened.spoilt.0.iter().map(|fault| format!("once merged with the pointer, {fault}")));
        Some(flattened)
    }
}

fn provenance(
    pointer: Option<&Flattened>,
    sources: &[MachineConfig],
    node: &NodeConfig,
    overlays: &[&HostConfig],
) -> Provenance {
    let mut provenance = Provenance::default();
    if let Some(pointer) = pointer {
        provenance.add("the pointer", &pointer.beneath);
    }
    for source in sources {
        if let Some(config) = &source.ignition {
            provenance.add(&source.name, config);
        }
        provenance.add_kernel_arguments(&source.name, &source.settings.kernel_arguments);
    }
    for path in node.added_paths() {
        provenance.add_file("the server", path);
    }
    for host in overlays {
        if let Ok(overlay) = &host.overlay {
            provenance.add(&format!("HostConfig {}", host.name), overlay);
        }
    }
    for config in pointer.iter().flat_map(|pointer| &pointer.above) {
        provenance.add("the pointer", config);
    }
    provenance
}
