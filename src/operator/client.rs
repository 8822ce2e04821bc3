//! Sending operations to a server's API.

use std::error::Error;
use std::io::{self, Write};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rustls::RootCertStore;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::fields::query_of;
use super::{Answer, BACKUP, Cause, Failure, Operation, Problem, RECORDS_HEADER, Route};
use crate::document::text::printable_words;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_mins(3);
const PATIENCE_IF_SLOW: Duration = Duration::from_mins(30);
/// A longer request, as for thousands of names, goes in the body even of a GET.
const LONGEST_QUERY: usize = 4 << 10;
const TRIES_PAST_THE_RATE: u32 = 10;
const PAUSE_PAST_THE_RATE: Duration = Duration::from_secs(1);

pub struct Client {
    runtime: Option<Runtime>,
    http: reqwest::Client,
    /// The paths of the API follow this.
    base: String,
    authorization: HeaderValue,
    warnings: Vec<String>,
}

impl Client {
    /// It follows no redirect, so the token goes only to a server that `roots` vouch for under this name.
    pub fn new(base: String, roots: RootCertStore, token: &str) -> io::Result<Self> {
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
            .user_agent(concat!("machine-config-server/", env!("CARGO_PKG_VERSION")))
            .https_only(true)
            .redirect(reqwest::redirect::Policy::none())
            // The server may close a connection while a question waits for its answer, and a change is not sent twice.
            .pool_max_idle_per_host(0)
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(io::Error::other)?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}")).map_err(io::Error::other)?;
        authorization.set_sensitive(true);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime: Some(runtime), http, base, authorization, warnings: Vec::new() })
    }

    pub fn ask<O: Operation>(&mut self, request: &O) -> Result<O::Reply, Failure> {
        let response = self.send(O::ROUTE, &json!(request))?;
        let body = self.wait_for(O::ROUTE, response.bytes())?;
        let answer: Answer<O::Reply> = serde_json::from_slice(&body).map_err(|_| self.not_the_api(StatusCode::OK))?;
        self.warnings.extend(answer.warnings);
        Ok(answer.reply)
    }

    /// Returns the number of records.
    pub fn back_up(&mut self, file: &mut impl Write) -> Result<usize, Failure> {
        let mut response = self.send(BACKUP, &json!({}))?;
        let records = response.headers().get(RECORDS_HEADER).and_then(|count| count.to_str().ok()?.parse().ok());
        let records = records.ok_or_else(|| self.not_the_api(StatusCode::OK))?;
        while let Some(chunk) = self.wait_for(Route::look(BACKUP.path, BACKUP.summary), response.chunk())? {
            file.write_all(&chunk)?;
        }
        Ok(records)
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        take(&mut self.warnings)
    }

    /// A request that was past the rate has not been looked at, so it is the only kind that is sent again.
    fn send(&mut self, route: Route, request: &Value) -> Result<Response, Failure> {
        let mut tries = 1;
        let mut response = self.send_once(route, request)?;
        while response.status() == StatusCode::TOO_MANY_REQUESTS && tries < TRIES_PAST_THE_RATE {
            std::thread::sleep(PAUSE_PAST_THE_RATE);
            response = self.send_once(route, request)?;
            tries += 1;
        }
        let status = response.status();
        if status == StatusCode::OK {
            return Ok(response);
        }
        let body = self.wait_for(route, response.bytes())?;
        let problem: Problem = serde_json::from_slice(&body).map_err(|_| self.not_the_api(status))?;
        let (failure, warnings) = problem.into_parts();
        self.warnings.extend(warnings);
        match failure.cause {
            // Another port of the server gives these too.
            Cause::NotFound | Cause::MethodNotAllowed => Err(failure
                .cause
                .because(format!("{}; is {} the server's --operator-port?", failure.detail, self.base))),
            _ => Err(failure),
        }
    }

    fn send_once(&self, route: Route, request: &Value) -> Result<Response, Failure> {
        let url = format!("{}{}", self.base, route.path);
        let query = query_of(request);
        let builder = if route.is_change() || query.len() > LONGEST_QUERY {
            let method = if route.is_change() { Method::POST } else { Method::GET };
            self.http.request(method, url).header(CONTENT_TYPE, "application/json").body(request.to_string())
        } else {
            self.http.get(format!("{url}?{query}"))
        };
        let patience = if route.is_slow { PATIENCE_IF_SLOW } else { PATIENCE };
        self.wait_for(route, async {
            builder.header(AUTHORIZATION, &self.authorization).timeout(patience).send().await
        })
    }

    fn wait_for<T>(&self, route: Route, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        let runtime = self.runtime.as_ref().ok_or_else(|| Cause::InternalError.because("the client is closed"))?;
        runtime.block_on(work).map_err(|error| {
            let mut cause: &dyn Error = &error;
            while let Some(source) = cause.source() {
                cause = source;
            }
            let cause = printable_words(&cause.to_string());
            let base = &self.base;
            Cause::NoAnswer.because(if !error.is_connect() {
                let doubt = if route.is_change() { "; it may have made the change all the same" } else { "" };
                format!("{base} did not answer: {cause}{doubt}")
            } else if cause.contains("NotValidForName") || cause.contains("not valid for name") {
                format!(
                    "cannot connect to {base}: {cause}; use one of those names, or give the server this one with --san"
                )
            } else if cause.contains("certificate") {
                format!("cannot connect to {base}: {cause}; pass the server's ca.crt with --ca or MCS_CA")
            } else {
                format!("cannot connect to {base}: {cause}")
            })
        })
    }

    fn not_the_api(&self, status: StatusCode) -> Failure {
        Cause::NoAnswer.because(format!("{} answered {status}, and not as the operator API does", self.base))
    }
}

impl Drop for Client {
    /// A name lookup that hangs must not hold up the exit.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
