//! Replacing the CA: trust the next one, switch to it, and retire the previous one.
//!
//! No file records the stage. A CA's role is the name of its key file, and a key counts only while its certificate
//! is in `ca.crt`. So one write decides each step, and repeating the step does whatever was left after that write.

use std::path::Path;

use rcgen::KeyPair;
use serde::Serialize;

use super::issue::{self, Signer};
use super::store::{BUNDLE, CURRENT_KEY, NEXT_KEY, PREVIOUS_KEY, RETIRED, Store};
use super::{Cause, DirectoryError, serving};
use crate::pki::certificate::{Certificate, Summary};

/// A certificate directory, locked for as long as this lives.
pub struct Rotation {
    store: Store,
}

#[derive(PartialEq, Eq, Serialize)]
pub struct Status {
    pub stage: Stage,
    /// These are the certificates of `ca.crt`, in its order.
    pub authorities: Vec<Authority>,
    pub certificate: Option<Summary>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Steady,
    /// The next CA is in `ca.crt`, and signs nothing.
    Prepared,
    /// A switch stopped before it had reissued the certificate.
    Switching,
    /// The new CA signs, and the previous one is still in `ca.crt`.
    Switched,
    /// A rollback stopped before it had reissued the certificate.
    RollingBack,
}

#[derive(PartialEq, Eq, Serialize)]
pub struct Authority {
    pub role: Role,
    #[serde(flatten)]
    pub certificate: Summary,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Current,
    Next,
    Previous,
    /// Someone added it to `ca.crt`, and its key is not here.
    Other,
}

struct State {
    bundle: Vec<Certificate>,
    current: Signer,
    next: Option<Signer>,
    previous: Option<Signer>,
    leaf: Option<Certificate>,
}

impl Rotation {
    pub fn open(folder: &Path) -> Result<Self, DirectoryError> {
        let store =
            if folder.join(BUNDLE).exists() { Store::lock(folder).map_err(Cause::Io) } else { Err(Cause::NoCa) };
        Ok(Self { store: store.map_err(|cause| DirectoryError::new("find a CA", folder, cause))? })
    }

    pub fn status(&self) -> Result<Status, DirectoryError> {
        self.step("read the CAs", |state| Ok(state.status()))
    }

    /// Makes the next CA and adds it to `ca.crt`. What is served stays as it is.
    pub fn make_next(&self) -> Result<(), DirectoryError> {
        self.step("make the next CA", |mut state| {
            if state.next.is_some() {
                return Ok(());
            }
            if state.previous.is_some() {
                return Err(Cause::RotationUnderWay);
            }
            let key = KeyPair::generate()?;
            state.bundle.push(issue::authority(&key)?);
            self.store.write_secret(NEXT_KEY, key.serialize_pem().as_bytes())?;
            Ok(self.store.write_certificates(BUNDLE, &state.bundle)?)
        })
    }

    pub fn switch(&self) -> Result<(), DirectoryError> {
        self.step("switch to the next CA", |state| match (&state.next, &state.previous) {
            (Some(next), _) => self.promote(&state, next, NEXT_KEY, PREVIOUS_KEY),
            (None, Some(_)) => self.finish_promotion(&state.bundle, &state.current, NEXT_KEY),
            (None, None) => Err(Cause::NoNextCa),
        })
    }

    /// Undoes a switch. The CA that it leaves is the next one again.
    pub fn roll_back(&self) -> Result<(), DirectoryError> {
        self.step("go back to the previous CA", |state| match (&state.previous, &state.next) {
            (Some(previous), _) => self.promote(&state, previous, PREVIOUS_KEY, NEXT_KEY),
            (None, Some(_)) => self.finish_promotion(&state.bundle, &state.current, PREVIOUS_KEY),
            (None, None) => Err(Cause::NoPreviousCa),
        })
    }

    pub fn retire_previous(&self) -> Result<(), DirectoryError> {
        self.step("retire the previous CA", |state| match &state.previous {
            None if state.next.is_some() => Err(Cause::NotSwitched),
            Some(previous) if state.serves_from(previous) => Err(Cause::StillServed("ca switch")),
            previous => self.withdraw(&state.bundle, previous.as_ref(), PREVIOUS_KEY),
        })
    }

