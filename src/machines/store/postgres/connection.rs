//! A connection whose calls block, each for a limited time.

use std::error::Error as _;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, unconstrained};
use tokio::time::timeout;
use tokio_postgres::config::{self, ChannelBinding, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::password::password_for;
use super::tls::{self, SslMode};
use super::url::DatabaseUrl;
use crate::document::text::printable_words;
use crate::machines::store::Cause;

/// The connections have a thread of their own, so a call may come from any thread, and takes nothing from a config.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build());

pub(super) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(super) struct Connection {
    client: Client,
    task: AbortHandle,
}

impl Connection {
    /// Takes the first of the URL's servers that can be written to.
    pub fn open(url: &DatabaseUrl) -> Result<Self, Cause> {
        let mut faults = Vec::new();
        for (host, port) in &url.servers {
            match within(url.connect_timeout, Self::open_one(url, host, *port)) {
                Ok(connection) => return Ok(connection),
                Err(cause) if url.servers.len() == 1 => return Err(cause),
                Err(cause) => faults.push(format!("{}:{port}: {cause}", printable_words(host))),
            }
        }
        Err(Cause::Other(faults.join("; ")))
    }

    async fn open_one(url: &DatabaseUrl, host: &str, port: u16) -> Result<Self, Cause> {
        let mut config = Config::new();
        config.host(host).port(port).user(&url.user).dbname(&url.database);
        config.application_name(url.get("application_name").unwrap_or("machine-config-server"));
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.channel_binding(match url.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            Some("require") => ChannelBinding::Require,
            _ => ChannelBinding::Prefer,
        });
        if let Some(options) = url.get("options") {
            config.options(options);
        }
        let password = password_for(url, host, port);
        if let Ok(password) = &password {
            config.password(password);
        }

        let mode = if host.starts_with('/') { SslMode::Disable } else { url.ssl_mode };
        let tls = MakeRustlsConnect::new(tls::client_config(url, mode).map_err(Cause::Other)?);
        let (first_way, second_way) = match mode {
            SslMode::Disable => (config::SslMode::Disable, None),
            SslMode::Allow => (config::SslMode::Disable, Some(config::SslMode::Require)),
            SslMode::Prefer => (config::SslMode::Prefer, Some(config::SslMode::Disable)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (config::SslMode::Require, None),
        };
        let mut outcome = config.ssl_mode(first_way).connect(tls.clone()).await;
        if let Some(way) = second_way.filter(|_| outcome.as_ref().is_err_and(may_be_about_tls)) {
            outcome = config.ssl_mode(way).connect(tls).await.or(outcome);
        }
        match (outcome, password) {
            (Ok((client, connection)), _) => Ok(Self { client, task: tokio::spawn(connection).abort_handle() }),
            (Err(error), Err(why)) if described(&error).contains("password missing") => {
                Err(Cause::Other(format!("it asks for a password; {why}")))
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    /// This is one round trip and one transaction, and leaves nothing in the session, so it suits a pooler too.
    pub fn query(&self, statement: &str, parameters: Parameters<'_>, limit: Duration) -> Result<Vec<Row>, Cause> {
        self.call(limit, self.client.query_typed(statement, parameters))
    }

    /// The statements are one transaction.
    pub fn run(&self, statements: &str, limit: Duration) -> Result<(), Cause> {
        self.call(limit, self.client.batch_execute(statements))
    }

    /// After a fault the server may be another, or hang, or have lost its tables, so only a new connection will do.
    fn call<T>(&self, limit: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Cause> {
        let outcome = within(limit, async { Ok(call.await?) });
        if outcome.as_ref().is_err_and(|cause| !matches!(cause, Cause::Locked | Cause::Contended)) {
            self.task.abort();
        }
        outcome
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // The task takes its leave of the server, unless that hangs.
        let task = self.task.clone();
        if let Ok(runtime) = &*RUNTIME {
            runtime.spawn(async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                task.abort();
            });
        }
    }
}

/// The caller may be a task of another runtime, on which `Runtime::block_on` would panic.
fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Cause>>) -> Result<T, Cause> {
    let _entered = RUNTIME.as_ref().map_err(|error| Cause::Other(error.to_string()))?.enter();
    let outcome = futures::executor::block_on(unconstrained(timeout(limit, work)));
    outcome.unwrap_or_else(|_| Err(Cause::Other(format!("it did not answer within {} s", limit.as_secs()))))
}

/// Whether the handshake failed, or `pg_hba.conf` has no line for this kind of connection.
fn may_be_about_tls(error: &Error) -> bool {
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) || error.to_string().contains("TLS")
}

fn described(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Self::Locked,
            Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED) => Self::Contended,
            Some(&SqlState::DISK_FULL) => Self::Full,
            _ => Self::Other(printable_words(&described(&error))),
        }
    }
}
