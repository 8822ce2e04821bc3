//! One machine's part in a rollout, and what its record says of that.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Terms;
use crate::document::Text;
use crate::machines::credential::Serial;
use crate::machines::record::Record;
use crate::machines::{Millis, State};

/// Where one machine stands in a rollout.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Waiting,
    /// The hook runs, and the machine is not armed yet.
    Draining,
    /// It is armed, and has yet to boot from the network.
    Restarting,
    Booting,
    /// It is ready, and the hook runs again.
    Checking,
    Done,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Make sure of the BMC, and run the hook's `before`.
    Drain,
    RestartByBmc,
    /// Run the hook's `before`, which is to restart the machine too.
    RestartByHook,
    /// Run the hook's `after`.
    Check,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::machines) struct Member {
    pub position: usize,
    pub name: Text,
    /// This is its cell in the column that the rollout goes by.
    pub group: Option<Text>,
    /// One that runs from memory is only restarted.
    pub installs: bool,
    /// This installer was the last to have reported when the rollout started.
    pub installed_before: Option<Serial>,
    pub terms: Option<Terms>,
    pub stage: Stage,
    pub since: Option<Millis>,
    pub detail: Option<String>,
    /// The server has yet to give the result of this action, whose task has this number.
    pub pending: Option<(Action, u64)>,
    /// It is overdue from then on, unless its record has a deadline of its own.
    pub due: Option<Millis>,
    before_restart: Marks,
}

/// Every step of a boot changes one of these in the record.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marks {
    since: Option<Millis>,
    oldest_check_in: Serial,
}

/// This is what has come of a machine's restart so far.
pub(in crate::machines) enum Outcome {
    NotBegun,
    Underway,
    Ready,
    Failed(String),
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Draining => "draining",
            Self::Restarting => "restarting",
            Self::Booting => "booting",
            Self::Checking => "checking",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }

    pub(in crate::machines) fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Skipped)
    }
}

impl Marks {
    fn of(record: &Record) -> Self {
        Self { since: record.since, oldest_check_in: record.oldest_check_in }
    }
}

impl Member {
    pub fn new(position: usize, group: Option<Text>, installs: bool, record: &Record) -> Self {
        let installed_before = record.installer_reported;
        Self { position, name: record.name.clone(), group, installs, installed_before, ..Self::default() }
    }

    /// Whatever the record says now is not the rollout's doing.
    pub fn note_restart(&mut self, record: &Record) {
        self.before_restart = Marks::of(record);
    }

    /// Whether an installer has reported since the rollout started, whoever armed the machine.
    pub fn has_been_installed(&self, record: &Record) -> bool {
        self.installs && record.installer_reported.is_some() && record.installer_reported != self.installed_before
    }

    pub fn may_be_armed(&self) -> bool {
        self.installs && matches!(self.stage, Stage::Restarting | Stage::Booting)
    }

    /// Whether the machine can still be left as it was.
    pub fn is_untouched(&self, record: &Record) -> bool {
        match self.stage {
            Stage::Draining => true,
            Stage::Restarting if Marks::of(record) == self.before_restart => true,
            Stage::Restarting | Stage::Booting => {
                record.arming.is_some() && !record.is_erasing() && !self.has_been_installed(record)
            }
            _ => false,
        }
    }

    pub fn outcome(&self, record: &Record, now: Millis) -> Outcome {
        let has_moved = Marks::of(record) != self.before_restart;
        let runs_anew = if self.installs {
            self.has_been_installed(record)
        } else {
            record.oldest_check_in != self.before_restart.oldest_check_in
        };
        let last_step = record.detail.as_deref().unwrap_or_default();
        if runs_anew && record.state == State::Ready {
            return Outcome::Ready;
        }
        if (has_moved || runs_anew) && record.state == State::Failed {
            return Outcome::Failed(last_step.into());
        }
        if self.installs && !runs_anew && record.arming.is_none() {
            return Outcome::Failed(record.lapse.clone().unwrap_or_else(|| "its arming has ended".into()));
        }
        let has_begun = runs_anew || self.stage == Stage::Booting || (has_moved && record.state == State::Booting);
        let is_past = |due: Option<Millis>| due.is_some_and(|due| now >= due);
        match has_begun {
            true if is_past(record.due.or(self.due)) => Outcome::Failed(format!(
                "it is overdue, since nothing followed `{}`: {last_step}",
                record.state.as_str()
            )),
            true => Outcome::Underway,
            false if is_past(self.due) => {
                Outcome::Failed("it is overdue, since it did not boot from the network within --boot-deadline".into())
            }
            false => Outcome::NotBegun,
        }
    }
}