    pub fn discard_next(&self) -> Result<(), DirectoryError> {
        self.step("discard the next CA", |state| match &state.next {
            None if state.previous.is_some() => Err(Cause::RotationUnderWay),
            Some(next) if state.serves_from(next) => Err(Cause::StillServed("ca rollback")),
            next => self.withdraw(&state.bundle, next.as_ref(), NEXT_KEY),
        })
    }

    fn step<T>(&self, task: &'static str, work: impl FnOnce(State) -> Result<T, Cause>) -> Result<T, DirectoryError> {
        State::read(&self.store).and_then(work).map_err(|cause| DirectoryError::new(task, &self.store.folder, cause))
    }

    /// Keys are copied and not renamed, so that `ca.key` keeps its owner when root does this for a service.
    fn promote(&self, state: &State, chosen: &Signer, chosen_key: &str, outgoing_key: &str) -> Result<(), Cause> {
        self.store.write_secret(outgoing_key, state.current.key.serialize_pem().as_bytes())?;
        self.store.write_secret(CURRENT_KEY, chosen.key.serialize_pem().as_bytes())?;
        self.finish_promotion(&state.bundle, chosen, chosen_key)
    }

    fn finish_promotion(&self, bundle: &[Certificate], current: &Signer, spare_key: &str) -> Result<(), Cause> {
        self.store.remove(spare_key)?;
        serving::move_to(&self.store, current)?;
        // An old client that is given the whole file reads only its first certificate.
        if bundle.first() != Some(&current.certificate) {
            let mut ordered = bundle.to_vec();
            ordered.sort_by_key(|certificate| *certificate != current.certificate);
            self.store.write_certificates(BUNDLE, &ordered)?;
        }
        Ok(())
    }

    /// Moves a CA from `ca.crt` to `ca-retired.crt`, by which pointers can drop it, and deletes its key.
    fn withdraw(&self, bundle: &[Certificate], leaving: Option<&Signer>, key: &str) -> Result<(), Cause> {
        if let Some(Signer { certificate: leaving, .. }) = leaving {
            let mut retired = if self.store.has(RETIRED) { self.store.certificates(RETIRED)? } else { Vec::new() };
            if !retired.contains(leaving) {
                retired.push(leaving.clone());
                self.store.write_certificates(RETIRED, &retired)?;
            }
            let kept: Vec<_> = bundle.iter().filter(|certificate| *certificate != leaving).cloned().collect();
            self.store.write_certificates(BUNDLE, &kept)?;
        }
        Ok(self.store.remove(key)?)
    }
}

impl State {
    fn read(store: &Store) -> Result<Self, Cause> {
        let bundle = store.certificates(BUNDLE)?;
        let current = store.current_signer(&bundle)?;
        // A step that stopped may have left a key with no certificate, or a copy of the current key.
        let other = |file| -> Result<Option<Signer>, Cause> {
            if !store.has(file) {
                return Ok(None);
            }
            Ok(Signer::of(store.key(file)?, &bundle).filter(|other| other.certificate != current.certificate))
        };
        let (next, previous) = (other(NEXT_KEY)?, other(PREVIOUS_KEY)?);
        Ok(Self { next, previous, leaf: serving::certificate(store)?, bundle, current })
    }

    fn serves_from(&self, signer: &Signer) -> bool {
        self.leaf.as_ref().is_some_and(|leaf| signer.has_issued(leaf))
    }

    fn status(&self) -> Status {
        let stage = match (&self.next, &self.previous) {
            (Some(next), _) if self.serves_from(next) => Stage::RollingBack,
            (Some(_), _) => Stage::Prepared,
            (None, Some(previous)) if self.serves_from(previous) => Stage::Switching,
            (None, Some(_)) => Stage::Switched,
            (None, None) => Stage::Steady,
        };
        let authority = |held: &Certificate| Authority { role: self.role_of(held), certificate: held.summary.clone() };
        Status {
            stage,
            authorities: self.bundle.iter().map(authority).collect(),
            certificate: self.leaf.as_ref().map(|leaf| leaf.summary.clone()),
        }
    }

    fn role_of(&self, certificate: &Certificate) -> Role {
        let is = |signer: &Signer| signer.certificate == *certificate;
        if is(&self.current) {
            Role::Current
        } else if self.next.as_ref().is_some_and(is) {
            Role::Next
        } else if self.previous.as_ref().is_some_and(is) {
            Role::Previous
        } else {
            Role::Other
        }
    }
}
