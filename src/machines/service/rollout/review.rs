//! Holding what the server would install against what the operator confirmed.

use std::time::Duration;

use super::steps::Pass;
use crate::fleet::Host;
use crate::machines::rollout::{Member, Terms};
use crate::machines::{Service, Stage, StoreError, after};

/// A command may have read an edit that the server has yet to, and a large fleet takes seconds to read.
const LONGEST_LAG: Duration = Duration::from_secs(20);

impl Service<'_> {
    /// Only the leader halts a rollout, so each replica holds its own files and images against the terms too. Returns
    /// how they differ, if a rollout has armed this machine.
    pub(in crate::machines::service) fn departure_from_rollout(
        &self,
        name: &str,
    ) -> Result<Option<String>, StoreError> {
        let (Some(server), Some(host)) = (self.context.server, self.context.inventory.named(name)) else {
            return Ok(None);
        };
        let in_flight = self.members(self.rollout()?.into_iter().flat_map(|rollout| rollout.in_flight))?;
        let member = in_flight.into_iter().find(|member| member.may_be_armed() && member.name == host.name);
        let part = member.and_then(|member| member.terms?.difference(&Terms::of(host, server.served)));
        Ok(part.map(|part| format!("this replica has another {part} for it than its rollout confirmed")))
    }
}

impl<'a> Pass<'_, 'a> {
    /// Halts the rollout if a machine that is still untouched would now get something else.
    pub(super) fn review_terms(&mut self) -> Result<(), StoreError> {
        let now = self.service.context.now;
        self.rollout.change = match &self.rollout.confirmed_files {
            Some(files) if *files == self.served.fleet.files_digest => self.note_terms().map(|()| None)?,
            Some(_) if now < after(self.rollout.started, LONGEST_LAG) => None,
            Some(_) => Some("the server has other files than those that were confirmed".into()),
            None => self.first_change()?,
        };
        if let Some(change) = self.rollout.change.clone() {
            self.rollout.halt(change, now);
        }
        Ok(())
    }

    /// Returns the member's row, if that is still for the same hardware.
    pub(super) fn row_of(&self, member: &Member) -> Option<&'a Host> {
        let terms = member.terms.as_ref()?;
        self.served.fleet.inventory.named(&member.name).filter(|host| terms.are_for(host))
    }

    /// As `row_of`, for a machine that is about to be restarted. The error says why it must wait.
    pub(super) fn cleared_row_of(&self, member: &Member) -> Result<&'a Host, String> {
        if let Some(hold) = self.service.context.hold() {
            return Err(hold.into());
        }
        let (host, today) = self.as_confirmed(member)?;
        match &self.served.images {
            None if member.installs => Err("the server runs without --boot-port".into()),
            Some(_) if today.lack_their_image() => {
                Err(format!("the image of {} is not ready; see `images list`", member.name))
            }
            _ => Ok(host),
        }
    }

    fn note_terms(&mut self) -> Result<(), StoreError> {
        for mut member in self.service.members(0..self.rollout.size)? {
            member.terms = self.served.fleet.inventory.named(&member.name).map(|host| Terms::of(host, self.served));
            self.put(&member);
        }
        self.rollout.confirmed_files = None;
        Ok(())
    }

    /// Withdraws each machine in flight that has changed and is untouched, so that its installer's last check fails.
    fn first_change(&mut self) -> Result<Option<String>, StoreError> {
        let mut first = None;
        for mut member in self.service.members(0..self.rollout.size)? {
            let is_waiting = member.stage == Stage::Waiting;
            if member.stage.is_final() {
                continue;
            }
            match self.as_confirmed(&member) {
                Ok((_, today)) => {
                    if member.terms.as_mut().is_some_and(|terms| terms.learn_image_contents(today)) {
                        self.put(&member);
                    }
                }
                Err(change) if is_waiting => first = first.or(Some(change)),
                Err(change) => {
                    if member.is_untouched(&self.service.records.get(&member.name)?.unwrap_or_default()) {
                        self.withdraw(member)?;
                        first = first.or(Some(change));
                    }
                }
            }
        }
        Ok(first)
    }

    /// Returns the member's row and today's terms, or else how those differ from what was confirmed.
    fn as_confirmed(&self, member: &Member) -> Result<(&'a Host, Terms), String> {
        let name = &member.name;
        let Some((host, confirmed)) = self.served.fleet.inventory.named(name).zip(member.terms.as_ref()) else {
            return Err(format!("the row of {name} has left the inventory"));
        };
        let today = Terms::of(host, self.served);
        match confirmed.difference(&today) {
            Some(part) => Err(format!("the {part} of {name} has changed since it was confirmed")),
            None => Ok((host, today)),
        }
    }
}
