//! The credential with which one machine reports on one installation.
//!
//! It is signed and not stored, so it can be handed out while the database cannot be written. Its key is not one of
//! the token keys and its form is no JWT, so neither can stand in for the other.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Millis;
use crate::document::Text;
use crate::fs::{self, SECRET_MODE, shown};
use crate::resource::HostId;

pub(super) const KEY_FILE: &str = "report.key";
const PREFIX: &str = "mcs-report.";

/// A serial orders credentials.
pub type Serial = i64;

/// This is older than every boot, so a credential with it can do nothing.
pub const VOID_SERIAL: Serial = -1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    CheckIn,
    Install,
    /// It may report the hardware, and nothing else.
    Inspect,
    /// It may say that Ignition has failed, and nothing else.
    Failure,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub purpose: Purpose,
    /// A name can pass to another machine, so the credential is for an identity.
    pub machine: HostId,
    pub serial: Serial,
    /// This is the name of the config that carried the credential.
    pub config: Option<Text>,
}

/// The counter that serials come from. It goes on from the newest serial in the records, so no change of the clock
/// makes it go back. It also keeps up with the clock, in microseconds, for a start at which the records are unreadable.
#[derive(Default)]
pub(super) struct Serials(AtomicI64);

impl Serials {
    pub fn next(&self, now: Millis) -> Serial {
        self.go_past(now.saturating_mul(1000));
        self.0.fetch_add(1, Ordering::Relaxed).saturating_add(1)
    }

    pub fn go_past(&self, serial: Serial) {
        self.0.fetch_max(serial, Ordering::Relaxed);
    }
}

/// It has no `Debug`, since it holds the key.
pub struct Signer {
    path: PathBuf,
    key: RwLock<Key>,
}

struct Key {
    secret: [u8; 32],
    mac: hmac::Key,
    /// A key that is not the file's cannot tell a forgery from a credential of an earlier run.
    is_stored: bool,
}

impl Signer {
    /// The key is a new one until `store` has found another in the state directory.
    pub fn new(state_dir: &Path) -> io::Result<Self> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| io::Error::other("the system gave no random bytes"))?;
        Ok(Self { path: state_dir.join(KEY_FILE), key: RwLock::new(Key::new(secret, false)) })
    }

    /// Takes the key from its file, or writes the one in use there.
    pub fn store(&self) -> io::Result<()> {
        let mut secret = self.key.read().secret;
        match fs::read(&self.path) {
            Ok(text) => hex::decode_to_slice(text.trim_ascii(), &mut secret)
                .map_err(|_| io::Error::other(format!("{} is damaged; delete it", shown(&self.path))))?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::create(&self.path, (hex::encode(secret) + "\n").as_bytes(), SECRET_MODE)?;
            }
            Err(error) => return Err(error),
        }
        *self.key.write() = Key::new(secret, true);
        Ok(())
    }

    pub fn is_stored(&self) -> bool {
        self.key.read().is_stored
    }

    /// The text holds only letters, digits, `-`, `_` and `.`.
    pub fn sign(&self, credential: &Credential) -> String {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(crate::document::json::compact(credential));
        let tag = hmac::sign(&self.key.read().mac, claims.as_bytes());
        format!("{PREFIX}{claims}.{}", BASE64_URL_SAFE_NO_PAD.encode(tag))
    }

    pub fn verify(&self, text: &str) -> Option<Credential> {
        let (claims, tag) = text.strip_prefix(PREFIX)?.split_once('.')?;
        let tag = BASE64_URL_SAFE_NO_PAD.decode(tag).ok()?;
        hmac::verify(&self.key.read().mac, claims.as_bytes(), &tag).ok()?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }
}

impl Key {
    fn new(secret: [u8; 32], is_stored: bool) -> Self {
        Self { secret, mac: hmac::Key::new(hmac::HMAC_SHA256, &secret), is_stored }
    }
}
