//! Which replicas have the fleet's current files. Nothing in a file tells its age, so the state keeps what is known.
//!
//! Files become current when a replica sees the current ones change into them, or an operator confirms a plan that
//! came from them. Failing both, they do when no running replica has the current ones, unless they are known to be old.

use serde::{Deserialize, Serialize};

use super::Service;
use crate::document::json;
use crate::fleet::Fleet;
use crate::machines::StoreError;

pub(in crate::machines) const FILES_NOTE: &str = "files";
pub(in crate::machines) const BEHIND: &str = "this replica's files are not the fleet's current ones";
const MOST_OUTGROWN: usize = 100;

/// A server's standing says how far its files can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::machines) enum Standing {
    /// The store has no replicas.
    Alone,
    /// It is a replica with the current files.
    Current,
    /// `is_passing` says that a machine which asks again may reach a replica that has the current files.
    Behind { is_passing: bool },
}

/// This is what a replica knows when it holds its files against the current ones.
pub(in crate::machines) struct Claim<'a> {
    pub edition: &'a str,
    /// It served this edition when it last did so.
    pub previous: Option<&'a str>,
    pub editions_of_others: &'a [String],
    /// It has waited long enough for a replica with the current files to come back.
    pub may_take_over: bool,
}

/// An edition is a digest of the files, and then one of the secrets. A command knows only the first.
#[derive(Default, Serialize, Deserialize)]
struct Editions {
    current: String,
    /// Other files have come after these. The latest come last.
    outgrown: Vec<String>,
}

pub(in crate::machines) fn edition_of(fleet: &Fleet) -> String {
    format!("{} {}", fleet.files_digest, fleet.secrets_digest())
}

impl Standing {
    pub fn is_behind(self) -> bool {
        matches!(self, Self::Behind { .. })
    }
}

impl Editions {
    fn is_current(&self, edition: &str) -> bool {
        edition.starts_with(&self.current)
    }

    fn is_outgrown(&self, edition: &str) -> bool {
        self.outgrown.iter().any(|old| old.starts_with(edition) || edition.starts_with(old))
    }

    fn is_served(&self, editions: &[String]) -> bool {
        editions.iter().any(|edition| self.is_current(edition))
    }

    fn has_been_served(&self) -> bool {
        self.current.contains(' ')
    }

    fn outgrow(&mut self, edition: String) {
        if !edition.is_empty() && !self.outgrown.contains(&edition) {
            self.outgrown.push(edition);
            self.outgrown.drain(..self.outgrown.len().saturating_sub(MOST_OUTGROWN));
        }
    }

    fn make_current(&mut self, edition: &str) {
        self.outgrown.retain(|old| !old.starts_with(edition) && !edition.starts_with(old));
        self.current = edition.into();
    }
}

impl Service<'_> {
    /// Notes that an operator has confirmed a plan from the files with this digest. `served` is the digest of what the
    /// replica serves, if the plan was made by one. Returns false if that replica is behind another.
    pub fn confirm_files(&mut self, files: &str, served: Option<&str>) -> Result<bool, StoreError> {
        let Some(replicas) = self.records.store.replicas() else { return Ok(true) };
        let running = replicas.files_served()?;
        let mut editions = self.editions()?;
        let has_these = |digest: &str| editions.current.starts_with(digest);
        if !has_these(files) {
            if !editions.current.is_empty() && editions.is_served(&running) {
                if served.is_some_and(|served| !has_these(served)) {
                    return Ok(false);
                }
                // The operator's own copy is old, so the replicas hold the armings against theirs.
                if editions.is_outgrown(files) {
                    return Ok(true);
                }
            }
            editions.outgrow(editions.current.clone());
            editions.make_current(files);
        }
        for edition in running.into_iter().filter(|edition| !edition.starts_with(files)) {
            editions.outgrow(edition);
        }
        self.put_editions(&editions);
        Ok(true)
    }

    /// Whether replicas run, and none of them has the files with this digest.
    pub fn do_replicas_lack(&self, files: &str) -> Result<bool, StoreError> {
        let Some(replicas) = self.records.store.replicas() else { return Ok(false) };
        let running = replicas.files_served()?;
        Ok(!running.is_empty() && !running.iter().any(|edition| edition.starts_with(files)))
    }

    /// Makes the replica's files the current ones if they have that right. Returns the current edition.
    pub(in crate::machines) fn settle_files(&mut self, claim: &Claim<'_>) -> Result<String, StoreError> {
        let mut editions = self.editions()?;
        if editions.current == claim.edition {
            return Ok(editions.current);
        }
        if claim.previous == Some(&editions.current) {
            editions.outgrow(editions.current.clone());
        } else if !editions.is_current(claim.edition) && !self.may_take_over(&editions, claim)? {
            return Ok(editions.current);
        }
        editions.make_current(claim.edition);
        self.put_editions(&editions);
        Ok(editions.current)
    }

    /// Files that were confirmed and that no replica has had yet may be on their way, so armings wait for them.
    fn may_take_over(&self, editions: &Editions, claim: &Claim<'_>) -> Result<bool, StoreError> {
        Ok(claim.may_take_over
            && !editions.is_outgrown(claim.edition)
            && !editions.is_served(claim.editions_of_others)
            && (editions.has_been_served() || self.records.store.armed_keys()?.is_empty()))
    }

    /// Returns the server's standing, on which the transaction then depends. So no other files can be confirmed
    /// between this and a step towards an erase.
    pub(super) fn firm_standing(&mut self) -> Result<Standing, StoreError> {
        let Some(server) = self.context.server.filter(|server| server.standing == Standing::Current) else {
            return Ok(self.context.standing());
        };
        let is_still_so = self.editions()?.current.starts_with(&*server.served.fleet.files_digest);
        Ok(if is_still_so { Standing::Current } else { Standing::Behind { is_passing: true } })
    }

    fn editions(&mut self) -> Result<Editions, StoreError> {
        let note = self.records.note_to_change(FILES_NOTE)?;
        note.map_or(Ok(Editions::default()), |text| serde_json::from_str(&text).or(Err(StoreError::damaged())))
    }

    fn put_editions(&mut self, editions: &Editions) {
        self.records.set_note(FILES_NOTE.into(), Some(json::compact(editions)));
    }
}
