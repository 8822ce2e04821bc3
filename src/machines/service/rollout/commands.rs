//! What an operator does to a rollout. None of it arms a machine, which is left to the server.

use std::collections::{BTreeSet, HashSet};

use super::note_of_member;
use crate::document::Text;
use crate::machines::record::key_of;
use crate::machines::rollout::{Member, Rollout};
use crate::machines::{Pace, RolloutState, RolloutStatus, Service, Stage, StoreError};

/// An order is the plan that an operator confirmed.
pub struct RolloutOrder {
    /// These are the machines' names, in the order in which they go, each with its group.
    pub machines: Vec<(Text, Option<Text>)>,
    pub pace: Pace,
    /// This is the `files_digest` of the fleet that the plan came from.
    pub files: Text,
}

#[derive(Debug, thiserror::Error)]
pub enum Declined {
    #[error("there is no rollout; `rollout start` begins one")]
    NoRollout,
    #[error("rollout {0} is {state}", state = .1.as_str())]
    WrongState(u64, RolloutState),
    #[error("rollout {0} is {state}, and only one goes at a time; wait for it, or `rollout cancel` it", state = .1.as_str())]
    Unfinished(u64, RolloutState),
    #[error("the rollout stays halted, since {0}; undo that, or start a new rollout")]
    Changed(String),
}

type Answer = Result<Result<RolloutStatus, Declined>, StoreError>;

impl Service<'_> {
    /// Returns why a new rollout could not start now. One that has halted gives way once nothing is in flight.
    pub fn obstacle_to_a_rollout(&self) -> Result<Option<Declined>, StoreError> {
        let gives_way = |rollout: &Rollout| {
            rollout.state.is_final() || (rollout.state == RolloutState::Halted && rollout.in_flight.is_empty())
        };
        let unfinished = self.rollout()?.filter(|rollout| !gives_way(rollout));
        Ok(unfinished.map(|rollout| Declined::Unfinished(rollout.id, rollout.state)))
    }

    pub fn start_rollout(&mut self, order: &RolloutOrder) -> Answer {
        let previous = self.rollout_to_change()?;
        if let Some(obstacle) = self.obstacle_to_a_rollout()? {
            return Ok(Err(obstacle));
        }
        for position in 0..previous.as_ref().map_or(0, |previous| previous.size) {
            self.records.set_note(note_of_member(position), None);
        }
        let mut rollout = Rollout {
            id: previous.map_or(1, |previous| previous.id + 1),
            state: RolloutState::Running,
            reason: None,
            pace: order.pace.clone(),
            started_by: self.context.operator.map(Text::from),
            started: self.context.now,
            updated: self.context.now,
            confirmed_files: Some(order.files.clone()),
            change: None,
            size: 0,
            next: 0,
            in_flight: BTreeSet::new(),
            failed: BTreeSet::new(),
            accepted_failures: 0,
            done: 0,
            skipped: 0,
            revision: 0,
        };
        self.read_ahead_of(order.machines.iter().map(|(name, _)| &**name))?;
        for (name, group) in &order.machines {
            let Some(host) = self.context.inventory.named(name) else { continue };
            let record = self.scratch().record_of(host)?;
            let member = Member::new(rollout.size, group.clone(), host.install_disk.is_some(), &record);
            rollout.size += 1;
            self.put_member(&mut rollout, &member);
        }
        self.store_and_show(&rollout)
    }

    /// The machines in flight go on, and no other is taken up.
    pub fn pause_rollout(&mut self) -> Answer {
        let Some(mut rollout) = self.rollout_to_change()? else { return Ok(Err(Declined::NoRollout)) };
        match rollout.state {
            RolloutState::Running => rollout.enter(RolloutState::Paused, self.by_operator(), self.context.now),
            RolloutState::Paused => {}
            state => return Ok(Err(Declined::WrongState(rollout.id, state))),
        }
        self.store_and_show(&rollout)
    }

    /// After a halt, the machines that have failed are left as they are, and count no more.
    pub fn resume_rollout(&mut self) -> Answer {
        let Some(mut rollout) = self.rollout_to_change()? else { return Ok(Err(Declined::NoRollout)) };
        if rollout.state.is_final() {
            return Ok(Err(Declined::WrongState(rollout.id, rollout.state)));
        }
        if let Some(change) = rollout.change {
            return Ok(Err(Declined::Changed(change)));
        }
        if rollout.state == RolloutState::Halted {
            rollout.accepted_failures = rollout.failed.len();
        }
        if rollout.state != RolloutState::Running {
            rollout.enter(RolloutState::Running, None, self.context.now);
        }
        self.store_and_show(&rollout)
    }

    /// Disarms the machines in flight. Returns the names of those whose installers may be writing already.
    pub fn cancel_rollout(&mut self) -> Result<Result<(RolloutStatus, Vec<Text>), Declined>, StoreError> {
        let Some(mut rollout) = self.rollout_to_change()? else { return Ok(Err(Declined::NoRollout)) };
        let now = self.context.now;
        match rollout.state {
            RolloutState::Done => return Ok(Err(Declined::WrongState(rollout.id, rollout.state))),
            RolloutState::Cancelled => {}
            _ => rollout.enter(RolloutState::Cancelled, self.by_operator(), now),
        }
        let mut too_late = Vec::new();
        for mut member in self.members(rollout.in_flight.clone())? {
            if self.records.get(&member.name)?.is_some_and(|record| record.is_erasing()) {
                too_late.push(member.name.clone());
            }
            self.disarm_member(&member, "its rollout is cancelled")?;
            let detail = format!("it was {} when the rollout was cancelled", member.stage.as_str());
            rollout.move_member(&mut member, Stage::Skipped, detail, now);
            self.put_member(&mut rollout, &member);
        }
        Ok(self.store_and_show(&rollout)?.map(|status| (status, too_late)))
    }

    /// A command that disarms a machine must not be undone by a rollout, so this takes the machine out, and halts it.
    pub(in crate::machines::service) fn leave_rollout<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n Text>,
        command: &str,
    ) -> Result<(), StoreError> {
        let Some(mut rollout) = self.rollout_to_change()?.filter(|rollout| !rollout.state.is_final()) else {
            return Ok(());
        };
        let keys: HashSet<_> = names.into_iter().map(|name| key_of(name)).collect();
        for mut member in self.members(0..rollout.size)? {
            if member.stage.is_final() || !keys.contains(&key_of(&member.name)) {
                continue;
            }
            rollout.halt(format!("{command} took {} out of it", member.name), self.context.now);
            rollout.move_member(&mut member, Stage::Skipped, format!("{command} took it out"), self.context.now);
            self.put_member(&mut rollout, &member);
        }
        self.put_rollout(&rollout);
        Ok(())
    }

    fn by_operator(&self) -> Option<String> {
        self.context.operator.map(|operator| format!("{operator} asked for that"))
    }

    fn store_and_show(&mut self, rollout: &Rollout) -> Answer {
        self.put_rollout(rollout);
        self.brief_status(rollout).map(Ok)
    }
}
