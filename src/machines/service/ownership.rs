//! Which record is whose. A record follows the hardware, and is kept under the name of that hardware's row.

use super::{Service, Standing};
use crate::document::Text;
use crate::fleet::Host;
use crate::machines::identity::{differ_in, includes, of_kind, overlap, row_of};
use crate::machines::record::{Record, key_of};
use crate::machines::{MachineIdentity, State, StoreError};
use crate::resource::{HostId, HostKind};

/// The owner is the machine whose record a request concerns.
pub(super) enum Owner<'a> {
    Row(&'a Host),
    /// The request has no identity of a row, but has an alias of this row's hardware.
    OtherPortOf(&'a Host),
    Unlisted,
}

impl<'a> Service<'a> {
    /// There is none if the request has no identity that may be stored. The caller must `put` a record that it changes.
    pub(super) fn record_for(&mut self, identity: &MachineIdentity) -> Result<Option<(Owner<'a>, Record)>, StoreError> {
        if let Some(host) = row_of(self.context.inventory, &identity.named) {
            return Ok(Some((Owner::Row(host), self.record_of(host)?)));
        }
        let named: Vec<_> = identity.storable().cloned().collect();
        let Some(first) = named.first() else { return Ok(None) };
        let mut known = self.records.with_any(&named)?;
        known.retain(|record| self.may_be(record, &named));
        // A record that protects a disk outweighs one that an earlier request of a stranger made.
        let best = known.into_iter().max_by_key(|record| (self.row_holding(record).is_some(), record.installed));
        let mut record = match best {
            Some(record) => record,
            None => self.records.get(&first.to_string())?.unwrap_or_default(),
        };
        if let Some(host) = self.row_holding(&record) {
            return Ok(Some((Owner::OtherPortOf(host), self.record_of(host)?)));
        }
        if record.name.is_empty() {
            record.name = first.to_string().into();
        }
        if record.is_named_by_identity() && !record.installed {
            // A request for a config names fewer identities than one for a boot script.
            let mut identities = named;
            identities.dedup_by_key(|identity| identity.kind);
            record.identities.retain(|known| identities.iter().all(|new| new.kind != known.kind));
            record.identities.splice(..0, identities);
        }
        Ok(Some((Owner::Unlisted, record)))
    }

    /// Returns the row's record, which is a new one if it has none. Records may be moved to make that so.
    pub(super) fn record_of(&mut self, host: &Host) -> Result<Record, StoreError> {
        let mut record = match self.records.get(&host.name)? {
            Some(settled) if settled.identities == *host.identities => settled,
            namesake if !self.may_move_records_for(host, namesake.as_ref())? => return self.record_in_place(host),
            namesake => self.take_over(host, namesake)?,
        };
        record.name = host.name.clone();
        record.pool = Some(host.pool.clone());
        // The first release did not note that a machine with an install disk had fetched its config.
        record.installed |= record.revision == 0 && record.config.is_some() && host.install_disk.is_some();
        record.void_arming_if_run_out(self.context.now, self.context.arm_for());
        Ok(record)
    }

    /// Whether any record says that hardware with these identities has a system on its disk.
    pub(super) fn is_installed_as_another(&mut self, named: &[HostId]) -> Result<bool, StoreError> {
        Ok(self.records.with_any(named)?.iter().any(|record| record.installed && self.may_be(record, named)))
    }

    /// Keeps the UUID that came with a listed MAC, by which the machine's other ports will be known.
    pub(super) fn learn_aliases(&mut self, record: &mut Record, identity: &MachineIdentity) -> Result<(), StoreError> {
        if !of_kind(&identity.named, HostKind::Mac).any(|mac| includes(&record.identities, mac)) {
            return Ok(());
        }
        let is_of_the_board = |named: &&HostId| matches!(named.kind, HostKind::Uuid | HostKind::Serial);
        for alias in identity.storable().filter(is_of_the_board) {
            let is_news = !includes(&record.all_identities(), alias);
            record.add_alias(alias);
            if is_news && alias.kind == HostKind::Uuid {
                for other_port in self.records.with_any(std::slice::from_ref(alias))? {
                    if other_port.evictable_since().is_some() {
                        self.records.remove(&other_port.name)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the row that has both the record's name and its hardware.
    pub(super) fn row_holding(&self, record: &Record) -> Option<&'a Host> {
        self.context.inventory.named(&record.name).filter(|host| overlap(&host.identities, &record.identities))
    }

    /// Boards can share a UUID or a serial number, so those count only where a row or a disk is at stake.
    fn may_be(&self, record: &Record, named: &[HostId]) -> bool {
        let known = record.all_identities();
        let shares = |kind| of_kind(named, kind).any(|identity| includes(&known, identity));
        let is_same_board = shares(HostKind::Uuid) || !differ_in(HostKind::Uuid, named, &known);
        shares(HostKind::Mac) || (is_same_board && (record.installed || self.row_holding(record).is_some()))
    }

    /// A replica cannot be sure that its row is newer than an arming, and one that is behind knows that it is not.
    fn may_move_records_for(&mut self, host: &Host, namesake: Option<&Record>) -> Result<bool, StoreError> {
        let standing = self.context.standing();
        if standing == Standing::Alone {
            return Ok(true);
        }
        let related = self.records.with_any(&with_hostname(host))?;
        let mut concerned = related.iter().chain(namesake);
        Ok(!concerned.any(|record| standing.is_behind() || record.arming.is_some()))
    }

    /// Returns the record of the row's hardware, under whatever name it has.
    fn record_in_place(&mut self, host: &Host) -> Result<Record, StoreError> {
        let related = self.records.with_any(&host.identities)?;
        let best = related.into_iter().max_by_key(|record| (!record.is_named_by_identity(), record.installed));
        let mut record = best.unwrap_or_else(|| {
            let identities = with_hostname(host);
            let first = identities.iter().find(|identity| !identity.is_placeholder());
            let name = first.map_or_else(|| format!("hostname={}", host.name), HostId::to_string);
            Record { name: name.into(), identities: host.identities.to_vec(), ..Record::default() }
        });
        record.void_arming_if_run_out(self.context.now, self.context.arm_for());
        Ok(record)
    }

    /// `namesake` is the record under the row's name, which has other identities than the row.
    fn take_over(&mut self, host: &Host, namesake: Option<Record>) -> Result<Record, StoreError> {
        let wanted = with_hostname(host);
        let related = self.records.with_any(&wanted)?;
        if related.is_empty() && namesake.is_none() {
            return Ok(Record { identities: host.identities.to_vec(), ..Record::default() });
        }
        let mut record = self.take_record_of_hardware(host, &wanted, related)?;

        if let Some(namesake) = namesake.filter(|namesake| key_of(&namesake.name) != key_of(&record.name)) {
            let has_moved_to_another_row = row_of(self.context.inventory, &namesake.identities).is_some();
            let was_another_row = !record.name.is_empty() && !record.is_named_by_identity();
            if !has_moved_to_another_row && !was_another_row {
                record.history.merge(&namesake.history);
            }
            record.remember(self.context.now, None, "this name belonged to other hardware before".into());
            self.set_aside(namesake)?;
        }
        for other in self.records.with_any(&wanted)? {
            // Two rows may list serial numbers that differ only in case, and each then keeps its own.
            if self.row_holding(&other).is_some_and(|holder| overlap(&holder.identities, &wanted)) {
                continue;
            }
            record.installed |= other.installed;
            self.take_identities_from(other, &wanted)?;
        }

        let mut former = std::mem::replace(&mut record.identities, host.identities.to_vec());
        record.aliases.retain(|alias| !includes(&wanted, alias));
        // A slip in one of a row's MACs must not make a stranger of an installed machine's port.
        former.retain(|identity| record.installed || identity.kind != HostKind::Mac);
        for identity in &former {
            record.add_alias(identity);
        }
        record.name = host.name.clone();
        record.pool = Some(host.pool.clone());
        record.replaced = false;
        // It may have been taken from elsewhere, and must not be lost if the caller has nothing to add.
        if record.installed || record.last_seen.is_some() || !record.history.is_empty() {
            self.records.put(record.clone())?;
        }
        Ok(record)
    }

    /// Removes the record of the row's hardware from wherever it is kept, and returns it.
    fn take_record_of_hardware(
        &mut self,
        host: &Host,
        wanted: &[HostId],
        mut candidates: Vec<Record>,
    ) -> Result<Record, StoreError> {
        candidates.retain(|record| self.row_holding(record).is_none_or(|holder| holder.name == host.name));
        let is_namesake = |record: &Record| key_of(&record.name) == key_of(&host.name);
        let best = candidates.into_iter().max_by_key(|record| {
            (overlap(&record.identities, wanted), is_namesake(record), record.installed, record.last_seen)
        });
        let Some(mut record) = best else { return Ok(Record::default()) };
        self.records.remove(&record.name)?;
        if !is_namesake(&record) {
            record.void_arming("its row has changed", self.context.now);
        }
        if !is_namesake(&record) && !record.is_named_by_identity() {
            record.remember(self.context.now, None, format!("renamed from {}", record.name));
        }
        if record.state == State::Expected {
            record.since = None;
            record.detail = None;
        }
        Ok(record)
    }

    /// Moves a record out of its name's way. Its hardware may be in another row, or only mistyped in this one.
    fn set_aside(&mut self, mut record: Record) -> Result<(), StoreError> {
        self.records.remove(&record.name)?;
        let first = record.identities.iter().find(|identity| !identity.is_placeholder());
        let Some(name) = first.map(|identity| Text::from(identity.to_string())) else { return Ok(()) };
        if record.last_seen.is_none() && !record.installed {
            return Ok(());
        }
        record.void_arming("its row has changed", self.context.now);
        record.remember(self.context.now, None, format!("its name {} has passed to other hardware", record.name));
        record.installed |= self.records.get(&name)?.is_some_and(|earlier| earlier.installed);
        self.records.put(Record { name, replaced: true, ..record })
    }

    fn take_identities_from(&mut self, mut other: Record, taken: &[HostId]) -> Result<(), StoreError> {
        let was_a_stranger = other.is_named_by_identity() && !other.installed;
        other.identities.retain(|identity| !includes(taken, identity));
        other.aliases.retain(|identity| !includes(taken, identity));
        if was_a_stranger || (other.identities.is_empty() && other.aliases.is_empty()) {
            return self.records.remove(&other.name).map(drop);
        }
        self.records.put(other)
    }
}

/// A row's record may be under any of these.
pub(super) fn with_hostname(host: &Host) -> Vec<HostId> {
    host.identities.iter().cloned().chain(HostId::new(HostKind::Hostname, &host.name)).collect()
}
