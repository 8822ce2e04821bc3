//! The operations on the rollout, of which a state keeps the latest. It is stored in notes.

mod commands;
mod review;
mod steps;

use serde::de::DeserializeOwned;

pub use self::commands::{Declined, RolloutOrder};
pub use self::steps::{RolloutMeans, RolloutProgress};
use super::Service;
use crate::document::json;
use crate::machines::rollout::{Member, Rollout};
use crate::machines::{RolloutStatus, StoreError};

const NOTE: &str = "rollout";

/// A backup leaves these out, since a rollout that came back with it would install its machines again.
pub(super) fn is_rollout_note(name: &str) -> bool {
    name.split(' ').next() == Some(NOTE)
}

impl Service<'_> {
    /// Returns the latest rollout, with only the machines that are in flight or have failed.
    pub fn rollout_in_brief(&self) -> Result<Option<RolloutStatus>, StoreError> {
        self.rollout()?.map(|rollout| self.brief_status(&rollout)).transpose()
    }

    pub fn rollout_in_full(&self) -> Result<Option<RolloutStatus>, StoreError> {
        let Some(rollout) = self.rollout()? else { return Ok(None) };
        Ok(Some(RolloutStatus::of(&rollout, self.members(0..rollout.size)?)))
    }

    fn brief_status(&self, rollout: &Rollout) -> Result<RolloutStatus, StoreError> {
        Ok(RolloutStatus::of(rollout, self.members(rollout.in_flight.union(&rollout.failed).copied())?))
    }

    fn rollout(&self) -> Result<Option<Rollout>, StoreError> {
        parsed(self.records.note(NOTE)?)
    }

    /// The transaction is then tried again if another process changes the rollout meanwhile.
    fn rollout_to_change(&mut self) -> Result<Option<Rollout>, StoreError> {
        parsed(self.records.note_to_change(NOTE)?)
    }

    /// A member is missing only while another process puts a smaller rollout in this one's place.
    fn members(&self, positions: impl IntoIterator<Item = usize>) -> Result<Vec<Member>, StoreError> {
        let names: Vec<_> = positions.into_iter().map(note_of_member).collect();
        self.read_notes_ahead(&names)?;
        names.iter().filter_map(|name| self.records.note(name).and_then(parsed).transpose()).collect()
    }

    fn member(&self, position: usize) -> Result<Option<Member>, StoreError> {
        parsed(self.records.note(&note_of_member(position))?)
    }

    fn put_rollout(&mut self, rollout: &Rollout) {
        self.records.set_note(NOTE.into(), Some(json::compact(rollout)));
    }

    /// The caller must `put_rollout` too.
    fn put_member(&mut self, rollout: &mut Rollout, member: &Member) {
        rollout.revision += 1;
        self.records.set_note(note_of_member(member.position), Some(json::compact(member)));
    }

    /// Ends the arming that the rollout made for a member, if there still is one.
    fn disarm_member(&mut self, member: &Member, why: &str) -> Result<(), StoreError> {
        if member.may_be_armed()
            && let Some(mut record) = self.records.get(&member.name)?
            && record.disarm(why, self.context.now)
        {
            record.sign(self.context.operator);
            self.records.put(record)?;
        }
        Ok(())
    }
}

fn note_of_member(position: usize) -> String {
    format!("{NOTE} {position}")
}

fn parsed<T: DeserializeOwned>(note: Option<String>) -> Result<Option<T>, StoreError> {
    note.map(|text| serde_json::from_str(&text).map_err(|_| StoreError::damaged())).transpose()
}
