//! One machine, as the commands, the page and the metrics show it.

use std::net::IpAddr;

use serde::{Serialize, Serializer};

use super::record::Record;
use super::{HistoryEntry, Millis, State, timestamp};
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

impl Machine {
    pub(super) fn listed(host: &Host, record: Option<Record>, now: Millis) -> Self {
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

    pub(super) fn discovered(record: Record) -> Self {
        let mut machine = Self { state: State::Discovered, ..Self::of(record) };
        match machine.name.split_once('=') {
            Some((_, identity)) => machine.name = identity.into(),
            None => machine.detail = Some("its row has left the inventory; `machines forget` drops it".into()),
        }
        machine
    }

    pub(super) fn of(record: Record) -> Self {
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

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// Whether the text is one of the machine's MACs, its UUID or its serial number, in any spelling.
    pub(super) fn has_identity(&self, text: &str) -> bool {
        self.identities.iter().any(|own| HostId::new(own.kind, text).is_ok_and(|named| named == *own))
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

fn as_time<S: Serializer>(time: &Option<Millis>, out: S) -> Result<S::Ok, S::Error> {
    time.map(|time| format!("{:.0}", timestamp(time))).serialize(out)
}
