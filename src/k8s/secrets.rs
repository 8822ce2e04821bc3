//! The Secrets of one namespace.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::Value;

use super::{ApiError, Cluster, FIELD_MANAGER, Kind, found, kind, post_params, within_deadline};
use crate::resource::is_plain_name;

pub struct Secrets {
    api: Api<Secret>,
    kind: Kind,
}

impl Secrets {
    pub fn new(cluster: &Cluster, namespace: &str) -> Self {
        Self { api: Api::namespaced(cluster.retrying.clone(), namespace), kind: kind::SECRETS.within(namespace) }
    }

    /// Reads a page at a time, and keeps only what `read` makes of each Secret.
    pub async fn list<T>(&self, read: impl Fn(Secret) -> T) -> Result<Vec<T>, ApiError> {
        let (mut all, mut page) = (Vec::new(), ListParams::default().limit(self.kind.page));
        loop {
            let list = within_deadline("list", &self.kind, self.api.list(&page)).await?;
            all.extend(list.items.into_iter().map(&read));
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Secret>, ApiError> {
        if !is_plain_name(name) {
            return Ok(None);
        }
        found(within_deadline("get", &self.kind, self.api.get(name)).await)
    }

    pub async fn create(&self, secret: &Secret) -> Result<Secret, ApiError> {
        within_deadline("create", &self.kind, self.api.create(&post_params(), secret)).await
    }

    pub async fn merge_patch(&self, name: &str, patch: &Value) -> Result<Secret, ApiError> {
        let options = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        within_deadline("patch", &self.kind, self.api.patch(name, &options, &Patch::Merge(patch))).await
    }
}
