//! `rollout wait`.

use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::status::{counts, headline, text};
use crate::cli::arguments::duration;
use crate::cli::console::{self, Console, Outcome};
use crate::cli::place::{Place, Session};
use crate::document::text::printable_words;
use crate::machines::{RolloutState, RolloutStatus, Stage};
use crate::operator::ShowRollout;

const PAUSE: Duration = Duration::from_millis(500);
const MOST_MACHINES_NAMED: usize = 4;

/// Follow the rollout until it is done, has halted or is cancelled. Exits 0 only when it is done
#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    place: Place,
    /// How long to wait [default: for as long as it takes]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Wait {
    pub fn run(self, console: &Console) -> Outcome {
        let mut session = self.place.open()?;
        let status = session.ask(ShowRollout { brief: false })?;
        follow(&mut session, status, self.timeout, console)
    }
}

/// A pause does not end the wait, and neither does a server that restarts.
pub fn follow(
    session: &mut Session,
    mut status: RolloutStatus,
    timeout: Option<Duration>,
    console: &Console,
) -> Outcome {
    let start = Instant::now();
    let id = status.id;
    let bar = ProgressBar::new(status.counts.total as u64);
    if let Ok(style) = ProgressStyle::with_template("{elapsed_precise} [{bar:30}] {pos}/{len}  {wide_msg}") {
        bar.set_style(style.progress_chars("=> "));
    }
    let mut message = progress(&status);
    while matches!(status.state, RolloutState::Running | RolloutState::Paused) {
        if bar.is_hidden() && bar.message() != message {
            console::note(&message);
        }
        bar.set_position((status.counts.done + status.counts.failed + status.counts.skipped) as u64);
        bar.set_message(message);
        if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            break;
        }
        std::thread::sleep(PAUSE);
        message = match session.ask(ShowRollout { brief: true }) {
            Ok(now) if now.id != id => return Err(format!("rollout {} has taken the place of {id}", now.id).into()),
            Ok(now) => {
                status = now;
                progress(&status)
            }
            Err(failure) if failure.may_pass() => printable_words(&failure.detail),
            Err(failure) => return Err(failure.into()),
        };
    }
    bar.finish_and_clear();
    status.machines.retain(|machine| !matches!(machine.stage, Stage::Waiting | Stage::Done | Stage::Skipped));
    console.report(&status, || text(&status))?;
    match status.state {
        RolloutState::Done => Ok(()),
        state => Err(format!("rollout {id} is {}, and not done", state.as_str()).into()),
    }
}

/// Returns a line such as `2 done, 1 in flight, 5 waiting; w3 booting`.
fn progress(status: &RolloutStatus) -> String {
    let is_in_flight = |stage| matches!(stage, Stage::Draining | Stage::Restarting | Stage::Booting | Stage::Checking);
    let in_flight = status.machines.iter().filter(|machine| is_in_flight(machine.stage));
    let named = in_flight.take(MOST_MACHINES_NAMED).map(|machine| match (machine.stage, &machine.detail) {
        // This says whether the operator has to restart it.
        (Stage::Restarting, Some(detail)) => format!("{}: {detail}", machine.name),
        (stage, _) => format!("{} is {}", machine.name, stage.as_str()),
    });
    let held = status.reason.is_some().then(|| headline(status));
    printable_words(&[counts(status)].into_iter().chain(held).chain(named).collect::<Vec<_>>().join("; "))
}
