//! The operator's program that drains a machine before its turn in a rollout, and checks it afterwards.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::time::timeout;

use crate::document::text::{lenient, printable};
use crate::machines::{Action, Machine, Task};

const KEPT_BYTES: usize = 16 << 10;
/// A process that the hook has left behind may hold its stderr open.
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Hook {
    pub program: PathBuf,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Before,
    After,
}

/// Unless the hook has ended by itself, dropping this ends it and all that it started.
struct ProcessGroup(Option<Pid>);

impl Hook {
    /// The error says how the hook ended, with the last line of its stderr as `hide` leaves it.
    pub(super) async fn run(
        &self,
        phase: Phase,
        task: &Task,
        machine: &Machine,
        hide: impl Fn(&str) -> String,
    ) -> Result<(), String> {
        let phase = match phase {
            Phase::Before => "before",
            Phase::After => "after",
        };
        let mut command = Command::new(&self.program);
        command.args([phase, &machine.name]).envs(environment(task, machine));
        let mut stderr = Vec::new();
        let ending = match timeout(self.timeout, run_to_its_end(command, &mut stderr)).await {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) => format!("failed ({status})"),
            Ok(Err(error)) => format!("could not be run: {error}"),
            Err(_) => "did not end within --rollout-hook-timeout".into(),
        };
        let stderr = hide(&lenient(&stderr));
        match stderr.lines().map(str::trim).rfind(|line| !line.is_empty()) {
            Some(last_words) => Err(format!("the hook's `{phase}` {ending}: {}", printable(last_words))),
            None => Err(format!("the hook's `{phase}` {ending}")),
        }
    }
}

fn environment(task: &Task, machine: &Machine) -> Vec<(String, String)> {
    let facts = [
        ("MCS_ROLLOUT", task.rollout.to_string()),
        ("MCS_MACHINE", machine.name.to_string()),
        ("MCS_POOL", machine.pool.as_deref().unwrap_or_default().into()),
        ("MCS_ADDRESS", machine.address.map(|address| address.to_string()).unwrap_or_default()),
        ("MCS_RESTART", if task.action == Action::RestartByHook { "yes" } else { "no" }.into()),
    ];
    let cells = machine.columns.iter().map(|(column, cell)| (format!("MCS_COLUMN_{}", column.to_uppercase()), cell));
    let facts = facts.into_iter().map(|(name, value)| (name.to_owned(), value));
    facts.chain(cells.map(|(name, cell)| (name, cell.to_string()))).collect()
}

async fn run_to_its_end(mut command: Command, stderr: &mut Vec<u8>) -> std::io::Result<ExitStatus> {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let mut reading = std::pin::pin!(keep_the_end(child.stderr.take(), stderr));
    let status = tokio::select! {
        status = child.wait() => {
            _ = timeout(LAST_WORDS_PATIENCE, reading).await;
            status
        }
        () = &mut reading => child.wait().await,
    };
    group.0 = None;
    status
}

async fn keep_the_end(pipe: Option<ChildStderr>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while pipe.read_buf(kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
