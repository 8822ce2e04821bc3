//! A config in the spec that a client reads, and the choice of that spec.

use super::body::Body;
use crate::document::{At, Findings, json};
use crate::ignition::content::Inflater;
use crate::ignition::{self, Config, Spec, v3};
use crate::refusal::{Reason, Refusal};

/// Work that is too long for an async thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Nobody has asked for this spec and encoding of the pool yet.
    FirstOfPool,
    /// Much of the body is the host's own.
    LargeForHost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Only what takes microseconds is done, and anything else is postponed.
    Quick,
    Patient,
}

/// Why a request has no body.
pub enum NoBody {
    Refused(Refusal),
    Postponed(Effort),
}

/// Why one spec has no body.
pub(super) enum SpecError {
    /// The spec cannot hold the config, though another may.
    Unservable(Findings),
    Other(NoBody),
}

impl From<Findings> for SpecError {
    fn from(findings: Findings) -> Self {
        Self::Unservable(findings)
    }
}

impl From<Refusal> for SpecError {
    fn from(refusal: Refusal) -> Self {
        Self::Other(NoBody::Refused(refusal))
    }
}

impl From<Effort> for SpecError {
    fn from(effort: Effort) -> Self {
        Self::Other(NoBody::Postponed(effort))
    }
}

impl NoBody {
    /// A patient request is never postponed, so this is its refusal.
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal,
            Self::Postponed(_) => Reason::NotSynced.because("the config is still being built"),
        }
    }
}

/// Answers in the spec that was asked for, or else in the oldest from `default` on that can hold the config.
pub(super) fn choose_spec(
    asked: Option<Spec>,
    default: Spec,
    attempt: impl Fn(Spec) -> Result<Body, SpecError>,
) -> Result<(Spec, Body), NoBody> {
    let first = asked.unwrap_or(default);
    let findings = match attempt(first) {
        Ok(body) => return Ok((first, body)),
        Err(SpecError::Other(no_body)) => return Err(no_body),
        Err(SpecError::Unservable(findings)) => findings,
    };
    let (mut oldest, mut next) = (None, None);
    for &spec in Spec::served() {
        let is_wanted = spec > first || (spec < first && asked.is_some() && oldest.is_none());
        if !is_wanted {
            continue;
        }
        match attempt(spec) {
            Err(SpecError::Unservable(_)) => {}
            Err(SpecError::Other(no_body)) => return Err(no_body),
            Ok(body) if asked.is_none() => return Ok((spec, body)),
            Ok(_) if spec < first => oldest = Some(spec),
            Ok(_) => {
                next = Some(spec);
                break;
            }
        }
    }
    let advice = match (oldest, next) {
        (Some(oldest), Some(next)) => {
            format!("The oldest spec that can is {oldest}, and the oldest after {first} is {next}")
        }
        (Some(oldest), None) | (None, Some(oldest)) => format!("The oldest spec that can is {oldest}"),
        (None, None) => "No spec can".into(),
    };
    let detail = format!(
        "spec {first} cannot hold this config: {}. {advice}; use a newer boot image or drop the field",
        findings.summary()
    );
    Err(NoBody::Refused(Reason::SpecTooOld.because(detail)))
}

pub(super) fn not_served(spec: Spec) -> Refusal {
    Reason::UnsupportedSpec.because(format!("spec {spec} is read but not served; ask for 2.2 or later"))
}

/// Reads a plain body back.
pub(super) fn model_of(body: &Body) -> Result<Config, Refusal> {
    let text = body.to_vec();
    let root = json::parse(&String::from_utf8_lossy(&text));
    let decoded = ignition::decode(&root.map_err(|error| Reason::InvalidConfig.because(error.message))?);
    decoded.config.ok_or_else(|| Reason::InvalidConfig.because(decoded.findings.summary()))
}

pub(super) fn for_client(config: v3::Config, spec: Spec) -> Result<Config, Findings> {
    let translated = for_client_unchecked(config, spec)?;
    // Values that the spec lacks, such as a URL scheme or a format, show up only here.
    let errors = Findings(translated.validate().errors().cloned().collect());
    if errors.has_errors() { Err(errors) } else { Ok(translated) }
}

/// As `for_client`, for a part of a config that is known to be valid in `spec` as a whole.
pub(super) fn for_client_unchecked(mut config: v3::Config, spec: Spec) -> Result<Config, Findings> {
    let mut findings = Findings::default();
    if spec == Spec::V3_0 {
        ignition::inflate_inline_files(&mut config, &mut findings);
    }
    let translated = ignition::from_v3(config, spec, &mut findings);
    if findings.has_errors() { Err(findings) } else { Ok(translated) }
}

/// Tells which specs can hold a config, without building it in any.
pub(super) struct SpecCheck {
    /// The config without its gzipped contents, which old specs would expand and encode.
    pub config: v3::Config,
    /// What goes wrong in expanding those contents.
    expanding: Findings,
}

impl SpecCheck {
    pub fn new(mut config: v3::Config) -> Self {
        let (mut inflater, mut expanding) = (Inflater::default(), Findings::default());
        let mut strip = |resource: &mut v3::Resource, at: &At<'_>| {
            if resource.is_gzip() && resource.is_inline() {
                if let Err(error) = inflater.open(resource) {
                    expanding.error(&at.key("source"), error.to_string());
                }
                *resource = v3::Resource::from_source("data:,");
            }
        };
        let storage = At::Root.key("storage");
        let files = storage.key("files");
        for (index, v3::File { path, contents, append, .. }) in config.storage.files.iter_mut().enumerate() {
            let at = files.item(index, Some(path));
            strip(contents, &at.key("contents"));
            for (index, appended) in append.0.iter_mut().enumerate() {
                strip(appended, &at.key("append").item(index, None));
            }
        }
        Self { config, expanding }
    }

    pub fn check(&self, spec: Spec) -> Result<(), Findings> {
        if spec <= Spec::V3_0 && self.expanding.has_errors() {
            return Err(self.expanding.clone());
        }
        let findings = for_client(self.config.clone(), spec).err();
        findings.map_or(Ok(()), |findings| Err(Findings(findings.errors().cloned().collect())))
    }
}

/// Whether serialising these for one request in `spec` would hold up an async thread.
pub(super) fn is_large<'a>(configs: impl IntoIterator<Item = &'a v3::Config>, spec: Spec) -> bool {
    const LARGE_BYTES: usize = 128 << 10;
    /// An entry costs as much as this many bytes of contents.
    const ENTRY_BYTES: usize = 512;
    let of_resource = |resource: &v3::Resource| match resource.source.as_deref() {
        Some(_) if spec <= Spec::V3_0 && resource.is_gzip() => LARGE_BYTES,
        source => source.map_or(0, str::len),
    };
    let of_text = |text: &Option<crate::document::Text>| text.as_deref().map_or(0, str::len);
    let mut total = 0;
    for config in configs {
        let v3::Storage { files, directories, links, .. } = &config.storage;
        total += ENTRY_BYTES * (1 + files.len() + directories.len() + links.len() + config.systemd.units.len());
        if total >= LARGE_BYTES {
            return true;
        }
        let resources = files.iter().flat_map(|file| [&file.contents].into_iter().chain(file.append.iter()));
        total += resources.chain(&config.ignition.config.merge).map(of_resource).sum::<usize>();
        for unit in &config.systemd.units {
            total +=
                of_text(&unit.contents) + unit.dropins.iter().map(|dropin| of_text(&dropin.contents)).sum::<usize>();
        }
    }
    total >= LARGE_BYTES
}
