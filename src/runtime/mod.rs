//! What every long-running command stands on: its tasks, its signals, its sockets and its admin address.

pub mod admin;
mod error;
pub mod net;
pub mod response;
pub mod routes;
pub mod signals;
pub mod supervisor;

pub use error::{StartError, UnusableFile};
