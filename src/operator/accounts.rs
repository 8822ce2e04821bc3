//! The operators file: who may use the API, in which role, and the hash of each one's token.

use std::io::{self, ErrorKind};
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::ValueEnum;
use serde::Serialize;

use crate::auth::OPERATOR_TOKEN_PREFIX;
use crate::document::text::lenient;
use crate::fs::{self, SECRET_MODE, shown};
use crate::resource::is_plain_name;

const VERSION: &str = "1";
const HEADING: &str =
    "# The operators of machine-config-server. Change this with `operator add` and `operator remove`.\n";
const HASH_PREFIX: &str = "sha256:";
const LONGEST_NAME: usize = 64;
const TOKEN_BYTES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// May look at machines
    View,
    /// May also arm and change them
    Operate,
}

#[derive(Clone, Serialize)]
pub struct Account {
    pub name: String,
    pub role: Role,
    #[serde(skip)]
    hash: Vec<u8>,
}

/// A line with a fault admits nobody, and shuts out nobody else.
#[derive(Default)]
pub struct Accounts {
    pub all: Vec<Account>,
    /// This is the first fault, with its place. It quotes nothing, since a token may have been pasted there.
    pub fault: Option<String>,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Operate => "operate",
        }
    }
}

impl Accounts {
    /// A fault is an error here.
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::parse(path, &fs::read(path)?).without_fault()
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Self {
        let text = text_of(bytes);
        let place = |number: usize, cause: &str| format!("{}:{number}: {cause}", shown(path));
        let mut lines = (1..).zip(text.lines().map(words)).filter(|(_, words)| !words.is_empty());
        let mut accounts = Self::default();
        if let Some((number, first)) = lines.next().filter(|(_, first)| *first != ["version", VERSION]) {
            let cause = match first[..] {
                ["version", _] => "it has a format that this release cannot read; use the release that wrote it",
                _ => "this is no operators file, which begins with `version 1`",
            };
            accounts.fault = Some(place(number, cause));
            return accounts;
        }
        for (number, words) in lines {
            match accounts.account_of(&words) {
                Ok(account) => accounts.all.push(account),
                Err(cause) => _ = accounts.fault.get_or_insert_with(|| place(number, cause)),
            }
        }
        accounts
    }

    /// A token is random and long, so a plain hash protects it, and the time of the comparison gives nothing away.
    pub fn with_token(&self, token: &str) -> Option<&Account> {
        let hash = digest(&SHA256, token.as_bytes());
        self.all.iter().find(|account| account.hash == hash.as_ref())
    }

    fn named(&self, name: &str) -> Option<&Account> {
        self.all.iter().find(|account| account.name.eq_ignore_ascii_case(name))
    }

    fn account_of(&self, words: &[&str]) -> Result<Account, &'static str> {
        let [name, role, hash] = words else { return Err("expected a name, a role and a hash") };
        let name = valid_name(name)?;
        let role = Role::from_str(role, true).or(Err("the role is `view` or `operate`"))?;
        let hash = hash.strip_prefix(HASH_PREFIX).and_then(|digits| hex::decode(digits).ok());
        let hash = hash.filter(|hash| hash.len() == SHA256.output_len());
        let hash = hash.ok_or("the hash is `sha256:` and 64 hex digits")?;
        if self.named(&name).is_some() || self.all.iter().any(|other| other.hash == hash) {
            return Err("an earlier line has the same name or hash");
        }
        Ok(Account { name, role, hash })
    }

    fn without_fault(self) -> io::Result<Self> {
        self.fault.clone().map_or(Ok(self), |fault| Err(io::Error::other(fault)))
    }
}

pub fn valid_name(text: &str) -> Result<String, &'static str> {
    let is_valid = is_plain_name(text) && text.len() <= LONGEST_NAME;
    is_valid.then(|| text.into()).ok_or("a name has at most 64 letters, digits, `-`, `.` and `_`")
}

/// Makes the file if it is missing, and returns the new token.
pub fn add(path: &Path, name: &str, role: Role) -> io::Result<String> {
    let _lock = fs::lock_folder_of(path)?;
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        outcome => outcome?,
    };
    if let Some(Account { name, .. }) = Accounts::parse(path, &bytes).without_fault()?.named(name) {
        let advice = "for a new token or role, remove that one first";
        return Err(io::Error::other(format!("{} has an operator {name} already; {advice}", shown(path))));
    }
    let mut text: String = text_of(&bytes).lines().map(|line| format!("{line}\n")).collect();
    if text.lines().all(|line| words(line).is_empty()) {
        text += &format!("{HEADING}version {VERSION}\n");
    }
    let mut secret = [0; TOKEN_BYTES];
    aws_lc_rs::rand::fill(&mut secret).map_err(|_| io::Error::other("the system gives no random numbers"))?;
    let token = format!("{OPERATOR_TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(secret));
    text += &format!("{name} {} {HASH_PREFIX}{}\n", role.as_str(), hex::encode(digest(&SHA256, token.as_bytes())));
    fs::write(path, text.as_bytes(), SECRET_MODE)?;
    Ok(token)
}

/// Removing is urgent, so a fault in another line does not stop it. Returns what is left.
pub fn remove(path: &Path, name: &str) -> io::Result<Accounts> {
    let _lock = fs::lock_folder_of(path)?;
    let bytes = fs::read(path)?;
    let before = Accounts::parse(path, &bytes);
    if before.named(name).is_none() {
        before.without_fault()?;
        return Err(io::Error::other(format!("{} has no operator {name}; `operator list` shows them", shown(path))));
    }
    let is_theirs = |line: &str| matches!(words(line)[..], [first, _, _] if first.eq_ignore_ascii_case(name));
    let text: String =
        text_of(&bytes).lines().filter(|line| !is_theirs(line)).map(|line| format!("{line}\n")).collect();
    fs::write(path, text.as_bytes(), SECRET_MODE)?;
    Ok(Accounts::parse(path, text.as_bytes()))
}

/// A lone carriage return ends a line too, or the first comment would swallow the file.
fn text_of(bytes: &[u8]) -> String {
    lenient(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

fn words(line: &str) -> Vec<&str> {
    line.split('#').next().unwrap_or_default().split_whitespace().collect()
}
