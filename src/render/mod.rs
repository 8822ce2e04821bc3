//! From MachineConfigs to the bytes that a node receives. Nothing here does I/O.

mod added;
mod block;
mod body;
mod client;
mod hosts;
mod inputs;
mod layered;
pub mod merged;
mod node_config;
mod overlay;
mod reach;
mod shared;

pub use added::{ADDED_PATHS, kubeconfig};
pub use body::{Body, Encoding};
pub use client::{Effort, NoBody, Pace};
pub use hosts::{HostIndex, unmatched_hosts};
pub use inputs::{Additions, PoolInput};
pub use layered::{ConfigDigest, LayeredConfig, SharedLayers};
pub use node_config::NodeConfig;
pub use overlay::forget_replaced_contents;
