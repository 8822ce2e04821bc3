//! `machines wait`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::choice::Choice;
use super::show::machine_table;
use super::{Place, context, with_columns};
use crate::cli::arguments::duration;
use crate::cli::console::{self, Console, Outcome, counted};
use crate::fleet::Roster;
use crate::machines::{Machine, Service, State, Store, StoreError};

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
        let roster = self.place.roster()?;
        let mut store = self.place.store();
        let mut machines = self.choice.machines(&roster, &mut store)?;
        machines.retain(|machine| machine.is_listed);
        if machines.is_empty() {
            return Err("the inventory has no such machine to wait for".to_owned().into());
        }
        let goal = if roster.definition.check_in { State::Ready } else { State::Configured };
        if goal == State::Configured {
            console::warn("the fleet has no `checkIn: true`, so no machine can report; waiting for `configured`");
        }
        // An armed machine is about to be installed again, whatever its last installation came to.
        let is_done = |machine: &Machine| !machine.armed && (machine.state == goal || machine.state == State::Ready);
        let has_ended = |machine: &Machine| is_done(machine) || (!machine.armed && machine.state == State::Failed);

        let bar = ProgressBar::new(machines.len() as u64);
        if let Ok(style) = ProgressStyle::with_template("{elapsed_precise} [{bar:30}] {pos}/{len}  {wide_msg}") {
            bar.set_style(style.progress_chars("=> "));
        }
        let mut pause = PAUSE;
        loop {
            let progress = summary(&machines);
            if bar.is_hidden() && bar.message() != progress {
                console::note(&progress);
            }
            bar.set_position(machines.iter().filter(|machine| is_done(machine)).count() as u64);
            bar.set_message(progress);
            if machines.iter().all(has_ended) || start.elapsed() >= self.timeout {
                break;
            }
            std::thread::sleep(pause.min(self.timeout.saturating_sub(start.elapsed())));
            let began = Instant::now();
            match look_again(&machines, &roster, &mut store) {
                Ok(now) => machines = now,
                // A lock may pass, and one that has not by the end is the result.
                Err(_) if start.elapsed() < self.timeout => {}
                Err(error) => return Err(error.into()),
            }
            pause = PAUSE.max(began.elapsed() * REST_FOR_WORK);
        }
        bar.finish_and_clear();

        let total = counted(machines.len(), "machine");
        machines.retain(|machine| !is_done(machine));
        if machines.is_empty() {
            return console.report(&machines, || format!("{total} {}.\n", goal.as_str()));
        }
        let machines = with_columns(machines, &roster, console);
        console.report(&machines, || machine_table(&machines))?;
        Err(format!("{} of {total} not {}", machines.len(), goal.as_str()).into())
    }
}

fn look_again(machines: &[Machine], roster: &Roster, store: &mut dyn Store) -> Result<Vec<Machine>, StoreError> {
    let hosts = machines.iter().filter_map(|machine| roster.inventory.named(&machine.name));
    Service::read(store, context(roster), |service| hosts.map(|host| service.machine_of(host)).collect())
}

/// Returns a summary such as `2 booting, 5 ready`.
fn summary(machines: &[Machine]) -> String {
    let mut counts = BTreeMap::<State, usize>::new();
    for machine in machines {
        *counts.entry(machine.state).or_default() += 1;
    }
    counts.into_iter().map(|(state, count)| format!("{count} {}", state.as_str())).collect::<Vec<_>>().join(", ")
}
