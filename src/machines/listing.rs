//! The inventory and the records joined: every machine, as the commands, the page and the metrics show it.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use serde::{Serialize, Serializer};

use super::record::Record;
use super::subject::key_of;
use super::{HistoryEntry, Millis, State, Subject, timestamp};
use crate::document::Text;
use crate::document::text::printable;
use crate::fleet::{Host, Inventory};
use crate::resource::{HostId, HostKind};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// A machine that has never had a row is named by the identity that it gave.
    pub name: Text,
    pub pool: Option<Text>,
    pub macs: Vec<Box<str>>,
    pub state: State,
    pub armed: bool,
    #[serde(serialize_with = "as_time")]
    pub since: Option<Millis>,
    pub address: Option<IpAddr>,
    pub detail: Option<String>,
    pub config: Option<Text>,
    /// It was provisioned from another config than it would get today.
    pub outdated: bool,
    pub install_disk: Option<Text>,
    #[serde(serialize_with = "as_time")]
    pub last_seen: Option<Millis>,
    #[serde(skip)]
    pub identities: Vec<HostId>,
    /// Its record, if it has one, is under this name.
    #[serde(skip)]
    pub record_name: Option<Text>,
}

/// The inventory's machines come first, in the order of their names.
pub struct Listing(pub Vec<Machine>);

impl Listing {
    pub fn new(inventory: &Inventory, records: Vec<Record>, now: Millis) -> Self {
        let mut records: HashMap<_, _> = records.into_iter().map(|record| (key_of(&record.name), record)).collect();
        let mut machines = Vec::new();
        for host in &inventory.hosts {
            let subject = Subject::of_host(host);
            let key = key_of(&host.name);
            let record = match records.get(&key) {
                Some(own) if subject.is_machine(&own.identities) => records.remove(&key),
                _ => subject.earlier_names().find_map(|name| records.remove(&name)).map(Record::adopted),
            };
            machines.push(Machine::listed(host, record, now));
        }
        for record in records.into_values() {
            let has_a_row = !matches!(inventory.find(&record.identities), Ok(None));
            if record.last_seen.is_some() && !has_a_row && inventory.named(&record.name).is_none() {
                machines.push(Machine::discovered(record));
            }
        }
        machines.sort_by_cached_key(|machine| (machine.state == State::Discovered, in_natural_order(&machine.name)));
        Self(machines)
    }

    /// Lists the armed machines as their records have them, whatever the inventory says now.
    pub fn of_armed(records: Vec<Record>) -> Self {
        let armed = records.into_iter().filter(|record| record.arming.is_some());
        Self(armed.map(|record| Machine { armed: true, ..Machine::of(record) }).collect())
    }

    /// Finds a machine by its name, or by its MAC, UUID or serial number in any spelling.
    pub fn find(&self, name: &str) -> Option<&Machine> {
        let by_name = self.0.iter().find(|machine| machine.name.eq_ignore_ascii_case(name));
        let identities: Vec<_> = HostKind::ALL.into_iter().flat_map(|kind| HostId::new(kind, name)).collect();
        by_name.or_else(|| self.0.iter().find(|machine| machine.identities.iter().any(|own| identities.contains(own))))
    }

    /// Counts the machines in each state. A state with none is left out.
    pub fn count<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> BTreeMap<State, usize> {
        let mut counts = BTreeMap::new();
        for machine in machines {
            *counts.entry(machine.state).or_default() += 1;
        }
        counts
    }
}

impl Machine {
    fn listed(host: &Host, record: Option<Record>, now: Millis) -> Self {
        let record_name = record.as_ref().map(|record| record.name.clone());
        let record = record.unwrap_or_default();
        let armed = record.arming.as_ref().is_some_and(|arming| arming.holds_for(host));
        let overdue_since = record.due.filter(|_| record.is_overdue(now));
        let (name, pool) = (host.name.clone(), Some(host.pool.clone()));
        let mut machine = Self::of(Record { name, pool, identities: host.identities.to_vec(), ..record });
        if overdue_since.is_some() {
            let last_step = machine.detail.unwrap_or_default();
            machine.detail = Some(format!("nothing followed `{}`: {last_step}", machine.state.as_str()));
            (machine.state, machine.since) = (State::Overdue, overdue_since);
        }
        Self { armed, install_disk: host.install_disk.clone(), record_name, ..machine }
    }

    fn discovered(record: Record) -> Self {
        let mut machine = Self { state: State::Discovered, ..Self::of(record) };
        match machine.name.split_once('=') {
            Some((_, identity)) => machine.name = identity.into(),
            None => machine.detail = Some("its row has left the inventory; `machines forget` drops it".into()),
        }
        machine
    }

    fn of(record: Record) -> Self {
        let macs = record.identities.iter().filter(|identity| identity.kind == HostKind::Mac);
        Self {
            macs: macs.map(|mac| mac.value.clone()).collect(),
            record_name: Some(record.name.clone()),
            name: record.name,
            pool: record.pool,
            state: record.state,
            armed: false,
            since: record.since,
            address: record.address,
            detail: record.detail,
            config: record.config,
            outdated: record.outdated,
            install_disk: None,
            last_seen: record.last_seen,
            identities: record.identities,
        }
    }

    /// Completes the stored history with what follows from the inventory and the clock.
    pub fn timeline(&self, mut history: Vec<HistoryEntry>) -> Vec<HistoryEntry> {
        for entry in history.iter_mut().filter(|entry| entry.state == State::Expected && entry.address.is_some()) {
            entry.state = State::Discovered;
        }
        if let (State::Overdue, Some(time)) = (self.state, self.since) {
            let detail = "no next step came within --boot-deadline".into();
            history.push(HistoryEntry { time, state: State::Overdue, detail, address: None, count: 1 });
            history.sort_by_key(|entry| entry.time);
        }
        history
    }

    /// Returns identities such as `mac=52:54:00:00:00:01`, separated by spaces.
    pub fn identities_text(&self) -> String {
        self.identities.iter().map(HostId::to_string).collect::<Vec<_>>().join(" ")
    }

    /// Returns a row for the inventory, in the order of its columns. The operator fills in the name.
    pub fn csv_row(&self, inventory: &Inventory) -> String {
        let (columns, separator) = inventory.layout();
        let cell = |column: &str| match column {
            "name" => "NAME".to_owned(),
            "pool" => self.pool.as_deref().unwrap_or("POOL").to_owned(),
            other => {
                let identity = self.identities.iter().find(|identity| identity.kind.as_str() == other);
                // A spreadsheet would run a cell that begins like a formula.
                let is_inert = |identity: &&HostId| !identity.value.starts_with(['=', '+', '-', '@']);
                identity.filter(is_inert).map(|identity| printable(&identity.value)).unwrap_or_default()
            }
        };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        _ = writer.write_record(columns.into_iter().map(cell));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).trim_end_matches('\n').to_owned()
    }
}

/// Pads each number, so that `w2` sorts before `w10`.
fn in_natural_order(name: &str) -> Vec<u8> {
    const WIDTH: usize = 12;
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + WIDTH.saturating_sub(run.len()), b'0');
        }
        key.extend(run.to_ascii_lowercase());
    }
    key
}

fn as_time<S: Serializer>(time: &Option<Millis>, out: S) -> Result<S::Ok, S::Error> {
    time.map(|time| format!("{:.0}", timestamp(time))).serialize(out)
}
