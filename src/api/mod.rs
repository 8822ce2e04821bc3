//! The library's public surface. It is opaque, so that the models behind it can follow Ignition.

mod config;
mod manifests;
pub(crate) mod rendered_tree;

use std::fmt;

pub use config::Config;
pub use manifests::Manifests;

use crate::butane::NoFiles;
use crate::document::{Code, Diagnostic, Severity};
use crate::manifest::check_alone;

/// Why input was refused. `Display` prints every finding the way a compiler would.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Vec<Diagnostic>);

/// Every finding in one file, which holds an Ignition or Butane config, or manifests.
///
/// A `name` that ends in `.ign`, or in `.json` for an Ignition config, must be strict UTF-8 JSON, as a node demands.
///
/// ```
/// let config = br#"{"ignition": {"version": "3.4.0"}, "storage": {"files": [{"path": "etc/motd"}]}}"#;
/// let findings = machine_config_server::validate("motd.ign", config);
/// assert_eq!(findings[0].severity, machine_config_server::Severity::Error);
/// assert_eq!((findings[0].line, findings[0].column), (1, 67));
/// ```
pub fn validate(name: &str, bytes: &[u8]) -> Vec<Diagnostic> {
    check_alone(name, bytes, None, &mut NoFiles)
}

impl Error {
    /// At least one error, and the warnings that were found in the same pass.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    fn about(name: &str, code: Code, message: impl Into<String>) -> Self {
        Self(vec![Diagnostic::of_file(Severity::Error, name, message).with_code(code)])
    }

    /// Gives the findings back if they are only warnings.
    fn unless_clean(diagnostics: Vec<Diagnostic>) -> Result<Vec<Diagnostic>, Self> {
        if diagnostics.iter().any(Diagnostic::is_error) { Err(Self(diagnostics)) } else { Ok(diagnostics) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Error {}
