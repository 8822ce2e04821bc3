//! `machines list` and `machines show`.

use clap::Args;

use super::hardware::hardware_text;
use crate::cli::console::{Console, Outcome, table};
use crate::cli::place::Place;
use crate::document::text::printable_words;
use crate::machines::{Machine, Millis, age, time_text};
use crate::operator::{self, Choice, Details, Event};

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

impl List {
    pub fn run(self, console: &Console) -> Outcome {
        let mut session = self.place.open()?;
        let mut machines = Vec::new();
        let mut after = None;
        loop {
            let page = session.ask(operator::List { choice: self.choice.clone(), paging: session.paging(after) })?;
            machines.extend(page.machines);
            after = page.next;
            if after.is_none() {
                return console.report(&machines, || machine_table(&machines, page.now));
            }
        }
    }
}

impl Show {
    /// The JSON is one object for a lone name, and a list for any other selection.
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let mut session = self.place.open()?;
        let mut shown = Vec::new();
        let mut after = None;
        loop {
            let page = session.ask(operator::Show { choice: self.choice.clone(), paging: session.paging(after) })?;
            shown.extend(page.machines);
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        let text_of = |details: &Details| {
            let hardware = details.record.machine.hardware.as_ref().map(hardware_text).unwrap_or_default();
            facts(details) + &hardware + &history_table(&details.record.history)
        };
        let text = || shown.iter().map(text_of).collect::<Vec<_>>().join("\n");
        let records: Vec<_> = shown.iter().map(|details| &details.record).collect();
        match records[..] {
            [one] if self.choice.names.len() == 1 && !self.choice.has_conditions() => console.report(one, text),
            _ => console.report(&records, text),
        }
    }
}

pub fn machine_table(machines: &[Machine], now: Millis) -> String {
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

fn facts(details: &Details) -> String {
    let machine = &details.record.machine;
    let until = machine.armed_until.map(|until| format!(" until {}", time_text(until))).unwrap_or_default();
    let armed = match &details.obstacle {
        _ if !machine.armed => "not armed".into(),
        Some(why) => format!("armed{until}, but the server cannot install now: {why}"),
        None => format!("armed{until}: its next network boot erases it"),
    };
    let facts = [
        ("Name", Some(machine.name.to_string())),
        ("Pool", machine.pool.as_deref().map(str::to_owned)),
        ("Identity", Some(details.identity.clone())),
        ("State", Some(machine.state.as_str().to_owned())),
        ("Since", machine.since.map(time_text)),
        ("Detail", machine.detail.clone()),
        ("Address", machine.address.map(|address| address.to_string())),
        ("Config", machine.config.as_deref().map(str::to_owned)),
        ("Image", machine.image.clone()),
        ("Outdated", machine.outdated.then(|| machine.outdated_because.join("; "))),
        ("Disk", machine.install_disk.as_ref().map(|disk| format!("{disk} ({armed})"))),
        ("Inspect", machine.inspecting.then(|| "at its next network boot".into())),
    ];
    let mut text = String::new();
    for (label, value) in facts {
        if let Some(value) = value {
            text += &format!("{:<10}{}\n", format!("{label}:"), printable_words(&value));
        }
    }
    // A row may be separated by tabs, and its cells are printable already.
    text + &details.offered_row.as_ref().map(|row| format!("\n{row}\n")).unwrap_or_default()
}

fn history_table(history: &[Event]) -> String {
    if history.is_empty() {
        return String::new();
    }
    let row = |entry: &Event| {
        let repeats = if entry.count > 1 { format!(" ({} times)", entry.count) } else { String::new() };
        let by = entry.by.as_ref().map(|operator| format!(" (by {operator})")).unwrap_or_default();
        let event = format!("{}{repeats}{by}", entry.detail);
        [time_text(entry.time), entry.state.as_str().into(), or_dash(entry.address), event]
    };
    "\n".to_owned() + &table(["TIME", "STATE", "ADDRESS", "EVENT"], history.iter().map(row))
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
