//! Differences between configs: what changed, whom it reaches, and how to show it without secrets.

mod class;
mod compare;
pub mod fleets;
mod policy;
mod provenance;
pub mod redact;
mod report;
mod rule;
mod side;

pub use class::{Change, classify, first_boot_changes, host_changes, install_time_changes};
pub use compare::{Difference, canonical, compare, discarded, overridden};
pub use policy::Policy;
pub use provenance::{Provenance, Winner};
pub use report::{Report, Row};
pub use rule::{Class, Rule};
pub use side::{Side, SideError};
