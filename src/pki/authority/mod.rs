//! The certificate directory: the CA and certificate that `serve` makes for itself, and their rotation.

mod issue;
mod rotation;
mod serving;
mod store;

use std::io;
use std::path::{Path, PathBuf};

use rcgen::KeyPair;
pub use rotation::{Role, Rotation, Stage, Status};

use self::store::{BUNDLE, CHAIN, CURRENT_KEY, RETIRED, SERVING_KEY, Store};
use super::PemError;
use crate::fs::{self, shown};

pub struct CertificateDir {
    /// This file holds every CA that a new pointer must trust.
    pub ca: PathBuf,
    pub chain: PathBuf,
    pub key: PathBuf,
    /// This file holds every CA that has left `ca`. It exists once one has.
    pub retired: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {task} in {}: {cause}", shown(.folder))]
pub struct DirectoryError {
    task: &'static str,
    folder: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Signing(#[from] rcgen::Error),
    #[error("{file}: {cause}")]
    Pem { file: &'static str, cause: PemError },
    #[error("{0} is of a kind that cannot sign")]
    UnsupportedKey(&'static str),
    #[error("ca.key does not belong to ca.crt")]
    ForeignKey,
    #[error("tls.crt is there without ca.crt; pass it with --cert and --key, or move it away")]
    CertificateWithoutCa,
    #[error("there is no ca.crt; `serve` makes the first CA, and --cert-dir names its directory")]
    NoCa,
    #[error("there is no next CA; make it with `ca next`, and add it to every pointer first")]
    NoNextCa,
    #[error("there is no previous CA; either nothing was switched, or it has been retired")]
    NoPreviousCa,
    #[error("the last rotation is not over; end it with `ca retire`, or undo it with `ca rollback`")]
    RotationUnderWay,
    #[error("the next CA does not sign yet; use it with `ca switch` first, or give it up with `ca discard`")]
    NotSwitched,
    #[error("tls.crt still comes from that CA; run `{0}` again to reissue it")]
    StillServed(&'static str),
}

impl CertificateDir {
    /// Only names the files.
    pub fn at(folder: &Path) -> Self {
        let [ca, chain, key, retired] = [BUNDLE, CHAIN, SERVING_KEY, RETIRED].map(|name| folder.join(name));
        Self { ca, chain, key, retired }
    }

    /// Makes whatever is missing. The CA is never replaced, since pointers trust it.
    pub fn prepare(folder: &Path, names: &[String]) -> Result<Self, DirectoryError> {
        fill(folder, names).map_err(|cause| DirectoryError::new("set up certificates", folder, cause))?;
        Ok(Self::at(folder))
    }
}

impl DirectoryError {
    fn new(task: &'static str, folder: &Path, cause: Cause) -> Self {
        Self { task, folder: folder.into(), cause }
    }
}

fn fill(folder: &Path, names: &[String]) -> Result<(), Cause> {
    fs::create_dir(folder)?;
    let store = Store::lock(folder)?;
    if !store.has(BUNDLE) {
        if store.has(CHAIN) {
            return Err(Cause::CertificateWithoutCa);
        }
        if folder.read_dir()?.next().is_none() {
            store.write_public(".gitignore", b"*\n")?;
        }
        if !store.has(CURRENT_KEY) {
            store.write_secret(CURRENT_KEY, KeyPair::generate()?.serialize_pem().as_bytes())?;
        }
        store.write_certificates(BUNDLE, &[issue::authority(&store.key(CURRENT_KEY)?)?])?;
    }
    serving::cover(&store, names)
}
