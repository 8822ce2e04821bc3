//! The Kubernetes API, with a deadline on every call and errors that never quote an object.

mod error;
pub mod kind;
mod kubeconfig;
mod refusal;
mod secrets;
mod store;
mod watch;

use std::path::Path;
use std::time::Duration;

pub use error::{ApiError, Cause};
use hyper::Request;
pub use kind::Kind;
use kube::api::{GetParams, ListParams, PostParams};
pub use kubeconfig::CredentialsError;
pub use refusal::{REFUSAL_GRACE, RefusalClock};
pub use secrets::Secrets;
use serde_json::Value;
pub use store::Store;
use tracing::debug;
pub use watch::{Watched, Watches};

use crate::document::{Element, json};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const FIELD_MANAGER: &str = "machine-config-server";

type BuiltRequest = Result<Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Cluster {
    /// Watches and the probe use this client, since they report each failure and retry by themselves.
    client: kube::Client,
    /// Single calls use this one, which retries a 429, 503 or 504 as its `Retry-After` asks.
    retrying: kube::Client,
    /// The API's host and port, for messages.
    address: String,
}

impl Cluster {
    /// Only reads the credentials. Without a path they are `$KUBECONFIG`'s, the user's or the pod's.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Self, CredentialsError> {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut config = kubeconfig::load(kubeconfig).await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let address = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let client = |retries| {
            let mut config = config.clone();
            config.default_retry = retries;
            kube::Client::try_from(config).map_err(|error| CredentialsError::Unusable(error::text(&error)))
        };
        debug!(address, "read the cluster's credentials");
        Ok(Self { client: client(false)?, retrying: client(true)?, address })
    }

    /// Fails unless the API answers. A refusal is an answer.
    pub async fn probe(&self) -> Result<(), ApiError> {
        let cause = match tokio::time::timeout(PROBE_TIMEOUT, self.client.apiserver_version()).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(kube::Error::Api(status))) if status.code < 500 => return Ok(()),
            Ok(Err(error)) => error::text(&error),
            Err(_) => format!("no answer within {} s", PROBE_TIMEOUT.as_secs()),
        };
        let message = format!("cannot reach the API server at {}: {cause}", self.address);
        Err(ApiError { cause: Cause::Other, message })
    }

    /// Returns the object's JSON, if it exists.
    pub async fn get_text(&self, kind: &Kind, name: &str) -> Result<Option<String>, ApiError> {
        if !crate::resource::is_plain_name(name) {
            return Ok(None);
        }
        found(self.call("get", kind, kind.request().get(name, &GetParams::default())).await)
    }

    pub async fn get(&self, kind: &Kind, name: &str) -> Result<Option<Element>, ApiError> {
        self.get_text(kind, name).await?.map(|text| parse(kind, &text)).transpose()
    }

    /// Reads a page at a time, and keeps only what `read` makes of each object.
    pub async fn list<T>(&self, kind: &Kind, read: impl Fn(&Element) -> T) -> Result<Vec<T>, ApiError> {
        let (mut all, mut page) = (Vec::new(), ListParams::default().limit(kind.page));
        loop {
            let request =
                if kind.metadata_only { kind.request().list_metadata(&page) } else { kind.request().list(&page) };
            let list = parse(kind, &self.call("list", kind, request).await?)?;
            all.extend(list.get("items").map_or(&[][..], Element::items).iter().map(&read));
            match list.text_at(&["metadata", "continue"]) {
                "" => return Ok(all),
                token => page = page.continue_token(token),
            }
        }
    }

    pub async fn create(&self, kind: &Kind, object: &Value) -> Result<Element, ApiError> {
        let request = kind.request().create(&post_params(), json::compact(object).into());
        parse(kind, &self.call("create", kind, request).await?)
    }

    async fn call(&self, verb: &str, kind: &Kind, request: BuiltRequest) -> Result<String, ApiError> {
        let answer = async { self.retrying.request_text(request.map_err(kube::Error::BuildRequest)?).await };
        within_deadline(verb, kind, answer).await
    }
}

async fn within_deadline<T>(
    verb: &str,
    kind: &Kind,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(CALL_TIMEOUT, call).await {
        Ok(outcome) => outcome.map_err(|error| ApiError::new(verb, kind, &error)),
        Err(_) => {
            let why = format!("no answer within {} s, or only 429, 503 or 504 (try later)", CALL_TIMEOUT.as_secs());
            Err(ApiError::other(verb, kind, &why))
        }
    }
}

fn found<T>(outcome: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match outcome {
        Err(failure) if failure.cause == Cause::Absent => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

fn parse(kind: &Kind, text: &str) -> Result<Element, ApiError> {
    json::parse(text).map_err(|error| ApiError::other("read", kind, &error.message))
}
