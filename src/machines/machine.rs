//! One machine, as the commands, the page and the metrics show it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record::Record;
use super::{BootedImage, Context, Hardware, HistoryEntry, Millis, State, time_as_text};
use crate::document::Text;
use crate::fleet::{Host, Inventory};
use crate::resource::{HostId, HostKind};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// A machine that has never had a row is named by the identity that it gave.
    #[schema(value_type = String)]
    pub name: Text,
    #[schema(value_type = Option<String>)]
    pub pool: Option<Text>,
    #[schema(value_type = Vec<String>)]
    pub macs: Vec<Box<str>>,
    pub state: State,
    pub armed: bool,
    #[serde(with = "time_as_text::optional")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub armed_until: Option<Millis>,
    #[serde(with = "time_as_text::optional")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Millis>,
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    pub detail: Option<String>,
    #[schema(value_type = Option<String>)]
    pub config: Option<Text>,
    /// This is the image that it was installed from or runs, with the release if that is known.
    pub image: Option<String>,
    /// It was provisioned from another config or image than it would get today.
    pub outdated: bool,
    pub outdated_because: Vec<String>,
    #[schema(value_type = Option<String>)]
    pub install_disk: Option<Text>,
    /// An installation keeps the partitions with these labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub kept_partitions: Vec<Text>,
    /// It is known to have a system on its disk.
    pub installed: bool,
    #[serde(with = "time_as_text::optional")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_seen: Option<Millis>,
    /// Its next network boot is to report its hardware.
    pub inspecting: bool,
    /// This is what it last reported of itself. A list leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Hardware>,
    /// These are the filled cells of its row.
    #[schema(value_type = BTreeMap<String, String>)]
    pub columns: BTreeMap<Text, Text>,
    // The fields from here on do not cross the operator API.
    #[serde(skip)]
    pub identities: Vec<HostId>,
    #[serde(skip)]
    pub is_listed: bool,
    #[serde(skip)]
    pub armed_at: Option<Millis>,
    /// Its record is, or would be, under this name. `Service::find` takes it too.
    #[serde(skip)]
    pub record_name: Text,
}

impl Machine {
    pub(super) fn listed(host: &Host, mut record: Record, context: &Context<'_>) -> Self {
        record.void_arming_if_run_out(context.now, context.arm_for());
        let arming = record.arming.take().filter(|arming| arming.holds_for(host));
        let overdue_since = record.due.filter(|_| record.is_overdue(context.now));
        record.name = host.name.clone();
        record.pool = Some(host.pool.clone());
        if record.identities != *host.identities {
            record.identities = host.identities.to_vec();
        }
        let mut machine = Self {
            armed: arming.is_some(),
            armed_at: arming.as_ref().map(|arming| arming.time),
            armed_until: arming.and_then(|arming| arming.until(context.arm_for())),
            install_disk: host.install_disk.clone(),
            kept_partitions: context.kept_partitions(host),
            is_listed: true,
            ..Self::without_placeholders(record)
        };
        if overdue_since.is_some() {
            let last_step = machine.detail.unwrap_or_default();
            machine.detail = Some(format!("nothing followed `{}`: {last_step}", machine.state.as_str()));
            machine.state = State::Overdue;
            machine.since = overdue_since;
        }
        machine
    }

    /// A machine of the `defaultPool` can fail like any other. Every other state of it is `discovered`.
    pub(super) fn unlisted(record: Record, context: &Context<'_>) -> Self {
        let mut machine = Self::of(record);
        let is_of_the_default_pool = machine.pool.is_some() && machine.pool.as_ref() == context.default_pool();
        if machine.state != State::Failed || !is_of_the_default_pool {
            machine.state = State::Discovered;
        }
        match machine.name.split_once('=') {
            Some((_, identity)) => machine.name = identity.into(),
            None if machine.state == State::Failed => {}
            None => machine.detail = Some("its row has left the inventory; `machines forget` drops it".into()),
        }
        machine
    }

