//! The files of a certificate directory, under its lock. Each write is atomic, and on disk before the next begins.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rcgen::KeyPair;

use super::Cause;
use super::issue::Signer;
use crate::fs::{self, PUBLIC_MODE};
use crate::pki::certificate::{Certificate, read_bundle};
use crate::pki::pem;

pub const BUNDLE: &str = "ca.crt";
pub const RETIRED: &str = "ca-retired.crt";
pub const CURRENT_KEY: &str = "ca.key";
pub const NEXT_KEY: &str = "ca-next.key";
pub const PREVIOUS_KEY: &str = "ca-previous.key";
pub const CHAIN: &str = "tls.crt";
pub const SERVING_KEY: &str = "tls.key";

pub struct Store {
    pub folder: PathBuf,
    handle: File,
}

impl Store {
    /// Two servers that start together must end up with one CA, and two commands must not interleave.
    pub fn lock(folder: &Path) -> io::Result<Self> {
        let handle = File::open(folder).map_err(|error| fs::about("open", folder, &error))?;
        // Not every filesystem can lock.
        _ = handle.lock();
        fs::remove_leftovers(folder);
        Ok(Self { folder: folder.into(), handle })
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(&self.folder.join(name))
    }

    pub fn read_or_empty(&self, name: &str) -> io::Result<Vec<u8>> {
        match self.read(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    pub fn certificates(&self, file: &'static str) -> Result<Vec<Certificate>, Cause> {
        read_bundle(&self.read(file)?).map_err(|cause| Cause::Pem { file, cause })
    }

    pub fn key(&self, file: &'static str) -> Result<KeyPair, Cause> {
        let keys = pem::private_keys(&self.read(file)?).map_err(|cause| Cause::Pem { file, cause })?;
        KeyPair::try_from(&keys[0]).or(Err(Cause::UnsupportedKey(file)))
    }

    pub fn current_signer(&self, bundle: &[Certificate]) -> Result<Signer, Cause> {
        Signer::of(self.key(CURRENT_KEY)?, bundle).ok_or(Cause::ForeignKey)
    }

    pub fn write_certificates(&self, name: &str, certificates: &[Certificate]) -> io::Result<()> {
        self.write_public(name, certificates.iter().map(Certificate::to_pem).collect::<String>().as_bytes())
    }

    pub fn write_public(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        fs::write(&self.folder.join(name), bytes, PUBLIC_MODE)?;
        self.flush();
        Ok(())
    }

    pub fn write_secret(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        fs::write_secret(&self.folder.join(name), bytes)?;
        self.flush();
        Ok(())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.folder.join(name);
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(fs::about("remove", &path, &error)),
            _ => self.flush(),
        }
        Ok(())
    }

    /// Not every filesystem can flush a directory, and the change has been made either way.
    fn flush(&self) {
        _ = self.handle.sync_all();
    }
}
