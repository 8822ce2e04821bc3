//! Logs, metrics and problems.

pub mod logging;
pub mod metrics;
mod problem;

pub use problem::{Impact, Problem, Problems};
