//! `rollout start`.

use std::num::NonZeroUsize;

use clap::Args;

use super::wait::follow;
use crate::cli::confirm::{Consent, NO_TERMINAL};
use crate::cli::console::{self, Console, Outcome, counted, table};
use crate::cli::place::Place;
use crate::document::text::{printable, printable_words};
use crate::operator::{Choice, PlanRollout, RolloutPlan, StartRollout};

/// Show a plan, and have the server reinstall its machines: one alone, and then the rest
#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    place: Place,
    /// How many machines may be in flight at once, after the first
    #[arg(long, default_value = "1", value_name = "N")]
    batch: NonZeroUsize,
    /// Never have machines with different values in this column of the inventory in flight together
    #[arg(long, value_name = "COLUMN")]
    by: Option<String>,
    /// Halt when more machines than this have failed or are overdue
    #[arg(long, default_value = "0", value_name = "N")]
    max_failures: usize,
    /// Show the plan, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on as `rollout wait` does
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    choice: Choice,
}

impl Start {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let mut session = self.place.open()?;
        let request = PlanRollout {
            choice: self.choice,
            batch: Some(self.batch.get()),
            by: self.by,
            max_failures: Some(self.max_failures),
        };
        let plan = session.ask(request.clone())?;
        if self.consent.asks() || console.wants_json() {
            console::note(plan_text(&plan).trim_end());
        } else {
            console::print(plan_text(&plan))?;
        }
        for obstacle in &plan.obstacles {
            console::warn(printable_words(obstacle));
        }
        if self.dry_run {
            return console.report(&plan, || "This is a dry run, so nothing is started.\n".into());
        }
        if self.consent.is_missing() {
            return Err(format!("no rollout is started: {NO_TERMINAL}").into());
        }
        let machines = counted(plan.machines.len(), "machine");
        let disks = counted(plan.machines.iter().map(|planned| planned.disks.len()).sum(), "disk");
        if !self.consent.obtain(&format!("Restart {machines}, and erase {disks}?"))? {
            return Err("no rollout is started".to_owned().into());
        }
        let status = session.ask(StartRollout { plan: request, confirmation: plan.confirmation })?;
        if self.wait {
            return follow(&mut session, status, None, console);
        }
        let next = "`rollout wait` follows it, and `rollout cancel` ends it";
        console.report(&status, || format!("Started rollout {} of {machines}. {next}.\n", status.id))
    }
}

fn plan_text(plan: &RolloutPlan) -> String {
    let rows = plan.machines.iter().map(|planned| {
        let machine = &planned.machine;
        [
            machine.name.to_string(),
            planned.group.as_deref().unwrap_or("-").into(),
            machine.pool.as_deref().unwrap_or_default().into(),
            machine.state.as_str().into(),
            if planned.has_bmc { "BMC" } else { "hook or hand" }.into(),
            if planned.disks.is_empty() { "-".into() } else { planned.disks.join(", ") },
            machine.outdated_because.first().cloned().unwrap_or_default(),
        ]
    });
    let machines = table(["NAME", "GROUP", "POOL", "STATE", "RESTARTED BY", "ERASES", "OUTDATED BECAUSE"], rows);
    let pace = &plan.pace;
    let groups =
        pace.by.as_ref().map(|column| format!(", one {} after another", printable(column))).unwrap_or_default();
    let limit = match pace.max_failures {
        0 => "at the first failure".into(),
        most => format!("after more than {}", counted(most, "failure")),
    };
    format!(
        "The rollout restarts these machines in this order, and ERASES their disks:\n{machines}\
         The first goes alone, and the rest {} at a time{groups}. It halts {limit}.\n",
        pace.batch
    )
}
