//! `machines wait`.

use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::show::machine_table;
use crate::cli::arguments::duration;
use crate::cli::console::{self, Console, Outcome, counted};
use crate::cli::place::Place;
use crate::operator::{Choice, List, Progress, ShowProgress};

const PAUSE: Duration = Duration::from_millis(500);
/// A look at many machines is followed by a pause that is this many times as long.
const REST_FOR_WORK: u32 = 3;

/// Wait until the selected machines, or else all, are ready
#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    place: Place,
    /// How long to wait
    #[arg(long, default_value = "30m", value_name = "TIME", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    choice: Choice,
}

impl Wait {
    /// The machines are selected once, so `--armed` follows those that are armed now.
    pub fn run(self, console: &Console) -> Outcome {
        let start = Instant::now();
        let mut session = self.place.open()?;
        let mut progress = session.ask(ShowProgress { choice: self.choice, again: false })?;
        let followed = Choice::of_names([&progress.pending[..], &progress.done].concat());

        let bar = ProgressBar::new(followed.names.len() as u64);
        if let Ok(style) = ProgressStyle::with_template("{elapsed_precise} [{bar:30}] {pos}/{len}  {wide_msg}") {
            bar.set_style(style.progress_chars("=> "));
        }
        let mut pause = PAUSE;
        loop {
            let summary = summary(&progress);
            if bar.is_hidden() && bar.message() != summary {
                console::note(&summary);
            }
            bar.set_position(progress.done.len() as u64);
            bar.set_message(summary);
            if progress.has_ended || start.elapsed() >= self.timeout {
                break;
            }
            std::thread::sleep(pause.min(self.timeout.saturating_sub(start.elapsed())));
            let began = Instant::now();
            match session.ask(ShowProgress { choice: followed.clone(), again: true }) {
                Ok(now) => progress = now,
                // A lock or a restart may pass, and one that has not by the end is the result.
                Err(failure) if failure.may_pass() && start.elapsed() < self.timeout => {}
                Err(failure) => return Err(failure.into()),
            }
            pause = PAUSE.max(began.elapsed() * REST_FOR_WORK);
        }
        bar.finish_and_clear();

        let total = counted(followed.names.len(), "machine");
        let goal = progress.goal.as_str();
        if progress.pending.is_empty() {
            return console.report(&progress.pending, || format!("{total} {goal}.\n"));
        }
        let left = session.ask(List { choice: Choice::of_names(progress.pending), paging: session.paging(None) })?;
        console.report(&left.machines, || machine_table(&left.machines, left.now))?;
        Err(format!("{} of {total} not {goal}", left.machines.len()).into())
    }
}

/// Returns a summary such as `2 booting, 5 ready`.
fn summary(progress: &Progress) -> String {
    progress.states.iter().map(|(state, count)| format!("{count} {}", state.as_str())).collect::<Vec<_>>().join(", ")
}
