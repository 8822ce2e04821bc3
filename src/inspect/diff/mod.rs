//! Differences between configs: what changed, what that does to a node, and whom it reaches.

mod change_list;
mod class;
pub mod fleets;
mod images;
mod policy;
mod provenance;
mod rule;
mod side;

pub use change_list::{ChangeList, Row};
pub use class::{Change, classify, first_boot_changes, host_changes, install_time_changes};
pub use policy::Policy;
pub use provenance::{Provenance, Winner};
pub use rule::{Class, Rule};
pub use side::{Side, SideError};
