//! The credential with which one machine reports on one installation.
//!
//! It is signed and not stored, so it can be handed out while the database cannot be written. Its key is not one of
//! the token keys and its form is no JWT, so neither can stand in for the other.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hex::FromHex;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Millis;
use crate::document::Text;
use crate::fs::{self, SECRET_MODE, shown};
use crate::resource::HostId;

pub(super) const KEY_FILE: &str = "report.key";
/// A store with replicas holds the key in this note, in place of the file.
pub(super) const KEY_NOTE: &str = "report key";
/// Replicas signed with these keys before they could read the shared one.
pub(super) const SPARE_KEYS_NOTE: &str = "spare report keys";
const MOST_SPARE_KEYS: usize = 32;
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
pub(super) struct Serials {
    latest: AtomicI64,
    /// The fastest clock among the replicas is so far ahead of this one.
    lag: AtomicI64,
}

impl Serials {
    pub fn next(&self, now: Millis) -> Serial {
        self.go_past(self.clock(now));
        self.latest.fetch_add(1, Ordering::Relaxed).saturating_add(1)
    }

    pub fn go_past(&self, serial: Serial) {
        self.latest.fetch_max(serial, Ordering::Relaxed);
    }

    /// The next serial comes after this.
    pub fn clock(&self, now: Millis) -> Serial {
        let shared = now.saturating_mul(1000).saturating_add(self.lag.load(Ordering::Relaxed));
        shared.max(self.latest.load(Ordering::Relaxed))
    }

    /// Keeps up with the replicas' clock from now on. It never overtakes that, or they would drive each other on.
    pub fn follow(&self, shared: Serial, now: Millis) {
        self.lag.fetch_max(shared.saturating_sub(now.saturating_add(1).saturating_mul(1000)), Ordering::Relaxed);
    }
}

type Secret = [u8; 32];

/// It has no `Debug`, since it holds the key.
pub struct Signer {
    path: PathBuf,
    keys: RwLock<Keys>,
    /// Without the stored keys, it cannot tell a forgery from a credential of an earlier run or another replica.
    is_stored: AtomicBool,
}

struct Keys {
    current: Key,
    /// This one signed before the stored key took its place.
    former: Option<Key>,
    spares: Vec<Key>,
}

struct Key {
    secret: Secret,
    mac: hmac::Key,
    has_signed: AtomicBool,
}

impl Signer {
    /// The key is a new one until another is found in the state.
    pub fn new(state_dir: &Path) -> io::Result<Self> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| io::Error::other("the system gave no random bytes"))?;
        let keys = Keys { current: Key::new(secret), former: None, spares: Vec::new() };
        Ok(Self { path: state_dir.join(KEY_FILE), keys: RwLock::new(keys), is_stored: AtomicBool::default() })
    }

    /// Takes the key from its file, or writes the one in use there.
    pub fn store(&self) -> io::Result<()> {
        match fs::read(&self.path) {
            Ok(text) => self.keys.write().current = Key::new(secret_in(&text, &self.path)?),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::create(&self.path, (self.key_text() + "\n").as_bytes(), SECRET_MODE)?;
            }
            Err(error) => return Err(error),
        }
        self.set_stored(true);
        Ok(())
    }

    pub fn is_stored(&self) -> bool {
        self.is_stored.load(Ordering::Relaxed)
    }

    pub(super) fn set_stored(&self, is_stored: bool) {
        self.is_stored.store(is_stored, Ordering::Relaxed);
    }

    pub(super) fn key_text(&self) -> String {
        hex::encode(self.keys.read().current.secret)
    }

    /// Signs with this key from now on. Returns nothing if the text is no key.
    pub(super) fn take_key(&self, text: &str) -> Option<()> {
        let secret = Secret::from_hex(text).ok()?;
        let mut keys = self.keys.write();
        if keys.current.secret != secret {
            let former = std::mem::replace(&mut keys.current, Key::new(secret));
            if former.has_signed.load(Ordering::Relaxed) {
                keys.former = Some(former);
            }
        }
        Some(())
    }

    /// Accepts these keys too. If the list lacks this signer's former key, returns it with that.
    pub(super) fn take_spares(&self, list: Option<&str>) -> Option<String> {
        let mut secrets: Vec<_> = list.unwrap_or_default().split(' ').flat_map(Secret::from_hex).collect();
        let mut keys = self.keys.write();
        keys.former.take_if(|former| secrets.contains(&former.secret));
        secrets.extend(keys.former.as_ref().map(|former| former.secret));
        secrets.drain(..secrets.len().saturating_sub(MOST_SPARE_KEYS));
        keys.spares = secrets.iter().copied().map(Key::new).collect();
        keys.former.as_ref().map(|_| secrets.iter().map(hex::encode).collect::<Vec<_>>().join(" "))
    }

    /// The text holds only letters, digits, `-`, `_` and `.`.
    pub fn sign(&self, credential: &Credential) -> String {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(crate::document::json::compact(credential));
        let keys = self.keys.read();
        keys.current.has_signed.store(true, Ordering::Relaxed);
        let tag = hmac::sign(&keys.current.mac, claims.as_bytes());
        format!("{PREFIX}{claims}.{}", BASE64_URL_SAFE_NO_PAD.encode(tag))
    }

    pub fn verify(&self, text: &str) -> Option<Credential> {
        let (claims, tag) = text.strip_prefix(PREFIX)?.split_once('.')?;
        let tag = BASE64_URL_SAFE_NO_PAD.decode(tag).ok()?;
        let keys = self.keys.read();
        let mut all = [&keys.current].into_iter().chain(&keys.former).chain(&keys.spares);
        all.find(|key| hmac::verify(&key.mac, claims.as_bytes(), &tag).is_ok())?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }
}

impl Key {
    fn new(secret: Secret) -> Self {
        Self { secret, mac: hmac::Key::new(hmac::HMAC_SHA256, &secret), has_signed: AtomicBool::default() }
    }
}

/// `text` is what the key's file at `path` holds.
pub(super) fn secret_in(text: &[u8], path: &Path) -> io::Result<Secret> {
    Secret::from_hex(text.trim_ascii()).map_err(|_| io::Error::other(format!("{} is damaged; delete it", shown(path))))
}
