//! Differences between configs: what changed, whom it reaches, and how to show it without secrets.

mod class;
mod compare;
mod provenance;
pub mod redact;

pub use class::{Change, Class, Policy, classify, host_changes, install_time_changes};
pub use compare::{Difference, discarded, overridden};
pub use provenance::{Provenance, Winner};
