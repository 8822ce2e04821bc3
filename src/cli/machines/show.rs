//! `machines list` and `machines show`.

use clap::Args;
use serde::Serialize;

use super::{Place, find, in_pool, listing};
use crate::cli::console::{Console, Outcome, table};
use crate::document::text::printable_words;
use crate::machines::{self, HistoryEntry, Listing, Machine, State, age, timestamp};

/// List every machine with its state
#[derive(Args)]
pub struct List {
    #[command(flatten)]
    place: Place,
    /// Only the machines of this pool
    #[arg(long)]
    pool: Option<String>,
    /// Only the machines in this state; repeatable
    #[arg(long = "state", value_enum, value_delimiter = ',', value_name = "STATE")]
    states: Vec<State>,
}

/// Show one machine and its history
#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    place: Place,
    /// The machine's name, MAC, UUID or serial number
    name: String,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    machine: &'a Machine,
    history: Vec<serde_json::Value>,
}

impl List {
    pub fn run(self, console: &Console) -> Outcome {
        let roster = self.place.roster()?;
        let all = listing(&roster, self.place.database()?.as_mut())?;
        let mut machines = in_pool(&roster, all, self.pool.as_deref())?;
        machines.retain(|machine| self.states.is_empty() || self.states.contains(&machine.state));
        console.report(&machines, || machine_table(&machines))
    }
}

impl Show {
    pub fn run(self, console: &Console) -> Outcome {
        let roster = self.place.roster()?;
        let mut database = self.place.database()?;
        let all = listing(&roster, database.as_mut())?;
        let machine = find(&all, &self.name)?;
        let mut history = Vec::new();
        if let (Some(database), Some(name)) = (&mut database, &machine.record_name) {
            history = machine.timeline(database.read(|table| table.history(name))?);
        }
        let as_json = |entry: &HistoryEntry| {
            let mut fields = serde_json::json!(entry);
            fields["time"] = time_text(entry.time).into();
            fields
        };
        let shown = Shown { machine, history: history.iter().map(as_json).collect() };
        console.report(&shown, || {
            let row = (machine.state == State::Discovered).then(|| machine.csv_row(&roster.inventory));
            facts(machine, row) + &history_table(&history)
        })
    }
}

pub fn machine_table(machines: &[Machine]) -> String {
    let now = machines::now();
    let row = |machine: &Machine| {
        let config = if machine.outdated { "outdated" } else { "current" };
        [
            machine.name.to_string(),
            or_dash(machine.pool.as_ref()),
            or_dash(machine.macs.first()),
            machine.state.as_str().into(),
            or_dash(machine.armed.then_some("armed")),
            or_dash(machine.since.map(|since| age(since, now))),
            or_dash(machine.address),
            or_dash(machine.config.as_ref().and(Some(config))),
            machine.detail.clone().unwrap_or_default(),
        ]
    };
    table(["NAME", "POOL", "MAC", "STATE", "ARMED", "SINCE", "ADDRESS", "CONFIG", "DETAIL"], machines.iter().map(row))
}

/// Returns a summary such as `2 booting, 5 ready`.
pub fn summary(machines: &[Machine]) -> String {
    let counts = Listing::count(machines).into_iter().map(|(state, count)| format!("{count} {}", state.as_str()));
    counts.collect::<Vec<_>>().join(", ")
}

fn facts(machine: &Machine, csv_row: Option<String>) -> String {
    let outdated = if machine.outdated { " (outdated: it would get another today)" } else { "" };
    let armed = if machine.armed { "armed: its next network boot erases it" } else { "not armed" };
    let facts = [
        ("Name", Some(machine.name.to_string())),
        ("Pool", machine.pool.as_deref().map(str::to_owned)),
        ("Identity", Some(machine.identities_text())),
        ("State", Some(machine.state.as_str().to_owned())),
        ("Since", machine.since.map(time_text)),
        ("Detail", machine.detail.clone()),
        ("Address", machine.address.map(|address| address.to_string())),
        ("Config", machine.config.as_ref().map(|config| format!("{config}{outdated}"))),
        ("Disk", machine.install_disk.as_ref().map(|disk| format!("{disk} ({armed})"))),
        ("CSV row", csv_row),
    ];
    let mut text = String::new();
    for (label, value) in facts {
        if let Some(value) = value {
            // A row may be separated by tabs, and its cells are printable already.
            let value = if label == "CSV row" { value } else { printable_words(&value) };
            text += &format!("{:<10}{value}\n", format!("{label}:"));
        }
    }
    text
}

fn history_table(history: &[HistoryEntry]) -> String {
    if history.is_empty() {
        return String::new();
    }
    let row = |entry: &HistoryEntry| {
        let repeats = if entry.count > 1 { format!(" ({} times)", entry.count) } else { String::new() };
        [time_text(entry.time), entry.state.as_str().into(), or_dash(entry.address), entry.detail.clone() + &repeats]
    };
    "\n".to_owned() + &table(["TIME", "STATE", "ADDRESS", "EVENT"], history.iter().map(row))
}

fn time_text(time: machines::Millis) -> String {
    format!("{:.0}", timestamp(time))
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
