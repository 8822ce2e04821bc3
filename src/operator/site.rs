//! What an operation runs on.

use std::mem::{replace, take};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Cause, Choice, Failure, Files};
use crate::bmc::Bmcs;
use crate::document::Text;
use crate::fleet::{Fleet, Inventory, Roster};
use crate::machines::{self, Context, Machine, ServerPresence, Service, StatePlace, Store, StoreError};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A site is a fleet's files and its state, as one operator uses them. It has a connection of its own to the store,
/// in the server too, so that no boot ever queues behind an operator.
pub struct Site {
    pub(super) files: Arc<Files>,
    state_dir: PathBuf,
    place: StatePlace,
    store: Box<dyn Store>,
    /// In a server, this is the digest of the files that it serves.
    pub served_files: Option<Text>,
    operator: String,
    pub(super) largest_page: usize,
    /// The server lends its own, so that operators and rollouts take turns at each BMC.
    pub bmcs: Option<Arc<Bmcs>>,
    warnings: Vec<String>,
    has_warned_of_state: bool,
    changed: Vec<Text>,
}

impl Site {
    pub fn new(
        files: Arc<Files>,
        state_dir: PathBuf,
        place: StatePlace,
        operator: String,
        largest_page: usize,
    ) -> Self {
        let store = place.if_there(LOCK_PATIENCE);
        Self {
            files,
            state_dir,
            place,
            store,
            served_files: None,
            operator,
            largest_page,
            bmcs: None,
            warnings: Vec::new(),
            has_warned_of_state: false,
            changed: Vec::new(),
        }
    }

    pub fn operator(&self) -> &str {
        &self.operator
    }

    pub fn dir(&self) -> &Path {
        &self.files.dir
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    pub fn secrets_dir(&self) -> Option<&Path> {
        self.files.secrets_dir.as_deref()
    }

    pub fn roster(&self) -> Result<Arc<Roster>, Failure> {
        Ok(self.files.roster()?)
    }

    /// Its secrets are stand-ins.
    pub fn fleet(&self) -> Result<Arc<Fleet>, Failure> {
        Ok(self.files.fleet()?)
    }

    /// One slip fails the whole operation, before anything has changed.
    pub fn choose(&mut self, roster: &Roster, choice: &Choice) -> Result<Vec<Machine>, Failure> {
        choice.check_pool(roster)?;
        let selection = choice.selection(Some(roster))?;
        let selected = self.read(roster, |service| service.select(&selection))?;
        match selected.unknown_names.first() {
            Some(name) => Err(super::choice::no_such_machine(name, Some(roster))),
            None => Ok(with_columns(selected.machines, roster)),
        }
    }

    /// As `choose`, for a change that needs some machine. One without a row counts only if it was named.
    pub fn choose_rows(
        &mut self,
        roster: &Roster,
        choice: &Choice,
        consequence: &str,
    ) -> Result<Vec<Machine>, Failure> {
        choice.require_one()?;
        let mut chosen = self.choose(roster, choice)?;
        chosen.retain(|machine| machine.is_listed || !choice.names.is_empty());
        if chosen.is_empty() {
            let detail = format!("no machine in the inventory meets the selection, so {consequence}");
            return Err(Cause::NothingSelected.because(detail));
        }
        Ok(chosen)
    }

    pub fn read<T>(
        &mut self,
        roster: &Roster,
        work: impl FnOnce(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, Failure> {
        self.read_even_without(Some(roster), work)
    }

    pub(super) fn read_even_without<T>(
        &mut self,
        roster: Option<&Roster>,
        work: impl FnOnce(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, Failure> {
        let no_rows = Inventory::default();
        let inventory = roster.map_or(&no_rows, |roster| &roster.inventory);
        let context = Context::new(roster.map(|roster| &roster.definition), inventory, machines::now());
        Ok(Service::read(&mut *self.store, context, work)?)
    }

    /// This makes the state if there is none.
    pub fn write<T>(
        &mut self,
        roster: &Roster,
        work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, Failure> {
        self.write_even_without(Some(roster), work)
    }

    pub(super) fn write_even_without<T>(
        &mut self,
        roster: Option<&Roster>,
        work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, Failure> {
        let no_rows = Inventory::default();
        let inventory = roster.map_or(&no_rows, |roster| &roster.inventory);
        let context = Context::new(roster.map(|roster| &roster.definition), inventory, machines::now());
        if !self.has_state()? {
            self.store = self.place.creating(LOCK_PATIENCE);
        }
        Ok(Service::write(&mut *self.store, context.by(&self.operator), work)?)
    }

    /// As `write`, for what an operator has confirmed in a plan from these files. Replicas then go by those.
    pub fn write_confirmed<T>(
        &mut self,
        roster: &Roster,
        files: Option<&str>,
        mut work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, Failure> {
        let served = self.served_files.clone();
        let outcome = self.write(roster, |service| match files {
            Some(files) if !service.confirm_files(files, served.as_deref())? => Ok(None),
            _ => work(service).map(Some),
        })?;
        let detail = "this replica's files are not the fleet's current ones, so nothing is changed; ask another";
        outcome.ok_or_else(|| Cause::StateUnavailable.because(detail))
    }

    /// Returns a further connection, which makes the state if there is none.
    pub(super) fn another_store(&self) -> Box<dyn Store> {
        self.place.creating(LOCK_PATIENCE)
    }

    /// A state that cannot be opened fails whatever is done with it next.
    pub fn server(&mut self) -> ServerPresence {
        _ = self.store.connect();
        self.store.server()
    }

    /// The work has a runtime of its own, so it takes nothing from the threads that answer machines.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(work);
        runtime.shutdown_background();
        Ok(outcome)
    }

    pub fn warn(&mut self, message: impl Into<String>) {
        self.warnings.push(message.into());
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        take(&mut self.warnings)
    }

    /// The server's log names these machines.
    pub fn note_changed<'a>(&mut self, names: impl IntoIterator<Item = &'a Text>) {
        self.changed.extend(names.into_iter().cloned());
    }

    pub fn changed(&self) -> &[Text] {
        &self.changed
    }

    pub fn place(&self) -> &StatePlace {
        &self.place
    }

    pub fn has_state(&mut self) -> Result<bool, Failure> {
        self.store.connect()?;
        Ok(self.store.exists())
    }

    /// The usual cause of a missing database is another working directory than the server's.
    pub fn warn_without_state(&mut self) {
        if matches!(self.has_state(), Ok(false)) && !replace(&mut self.has_warned_of_state, true) {
            let place = &self.place;
            self.warn(format!("there is no state in {place} yet; if the server has run, pass its {}", place.flag()));
        }
    }

    /// This is for an operation that would mislead if it ran on the wrong directory.
    pub fn existing_store(&mut self, consequence: &str) -> Result<&mut dyn Store, Failure> {
        // One that cannot be opened fails the operation itself, which says what that means.
        if !matches!(self.has_state(), Ok(false)) {
            return Ok(&mut *self.store);
        }
        let place = &self.place;
        Err(Cause::StateUnavailable
            .because(format!("there is no state in {place}, so {consequence}; pass the server's {}", place.flag())))
    }

    pub fn shown_state(&self) -> String {
        self.place.to_string()
    }

    pub fn never_served(&self) -> String {
        format!("no server has used the state in {}; if one runs, pass its {}", self.place, self.place.flag())
    }
}

/// An operator may read the inventory, so a machine has every column but those of passwords.
pub fn with_columns(mut machines: Vec<Machine>, roster: &Roster) -> Vec<Machine> {
    for machine in &mut machines {
        machine.add_columns(&roster.inventory, |_| true);
    }
    machines
}
