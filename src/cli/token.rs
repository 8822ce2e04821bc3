//! `token`: boot tokens, and the key file that signs them.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::json;

use super::arguments::{HostFlags, plain_name, token_lifetime};
use super::console::{self, CommandError, Console, Outcome};
use crate::auth::token::{Claims, Keys, key_lines, new_key_line};
use crate::document::text::lenient;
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
    /// The pool that it opens
    #[arg(long, value_parser = plain_name)]
    pool: String,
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
                KeyFile { token_key_file: path }.list(console)
            }
            Self::Rotate(file) => file.rewrite(console, |text| Ok(new_key_line()? + text)),
            Self::Retire(file) => file.rewrite(console, |text| {
                let dropped: Vec<_> = key_lines(text).skip(1).map(|(number, _)| number).collect();
                let kept = (1..).zip(text.split_inclusive('\n')).filter(|(number, _)| !dropped.contains(number));
                Ok(kept.map(|(_, line)| line).collect())
            }),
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
        let (keys, iat) = (self.file.read()?.0, Timestamp::now().as_second());
        let claims = Claims { pool: Some(self.pool), host: hosts.pop(), iat, exp: iat + self.ttl.as_secs() as i64 };
        let token = keys.sign(&claims)?;
        let expires = Timestamp::from_second(claims.exp).unwrap_or(Timestamp::MAX).to_string();
        let result = json!({"token": token, "pool": claims.pool, "host": claims.host, "expires": expires, "keyId": keys.ids().first()});
        console.report(&result, || format!("{token}\n"))
    }
}

impl KeyFile {
    fn read(&self) -> Result<(Keys, String), CommandError> {
        let bytes = console::read_input(&self.token_key_file)?.1;
        let keys =
            Keys::parse(&bytes).map_err(|cause| format!("cannot use {}: {cause}", shown(&self.token_key_file)))?;
        Ok((keys, lenient(&bytes)))
    }

    fn rewrite(&self, console: &Console, change: impl FnOnce(&str) -> Result<String, String>) -> Outcome {
        if self.token_key_file == *"-" {
            return Err(CommandError::Usage("this rewrites the key file, so it cannot be stdin".into()));
        }
        fs::write(&self.token_key_file, change(&self.read()?.1)?.as_bytes(), SECRET_MODE)?;
        self.list(console)
    }

    fn list(&self, console: &Console) -> Outcome {
        let keys = self.read()?.0;
        let role = |position| if position == 0 { "signs" } else { "verifies" };
        let lines = keys.ids().into_iter().enumerate().map(|(position, id)| format!("key {id} {}\n", role(position)));
        console.report(&json!({"keyIds": keys.ids()}), || lines.collect())
    }
}