    pub(super) fn of(mut record: Record) -> Self {
        record.identities.retain(|identity| !identity.is_placeholder());
        Self::without_placeholders(record)
    }

    /// A row has none, and looking for them would slow every listing.
    fn without_placeholders(record: Record) -> Self {
        let macs = record.identities.iter().filter(|identity| identity.kind == HostKind::Mac);
        Self {
            macs: macs.map(|mac| mac.value.clone()).collect(),
            inspecting: record.is_to_be_inspected(),
            hardware: None,
            record_name: record.name.clone(),
            name: record.name,
            pool: record.pool,
            state: record.state,
            armed: false,
            armed_at: None,
            armed_until: None,
            since: record.since,
            address: record.address,
            detail: record.detail,
            config: record.config,
            image: record.image.as_ref().map(BootedImage::title),
            outdated: record.outdated,
            outdated_because: record.outdated_because,
            install_disk: None,
            kept_partitions: Vec::new(),
            installed: record.installed,
            last_seen: record.last_seen,
            columns: BTreeMap::new(),
            identities: record.identities,
            is_listed: false,
        }
    }

    /// Adds those cells of its row whose column `is_shown`.
    pub fn add_columns(&mut self, inventory: &Inventory, is_shown: impl Fn(&str) -> bool) {
        let Some(host) = inventory.named(&self.name).filter(|_| self.is_listed) else { return };
        let cells = inventory.cells_of(host).filter(|(column, _)| is_shown(column));
        self.columns = cells.map(|(column, value)| (column.into(), value.into())).collect();
    }

    /// The inventory's machines come first and the discovered ones after them, each in the order of their names.
    pub fn place_in_a_list(&self) -> (bool, Vec<u8>) {
        (!self.is_listed, in_natural_order(&self.name))
    }

    /// Returns `place_in_a_list` as bytes that sort the same way, and that no other machine has.
    pub(super) fn place(&self) -> Vec<u8> {
        let (is_unlisted, name) = self.place_in_a_list();
        [&[u8::from(is_unlisted)], &name[..], &[0], self.record_name.as_bytes()].concat()
    }

    /// Whether the bytes have the form of a `place`. Empty ones stand before every machine.
    pub fn is_a_place(bytes: &[u8]) -> bool {
        bytes.split_first().is_none_or(|(is_unlisted, names)| *is_unlisted <= 1 && names.contains(&0))
    }

    /// Whether the text is the machine's name, or one of its identities in any spelling.
    pub(super) fn answers_to(&self, text: &str) -> bool {
        let is_own = |own: &HostId| HostId::new(own.kind, text).is_ok_and(|named| named.is_same_hardware(own));
        self.name.eq_ignore_ascii_case(text) || self.identities.iter().any(is_own)
    }

    /// Completes the stored history with what follows from the inventory and the clock.
    pub(super) fn timeline(&self, mut history: Vec<HistoryEntry>) -> Vec<HistoryEntry> {
        for entry in history.iter_mut().filter(|entry| entry.state == State::Expected && entry.address.is_some()) {
            entry.state = State::Discovered;
        }
        if let (State::Overdue, Some(time)) = (self.state, self.since) {
            let detail = "no next step came within --boot-deadline".into();
            history.push(HistoryEntry { time, state: State::Overdue, detail, address: None, count: 1, by: None });
            history.sort_by_key(|entry| entry.time);
        }
        history
    }

    /// Returns identities such as `mac=52:54:00:00:00:01`, separated by spaces.
    pub fn identities_text(&self) -> String {
        self.identities.iter().map(HostId::to_string).collect::<Vec<_>>().join(" ")
    }
}

/// Pads each number, so that `w2` sorts before `w10`.
pub fn in_natural_order(name: &str) -> Vec<u8> {
    const WIDTH: usize = 12;
    let mut key = Vec::with_capacity(name.len() + WIDTH);
    for run in name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + WIDTH.saturating_sub(run.len()), b'0');
        }
        key.extend(run.iter().map(u8::to_ascii_lowercase));
    }
    key
}
