//! The signals that ask the process to stop, or to read its files again.

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::StartError;

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    pub fn listen() -> Result<Self, StartError> {
        let listen = |kind| signal(kind).map_err(StartError::Signals);
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
            hangup: listen(SignalKind::hangup())?,
        })
    }

    /// Waits for SIGTERM or SIGINT. Meanwhile each SIGHUP has the followed files read again.
    pub async fn stop_requested(&mut self) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.interrupt.recv() => return,
                Some(()) = self.hangup.recv() => {
                    tracing::info!("reading every file again, as SIGHUP asks");
                    crate::fs::request_reload();
                }
            }
        }
    }
}
