//! Certificate authorities and configs that a config carries in `data:` URLs.

use super::Linter;
use super::contents::{BASE64_HINT, lacks_base64_marker};
use crate::document::text::lenient;
use crate::document::{At, Code, Findings, Source, json};
use crate::ignition::content::{Inflater, pem_blocks};
use crate::ignition::v3::{Resource, Security};
use crate::ignition::{Config, each, read_strictly, v2, v3};

const MAX_DEPTH: usize = 8;
pub const MERGED_BUTANE_HINT: &str =
    "in a fleet, list the Butane file under the pool's `configs`, which merges it; elsewhere, `translate` it first";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Major {
    Two,
    Three,
}

#[derive(Debug, thiserror::Error)]
enum CaFault {
    #[error("it holds no PEM block")]
    NoBlock,
    #[error("a PEM block is damaged")]
    Damaged,
    #[error("a PEM block is not a certificate")]
    NotCertificate,
    #[error("something follows the last END line, if only a blank line")]
    Trailing,
}

impl Linter<'_> {
    pub(super) fn references_of_spec3(&mut self, config: &v3::Config, findings: &mut Findings) {
        let v3::Ignition { config: references, security, .. } = &config.ignition;
        self.configs(("merge", &references.merge), &references.replace, Major::Three, findings);
        self.authorities(security, Major::Three, findings);
    }

    pub(super) fn references_of_spec2(&mut self, config: &v2::Config, findings: &mut Findings) {
        let references = &config.ignition.config;
        self.configs(("append", &references.append), &references.replace, Major::Two, findings);
        self.authorities(&config.ignition.security, Major::Two, findings);
    }

    fn configs(
        &mut self,
        (key, list): (&'static str, &[Resource]),
        replace: &Resource,
        major: Major,
        findings: &mut Findings,
    ) {
        let ignition = At::Root.key("ignition");
        let at = ignition.key("config");
        for (reference, at) in each(list, &at.key(key)) {
            self.embedded(reference, major, &at.key("source"), findings);
        }
        self.embedded(replace, major, &at.key("replace").key("source"), findings);
    }

    fn authorities(&mut self, security: &Security, major: Major, findings: &mut Findings) {
        let ignition = At::Root.key("ignition");
        let section = ignition.key("security");
        let tls = section.key("tls");
        for (authority, at) in each(&security.tls.certificate_authorities, &tls.key("certificateAuthorities")) {
            if !is_embedded(authority) {
                continue;
            }
            let cause = match self.inflater.open(authority).map(|bytes| check_bundle(&bytes, major)) {
                Ok(Ok(())) => continue,
                Ok(Err(fault)) => fault.to_string(),
                Err(error) => error.to_string(),
            };
            let hint = match lacks_base64_marker(authority) {
                true => BASE64_HINT,
                false => "give the certificate as PEM text, from its BEGIN line to its END line and one line break",
            };
            findings
                .error(&at.key("source"), format!("Ignition cannot decode this CA certificate: {cause}"))
                .code(Code::InvalidCa)
                .hint(hint);
        }
    }

    fn embedded(&mut self, reference: &Resource, major: Major, at: &At<'_>, findings: &mut Findings) {
        if !is_embedded(reference) {
            if reference.source.as_deref().is_some_and(|url| url.ends_with(".bu")) {
                let message = "this names a Butane file, and Ignition reads only its own JSON";
                findings.warn(at, message).code(Code::EmbeddedConfig).hint(MERGED_BUTANE_HINT);
            }
            return;
        }
        let Some(config) = self.read_embedded(reference, major, at, findings) else { return };
        let (spec, parent) = (config.spec().short(), if major == Major::Two { 2 } else { 3 });
        if config.spec().is_v2() != (major == Major::Two) {
            findings
                .error(at, format!("the embedded config is spec {spec}, which a client of spec {parent} cannot read"))
                .code(Code::EmbeddedConfig)
                .hint(format!("`translate` it to a spec {parent} version, and embed that"));
            return;
        }
        let mut linter = Linter { context: self.context, inflater: self.inflater, depth: self.depth + 1 };
        linter.context.carrier = super::Carrier::Ignition;
        let inner = match &config {
            Config::V2(config) => linter.spec2(config),
            Config::V3(config) => {
                let mut inner = linter.layer(config);
                inner.0.extend(super::Layout::of(config, self.context.os).paths_beneath_files(config, None).0);
                inner
            }
        };
        for finding in inner.0 {
            let message = format!("in the embedded config, {finding}");
            findings.add(finding.severity, at, message).code(finding.code).hint = finding.hint;
        }
    }

    /// Gives the config back if it is valid.
    fn read_embedded(
        &mut self,
        reference: &Resource,
        major: Major,
        at: &At<'_>,
        findings: &mut Findings,
    ) -> Option<Config> {
        let mut refuse = |cause: &str, hint: Option<String>| {
            findings.error(at, format!("the embedded config is invalid: {cause}")).code(Code::EmbeddedConfig).hint =
                hint;
            None
        };
        if self.depth == MAX_DEPTH {
            return refuse(&format!("nesting is past the limit of {MAX_DEPTH} configs"), None);
        }
        if lacks_base64_marker(reference) {
            return refuse("it is base64, but the URL does not say so", Some(BASE64_HINT.into()));
        }
        let bytes = match self.inflater.open(reference) {
            Ok(bytes) => bytes,
            Err(error) => return refuse(&error.to_string(), None),
        };
        if bytes.is_empty() {
            findings
                .warn(at, "the embedded config is empty, which makes Ignition discard the whole config")
                .code(Code::EmptySource)
                .hint("remove the entry");
            return None;
        }
        let (root, config, inner) = match Source::new("", &bytes).and_then(|source| read_strictly(&source)) {
            Ok(read) => read,
            Err(_) if looks_like_butane(&bytes) => {
                return refuse("it is Butane, and Ignition reads only its own JSON", Some(MERGED_BUTANE_HINT.into()));
            }
            Err(fault) => return refuse(&format!("{} (its line {})", fault.message, fault.line), fault.hint),
        };
        // Clients of spec 2 still read spec 1.
        if major == Major::Two && root.get("ignitionVersion").is_some() {
            return None;
        }
        if inner.has_errors() {
            return refuse(&inner.summary(), inner.errors().next().and_then(|first| first.hint.clone()));
        }
        for finding in inner.0 {
            let message = format!("in the embedded config, {finding}");
            findings.warn(at, message).code(finding.code).hint = finding.hint;
        }
        config
    }
}

