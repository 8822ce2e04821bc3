//! A fleet's files, as they are when an operation asks.
//!
//! The server does not use the fleet that it serves for this. That one follows an edit only once the files have
//! settled, and in that moment a plan that is out of date could be confirmed.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::fleet::{Fleet, Roster};
use crate::fs::Cached;
use crate::source::fleet::{self, InvalidFleet, Options};

type Reading<T> = Result<Arc<T>, InvalidFleet>;

#[derive(Default)]
pub struct Files {
    pub(super) dir: PathBuf,
    pub(super) secrets_dir: Option<PathBuf>,
    roster: Cached<Reading<Roster>>,
    last_good_roster: Mutex<Option<Arc<Roster>>>,
    fleet: Cached<Reading<Fleet>>,
}

impl Files {
    pub fn new(dir: PathBuf, secrets_dir: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { dir, secrets_dir, ..Self::default() })
    }

    pub(super) fn roster(&self) -> Reading<Roster> {
        self.roster.get(|recorder| {
            let roster = Arc::new(fleet::read_roster_through(&self.dir, recorder)?);
            *self.last_good_roster.lock() = Some(roster.clone());
            Ok(roster)
        })
    }

    pub(super) fn last_good_roster(&self) -> Reading<Roster> {
        self.roster().or_else(|invalid| self.last_good_roster.lock().clone().ok_or(invalid))
    }

    pub(super) fn fleet(&self) -> Reading<Fleet> {
        self.fleet.get(|recorder| Ok(Arc::new(fleet::read_through(&self.dir, &Options::WITHOUT_SECRETS, recorder)?.0)))
    }
}
