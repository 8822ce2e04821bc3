//! Serves Ignition configs to machines at first boot, and reads, checks, merges and translates them.
//!
//! [`Config`] is one Ignition config, in any spec from 2.0 to 3.6. [`Manifests`] is a directory of
//! MachineConfigs, merged as OpenShift merges them. [`run`] is the whole command line.
//!
//! ```
//! use machine_config_server::{Config, Spec, TranslateOptions};
//!
//! let text = r#"{"ignition": {"version": "3.4.0"}, "storage": {"files": [{"path": "/etc/motd"}]}}"#;
//! let config = Config::parse("motd.ign", text.as_bytes())?;
//! let older = config.translate(Spec::V3_1, &TranslateOptions::default())?;
//! assert!(older.to_json().contains("3.1.0"));
//! # Ok::<(), machine_config_server::Error>(())
//! ```

mod api;
mod auth;
mod bmc;
mod butane;
mod cli;
mod document;
mod fleet;
mod fs;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod ignition;
mod inspect;
mod k8s;
mod machines;
mod manifest;
mod netboot;
mod operator;
mod pki;
mod pointer;
mod refusal;
mod render;
mod resource;
mod runtime;
mod server;
mod source;
mod telemetry;

pub use api::{Config, Error, Manifests, validate};
pub use cli::run;
pub use document::{Diagnostic, Severity};
pub use ignition::{Spec, TranslateOptions, UnknownSpec};
