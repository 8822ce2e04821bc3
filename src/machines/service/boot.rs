//! The operations that a machine's own requests bring about.

use super::files::BEHIND;
use super::ownership::Owner;
use super::{Service, Standing};
use crate::fleet::{Fleet, Host};
use crate::machines::credential::{Purpose, Serial};
use crate::machines::event::{BootEvent, Contact};
use crate::machines::identity::{Doubt, overlap, row_of};
use crate::machines::plan::{Case, Past, decide};
use crate::machines::record::{Record, key_of};
use crate::machines::{BootPlan, BootRequest, MachineIdentity, Millis, Receipt, Report, State, StoreError};
use crate::refusal::{Reason, Refusal};

const RELOADING: &str = "the fleet's files have just changed; ask again";

impl<'a> Service<'a> {
    /// Returns what the machine is to do, and records nothing. `fleet` is the one that the request was identified in.
    pub fn plan(&mut self, fleet: &Fleet, request: &BootRequest) -> Result<BootPlan, StoreError> {
        let past = self.past_of(&request.identity)?;
        if past.record.arming.is_some()
            && self.context.hold().is_none()
            && let Some(why) = self.obstacle_as_a_replica(&past.record)?
        {
            let name = request.identity.name();
            return Ok(if self.context.standing() == (Standing::Behind { is_passing: false }) {
                BootPlan::Disk(Reason::NotArmed.because(format!("{name} is armed, but boots from its disk: {why}")))
            } else {
                BootPlan::Wait(Reason::NotSynced.because(format!("{name} is armed, but {why}; ask again")))
            });
        }
        let case = Case {
            definition: &fleet.definition,
            inventory: &fleet.inventory,
            request,
            past: Some(&past),
            hold: self.context.hold(),
        };
        Ok(match decide(&case) {
            BootPlan::Install { .. } if !self.serves(fleet) => BootPlan::Wait(Reason::NotSynced.because(RELOADING)),
            plan => plan,
        })
    }

    /// As `plan`, for a machine that fetches its boot script.
    pub(in crate::machines) fn boot(
        &mut self,
        fleet: &Fleet,
        request: &BootRequest,
        contact: Contact,
    ) -> Result<BootPlan, StoreError> {
        let plan = self.plan(fleet, request)?;
        self.observe(&BootEvent::of_script(request, &plan, contact))?;
        Ok(plan)
    }

    /// As `plan`, for a machine that fetches its live system's config. If it is to install or to be inspected,
    /// this spends an attempt, and only the live system with the contact's serial counts from now on.
    pub(in crate::machines) fn hand_out_live_config(
        &mut self,
        fleet: &Fleet,
        request: &BootRequest,
        contact: Contact,
    ) -> Result<BootPlan, StoreError> {
        let plan = self.plan(fleet, request)?;
        if let (BootPlan::Install { .. }, Some(host)) = (&plan, request.identity.host(&fleet.inventory)) {
            let mut record = self.record_of(host)?;
            record.hand_out_installer(request.image.clone().ok(), contact);
            self.records.put(record)?;
        }
        if plan == BootPlan::Inspect
            && let Some((_, mut record)) = self.record_for(&request.identity)?
        {
            record.hand_out_inspector(contact);
            self.records.put(record)?;
        }
        Ok(plan)
    }

    /// Answers an installer that asks whether it may erase the disk now. A yes always changes the record, so it is
    /// given only by a store that could also take a cancel, and the installer's report.
    pub(in crate::machines) fn last_check(
        &mut self,
        identity: &MachineIdentity,
        installer: Serial,
        contact: Contact,
    ) -> Result<Result<(), Refusal>, StoreError> {
        let (_, mut record) = match self.armed_for(identity, installer)? {
            Ok(armed) => armed,
            Err(refusal) => return Ok(Err(refusal)),
        };
        record.begin_erasing(None, contact);
        self.records.put(record)?;
        Ok(Ok(()))
    }

    /// Returns the machine's row and record, if its arming lets this installer go on now.
    pub(super) fn armed_for(
        &mut self,
        identity: &MachineIdentity,
        installer: Serial,
    ) -> Result<Result<(&'a Host, Record), Refusal>, StoreError> {
        if self.firm_standing()?.is_behind() {
            return Ok(Err(Reason::StateUnavailable.because(BEHIND)));
        }
        let ended = |why: &str| Ok(Err(Reason::ReportSuperseded.because(why)));
        let Some(host) = row_of(self.context.inventory, &identity.named) else {
            return ended("this machine's row has left the inventory");
        };
        let record = self.armed_record_of(host)?;
        let holds = record.arming.as_ref().is_some_and(|arming| arming.holds_for(host));
        if !holds || record.installer != Some(installer) {
            return ended(
                record.lapse.as_deref().unwrap_or("this installation was cancelled, or a later one has begun"),
            );
        }
        Ok(match self.obstacle_as_a_replica(&record)?.as_deref().or(self.context.hold()) {
            Some(hold) => Err(Reason::StateUnavailable.because(hold)),
            None => Ok((host, record)),
        })
    }

    /// Whether the machine has a record, and it is so.
    pub(in crate::machines) fn record_is(
        &mut self,
        identity: &MachineIdentity,
        is_so: impl FnOnce(&Record) -> bool,
    ) -> Result<bool, StoreError> {
        Ok(self.record_for(identity)?.is_some_and(|(_, record)| is_so(&record)))
    }

