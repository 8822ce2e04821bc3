//! What `doctor` found.

use std::fmt::Display;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It is a fact to know, or a step to take, and no verdict.
    Note,
    Warning,
    /// A boot would fail.
    Failed,
    /// What the check needs could not be read.
    Unchecked,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Failed => "failed",
            Self::Unchecked => "unchecked",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    /// What was looked at, such as `MachineSet worker-a`.
    pub subject: String,
    /// What was asked of it. The names are a fixed set.
    pub check: &'static str,
    pub status: Status,
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct Checkup {
    /// Whether no boot is known to fail.
    pub ok: bool,
    /// Whether every check could be made.
    pub complete: bool,
    pub release: Option<String>,
    pub platform: Option<String>,
    pub checks: Vec<Check>,
}

/// A check's status, and the sentence that goes with it.
pub(super) struct Verdict(pub Status, pub String);

impl Status {
    pub(super) fn because(self, detail: impl Display) -> Verdict {
        Verdict(self, detail.to_string())
    }
}

impl Default for Checkup {
    fn default() -> Self {
        Self { ok: true, complete: true, release: None, platform: None, checks: Vec::new() }
    }
}

impl Checkup {
    pub(super) fn add(&mut self, subject: &str, check: &'static str, Verdict(status, detail): Verdict) {
        self.ok &= status != Status::Failed;
        self.complete &= status != Status::Unchecked;
        self.checks.push(Check { subject: subject.into(), check, status, detail });
    }

    pub fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.status == status).count()
    }
}
