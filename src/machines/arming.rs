//! The operator's leave to erase the disks of one machine, once.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::Contact;
use super::identity::includes;
use super::record::{Progress, Record};
use super::{BootedImage, Iso, Millis, State, after, time_text};
use crate::document::Text;
use crate::fleet::{Fleet, Host};
use crate::resource::HostId;

/// A machine that restarts in mid-installation gets the installer again, but it must not do so for ever.
const MOST_ATTEMPTS: u32 = 5;
/// This is ten minutes. A clock that has gone back further cannot tell whether a time has run out.
const LONGEST_SETBACK: Millis = 600_000;

/// An arming holds what the operator confirmed, and is void for a row that says anything else.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arming {
    pub time: Millis,
    /// Without one, the fleet's `armFor` counts from `time`.
    #[serde(default)]
    until: Option<Millis>,
    identities: Vec<HostId>,
    pub disk: Text,
    /// The config may write these too. The first release showed none, so its armings do not limit them.
    #[serde(default)]
    other_disks: Option<Vec<Text>>,
    /// The operator was told that the partitions with these labels are kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<Text>,
    attempts: u32,
    /// An installer has passed its last check, and so may have written the disk.
    #[serde(default)]
    erasing: Option<Erasing>,
    /// The machine goes back to this if the arming ends before anything is written.
    #[serde(default)]
    progress_before: Option<Progress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) iso: Option<Iso>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Erasing {
    since: Millis,
    /// A machine that restarts after this may be a finished one whose report was lost.
    due: Millis,
}

/// Returns the devices that the host's config writes at its first boot, apart from the install disk.
pub fn disks_of_config(fleet: &Fleet, host: &Host) -> Vec<Text> {
    fleet.disks_written_for(host)
}

impl Arming {
    pub(super) fn holds_for(&self, host: &Host) -> bool {
        let mut confirmed = self.identities.iter().filter(|identity| !identity.is_placeholder());
        host.install_disk.as_ref() == Some(&self.disk)
            && host.identities.iter().all(|identity| includes(&self.identities, identity))
            && confirmed.all(|identity| includes(&host.identities, identity))
    }

    pub(super) fn until(&self, arm_for: Option<Duration>) -> Option<Millis> {
        self.until.or(arm_for.map(|span| after(self.time, span)))
    }

    /// Says what an installation would erase today that the operator was not shown.
    pub(super) fn unconfirmed_loss(&self, fleet: &Fleet, host: &Host) -> Option<String> {
        let still_kept = &fleet.definition.pools.get(&host.pool)?.installer.keep_partitions;
        if let Some(label) = self.kept.iter().find(|label| !still_kept.contains(label)) {
            return Some(format!("the partition `{label}` was to be kept when it was armed, and no longer is"));
        }
        let confirmed = self.other_disks.as_ref()?;
        let disk = disks_of_config(fleet, host).into_iter().find(|disk| !confirmed.contains(disk))?;
        Some(format!("its config also writes {disk}, which was not shown when it was armed"))
    }

    fn lapse(&self, now: Millis, arm_for: Option<Duration>) -> Option<String> {
        let until = self.until(arm_for);
        let timed_since = self.erasing.map(|erasing| erasing.since).or(until.and(Some(self.time)));
        if let Some(until) = until.filter(|until| now >= *until) {
            return Some(format!("its arming ran out at {}", time_text(until)));
        }
        if self.erasing.is_some_and(|erasing| now >= erasing.due) {
            return Some("its installer began to write, and did not report within --boot-deadline".into());
        }
        let is_set_back = timed_since.is_some_and(|since| since.saturating_sub(now) > LONGEST_SETBACK);
        is_set_back.then(|| "the clock has been set back to before its arming".into())
    }
}

impl Record {
    /// Arming a machine again only renews the terms, so that an installation under way is not followed by a second.
    pub(super) fn arm(
        &mut self,
        host: &Host,
        other_disks: &[Text],
        kept: Vec<Text>,
        until: Option<Millis>,
        time: Millis,
    ) {
        let Some(disk) = &host.install_disk else { return };
        let other_disks = Some(other_disks.to_vec());
        if self.obstacle_to_installing(host).is_some() {
            self.disarm("it is armed anew", time);
        }
        match &mut self.arming {
            Some(arming) => *arming = Arming { time, until, other_disks, kept, ..arming.clone() },
            None => {
                self.installer = None;
                self.arming = Some(Arming {
                    time,
                    until,
                    identities: host.identities.to_vec(),
                    disk: disk.clone(),
                    other_disks,
                    kept,
                    attempts: 0,
                    erasing: None,
                    progress_before: None,
                    iso: None,
                });
            }
        }
        self.lapse = None;
        let until = until.map(|until| format!(", until {}", time_text(until))).unwrap_or_default();
        self.remember(time, None, format!("armed to erase {disk}{until}"));
    }

