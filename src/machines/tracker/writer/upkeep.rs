//! What the writer does though no request asks for it: the reviews, the rollout's steps and the server's note.

use std::mem::take;

use tracing::warn;

use super::{EXPIRY_INTERVAL, Round, Writer};
use crate::machines::tracker::replica::Replica;
use crate::machines::{ServerNote, Service, StoreError, Tracker, time_text};

/// This is ten seconds.
const CALM_AFTER: u64 = 10_000;

impl Writer {
    pub(super) fn review_armings(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        let served = round.served;
        let previous = self.reviewed.as_ref().filter(|_| !self.is_new);
        let is_reviewed = previous.is_some_and(|previous| previous.fleet == served.fleet);
        if !is_reviewed {
            let previous = previous.map(|previous| &*previous.fleet);
            Service::write(&mut *self.store, round.context(&[]), |service| {
                service.review_armings(previous, served.read_at)
            })?;
        } else if round.now.abs_diff(self.expired_at) >= EXPIRY_INTERVAL {
            Service::write(&mut *self.store, round.context(&[]), |service| service.expire_armings())?;
            self.expired_at = round.now;
        }
        if take(&mut self.was_behind)
            || !is_reviewed
            || previous.is_some_and(|previous| previous.images != served.images)
        {
            self.unreviewed_after = Some(String::new());
            self.is_rollout_unreviewed = true;
        }
        self.reviewed = Some(served.clone());
        if self.is_new {
            self.log_armings(round)?;
            self.is_new = false;
            self.note = None;
        }
        Ok(())
    }

    pub(super) fn advance_rollout(&mut self, tracker: &Tracker, round: &Round<'_>) -> Result<(), StoreError> {
        let progress = Service::write(&mut *self.store, round.context(&[]), |service| {
            service.advance_rollout(tracker.rollout_means, self.is_rollout_unreviewed)
        })?;
        self.is_rollout_unreviewed = false;
        tracker.publish_rollout(progress);
        Ok(())
    }

    fn log_armings(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        for machine in Service::read(&mut *self.store, round.context(&[]), |service| service.armed_machines())? {
            warn!(
                machine = &*machine.name,
                disk = machine.install_disk.as_deref(),
                since = machine.armed_at.map(time_text),
                until = machine.armed_until.map(time_text),
                "a machine is armed, so its next network boot erases its disk"
            );
        }
        Ok(())
    }

    /// After a fault the note is written again, which shows whether writing works.
    pub(super) fn leave_note(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        let images = round.served.images.as_deref();
        let note = ServerNote {
            hold: round.hold.clone(),
            has_boot_port: images.is_some(),
            unready_images: images.map(|images| images.unready.clone()).unwrap_or_default(),
            isos: images.and_then(|images| images.isos.clone()),
        };
        if self.is_failing || self.note.as_ref() != Some(&note) {
            Service::write(&mut *self.store, round.context(&[]), |service| {
                service.leave_server_note(&note);
                Ok(())
            })?;
            self.note = Some(note);
        }
        Ok(())
    }

    /// A large fleet takes seconds to review, so requests get their turn between its pages.
    pub(super) fn review_some_records(&mut self, round: &Round<'_>) -> Result<(), StoreError> {
        if round.is_busy {
            self.busy_at = Some(round.now);
        } else if self.busy_at.take_if(|time| round.now.abs_diff(*time) >= CALM_AFTER).is_some() {
            self.unreviewed_after = Some(String::new());
        }
        // A replica that is behind cannot tell whether the machines that it records are outdated.
        if self.unreviewed_after.is_none() && self.replica.as_ref().is_some_and(Replica::is_another_behind) {
            self.busy_at.get_or_insert(round.now);
        }
        let Some(after) = &self.unreviewed_after else { return Ok(()) };
        let next = Service::write(&mut *self.store, round.context(&[]), |service| service.review_page(after))?;
        if next.is_none() {
            Service::write(&mut *self.store, round.context(&[]), |service| service.drop_unused_notes())?;
        }
        self.unreviewed_after = next;
        Ok(())
    }
}
