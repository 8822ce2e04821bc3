//! A pointer and its pool as one config that needs no server.

use std::collections::BTreeSet;

use super::{Error, Pointer, ServerEntry, flatten};
use crate::document::{Findings, json};
use crate::ignition::{self, Config, Spec, TranslateOptions, v3};
use crate::refusal::Refusal;

/// OpenShift's templates give every pool this unit, through which a node joins its cluster.
const OPENSHIFT_UNIT: &str = "machine-config-daemon-firstboot.service";

pub struct OfflineConfig {
    /// This is compact JSON, with no final newline.
    pub text: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum OfflineError {
    /// [`Error::diagnostics`] places this one in the pointer's file.
    #[error(transparent)]
    Pointer(#[from] Error),
    #[error("{0}")]
    Refused(Refusal),
    #[error("{}", .0.summary())]
    Untranslatable(Findings),
    #[error("the pointer and the pool do not fit together in spec {spec}: {}", .findings.summary())]
    Misfit { spec: Spec, findings: Findings },
}

/// Puts what `served` gives for a spec in the place of the pointer's server entry.
///
/// Without `asked`, the result is in the pointer's spec, or else in the oldest newer one that can hold it.
pub fn offline_config(
    pointer: &Pointer,
    pool: &str,
    asked: Option<Spec>,
    options: &TranslateOptions,
    served: impl Fn(Spec) -> Result<Config, Refusal>,
) -> Result<OfflineConfig, OfflineError> {
    let attempt = |spec| in_spec(pointer, pool, spec, options, served(spec).map_err(OfflineError::Refused)?);
    let first = asked.unwrap_or(pointer.spec().max(Spec::V2_2));
    let failure = match attempt(first) {
        Err(failure) if asked.is_none() => failure,
        outcome => return outcome,
    };
    for &spec in Spec::served().iter().filter(|spec| **spec > first) {
        if let Ok(mut offline) = attempt(spec) {
            offline.warnings.push(format!("the pointer's spec {first} cannot hold the result, so it is in {spec}"));
            return Ok(offline);
        }
    }
    Err(failure)
}

fn in_spec(
    pointer: &Pointer,
    pool: &str,
    spec: Spec,
    options: &TranslateOptions,
    served: Config,
) -> Result<OfflineConfig, OfflineError> {
    let mut findings = Findings::default();
    let served = served.into_v3(options, &mut findings).ok_or(OfflineError::Untranslatable(findings))?;
    let entry = pointer.server_entry(&BTreeSet::from([pool.into()]));
    let mut warnings = entry.map(|entry| replacement_warnings(&entry, pool, &served)).unwrap_or_default();
    let flattened = flatten(pointer, entry.as_ref(), served, options)?;

    let (merged, mut findings) = (Config::V3(flattened.config), Findings::default());
    findings.0.extend(merged.validate().errors().cloned());
    let config = ignition::translate(merged, spec, options, &mut findings);
    if findings.has_errors() {
        return Err(OfflineError::Misfit { spec, findings });
    }
    warnings.extend(flattened.warnings);
    warnings.extend(flattened.overridden.iter().map(|field| format!("the pool overrides the pointer's {field}")));
    Ok(OfflineConfig { text: json::compact(&config), warnings })
}

fn replacement_warnings(entry: &ServerEntry<'_>, pool: &str, served: &v3::Config) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(other) = entry.named_pool().filter(|named| *named != pool) {
        warnings.push(format!("the pointer asks for pool {other}"));
    }
    let is_openshifts = served.systemd.units.iter().any(|unit| &*unit.name == OPENSHIFT_UNIT);
    // A fleet's pool may begin with this very pointer.
    let references = &served.ignition.config;
    let is_kept = references.merge.iter().chain([&references.replace]).any(|kept| kept.source == entry.resource.source);
    if !is_openshifts && !is_kept {
        warnings.push(format!(
            "the pointer's reference to {} is removed, and the local pool {pool} takes its place. The machine gets \
             nothing from that server, so if this is an OpenShift installer's pointer, it will not join its cluster",
            entry.url.redacted()
        ));
    }
    warnings
}
