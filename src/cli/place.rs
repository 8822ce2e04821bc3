//! Where a command runs its operations: on a fleet's directory and state, or through a server's API.

use std::path::{Path, PathBuf};

use clap::Args;
use reqwest::Url;
use rustls::RootCertStore;

use super::arguments::read_certificates;
use super::console::{self, CommandError};
use crate::auth::harmless;
use crate::document::text::{lenient, printable_words};
use crate::fs::{self, shown};
use crate::machines::{DatabaseUrl, StatePlace};
use crate::operator::accounts::valid_name;
use crate::operator::{API_ROOT, Cause, Client, Failure, Files, LARGEST_PAGE, Operation, Paging, Site};

#[derive(Args)]
pub struct StateDir {
    /// Where a fleet's state is kept. `serve` and the commands must use the same
    #[arg(long, default_value = "state", value_name = "DIR")]
    pub state_dir: PathBuf,
    /// Keep the machines' state in PostgreSQL, which replicas can share. Images stay in --state-dir
    // This is text because clap would quote a wrong value, with its password.
    #[arg(long, value_name = "postgres://…")]
    state_url: Option<String>,
}

#[derive(Args)]
pub struct Place {
    /// The fleet's directory, or the URL of a server's --operator-port
    dir: PathBuf,
    #[command(flatten)]
    state: StateDir,
    /// With a URL, the server's CA [default: $MCS_CA, or else the system's CAs]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// With a URL, the file with your token from `operator add` [default: $MCS_TOKEN_FILE]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub enum Session {
    Local(Box<Site>),
    Remote(Box<Client>),
}

impl StateDir {
    pub fn place(&self) -> Result<StatePlace, CommandError> {
        if self.state_dir.to_str().is_some_and(DatabaseUrl::is_meant_by) {
            return Err(CommandError::Usage("--state-dir takes a directory; a database goes in --state-url".into()));
        }
        match &self.state_url {
            Some(url) => database(url, "--state-url"),
            None => Ok(StatePlace::Directory(self.state_dir.clone())),
        }
    }
}

pub fn database(url: &str, flag: &str) -> Result<StatePlace, CommandError> {
    let url = DatabaseUrl::parse(url).map_err(|cause| CommandError::Usage(format!("{flag}: {cause}")))?;
    Ok(StatePlace::Database(url.into()))
}

impl Place {
    pub fn open(&self) -> Result<Session, CommandError> {
        self.open_with_secrets(None)
    }

    /// A server uses its own state and secrets.
    pub fn open_with_secrets(&self, secrets_dir: Option<PathBuf>) -> Result<Session, CommandError> {
        if let Some(url) = self.dir.to_str().filter(|text| text.contains("://")) {
            let base = base_of(url).map_err(|cause| CommandError::Usage(cause.into()))?;
            let token = self.token()?;
            return Ok(Session::Remote(Client::new(base, self.roots()?, &token)?.into()));
        }
        if (self.ca.is_some() || self.token_file.is_some()) && !self.dir.exists() {
            let place = shown(&self.dir);
            return Err(CommandError::Usage(format!("{place} is no directory, and a URL begins with https://")));
        }
        let files = Files::new(self.dir.clone(), secrets_dir);
        Ok(Session::Local(
            Site::new(files, self.state.state_dir.clone(), self.state.place()?, local_operator(), usize::MAX).into(),
        ))
    }

    fn token(&self) -> Result<String, CommandError> {
        let missing = || CommandError::Usage("a URL needs your token; pass --token-file, or set MCS_TOKEN_FILE".into());
        let path = flag_or_variable(self.token_file.as_deref(), "MCS_TOKEN_FILE").ok_or_else(missing)?;
        // The token itself may have been given in place of its file.
        let name = harmless(&path.to_string_lossy());
        let bytes = std::fs::File::open(&path).and_then(fs::read_limited);
        let text = lenient(&bytes.map_err(|error| format!("cannot read the token file {name}: {error}"))?);
        let token = text.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{name} must hold the token from `operator add`, and nothing else").into());
        }
        Ok(token.into())
    }

    fn roots(&self) -> Result<RootCertStore, CommandError> {
        let certificates = match flag_or_variable(self.ca.as_deref(), "MCS_CA") {
            Some(path) => read_certificates(&[path])?.into_iter().map(|certificate| certificate.der.into()).collect(),
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Ok(roots)
    }
}

impl Session {
    /// This prints the operation's warnings.
    pub fn ask<O: Operation>(&mut self, request: O) -> Result<O::Reply, Failure> {
        let (outcome, warnings) = match self {
            Self::Local(site) => (request.run(site), site.take_warnings()),
            Self::Remote(client) => (client.ask(&request), client.take_warnings()),
        };
        for warning in warnings {
            console::warn(printable_words(&warning));
        }
        outcome
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// Asks for the largest page that there is.
    pub fn paging(&self, after: Option<String>) -> Paging {
        Paging { limit: Some(if self.is_remote() { LARGEST_PAGE } else { usize::MAX }), after }
    }
}

/// Returns what the API's paths follow. It may have a path of its own, behind a proxy.
fn base_of(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).or(Err("expected a directory, or a URL such as https://mcs.example.com:22625"))?;
    if url.scheme() != "https" {
        return Err("the operator API is served only over TLS, so its URL begins with https://");
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("the URL is only the server's address; the token goes in --token-file");
    }
    Ok(url.as_str().trim_end_matches('/').trim_end_matches(API_ROOT).into())
}

fn flag_or_variable(flag: Option<&Path>, variable: &str) -> Option<PathBuf> {
    let from_environment = || std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    flag.map(Path::to_owned).or_else(from_environment)
}

/// No operator of the API has a colon in their name, so the history cannot confuse the two kinds.
fn local_operator() -> String {
    let named = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|key| valid_name(&std::env::var(key).ok()?).ok());
    format!("local:{}", named.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string()))
}

impl From<Failure> for CommandError {
    fn from(Failure { cause, detail, findings, .. }: Failure) -> Self {
        match cause {
            _ if !findings.is_empty() => Self::ShownFindings(findings),
            Cause::BadRequest | Cause::NoSelection => Self::Usage(printable_words(&detail)),
            _ => Self::Message(printable_words(&detail)),
        }
    }
}
