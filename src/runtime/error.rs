//! Why a long-running command does not start.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {place}: {cause}")]
    Listen { place: String, cause: io::Error },
    #[error("--bind-interface: there is no interface named {}", .0.escape_debug())]
    NoInterface(String),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot set up the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    /// A task of the command's own could not begin.
    #[error(transparent)]
    Task(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    File(#[from] UnusableFile),
}

/// A certificate, profile or key file cannot be used. The message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnusableFile(String);

impl UnusableFile {
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}
