//! `serve`: inputs from a directory of manifests, followed as it changes.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::scan::{Reader, Scan};
use crate::document::text::lenient;
use crate::document::{Diagnostic, Text};
use crate::fs::{self, Stamp, shown};
use crate::manifest::{ManifestSet, in_reading_order};
use crate::resource::ssh_keys;
use crate::source::{Inputs, SourceState};
use crate::telemetry::Problem;

/// The pause between scans grows with their cost, between these two.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_millis(600));
/// How long scans must agree, so that a directory that is still being copied is not served.
const SETTLE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Directory {
    pub root: PathBuf,
    pub ssh_key_files: Vec<PathBuf>,
    pub node_kubeconfig: Option<PathBuf>,
    pub provisioning: Option<String>,
}

pub enum StartError {
    Io(io::Error),
    Invalid(Vec<Diagnostic>),
}

#[derive(PartialEq)]
struct Look(Scan, Vec<Option<Stamp>>);

struct Loaded {
    /// Without inputs if the directory as a whole is broken.
    state: SourceState,
    diagnostics: Vec<Diagnostic>,
    /// Whether a mistake reaches beyond one custom pool.
    broken: bool,
}

impl Directory {
    pub fn ssh_keys(&self) -> io::Result<Vec<Text>> {
        let mut all = Vec::new();
        for path in &self.ssh_key_files {
            let keys = ssh_keys::parse(&lenient(&fs::read(path)?));
            let keys = keys.and_then(|keys| if keys.is_empty() { Err("it holds no SSH key".into()) } else { Ok(keys) });
            all.extend(keys.map_err(|cause| unusable(format!("cannot use {}: {cause}", shown(path))))?);
        }
        Ok(all)
    }

    pub fn kubeconfig(&self) -> io::Result<Option<Vec<u8>>> {
        let Some(path) = &self.node_kubeconfig else { return Ok(None) };
        match fs::read(path)? {
            bytes if bytes.trim_ascii().is_empty() => Err(unusable(format!("{} is empty", shown(path)))),
            bytes => Ok(Some(bytes)),
        }
    }

    /// Reads the directory now, and follows it from a thread until the receiver is dropped.
    pub fn open(self) -> Result<super::Source, StartError> {
        let mut reader = Reader::default();
        let look = self.look().map_err(StartError::Io)?;
        let Loaded { state, diagnostics, broken } = self.load(&mut reader, &look).map_err(StartError::Io)?;
        if broken {
            return Err(StartError::Invalid(diagnostics));
        }
        let (states, receiver) = watch::channel(state);
        let logged = log_new(&diagnostics, &HashSet::new());
        let thread = std::thread::Builder::new().name("directory".into());
        thread.spawn(move || self.keep_following(reader, look, logged, &states)).map_err(StartError::Io)?;
        Ok(super::Source::followed_by_its_own_thread(receiver))
    }

    fn keep_following(
        &self,
        mut reader: Reader,
        first: Look,
        mut logged: HashSet<String>,
        states: &watch::Sender<SourceState>,
    ) {
        let (mut seen, mut unloaded_since, mut pause) = (Ok(first), None, PAUSES.0);
        while !states.is_closed() {
            std::thread::sleep(pause);
            let start = Instant::now();
            let look = match self.look() {
                Err(error) if fs::is_transient(&error) => continue,
                look => look.map_err(|error| error.to_string()),
            };
            pause = (start.elapsed() * 50).clamp(PAUSES.0, PAUSES.1);
            if look != seen {
                (seen, unloaded_since) = (look, Some(start));
            } else if unloaded_since.is_some_and(|since| start - since >= SETTLE) {
                let loaded = seen
                    .as_ref()
                    .map_err(|cause| unusable(cause.clone()))
                    .and_then(|look| self.load(&mut reader, look));
                let mut state = match loaded {
                    Err(error) if fs::is_transient(&error) => continue,
                    // A file that changed while it was being read may have been read in part.
                    Ok(_) if self.look().ok().as_ref() != seen.as_ref().ok() => continue,
                    Err(error) => without_inputs(&error.to_string()),
                    Ok(loaded) => {
                        logged = log_new(&loaded.diagnostics, &logged);
                        loaded.state
                    }
                };
                state.inputs = state.inputs.or_else(|| states.borrow().inputs.clone());
                super::publish(states, state);
                unloaded_since = None;
            }
        }
    }

    fn look(&self) -> io::Result<Look> {
        let others = self.ssh_key_files.iter().chain(&self.node_kubeconfig);
        Ok(Look(Scan::of(&self.root)?, others.map(|path| Stamp::of(path)).collect()))
    }

    fn load(&self, reader: &mut Reader, look: &Look) -> io::Result<Loaded> {
        let set = ManifestSet::new(reader.read(&look.0)?, &self.ssh_keys()?);
        let additions = set.additions(self.kubeconfig()?);
        let (mut pools, mut diagnostics, mut spoilt) = (BTreeMap::new(), set.diagnostics.clone(), Vec::new());
        for (name, outcome) in set.pool_names().filter_map(|name| Some((name, set.render(name)?))) {
            pools.insert(name.to_owned(), outcome.input(additions.clone()));
            spoilt.extend(outcome.has_invalid_source.then_some(name));
            diagnostics.extend(outcome.diagnostics);
        }
        diagnostics.extend(set.located_hosts().flat_map(|host| host.diagnostics.clone()));
        let diagnostics = in_reading_order(diagnostics);
        if let Some(error) = set.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
            return Ok(Loaded { state: without_inputs(&error.one_line()), diagnostics, broken: true });
        }
        let broken = spoilt.iter().any(|pool| matches!(*pool, "master" | "worker" | "arbiter"))
            || (!spoilt.is_empty() && pools.values().all(Result::is_err));
        let mut problems = Vec::new();
        if pools.is_empty() {
            problems.push(Problem::blocking("directory", format!("{} defines no pool", shown(&self.root))));
        }
        let network = self.provisioning.as_ref().map(|name| (name, set.provisioning(name)));
        if let Some((name, found)) = network.filter(|(_, found)| found.is_none_or(|found| found.value.range.is_none()))
        {
            let fault = found.and_then(|found| found.diagnostics.first()).map(Diagnostic::one_line);
            let fault = fault.map_or("is not in the directory".into(), |fault| format!("is invalid: {fault}"));
            problems.push(Problem::blocking("Provisioning", format!("Provisioning {name} {fault}")));
        }
        let provisioning = network.and_then(|(_, found)| Some(found?.value.clone()));
        let inputs = Inputs { hosts: set.hosts.clone(), provisioning, keep_last_good: true, ..Inputs::of_pools(pools) };
        Ok(Loaded { state: SourceState { inputs: Some(inputs), problems }, diagnostics, broken })
    }
}

fn without_inputs(cause: &str) -> SourceState {
    let message = format!("a change is broken, so the last good configs stay: {cause}");
    SourceState { inputs: None, problems: vec![Problem::stale("directory", message)] }
}

fn unusable(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

/// Returns the lines that stand now, so that a reload repeats none of them.
fn log_new(diagnostics: &[Diagnostic], logged: &HashSet<String>) -> HashSet<String> {
    let lines = diagnostics.iter().map(|diagnostic| {
        let (line, hint) = (diagnostic.one_line(), diagnostic.hint.as_deref());
        match diagnostic.is_error() {
            _ if logged.contains(&line) => {}
            true => tracing::error!(hint, "{line}"),
            false => tracing::warn!(hint, "{line}"),
        }
        line
    });
    lines.collect()
}
