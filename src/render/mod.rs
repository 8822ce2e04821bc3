//! From MachineConfigs to the bytes that a node receives. Nothing here does I/O.

mod added;
mod body;
mod hosts;
mod inputs;
pub mod merged;
mod node_config;
mod overlay;

pub use added::{ADDED_PATHS, kubeconfig};
pub use body::{Body, Effort, Encoding};
pub use hosts::{HostIndex, unmatched_hosts};
pub use inputs::{Additions, PoolInput};
pub use node_config::NodeConfig;
pub use overlay::forget_replaced_contents;
