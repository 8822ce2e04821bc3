//! A rollout reinstalls the machines that an operator confirmed, a few at a time. Nothing here does I/O.
//!
//! Its JSON, and that of each member, is part of the database's format.

mod member;
mod status;
mod terms;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::member::{Action, Stage};
pub(super) use self::member::{Member, Outcome};
pub use self::status::{RolloutCounts, RolloutMachine, RolloutStatus};
pub(super) use self::terms::Terms;
use super::Millis;
use crate::document::Text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RolloutState {
    Running,
    Paused,
    Halted,
    Done,
    Cancelled,
}

/// How many machines a rollout takes at once, and how many it may lose.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pace {
    /// So many machines are in flight at once, after one has succeeded alone.
    pub batch: usize,
    /// Machines with different values in this column are never in flight together.
    #[schema(value_type = Option<String>)]
    pub by: Option<Text>,
    /// The rollout halts when more machines than this have failed.
    pub max_failures: usize,
}

/// The members are stored apart from this, by their positions, so that a step costs the same in any rollout.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    pub id: u64,
    pub state: RolloutState,
    /// This is why it is in its state, or what it waits for while it runs.
    pub reason: Option<String>,
    pub pace: Pace,
    pub started_by: Option<Text>,
    pub started: Millis,
    /// Its state, or a member's stage, last changed then.
    pub updated: Millis,
    /// This digests the files that the operator's plan came from. It goes once the server has noted each member's terms.
    pub confirmed_files: Option<Text>,
    /// This is how the fleet now differs from what was confirmed.
    pub change: Option<String>,
    pub size: usize,
    /// No member before this position is waiting.
    pub next: usize,
    pub in_flight: BTreeSet<usize>,
    pub failed: BTreeSet<usize>,
    /// So many had failed when an operator last resumed it.
    pub accepted_failures: usize,
    pub done: usize,
    pub skipped: usize,
    /// This counts the changes to members, so that each of those is a change to the rollout too.
    pub revision: u64,
}

/// A task is what the server is to do outside the records for one machine.
#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    pub action: Action,
    pub machine: Text,
    pub rollout: u64,
    pub(super) position: usize,
    /// The same action gets another number if the machine is taken up anew.
    pub(super) number: u64,
}

impl RolloutState {
    pub const ALL: [Self; 5] = [Self::Running, Self::Paused, Self::Halted, Self::Done, Self::Cancelled];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Halted => "halted",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl Rollout {
    pub fn enter(&mut self, state: RolloutState, reason: Option<String>, now: Millis) {
        self.state = state;
        self.reason = reason;
        self.updated = now;
    }

    /// The first reason stands, since later ones often follow from it.
    pub fn halt(&mut self, why: String, now: Millis) {
        if matches!(self.state, RolloutState::Running | RolloutState::Paused) {
            self.enter(RolloutState::Halted, Some(why), now);
        }
    }

    /// Moves a member that is waiting or in flight to another stage. The caller must store it.
    pub fn move_member(&mut self, member: &mut Member, stage: Stage, detail: String, now: Millis) {
        let position = member.position;
        self.in_flight.remove(&position);
        match stage {
            Stage::Waiting => self.next = self.next.min(position),
            Stage::Draining | Stage::Restarting | Stage::Booting | Stage::Checking => {
                self.in_flight.insert(position);
            }
            Stage::Done => self.done += 1,
            Stage::Skipped => self.skipped += 1,
            Stage::Failed => {
                self.failed.insert(position);
                if self.failed.len().saturating_sub(self.accepted_failures) > self.pace.max_failures {
                    self.halt(format!("{} failed: {detail}", member.name), now);
                }
            }
        }
        self.updated = now;
        member.stage = stage;
        member.detail = Some(detail);
        member.since = Some(now);
        member.pending = None;
        member.due = None;
    }

    /// Until one machine has come through, each goes alone.
    pub fn has_room(&self) -> bool {
        self.in_flight.len() < if self.done == 0 { 1 } else { self.pace.batch }
    }

    pub fn waiting(&self) -> usize {
        self.size.saturating_sub(self.in_flight.len() + self.done + self.failed.len() + self.skipped)
    }
}
