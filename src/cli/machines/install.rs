//! `machines install`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::Args;
use serde::Serialize;

use super::choice::Choice;
use super::{Place, context, with_columns};
use crate::cli::arguments::duration;
use crate::cli::console::{self, CommandError, Console, Outcome, counted, table};
use crate::document::{Diagnostic, Text};
use crate::fleet::{Fleet, FleetVersion, Host, Roster};
use crate::machines::{Machine, Order, ServerPresence, Service, Sqlite, Store, disks_of_config, time_text};
use crate::source::fleet::{self, InvalidFleet};

/// Arm machines: the next network boot of each erases its disks, once
#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    place: Place,
    /// How long the armings last [default: the fleet's armFor]
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    span: Option<Duration>,
    /// Show what would be erased, and arm nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct WithDisks {
    #[serde(flatten)]
    machine: Machine,
    /// The install disk comes first, and then those that the config writes.
    disks: Vec<Text>,
}

impl Install {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let roster = self.place.roster()?;
        let mut store = Sqlite::if_there(&self.place.state.state_dir, super::LOCK_PATIENCE);
        let chosen = self.choose(&roster, &mut store)?;
        let hosts = chosen.iter().map(|machine| installable(&roster, machine)).collect::<Result<Vec<_>, _>>()?;
        let asks = !self.yes && io::stdin().is_terminal();
        self.check_circumstances(&roster, store.server(), asks)?;

        let fleet = fleet::read(&self.place.dir, &fleet::Options::WITHOUT_SECRETS).map(|(fleet, _)| fleet);
        let orders: Vec<_> = hosts.iter().map(|host| order(fleet.as_ref().ok(), host)).collect();
        let disks =
            format!("The next network boot of each machine ERASES these disks:\n{}", disk_table(&chosen, &orders));
        if asks || console.wants_json() {
            console::note(disks.trim_end());
        } else {
            console::print(disks)?;
        }
        let obstacles = self.obstacles(&roster, &hosts, fleet.as_ref().err(), &mut store)?;
        for obstacle in &obstacles {
            console::warn(obstacle);
        }

        let report = |machines, text: String| {
            let machines = with_columns(machines, &roster, console).into_iter().zip(&orders);
            let all: Vec<_> =
                machines.map(|(machine, order)| WithDisks { disks: disks_of(&machine, order), machine }).collect();
            console.report(&all, || text)
        };
        let count = counted(orders.len(), "machine");
        if self.dry_run {
            return report(chosen, format!("This is a dry run, so nothing is armed. It would arm {count}.\n"));
        }
        if asks && !confirmed(orders.iter().map(|order| 1 + order.disks_of_config.len()).sum())? {
            return Err("nothing is armed".to_owned().into());
        }
        // These are the rows that were shown, whatever the inventory has become meanwhile.
        let mut store = self.place.new_or_existing_store();
        let armed = Service::write(&mut store, context(&roster), |service| service.arm(&orders, self.span))?;
        let until = armed.first().and_then(|machine| machine.armed_until);
        let until = until.map(|until| format!(", until {}", time_text(until))).unwrap_or_default();
        let caveat = if obstacles.is_empty() { "" } else { ", but nothing can be installed yet" };
        report(armed, format!("Armed {count}{until}{caveat}. `machines cancel` undoes that.\n"))
    }

    /// A machine without a row is an error only if it was named.
    fn choose(&self, roster: &Roster, store: &mut dyn Store) -> Result<Vec<Machine>, CommandError> {
        let mut chosen = self.choice.machines(roster, store)?;
        chosen.retain(|machine| machine.is_listed || !self.choice.names.is_empty());
        if chosen.is_empty() {
            return Err("no machine in the inventory meets the selection, so nothing is armed".to_owned().into());
        }
        Ok(chosen)
    }

    /// What is only a warning in `v1alpha1` is an error in later versions.
    fn check_circumstances(&self, roster: &Roster, server: ServerPresence, asks: bool) -> Outcome {
        let mut doubts = Vec::new();
        if server == ServerPresence::Never {
            doubts.push(self.place.never_served());
        }
        if !asks && !self.yes && !self.dry_run {
            doubts.push("there is no terminal to ask on; pass --yes".into());
        }
        if roster.definition.version != FleetVersion::V1alpha1 && !self.dry_run && !doubts.is_empty() {
            return Err(format!("nothing is armed: {}", doubts.join(", and ")).into());
        }
        for doubt in doubts {
            console::warn(doubt);
        }
        Ok(())
    }

    /// Returns each reason why the server would not install these machines now.
    fn obstacles(
        &self,
        roster: &Roster,
        hosts: &[&Host],
        invalid: Option<&InvalidFleet>,
        store: &mut dyn Store,
    ) -> Result<BTreeSet<String>, CommandError> {
        let mut obstacles = BTreeSet::new();
        if let Some(error) = invalid.and_then(|invalid| invalid.0.iter().find(|finding| finding.is_error())) {
            obstacles.insert(format!(
                "the server cannot install while the fleet's files are broken, and the disks that the configs write \
                 cannot be listed: {}",
                Diagnostic::one_line(error)
            ));
        }
        match store.server() {
            ServerPresence::Never => {}
            ServerPresence::Stopped => {
                obstacles.insert(format!("no server is running on the state in {}", self.place.shown_state()));
            }
            ServerPresence::Running => {
                let note = Service::read(store, context(roster), |service| service.server_note())?;
                let reasons = hosts.iter().filter_map(|host| note.as_ref()?.obstacle(&roster.definition, host));
                obstacles.extend(reasons.map(|why| format!("the server cannot install now: {why}")));
            }
        }
        Ok(obstacles)
    }
}

fn installable<'a>(roster: &'a Roster, machine: &Machine) -> Result<&'a Host, CommandError> {
    let name = &machine.name;
    match roster.inventory.named(name).filter(|_| machine.is_listed) {
        Some(host) if host.install_disk.is_some() => Ok(host),
        Some(_) => Err(format!("{name} has no installDisk in its row or its pool, so nothing is armed").into()),
        None => Err(format!("{name} is not in the inventory, so nothing is armed; add its row first").into()),
    }
}

/// Without the configs, only the install disk is confirmed, and the server voids the arming if a config writes another.
fn order(fleet: Option<&Fleet>, host: &Host) -> Order {
    let disks = fleet.and_then(|fleet| Some(disks_of_config(fleet, fleet.inventory.named(&host.name)?)));
    Order { name: host.name.clone(), disks_of_config: disks.unwrap_or_default() }
}

fn disks_of(machine: &Machine, order: &Order) -> Vec<Text> {
    machine.install_disk.iter().chain(&order.disks_of_config).cloned().collect()
}

fn disk_table(machines: &[Machine], orders: &[Order]) -> String {
    let mut rows = Vec::new();
    for (machine, order) in machines.iter().zip(orders) {
        for (position, disk) in disks_of(machine, order).into_iter().enumerate() {
            rows.push([
                machine.name.to_string(),
                disk.to_string(),
                if position == 0 { "installer" } else { "config" }.into(),
                machine.pool.as_deref().unwrap_or_default().into(),
                machine.state.as_str().into(),
                machine.identities_text(),
            ]);
        }
    }
    table(["NAME", "DISK", "WRITTEN BY", "POOL", "STATE", "IDENTITY"], rows)
}

fn confirmed(disks: usize) -> io::Result<bool> {
    write!(io::stderr(), "Erase {}? [y/N] ", counted(disks, "disk"))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
