//! `machines install`, `machines cancel` and `machines forget`.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use clap::Args;

use super::{LOCK_PATIENCE, Place, find, in_pool, listing};
use crate::cli::console::{self, CommandError, Console, Outcome, counted, table};
use crate::document::text::printable;
use crate::fleet::{Host, Roster};
use crate::fs::shown;
use crate::machines::{self, Database, Listing, Machine, State, Subject};

/// Arm machines: the next network boot of each erases its install disk, once
#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    chosen: Choice,
    /// Do not ask, even on a terminal
    #[arg(long, short)]
    yes: bool,
}

/// Disarm machines, so that they boot from their disks
#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    chosen: Choice,
}

/// Drop machines' records, with their history and any arming
#[derive(Args)]
pub struct Forget {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    chosen: Choice,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// The machines, by name or MAC
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Every machine of this pool
    #[arg(long)]
    pool: Option<String>,
}

impl Choice {
    /// One unknown name fails the whole command, before anything has changed.
    fn among(&self, roster: &Roster, all: Listing) -> Result<Vec<Machine>, CommandError> {
        if self.pool.is_some() {
            return in_pool(roster, all, self.pool.as_deref());
        }
        let mut chosen: Vec<Machine> = Vec::new();
        for name in &self.names {
            let machine = find(&all, name)?;
            if chosen.iter().all(|earlier| earlier.name != machine.name) {
                chosen.push(machine.clone());
            }
        }
        Ok(chosen)
    }
}

impl Install {
    pub fn run(self, console: &Console) -> Outcome {
        let roster = self.place.roster()?;
        let mut chosen = self.chosen.among(&roster, listing(&roster, self.place.database()?.as_mut())?)?;
        if self.chosen.pool.is_some() {
            chosen.retain(|machine| machine.state != State::Discovered);
        }
        if chosen.is_empty() {
            return Err("the pool has no machine in the inventory, so nothing is armed".to_owned().into());
        }
        let hosts = chosen.iter().map(|machine| installable(&roster, machine)).collect::<Result<Vec<_>, _>>()?;
        let disks = format!("The next network boot of each machine ERASES this disk:\n{}", disk_table(&chosen));
        let asks = !self.yes && io::stdin().is_terminal();
        if asks || console.wants_json() {
            console::note(disks.trim_end());
        } else {
            console::print(disks)?;
        }
        if asks && !confirmed(hosts.len())? {
            return Err("nothing is armed".to_owned().into());
        }
        // These are the rows that were shown, whatever the inventory has become meanwhile.
        let mut database = Database::create(&self.place.state.state_dir, LOCK_PATIENCE)?;
        database.write(|table| {
            for host in &hosts {
                let mut record = table.take_up(&Subject::of_host(host))?;
                record.arm(host, machines::now());
                table.put(&record)?;
            }
            Ok(())
        })?;
        for machine in &mut chosen {
            machine.armed = true;
        }
        console
            .report(&chosen, || format!("Armed {}. `machines cancel` undoes that.\n", counted(hosts.len(), "machine")))
    }
}

impl Cancel {
    /// Disarming is urgent, so neither a broken inventory nor a slip in one name holds up the rest.
    pub fn run(self, console: &Console) -> Outcome {
        // Saying "not armed" of the wrong directory would leave the real arming in force.
        let Some(mut database) = Database::open(&self.place.state.state_dir, LOCK_PATIENCE)? else {
            let place = shown(&self.place.state.state_dir);
            return Err(
                format!("there is no state in {place}, so nothing is disarmed; pass the server's --state-dir").into()
            );
        };
        let (mut chosen, slip) = self.choose(&mut database)?;
        let (mut disarmed, mut installing) = (0, Vec::new());
        database.write(|table| {
            for machine in &chosen {
                if let Some(mut record) = table.get(&machine.name)?
                    && record.disarm("`machines cancel`", machines::now())
                {
                    disarmed += 1;
                    installing.extend(record.is_installing().then_some(&*machine.name));
                    table.put(&record)?;
                }
            }
            Ok(())
        })?;
        for name in installing {
            console::warn(format!(
                "{name} already has its installer; if that has begun to write, only a power-off can stop it"
            ));
        }
        for machine in &mut chosen {
            machine.armed = false;
        }
        console.report(&chosen, || format!("Disarmed {}.\n", counted(disarmed, "machine")))?;
        slip.map_or(Ok(()), Err)
    }

    /// Returns the machines that are meant, by the inventory or by their records, and any name that is in neither.
    fn choose(&self, database: &mut Database) -> Result<(Vec<Machine>, Option<CommandError>), CommandError> {
        let armed = database.read(Listing::of_armed)?;
        let (listed, is_pool) = match self.place.roster() {
            Ok(roster) => {
                let is_pool =
                    self.chosen.pool.as_deref().is_some_and(|pool| roster.definition.pools.contains_key(pool));
                (listing(&roster, Some(database))?, is_pool)
            }
            Err(_) => {
                console::warn("the fleet cannot be read, so only the records count; `validate` says why");
                (Listing(Vec::new()), false)
            }
        };
        let (mut chosen, mut slip) = (Vec::new(), None);
        if let Some(pool) = &self.chosen.pool {
            chosen.extend(listed.0.iter().chain(&armed.0).filter(|machine| machine.pool.as_deref() == Some(pool)));
            if chosen.is_empty() && !is_pool {
                slip = Some(format!("there is no pool {}", printable(pool)).into());
            }
        }
        for name in &self.chosen.names {
            match (find(&listed, name), armed.find(name)) {
                (Err(unknown), None) => slip = Some(unknown),
                (by_row, by_record) => chosen.extend(by_row.into_iter().chain(by_record)),
            }
        }
        let mut names = HashSet::new();
        Ok((chosen.into_iter().filter(|machine| names.insert(&machine.name)).cloned().collect(), slip))
    }
}

impl Forget {
    pub fn run(self, console: &Console) -> Outcome {
        let roster = self.place.roster()?;
        let mut database = self.place.database()?;
        let chosen = self.chosen.among(&roster, listing(&roster, database.as_mut())?)?;
        let mut forgotten = Vec::new();
        if let Some(database) = &mut database {
            database.write(|table| {
                for machine in &chosen {
                    if table.remove(machine.record_name.as_ref().unwrap_or(&machine.name))? {
                        forgotten.push(machine);
                    }
                }
                Ok(())
            })?;
        }
        console.report(&forgotten, || format!("Forgot {}.\n", counted(forgotten.len(), "machine")))
    }
}

fn installable<'a>(roster: &'a Roster, machine: &Machine) -> Result<&'a Host, CommandError> {
    let name = &machine.name;
    match roster.inventory.named(name).filter(|_| machine.state != State::Discovered) {
        Some(host) if host.install_disk.is_some() => Ok(host),
        Some(_) => Err(format!("{name} has no installDisk in its row or its pool, so nothing is armed").into()),
        None => Err(format!("{name} is not in the inventory, so nothing is armed; add its row first").into()),
    }
}

fn disk_table(machines: &[Machine]) -> String {
    let row = |machine: &Machine| {
        let text = |value: Option<&str>| value.unwrap_or_default().to_owned();
        let (disk, pool) = (text(machine.install_disk.as_deref()), text(machine.pool.as_deref()));
        [machine.name.to_string(), disk, pool, machine.state.as_str().into(), machine.identities_text()]
    };
    table(["NAME", "DISK", "POOL", "STATE", "IDENTITY"], machines.iter().map(row))
}

fn confirmed(count: usize) -> io::Result<bool> {
    write!(io::stderr(), "Erase {}? [y/N] ", counted(count, "disk"))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