    pub(in crate::machines) fn observe(&mut self, event: &BootEvent) -> Result<(), StoreError> {
        let identity = &event.identity;
        if identity.doubt == Some(Doubt::OnlyAHostname) {
            return Ok(());
        }
        let Some((owner, mut record)) = self.record_for(identity)? else { return Ok(()) };
        // Each replica has its own queue, so another may have written a later step of this boot already.
        let is_late = self.context.standing() != Standing::Alone && event.contact.serial < record.oldest_check_in;
        match owner {
            Owner::Row(_) | Owner::Unlisted if is_late => record.observe_late(event),
            Owner::Row(_) => {
                record.observe(event, true);
                if identity.doubt.is_none() {
                    self.learn_aliases(&mut record, identity)?;
                }
            }
            Owner::OtherPortOf(_) => {
                record.installed |= event.shows_an_installed_system();
                record.remember(event.contact.time, Some(event.contact.address), event.summary());
            }
            Owner::Unlisted => {
                record.observe(event, false);
                // Its row has gone while this event waited, and its other ports must still be known as installed.
                for alias in identity.storable().filter(|_| event.shows_an_installed_system()) {
                    record.add_alias(alias);
                }
                if record.is_named_by_identity() && !record.installed {
                    record.pool = self.context.default_pool().cloned();
                }
            }
        }
        self.compare_with_today(&mut record)?;
        self.records.put(record)
    }

    /// Returns the receipt, and how long the boot took if the machine has become ready.
    pub(in crate::machines) fn receive(
        &mut self,
        identity: &MachineIdentity,
        report: &Report,
        contact: Contact,
    ) -> Result<(Receipt, Option<Millis>), StoreError> {
        let Some((owner, mut record)) = self.record_for(identity)? else { return Ok((Receipt::Superseded, None)) };
        // The row may have lost the very MAC by which its installer reports.
        if matches!(owner, Owner::OtherPortOf(_)) && report.credential.purpose != Purpose::Install {
            return Ok((Receipt::Superseded, None));
        }
        let receipt = record.receive(report, contact);
        if receipt != Receipt::Recorded {
            return Ok((receipt, None));
        }
        match owner {
            // It may be the installer's own Ignition that has failed.
            Owner::Row(_) if report.credential.purpose == Purpose::Failure => {}
            Owner::Row(host) => record.installed |= host.install_disk.is_some(),
            Owner::Unlisted if record.pool.is_none() => record.pool = self.context.default_pool().cloned(),
            Owner::Unlisted | Owner::OtherPortOf(_) => {}
        }
        let took = record.first_contact.filter(|_| record.state == State::Ready).map(|first| contact.time - first);
        self.compare_with_today(&mut record)?;
        self.records.put(record)?;
        Ok((receipt, took))
    }

    fn past_of(&mut self, identity: &MachineIdentity) -> Result<Past, StoreError> {
        let found = match row_of(self.context.inventory, &identity.named) {
            Some(host) => Some((Owner::Row(host), self.armed_record_of(host)?)),
            None => self.record_for(identity)?,
        };
        let mut past = match found {
            Some((Owner::OtherPortOf(host), _)) => Past { port_of: Some(host.name.clone()), ..Past::default() },
            Some((_, record)) => Past { is_installed: record.installed, record, port_of: None },
            None => Past::default(),
        };
        let backlog = self.context.server.map_or(&[][..], |server| server.backlog);
        let is_about_it = |event: &&BootEvent| overlap(&event.identity.named, &identity.named);
        past.is_installed = past.is_installed
            || backlog.iter().filter(is_about_it).any(BootEvent::shows_an_installed_system)
            || self.is_installed_as_another(&identity.named)?;
        Ok(past)
    }

    /// Returns the row's record, without an arming that the fleet has outgrown.
    pub(super) fn armed_record_of(&mut self, host: &Host) -> Result<Record, StoreError> {
        let mut record = self.record_of(host)?;
        // A replica has left it under the name for which it was armed.
        if key_of(&record.name) != key_of(&host.name) && !self.context.standing().is_behind() {
            record.void_arming("its row has changed", self.context.now);
        }
        if let Some(server) = self.context.server.filter(|server| !server.standing.is_behind())
            && let Some(arming) = record.arming.as_ref().filter(|arming| arming.holds_for(host))
            && let Some(why) = arming.unconfirmed_loss(&server.served.fleet, host)
        {
            record.void_arming(&server.served.fleet.without_secrets(&why), self.context.now);
        }
        Ok(record)
    }

    /// Returns why this replica must leave an armed machine to another.
    fn obstacle_as_a_replica(&mut self, record: &Record) -> Result<Option<String>, StoreError> {
        match self.firm_standing()? {
            Standing::Behind { .. } => Ok(Some(BEHIND.into())),
            Standing::Current if !record.is_erasing() => self.departure_from_rollout(&record.name),
            Standing::Current | Standing::Alone => Ok(None),
        }
    }

    fn serves(&self, fleet: &Fleet) -> bool {
        self.context.server.is_some_and(|server| *server.served.fleet == *fleet)
    }
}
