//! `token`: boot tokens, and the key file that signs them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::json;

use super::arguments::{HostFlags, plain_name, token_lifetime};
use super::console::{self, CommandError, Console, Outcome};
use crate::auth::key_file::{self, KeyFileError};
use crate::auth::token::{Claims, KeyError, Keys, new_key_line};
use crate::fs::{self, SECRET_MODE, shown};

/// Make boot tokens, and the keys that sign them
#[derive(Subcommand)]
pub enum Command {
    New(New),
    /// Make a key file with one key
    #[command(after_help = "Example:\n  machine-config-server token keygen --token-key-file keys")]
    Keygen {
        /// The file to create, with mode 0600 [default: print the key]
        #[arg(long, value_name = "FILE")]
        token_key_file: Option<PathBuf>,
    },
    /// Put a new signing key first. The others still verify
    Rotate(KeyFile),
    /// Drop every key but the first, which ends the tokens that they signed
    Retire(KeyFile),
}

/// Print a token for a pool, or for one host of it
#[derive(Args)]
#[command(after_help = "Example:
  machine-config-server token new --token-key-file keys --pool worker --ttl 2h --mac 52:54:00:ab:cd:ef")]
pub struct New {
    #[command(flatten)]
    file: KeyFile,
    /// The pool that it opens. A host's token for a fleet needs none, and then follows the inventory
    #[arg(long, value_parser = plain_name, required_unless_present = "HostFlags")]
    pool: Option<String>,
    /// How long it lasts
    #[arg(long, default_value = "24h", value_name = "TIME", value_parser = token_lifetime)]
    ttl: Duration,
    #[command(flatten)]
    host: HostFlags,
}

#[derive(Args)]
pub struct KeyFile {
    /// The keys, one in base64 a line. The first signs
    #[arg(long, value_name = "FILE")]
    token_key_file: PathBuf,
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::New(command) => command.run(console),
            Self::Keygen { token_key_file: None } => {
                let line = new_key_line()?;
                console.report(&json!({"key": line.trim()}), || line.clone())
            }
            Self::Keygen { token_key_file: Some(path) } => {
                fs::create(&path, new_key_line()?.as_bytes(), SECRET_MODE)?;
                list(&KeyFile { token_key_file: path }.read()?, console)
            }
            Self::Rotate(file) => list(&key_file::rotate(file.path_to_rewrite()?)?, console),
            Self::Retire(file) => list(&key_file::retire(file.path_to_rewrite()?)?, console),
        }
    }
}

impl New {
    fn run(self, console: &Console) -> Outcome {
        let mut hosts = self.host.named();
        if hosts.len() > 1 {
            return Err(CommandError::Usage(
                "a token names one host; give one of --mac, --hostname, --uuid and --serial".into(),
            ));
        }
        let (keys, iat) = (self.file.read()?, Timestamp::now().as_second());
        let claims =
            Claims { pool: self.pool, host: hosts.pop(), iat, exp: iat + self.ttl.as_secs() as i64, boot: None };
        let token = keys.sign(&claims)?;
        let expires = Timestamp::from_second(claims.exp).unwrap_or(Timestamp::MAX).to_string();
        let result = json!({"token": token, "pool": claims.pool, "host": claims.host, "expires": expires, "keyId": keys.ids().first()});
        console.report(&result, || format!("{token}\n"))
    }
}

impl KeyFile {
    fn read(&self) -> Result<Keys, CommandError> {
        let bytes = console::read_input(&self.token_key_file)?.1;
        Ok(Keys::parse(&bytes).map_err(|cause| KeyFileError::Keys { file: shown(&self.token_key_file), cause })?)
    }

    fn path_to_rewrite(&self) -> Result<&Path, CommandError> {
        if self.token_key_file == *"-" {
            return Err(CommandError::Usage("this rewrites the key file, so it cannot be stdin".into()));
        }
        Ok(&self.token_key_file)
    }
}

fn list(keys: &Keys, console: &Console) -> Outcome {
    let role = |position| if position == 0 { "signs" } else { "verifies" };
    let lines = keys.ids().into_iter().enumerate().map(|(position, id)| format!("key {id} {}\n", role(position)));
    console.report(&json!({"keyIds": keys.ids()}), || lines.collect())
}

impl From<KeyError> for CommandError {
    fn from(error: KeyError) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<KeyFileError> for CommandError {
    fn from(error: KeyFileError) -> Self {
        Self::Message(error.to_string())
    }
}
