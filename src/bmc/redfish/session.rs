//! Logging in to a Redfish service, and out again.

use std::time::Duration;

use reqwest::header::{HeaderValue, LOCATION};
use reqwest::{Method, StatusCode, Url};
use serde_json::json;
use tokio::time::timeout;

use super::Redfish;
use super::answer::Answer;
use super::connection::{Connection, Login, Request};
use super::resources::ServiceRoot;
use crate::bmc::BmcError;
use crate::bmc::trust::unkept;
use crate::fleet::{BmcTarget, Trust};

const ROOT: &str = "/redfish/v1/";
const TIME_TO_LOG_OUT: Duration = Duration::from_secs(5);
/// Some BMCs say that a password is wrong with one of these messages, and with the status 400.
const WRONG_PASSWORD: [&str; 4] =
    ["UnauthorizedLoginAttempt", "ResourceAtUriUnauthorized", "InvalidCredentials", "AccessDenied"];

/// Returns the fingerprint of the certificate that the BMC has now. It sends no password.
pub async fn fingerprint_of(target: &BmcTarget) -> Result<String, BmcError> {
    let connection = Connection::new(target)?;
    ask_for_root(&connection).await?;
    first_seen(&connection)
}

fn first_seen(connection: &Connection<'_>) -> Result<String, BmcError> {
    connection.verifier.first_seen().cloned().ok_or_else(|| connection.fault("showed no certificate"))
}

async fn ask_for_root(connection: &Connection<'_>) -> Result<Answer, BmcError> {
    let answer = connection.send(&Request::new(Method::GET, ROOT, None)).await?;
    if answer.status != StatusCode::NOT_FOUND {
        return Ok(answer);
    }
    connection.send(&Request::new(Method::GET, ROOT.trim_end_matches('/'), None)).await
}

impl Redfish<'_> {
    /// The first request carries no password, so that the certificate can be held against its pin.
    pub(super) async fn log_in(&mut self) -> Result<ServiceRoot, BmcError> {
        let answer = ask_for_root(&self.connection).await?;
        if matches!(answer.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            self.check_pin().await?;
            self.connection.login = Login::Basic;
            return self.connection.resource(ROOT, ask_for_root(&self.connection).await?);
        }
        let root: ServiceRoot = self.connection.resource(ROOT, answer)?;
        if root.systems.path.is_none() {
            return Err(self.connection.fault(&format!("lists no systems at {ROOT}")));
        }
        self.check_pin().await?;
        let of_service =
            root.session_service.path.as_ref().map(|path| format!("{}/Sessions", path.trim_end_matches('/')));
        self.connection.login = match root.links.sessions.path.clone().or(of_service) {
            Some(sessions) => self.open_session(&sessions).await?,
            None => Login::Basic,
        };
        Ok(root)
    }

    async fn check_pin(&self) -> Result<(), BmcError> {
        let BmcTarget { name, address, trust: Trust::FirstUse, .. } = self.connection.target else { return Ok(()) };
        let seen = first_seen(&self.connection)?;
        let pinned = self.pins.first_use(address.endpoint(), seen.clone()).await.map_err(unkept)?;
        if pinned == seen {
            return Ok(());
        }
        Err(BmcError::new(format!(
            "the certificate of {} has changed since its first use, so it got no password; if you expected that, \
             accept it with `machines power trust` for {name}. Its SHA-256 is {seen}, and was {pinned}",
            address.endpoint()
        )))
    }

    /// Returns Basic if there is no session to be had for any reason but the password.
    async fn open_session(&mut self, sessions: &str) -> Result<Login, BmcError> {
        let target = self.connection.target;
        let body = json!({"UserName": target.user, "Password": target.password});
        let answer = self.connection.send(&Request::new(Method::POST, sessions, Some(&body))).await?;
        if answer.complains_of(&["SessionLimitExceeded"]) {
            return Ok(Login::Basic);
        }
        if answer.complains_of(&["PasswordChangeRequired"]) {
            return Err(self.connection.fault("wants its password changed before it does anything else"));
        }
        if matches!(answer.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            || answer.complains_of(&WRONG_PASSWORD)
        {
            return Err(BmcError::wrong_password(target));
        }
        if !answer.status.is_success() {
            return Ok(Login::Basic);
        }
        // A BMC may name itself here by another name than the one that we know.
        let location = answer.header(LOCATION).or(answer.body["@odata.id"].as_str());
        self.session = location.map(|link| Url::parse(link).map_or(link.into(), |url| url.path().into()));
        let token = answer.header("X-Auth-Token").and_then(|token| HeaderValue::from_str(token).ok());
        Ok(token.map_or(Login::Basic, Login::Session))
    }

    /// A BMC has room for only a few sessions, and keeps one that was left open for half an hour.
    pub(super) async fn log_out(&self) {
        if let Some(session) = &self.session {
            _ = timeout(TIME_TO_LOG_OUT, self.connection.send(&Request::new(Method::DELETE, session, None))).await;
        }
    }
}
