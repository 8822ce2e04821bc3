//! `machines install`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::cli::arguments::duration;
use crate::cli::confirm::{Consent, NO_TERMINAL};
use crate::cli::console::{self, Console, Outcome, counted, table};
use crate::cli::place::{Place, Session};
use crate::document::Text;
use crate::document::text::printable_words;
use crate::machines::{Machine, time_text};
use crate::operator::{self, Choice, Erasure, InstallNow, InstallPlan, PlanInstall};

/// Arm machines: the next network boot of each erases its disks, once
#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    place: Place,
    /// How long the armings last [default: the fleet's armFor]
    #[arg(long = "for", value_name = "TIME", value_parser = |text: &str| duration(text).map(|_| text.to_owned()))]
    span: Option<String>,
    /// Also restart or start each machine through its BMC, from the network or, with `boot: media`, from its ISO
    #[arg(long)]
    now: bool,
    /// With --now, where the BMCs' passwords are. A server that is reached by its URL uses its own
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// Show what would be erased, and arm nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
pub(super) struct WithDisks<'a> {
    #[serde(flatten)]
    machine: &'a Machine,
    disks: &'a [Text],
}

impl<'a> WithDisks<'a> {
    pub(super) fn of(Erasure { machine, disks, .. }: &'a Erasure) -> Self {
        Self { machine, disks }
    }
}

impl Install {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let mut session = self.place.open_with_secrets(self.secrets_dir.clone())?;
        let unattended = !self.consent.asks();
        let plan = session.ask(PlanInstall { choice: self.choice.clone(), unattended })?;
        self.check_circumstances(&plan, &session)?;

        let disks =
            format!("The next network boot of each machine ERASES these disks:\n{}", disk_table(&plan.machines));
        if self.consent.asks() || console.wants_json() {
            console::note(disks.trim_end());
        } else {
            console::print(disks)?;
        }
        for obstacle in &plan.obstacles {
            console::warn(printable_words(obstacle));
        }

        let count = counted(plan.machines.len(), "machine");
        if self.dry_run && !self.now {
            let text = format!("This is a dry run, so nothing is armed. It would arm {count}.\n");
            return report(console, &plan.machines, text);
        }
        let disks = counted(plan.machines.iter().map(|erasure| erasure.disks.len()).sum(), "disk");
        let question =
            if self.now { format!("Restart {count} now, and erase {disks}?") } else { format!("Erase {disks}?") };
        if !self.dry_run && !self.consent.obtain(&question)? {
            return Err("nothing is armed".to_owned().into());
        }
        let install =
            operator::Install { choice: self.choice, confirmation: plan.confirmation, unattended, span: self.span };
        if self.now {
            let starts = session.ask(InstallNow { install, dry_run: self.dry_run })?.machines;
            return super::install_now::report(console, &starts, self.dry_run);
        }
        let armed = session.ask(install)?.machines;
        let until = armed.first().and_then(|erasure| erasure.machine.armed_until);
        let until = until.map(|until| format!(", until {}", time_text(until))).unwrap_or_default();
        let caveat = if plan.obstacles.is_empty() { "" } else { ", but nothing can be installed yet" };
        report(console, &armed, format!("Armed {count}{until}{caveat}. `machines cancel` undoes that.\n"))
    }

    /// What is only a warning on the state directory of a `v1alpha1` fleet is an error anywhere else, and
    /// with `--now`.
    fn check_circumstances(&self, plan: &InstallPlan, session: &Session) -> Outcome {
        let mut doubts: Vec<_> = plan.doubt.as_deref().into_iter().collect();
        if self.consent.is_missing() && !self.dry_run {
            doubts.push(NO_TERMINAL);
        }
        let is_lenient = plan.is_lenient && !session.is_remote() && !self.now;
        if !is_lenient && !self.dry_run && !doubts.is_empty() {
            return Err(format!("nothing is armed: {}", doubts.join(", and ")).into());
        }
        for doubt in doubts {
            console::warn(doubt);
        }
        Ok(())
    }
}

fn report(console: &Console, erasures: &[Erasure], text: String) -> Outcome {
    let all: Vec<_> = erasures.iter().map(WithDisks::of).collect();
    console.report(&all, || text)
}

pub fn disk_table(erasures: &[Erasure]) -> String {
    let mut rows = Vec::new();
    for Erasure { machine, disks, identity } in erasures {
        for (position, disk) in disks.iter().enumerate() {
            rows.push([
                machine.name.to_string(),
                match &machine.kept_partitions[..] {
                    kept @ [_, ..] if position == 0 => format!("{disk}, but for {}", kept.join(", ")),
                    _ => disk.to_string(),
                },
                if position == 0 { "installer" } else { "config" }.into(),
                machine.pool.as_deref().unwrap_or_default().into(),
                machine.state.as_str().into(),
                identity.clone(),
            ]);
        }
    }
    table(["NAME", "DISK", "WRITTEN BY", "POOL", "STATE", "IDENTITY"], rows)
}
