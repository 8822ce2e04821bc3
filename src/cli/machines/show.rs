//! `machines list` and `machines show`.

use clap::Args;
use serde::Serialize;

use super::choice::Choice;
use super::{Place, context, with_columns};
use crate::cli::console::{Console, Outcome, table};
use crate::document::text::printable_words;
use crate::machines::{self, HistoryEntry, Machine, ServerPresence, Service, Store, age, offered_row, time_text};

/// List machines with their states
#[derive(Args)]
pub struct List {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    choice: Choice,
}

/// Show machines in full, each with its history
#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    machine: Machine,
    history: Vec<serde_json::Value>,
    #[serde(skip)]
    text: String,
}

impl List {
    pub fn run(self, console: &Console) -> Outcome {
        let roster = self.place.roster()?;
        let machines = with_columns(self.choice.machines(&roster, &mut self.place.store())?, &roster, console);
        console.report(&machines, || machine_table(&machines))
    }
}

impl Show {
    /// The JSON is one object for a lone name, and a list for any other selection.
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let roster = self.place.roster()?;
        let mut store = self.place.store();
        let machines = with_columns(self.choice.machines(&roster, &mut store)?, &roster, console);
        let is_served = store.server() == ServerPresence::Running;
        let shown = Service::read(&mut store, context(&roster), |service| {
            let note = service.server_note()?.filter(|_| is_served);
            let mut shown = Vec::new();
            for machine in machines {
                let history = service.timeline(&machine)?;
                let host = roster.inventory.named(&machine.name);
                let obstacle = note.as_ref().zip(host).and_then(|(note, host)| note.obstacle(&roster.definition, host));
                let text =
                    facts(&machine, obstacle, offered_row(&machine, &roster.inventory)) + &history_table(&history);
                shown.push(Shown { machine, history: history.iter().map(entry_as_json).collect(), text });
            }
            Ok(shown)
        })?;
        let text = || shown.iter().map(|one| &*one.text).collect::<Vec<_>>().join("\n");
        match &shown[..] {
            [one] if self.choice.names.len() == 1 && !self.choice.has_conditions() => console.report(one, text),
            _ => console.report(&shown, text),
        }
    }
}

fn entry_as_json(entry: &HistoryEntry) -> serde_json::Value {
    let mut fields = serde_json::json!(entry);
    fields["time"] = time_text(entry.time).into();
    fields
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
            or_dash((machine.outdated || machine.config.is_some()).then_some(config)),
            machine.detail.clone().unwrap_or_default(),
        ]
    };
    table(["NAME", "POOL", "MAC", "STATE", "ARMED", "SINCE", "ADDRESS", "CONFIG", "DETAIL"], machines.iter().map(row))
}

fn facts(machine: &Machine, obstacle: Option<String>, csv_row: Option<String>) -> String {
    let until = machine.armed_until.map(|until| format!(" until {}", time_text(until))).unwrap_or_default();
    let armed = match obstacle {
        _ if !machine.armed => "not armed".into(),
        Some(why) => format!("armed{until}, but the server cannot install now: {why}"),
        None => format!("armed{until}: its next network boot erases it"),
    };
    let facts = [
        ("Name", Some(machine.name.to_string())),
        ("Pool", machine.pool.as_deref().map(str::to_owned)),
        ("Identity", Some(machine.identities_text())),
        ("State", Some(machine.state.as_str().to_owned())),
        ("Since", machine.since.map(time_text)),
        ("Detail", machine.detail.clone()),
        ("Address", machine.address.map(|address| address.to_string())),
        ("Config", machine.config.as_deref().map(str::to_owned)),
        ("Image", machine.image.clone()),
        ("Outdated", machine.outdated.then(|| machine.outdated_because.join("; "))),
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

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
