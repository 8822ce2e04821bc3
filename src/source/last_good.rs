//! What `serve` does with each reading of its directory: a broken one stops the start, and later keeps the last good
//! state.

use std::collections::HashSet;
use std::io;

use super::{Source, SourceState};
use crate::document::text::printable;
use crate::document::{Diagnostic, Severity};
use crate::fs::{BuildFollower, Recorder, Unsettled};
use crate::telemetry::Problem;

const PART: &str = "directory";
const OTHER_ERRORS_SHOWN: usize = 19;

/// This is one reading of a directory.
#[derive(Clone)]
pub struct Loaded {
    /// It has no inputs if the directory as a whole is broken.
    pub state: SourceState,
    pub diagnostics: Vec<Diagnostic>,
    /// This says whether a mistake reaches so far that a server should not start with it.
    pub stops_the_start: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Io(io::Error),
    #[error("the directory holds mistakes")]
    Invalid(Vec<Diagnostic>),
}

impl Loaded {
    /// Makes the reading of a directory of which nothing can be served.
    pub fn broken(cause: &str, diagnostics: Vec<Diagnostic>) -> Self {
        let errors = diagnostics.iter().filter(|finding| finding.is_error()).map(Diagnostic::one_line);
        let mut others: Vec<_> = errors.filter(|error| error != cause).collect();
        let mut problem = broken(cause);
        if !others.is_empty() {
            problem.message += &format!(" (the first of {} errors, which `validate` lists)", others.len() + 1);
        }
        others.truncate(OTHER_ERRORS_SHOWN);
        problem.others = others;
        Self { state: SourceState { inputs: None, problems: vec![problem] }, diagnostics, stops_the_start: true }
    }
}

/// Runs `build` now, and again whenever something that it read changes.
pub fn open(build: impl FnMut(&mut Recorder) -> io::Result<Loaded> + Send + 'static) -> Result<Source, StartError> {
    let (follower, first) = BuildFollower::start(build);
    let mut log = FindingLog::default();
    let first = match first {
        Ok(Err(error)) => return Err(StartError::Io(error)),
        Ok(Ok(loaded)) if loaded.stops_the_start => return Err(StartError::Invalid(loaded.diagnostics)),
        reading => next_state(reading, &SourceState::default(), &mut log),
    };
    Ok(Source::of_files(follower, first, move |reading, current| next_state(reading, current, &mut log)))
}

fn next_state(
    reading: Result<io::Result<Loaded>, Unsettled>,
    current: &SourceState,
    log: &mut FindingLog,
) -> SourceState {
    let mut state = match reading {
        Err(unsettled) => return current.waiting_for(PART, &unsettled),
        Ok(Err(error)) => SourceState { inputs: None, problems: vec![broken(&error.to_string())] },
        Ok(Ok(loaded)) => {
            log.write_new(&loaded.diagnostics);
            match host_that_lost_its_match(&loaded.state, current) {
                Some(cause) => SourceState { inputs: None, problems: vec![broken(&cause)] },
                None => loaded.state,
            }
        }
    };
    if state.inputs.is_none() {
        state.inputs = current.inputs.clone();
        // What was wrong with the state that stays is still wrong.
        state.problems.extend(current.blocking_problems().filter(|_| current.inputs.is_some()));
    }
    state
}

/// Describes a HostConfig whose `match` has become unreadable. One that was so at the start holds no change back.
fn host_that_lost_its_match(new: &SourceState, current: &SourceState) -> Option<String> {
    let known: HashSet<_> = current.inputs.as_ref()?.hosts.with_unreadable_match().map(|host| &host.name).collect();
    let host = new.inputs.as_ref()?.hosts.with_unreadable_match().find(|host| !known.contains(&host.name))?;
    Some(format!("HostConfig {} is invalid: {}", printable(&host.name), host.overlay.as_ref().err()?))
}

fn broken(cause: &str) -> Problem {
    Problem::stale(PART, format!("a change is broken, so the last good configs stay: {cause}"))
}

/// The log remembers the findings that stand, so that a reload repeats none of them.
#[derive(Default)]
struct FindingLog(HashSet<String>);

impl FindingLog {
    fn write_new(&mut self, diagnostics: &[Diagnostic]) {
        let logged = std::mem::take(&mut self.0);
        for diagnostic in diagnostics {
            let (line, hint) = (diagnostic.one_line(), diagnostic.hint.as_deref());
            if !logged.contains(&line) {
                match diagnostic.severity {
                    Severity::Error => tracing::error!(hint, "{line}"),
                    Severity::Warning => tracing::warn!(hint, "{line}"),
                    Severity::Note => tracing::info!(hint, "{line}"),
                }
            }
            self.0.insert(line);
        }
    }
}
