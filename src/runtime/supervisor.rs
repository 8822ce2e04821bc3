//! The owner of every long-lived task.
//!
//! A task that ends or panics is started again, for as long as the process runs: the last good configs can still be
//! served meanwhile, which they could not if the process ended.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use prometheus::IntCounterVec;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::telemetry::metrics::Registry;
use crate::telemetry::{Problem, Problems};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A restarted task counts as well again once it has run for this long.
const PROBATION: Duration = Duration::from_secs(3);

/// A task that ends with an error gives the cause that `/readyz` shows.
pub type TaskResult = Result<(), Box<dyn Error + Send + Sync>>;

/// What the supervisor tells operators.
pub struct TaskHealth {
    pub problems: Problems,
    restarts: IntCounterVec,
}

impl TaskHealth {
    pub fn new(registry: &Registry) -> prometheus::Result<Arc<Self>> {
        let help = "Long-lived tasks that ended or panicked, and were started again.";
        let restarts = registry.counters("task_restarts_total", &["task"], help)?;
        Ok(Arc::new(Self { problems: Problems::default(), restarts }))
    }
}

pub struct Supervisor {
    /// Once this is cancelled, a task may end for good.
    pub stopping: CancellationToken,
    health: Arc<TaskHealth>,
    tasks: JoinSet<()>,
}

impl Supervisor {
    pub fn new(health: Arc<TaskHealth>) -> Self {
        Self { stopping: CancellationToken::new(), health, tasks: JoinSet::new() }
    }

    /// Runs the future that `start` makes, and a new one whenever that ends.
    pub fn keep_running<F>(&mut self, name: &'static str, start: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        self.tasks.spawn(self.supervised(name, start));
    }

    /// As `keep_running`, for a task that the caller polls because it cannot be sent to another thread.
    pub fn supervised<F, S>(&self, name: &'static str, mut start: S) -> impl Future<Output = ()> + use<F, S>
    where
        S: FnMut() -> F,
        F: Future<Output = TaskResult>,
    {
        let health = self.health.clone();
        let stopping = self.stopping.clone();
        let restarts = health.restarts.with_label_values(&[name]);
        let mut task = start();
        async move {
            let mut pause = FIRST_PAUSE;
            loop {
                let mut running = pin!(AssertUnwindSafe(task).catch_unwind());
                let ending = match timeout(PROBATION, &mut running).await {
                    Ok(ending) => ending,
                    Err(_) => {
                        health.problems.recovered(name);
                        pause = FIRST_PAUSE;
                        running.await
                    }
                };
                if stopping.is_cancelled() {
                    return;
                }
                let what = match ending {
                    Ok(Ok(())) => "ended".to_owned(),
                    Ok(Err(cause)) => format!("failed: {cause}"),
                    Err(_) => "panicked".to_owned(),
                };
                health.problems.report(Problem::blocking(name, format!("the {name} task {what}; it is restarted")));
                restarts.inc();
                if stopping.run_until_cancelled(sleep(pause)).await.is_none() {
                    return;
                }
                pause = LONGEST_PAUSE.min(pause * 2);
                task = start();
            }
        }
    }

    /// Drops every task, and waits until each has cleaned up.
    pub async fn shut_down(mut self) {
        self.stopping.cancel();
        self.tasks.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_fails_or_ends_is_reported_counted_and_restarted() {
        let health = TaskHealth::new(&Registry::new().unwrap()).unwrap();
        let mut supervisor = Supervisor::new(health.clone());
        let (started, mut starts) = mpsc::unbounded_channel();
        let (seen, mut attempt) = (health.clone(), 0);
        supervisor.keep_running("source", move || {
            started.send(seen.problems.list()).unwrap();
            attempt += 1;
            async move {
                match attempt {
                    1 => panic!("on purpose"),
                    2 => Err("no disk".into()),
                    3 => Ok(()),
                    _ => std::future::pending().await,
                }
            }
        });
        assert_eq!(starts.recv().await.unwrap(), []);
        for what in ["panicked", "failed: no disk", "ended"] {
            let expected = Problem::blocking("source", format!("the source task {what}; it is restarted"));
            assert_eq!(starts.recv().await.unwrap(), [expected]);
        }
        while !health.problems.list().is_empty() {
            sleep(FIRST_PAUSE).await;
        }
        assert_eq!(health.restarts.with_label_values(&["source"]).get(), 3);
        supervisor.shut_down().await;
        assert!(starts.recv().await.is_none());
    }
}
