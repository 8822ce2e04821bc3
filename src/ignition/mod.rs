//! The Ignition config format, spec 2.0 to 3.6: reading, validating, comparing, merging and translating.

pub mod compare;
pub mod content;
pub mod data_url;
mod decode;
pub mod devices;
pub mod lint;
mod merge;
pub mod path;
pub mod redact;
mod schema;
mod spec;
mod translate;
pub mod unit_file;
pub mod url;
pub mod v2;
pub mod v3;
pub mod validate;

pub use decode::decode;
pub use merge::{compression_follows_source, merge};
pub use schema::each;
pub use spec::{Spec, UnknownSpec, version_numbers};
pub use translate::{TranslateOptions, from_v3, inflate_inline_files, translate};

use crate::document::{Diagnostic, Element, Findings, Source};

/// A config in the shape of its major version.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Config {
    V2(v2::Config),
    V3(v3::Config),
}

/// Reads a file as a node does. The error is for text that Ignition cannot parse, and the findings are
/// to be placed in the returned tree. A config comes back only if it is valid.
pub fn read_strictly(source: &Source) -> Result<(Element, Option<Config>, Findings), Box<Diagnostic>> {
    let root = source.strict_json()?;
    let (config, findings) = Config::read(&root);
    Ok((root, config, findings))
}

impl Config {
    /// Decodes and validates. A config comes back only if there is no error.
    pub fn read(root: &Element) -> (Option<Self>, Findings) {
        let decode::Decoded { config, mut findings, .. } = decode(root);
        // A field of the wrong type reads as absent, which is not a second fault.
        let mistyped: std::collections::HashSet<_> =
            findings.errors().map(|finding| finding.path.to_string()).collect();
        let follows = |path: &str| {
            path.match_indices(['.', '['])
                .map(|(end, _)| &path[..end])
                .chain([path])
                .any(|part| mistyped.contains(part))
        };
        let checked = config.iter().flat_map(|config| config.validate().0);
        findings.0.extend(checked.filter(|finding| mistyped.is_empty() || !follows(&finding.path.to_string())));
        (config.filter(|_| !findings.has_errors()), findings)
    }

    pub fn spec(&self) -> Spec {
        match self {
            Self::V2(config) => config.spec(),
            Self::V3(config) => config.spec(),
        }
    }

    pub fn validate(&self) -> Findings {
        match self {
            Self::V2(config) => validate::spec2(config),
            Self::V3(config) => validate::spec3(config),
        }
    }

    /// The config in spec 3: as it is, or lifted to 3.1.
    pub fn into_v3(self, options: &TranslateOptions, findings: &mut Findings) -> Option<v3::Config> {
        let mut own = Findings::default();
        let lifted = if self.spec().is_v2() { translate(self, Spec::V3_1, options, &mut own) } else { self };
        let refused = own.has_errors();
        findings.0.extend(own.0);
        match lifted {
            Self::V3(config) if !refused => Some(config),
            _ => None,
        }
    }
}
