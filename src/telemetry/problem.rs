//! What is wrong with a running server, as `/readyz`, the log and the metrics show it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Serialize;

/// A problem is something that an operator should know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The part of the server or of its source. It comes from a fixed set, since it is a metric label.
    pub part: &'static str,
    pub message: String,
    pub impact: Impact,
    /// Where the message names the first of several mistakes, these are the next ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Impact {
    /// An optional feature is off.
    Optional,
    /// What is served may be out of date.
    Stale,
    /// No node can boot.
    Blocking,
}

impl Impact {
    pub const ALL: [Self; 3] = [Self::Optional, Self::Stale, Self::Blocking];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Optional => "optional",
            Self::Stale => "stale",
            Self::Blocking => "blocking",
        }
    }
}

impl Problem {
    pub fn optional(part: &'static str, message: impl Into<String>) -> Self {
        Self { part, message: message.into(), impact: Impact::Optional, others: Vec::new() }
    }

    pub fn stale(part: &'static str, message: impl Into<String>) -> Self {
        Self { part, message: message.into(), impact: Impact::Stale, others: Vec::new() }
    }

    pub fn blocking(part: &'static str, message: impl Into<String>) -> Self {
        Self { part, message: message.into(), impact: Impact::Blocking, others: Vec::new() }
    }
}

/// The problems that stand now, at most one for each part.
#[derive(Default)]
pub struct Problems(Mutex<BTreeMap<&'static str, Problem>>);

impl Problems {
    /// The problem stands until its part has `recovered`. It is logged once.
    pub fn report(&self, problem: Problem) {
        let mut standing = self.0.lock();
        if standing.get(problem.part) != Some(&problem) {
            tracing::error!(part = problem.part, "{}", problem.message);
            standing.insert(problem.part, problem);
        }
    }

    pub fn recovered(&self, part: &str) {
        if self.0.lock().remove(part).is_some() {
            tracing::info!(part, "recovered");
        }
    }

    pub fn list(&self) -> Vec<Problem> {
        self.0.lock().values().cloned().collect()
    }
}
