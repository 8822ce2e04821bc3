//! `machines wait`.

use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::show::{machine_table, summary};
use super::{LOCK_PATIENCE, Place, find, in_pool, listing};
use crate::cli::arguments::duration;
use crate::cli::console::{self, CommandError, Console, Outcome, counted};
use crate::fleet::Roster;
use crate::machines::{Database, Machine, State};

const PAUSE: Duration = Duration::from_millis(500);

/// Wait until every machine is ready
#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    place: Place,
    /// Only these machines
    #[arg(value_name = "NAME", conflicts_with = "pool")]
    names: Vec<String>,
    /// Only the machines of this pool
    #[arg(long)]
    pool: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "30m", value_name = "TIME", value_parser = duration)]
    timeout: Duration,
}

impl Wait {
    pub fn run(self, console: &Console) -> Outcome {
        let (start, roster) = (Instant::now(), self.place.roster()?);
        let mut database = self.place.database()?;
        let mut machines = self.look(&roster, &mut database)?;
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
            std::thread::sleep(PAUSE.min(self.timeout.saturating_sub(start.elapsed())));
            match self.look(&roster, &mut database) {
                Ok(now) => machines = now,
                // A lock may pass, and one that has not by the end is the result.
                Err(_) if start.elapsed() < self.timeout => {}
                Err(error) => return Err(error),
            }
        }
        bar.finish_and_clear();

        let total = counted(machines.len(), "machine");
        machines.retain(|machine| !is_done(machine));
        if machines.is_empty() {
            return console.report(&machines, || format!("{total} {}.\n", goal.as_str()));
        }
        console.report(&machines, || machine_table(&machines))?;
        Err(format!("{} of {total} not {}", machines.len(), goal.as_str()).into())
    }

    fn look(&self, roster: &Roster, database: &mut Option<Database>) -> Result<Vec<Machine>, CommandError> {
        if !database.as_ref().is_some_and(Database::is_in_place) {
            *database = Database::open(&self.place.state.state_dir, LOCK_PATIENCE)?;
        }
        let mut all = listing(roster, database.as_mut())?;
        all.0.retain(|machine| machine.state != State::Discovered);
        if self.names.is_empty() {
            return in_pool(roster, all, self.pool.as_deref());
        }
        self.names.iter().map(|name| find(&all, name).cloned()).collect()
    }
}