    /// Returns whether it was armed.
    pub(super) fn disarm(&mut self, why: &str, time: Millis) -> bool {
        let Some(arming) = self.arming.take() else { return false };
        if let Some(progress) = arming.progress_before {
            self.go_back_to(progress);
            self.installer_image = None;
        }
        self.remember(time, None, format!("disarmed: {why}"));
        true
    }

    /// Ends an arming that nobody asked to end, and keeps the reason for the machine's console.
    pub(super) fn void_arming(&mut self, why: &str, time: Millis) {
        if self.disarm(why, time) {
            self.lapse = Some(why.into());
        }
    }

    /// Returns whether the arming has run out just now.
    pub(super) fn void_arming_if_run_out(&mut self, now: Millis, arm_for: Option<Duration>) -> bool {
        let lapse = self.arming.as_ref().and_then(|arming| arming.lapse(now, arm_for));
        lapse.inspect(|why| self.void_arming(why, now)).is_some()
    }

    /// Returns why the arming does not let this row be installed.
    pub(super) fn obstacle_to_installing(&self, host: &Host) -> Option<String> {
        let arming = self.arming.as_ref()?;
        if !arming.holds_for(host) {
            return Some("the server has another row for it than the one that was armed".into());
        }
        (arming.attempts >= MOST_ATTEMPTS).then(too_many_attempts)
    }

    /// Whether an installer has been let loose on the disk, and has not reported.
    pub(super) fn is_erasing(&self) -> bool {
        self.installer.is_some() && self.arming.as_ref().is_some_and(|arming| arming.progress_before.is_none())
    }

    pub(super) fn keep_progress_for_a_cancel(&mut self) {
        let progress = self.progress();
        if let Some(arming) = self.arming.as_mut().filter(|arming| arming.erasing.is_none()) {
            arming.progress_before.get_or_insert(progress);
        }
    }

    /// From now on, only the installer with the contact's serial counts.
    pub(super) fn hand_out_installer(&mut self, image: Option<BootedImage>, contact: Contact) {
        self.keep_progress_for_a_cancel();
        let Some(arming) = &mut self.arming else { return };
        arming.attempts += 1;
        let detail = match arming.attempts {
            1 => format!("installing to {}", arming.disk),
            attempt => format!("installing to {}, attempt {attempt} of {MOST_ATTEMPTS}", arming.disk),
        };
        self.installer = Some(contact.serial);
        self.installer_image = image;
        self.oldest_check_in = contact.serial;
        self.advance(State::Booting, detail, contact);
        self.seen(contact);
    }

    /// `seen` is the disk as the machine reported it. An installer of the first release reports none.
    pub(super) fn begin_erasing(&mut self, seen: Option<String>, contact: Contact) {
        let Some(arming) = &mut self.arming else { return };
        arming.erasing = Some(Erasing { since: contact.time, due: contact.due });
        arming.progress_before = None;
        let detail =
            format!("the installer passed its last check, and erases {}", seen.as_deref().unwrap_or(&arming.disk));
        self.installed = true;
        self.advance(State::Booting, detail, contact);
        self.seen(contact);
    }

    /// Ends an installation whose installer has not been let loose on the disk.
    pub(super) fn refuse_installation(&mut self, why: &str, contact: Contact) {
        self.disarm("the installation cannot go on", contact.time);
        self.installer = None;
        self.installer_image = None;
        self.lapse = Some(why.into());
        self.finish(State::Failed, format!("not installed: {why}"), contact);
        self.seen(contact);
    }

    /// The installer's report may have been lost, and a disk that is in use must not stay armed.
    pub(super) fn note_running_system(&mut self, time: Millis) {
        let was_untouched = self.arming.as_mut().is_some_and(|arming| arming.progress_before.take().is_some());
        if let Some(installer) = self.installer.take() {
            self.installer_reported = Some(installer);
            self.image = self.installer_image.take().filter(|_| !was_untouched).or(self.image.take());
            self.disarm("the installed system has booted", time);
        }
    }

    pub(super) fn give_up_installing(&mut self, contact: Contact) -> bool {
        let is_spent = self.arming.take_if(|arming| arming.attempts >= MOST_ATTEMPTS).is_some();
        if is_spent {
            self.lapse = Some(too_many_attempts());
            self.finish(State::Failed, too_many_attempts(), contact);
        }
        is_spent
    }
}

fn too_many_attempts() -> String {
    format!("the installer was started {MOST_ATTEMPTS} times and never reported")
}