/// The valid configs that `config` merges from `data:` URLs.
pub(super) fn embedded_configs(config: &v3::Config) -> Vec<v3::Config> {
    let (mut configs, mut inflater) = (Vec::new(), Inflater::default());
    for reference in config.ignition.config.merge.iter().filter(|reference| is_embedded(reference)) {
        if let Ok(bytes) = inflater.open(reference)
            && let Ok(root) = json::parse(&String::from_utf8_lossy(&bytes))
            && let (Some(Config::V3(child)), _) = Config::read(&root)
        {
            configs.push(child);
        }
    }
    configs
}

fn looks_like_butane(bytes: &[u8]) -> bool {
    lenient(bytes).lines().any(|line| line.starts_with("variant:"))
}

fn is_embedded(resource: &Resource) -> bool {
    resource.source.as_deref().is_some_and(|source| source.starts_with("data:"))
}

/// Follows Ignition: spec 2 clients read the first block, and later ones read to the last byte.
fn check_bundle(bytes: &[u8], major: Major) -> Result<(), CaFault> {
    if bytes.is_empty() && major == Major::Three {
        return Ok(());
    }
    let text = String::from_utf8_lossy(bytes);
    let blocks = pem_blocks(&text);
    let end = blocks.last().ok_or(CaFault::NoBlock)?.end;
    for block in blocks {
        let is_last = block.end == end;
        let parsed = match pem::parse(&text[block]) {
            Ok(parsed) => parsed,
            Err(_) if is_last => return Err(CaFault::Damaged),
            // Go's reader skips a damaged block if a good one follows.
            Err(_) => continue,
        };
        if !x509_parser::parse_x509_certificate(parsed.contents()).is_ok_and(|(rest, _)| rest.is_empty()) {
            return Err(CaFault::NotCertificate);
        }
        if major == Major::Two {
            return Ok(());
        }
    }
    if end == text.len() && text.trim_end().ends_with("-----") { Ok(()) } else { Err(CaFault::Trailing) }
}
