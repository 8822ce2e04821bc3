//! Work for a request that is too long for an async thread.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::refusal::{Reason, Refusal};
use crate::render::Effort;

/// Each thread that builds costs memory, and a storm of first requests all wait for the same build.
const THREADS_OF_EACH_KIND: usize = 2;

/// The two kinds of work queue apart, so that one host's large overlay never holds up a whole pool.
pub struct Workers {
    for_pools: Arc<Semaphore>,
    for_hosts: Arc<Semaphore>,
}

impl Default for Workers {
    fn default() -> Self {
        let queue = || Arc::new(Semaphore::new(THREADS_OF_EACH_KIND));
        Self { for_pools: queue(), for_hosts: queue() }
    }
}

impl Workers {
    pub async fn run<T: Send + 'static>(
        &self,
        effort: Effort,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let queue = match effort {
            Effort::FirstOfPool => &self.for_pools,
            Effort::LargeForHost => &self.for_hosts,
        };
        // The turn moves into the thread, so that a client who hangs up does not give it back early.
        let turn = queue.clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        outcome
            .await
            .unwrap_or_else(|_| Err(Reason::InternalError.because("the config could not be built; see the log")))
    }
}
