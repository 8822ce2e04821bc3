//! What one machine of a fleet would get, from which files, and in which specs.

use super::diff::Provenance;
use super::explain::{Explanation, Question, Refused, Servability};
use crate::fleet::{CHECK_IN_UNIT, Fleet, RenderedConfig};
use crate::ignition::{Config, Spec};
use crate::refusal::Refusal;

pub fn explain(fleet: &Fleet, rendered: Result<RenderedConfig<'_>, Refusal>, question: &Question<'_>) -> Explanation {
    let mut explanation = Explanation { pool: question.pool.into(), ..Explanation::default() };
    let rendered = match rendered {
        Ok(rendered) => rendered,
        Err(Refusal { reason, detail }) => {
            explanation.refusal = Some(Refused { status: reason.code(), reason, detail: detail.to_string() });
            return explanation;
        }
    };
    explanation.host = rendered.host.map(|host| host.name.to_string());
    // The name is a digest of the config, which a stand-in would change.
    explanation.config = Some(rendered.config_name().to_string()).filter(|_| !rendered.has_stand_in());
    explanation.why = Some(match rendered.host {
        Some(_) => "the inventory has the machine in this pool",
        None if question.hosts.is_empty() => "the pool was asked for, and it needs no host",
        None => "the inventory lacks the machine, and this is the defaultPool",
    });
    let mut obstacles = rendered.config().obstacles();
    for &spec in Spec::served() {
        let blocked_by = obstacles.remove(&spec);
        explanation.specs.push(Servability { spec, servable: blocked_by.is_none(), blocked_by });
    }

    let pointer = explanation.flattened(question, Config::V3(rendered.config().whole()));
    let mut provenance = Provenance::default();
    if let Some(pointer) = &pointer {
        provenance.add("the pointer", &pointer.beneath);
    }
    for (name, config) in rendered.layers() {
        provenance.add(name, config);
        explanation.sources.push(name.to_string());
    }
    for config in pointer.iter().flat_map(|pointer| &pointer.above) {
        provenance.add("the pointer", config);
    }
    explanation.entries = provenance.winners();
    if fleet.definition.check_in {
        explanation.warnings.push(format!("the server adds {CHECK_IN_UNIT} and its files, which are not listed here"));
    }
    explanation
}
