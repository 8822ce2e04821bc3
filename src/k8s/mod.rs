//! The Kubernetes API, with a deadline on every call and errors that never quote an object.

mod error;
pub mod kind;
mod kubeconfig;
mod watch;

use std::path::Path;
use std::time::Duration;

pub use error::{ApiError, Cause};
use hyper::Request;
pub use kind::Kind;
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::Value;
pub use watch::{Store, Watched, Watches};

use crate::document::{Element, json};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const FIELD_MANAGER: &str = "machine-config-server";

type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// The API's host and port, for messages.
    address: String,
}

impl Cluster {
    /// Only reads the credentials. Without a path they are `$KUBECONFIG`'s, the user's or the pod's.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Self, String> {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut config = kubeconfig::load(kubeconfig).await?;
        (config.connect_timeout, config.default_retry) = (Some(CONNECT_TIMEOUT), false);
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let address = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let client =
            config.try_into().map_err(|error| format!("the kubeconfig is unusable: {}", error::text(&error)))?;
        Ok(Self { client, address })
    }

    /// Whether the API answers at all. A refusal is an answer.
    pub async fn probe(&self) -> Result<(), String> {
        let cause = match tokio::time::timeout(PROBE_TIMEOUT, self.client.apiserver_version()).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(kube::Error::Api(status))) if status.code < 500 => return Ok(()),
            Ok(Err(error)) => error::text(&error),
            Err(_) => format!("no answer within {} s", PROBE_TIMEOUT.as_secs()),
        };
        Err(format!("cannot reach the API server at {}: {cause}", self.address))
    }

    /// The object's JSON, if it exists.
    pub async fn get_text(&self, kind: &Kind, name: &str) -> Result<Option<String>, ApiError> {
        if !crate::resource::is_plain_name(name) {
            return Ok(None);
        }
        match self.call("get", kind, kind.request().get(name, &GetParams::default())).await {
            Err(failure) if failure.cause == Cause::Absent => Ok(None),
            outcome => outcome.map(Some),
        }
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
        let options = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        parse(kind, &self.call("create", kind, kind.request().create(&options, json::compact(object).into())).await?)
    }

    pub async fn merge_patch(&self, kind: &Kind, name: &str, patch: &Value) -> Result<Element, ApiError> {
        let options = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        parse(kind, &self.call("patch", kind, kind.request().patch(name, &options, &Patch::Merge(patch))).await?)
    }

    async fn call(&self, verb: &str, kind: &Kind, request: Built) -> Result<String, ApiError> {
        let answer = async { self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
        match tokio::time::timeout(CALL_TIMEOUT, answer).await {
            Ok(outcome) => outcome.map_err(|error| ApiError::new(verb, kind, &error)),
            Err(_) => Err(ApiError::other(verb, kind, &format!("no answer within {} s", CALL_TIMEOUT.as_secs()))),
        }
    }
}

fn parse(kind: &Kind, text: &str) -> Result<Element, ApiError> {
    json::parse(text).map_err(|error| ApiError::other("read", kind, &error.message))
}
