//! One look at every Secret, and the writes that follow from it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use serde::Serialize;

use super::plan::{Goal, Managed, Plan};
use super::secret::Secret;
use super::{BUNDLE_CONFIG_MAP, SyncOptions};
use crate::auth::token::Keys;
use crate::ignition::url::Url;
use crate::k8s::{ApiError, Cause, Cluster, Kind, kind};
use crate::pki::certificate::{Certificate, read_bundle};
use crate::pointer::edit::Pointer;
use crate::resource::{ControllerConfig, name_of};

pub const CONCURRENT_CALLS: usize = 16;
const ATTEMPTS: usize = 5;
const TEMPLATE: &str = "worker-user-data";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Current,
    /// Only the annotation was written.
    Recorded,
    Updated,
    Created,
    Skipped,
    /// It cannot be edited without loss, so it is left as it is.
    Broken,
    /// The API refused, or did not answer.
    Failed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub secret: String,
    pub state: State,
    pub message: String,
    pub warnings: Vec<String>,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    #[serde(skip)]
    pub uid: String,
    #[serde(skip)]
    pub token_expiry: Option<i64>,
    #[serde(skip)]
    pub conflicts: u64,
}

pub struct Reconciler {
    cluster: Cluster,
    secrets: Kind,
    settings: SyncOptions,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The fingerprints of every bundle so far.
    seen: BTreeSet<String>,
    last_config_map: Vec<Certificate>,
}

impl Reconciler {
    pub fn new(cluster: Cluster, settings: SyncOptions) -> Self {
        Self { cluster, secrets: kind::SECRETS.within(&settings.namespace), settings, memory: Mutex::default() }
    }

    /// The bundle is read after the Secrets. So a Secret that another controller has moved on to a newer
    /// bundle is either seen with that bundle, or fails its write as a conflict.
    pub async fn pass(&self, keys: Option<Arc<Keys>>) -> Result<Vec<Outcome>, String> {
        let secrets = self.cluster.list(&self.secrets, Secret::read).await.map_err(|failure| failure.message)?;
        let pools = self.cluster.list(&kind::POOLS, |pool| name_of(pool).to_owned()).await;
        let pools = pools.map_err(|failure| failure.message)?.into_iter().collect();
        let (bundle, seen) = self.bundle().await?;
        let (spec, token_seconds) = (self.settings.spec, self.settings.token_lifetime.as_secs() as i64);
        let goal = Goal { pools, bundle, seen, spec, keys, token_seconds, now: jiff::Timestamp::now().as_second() };

        let visits = futures::stream::iter(&secrets).map(|secret| self.visit(secret, &goal));
        let mut outcomes: Vec<_> = visits.buffered(CONCURRENT_CALLS).filter_map(std::future::ready).collect().await;
        for pool in &goal.pools {
            let name = format!("{pool}-user-data");
            if secrets.iter().all(|secret| secret.name != name) {
                outcomes.extend(self.create(&name, pool, &secrets, &goal).await);
            }
        }
        Ok(outcomes)
    }

    async fn visit(&self, listed: &Secret, goal: &Goal) -> Option<Outcome> {
        let (mut reread, mut conflicts) = (None::<(Secret, Goal)>, 0);
        let outcome = loop {
            let (secret, goal) = reread.as_ref().map_or((listed, goal), |(secret, goal)| (secret, goal));
            let failed = |message| Outcome::new(secret, State::Failed, message);
            match self.reconcile(secret, goal).await {
                Ok(outcome) => break outcome?,
                Err(failure) if failure.cause == Cause::Absent => return None,
                Err(failure) if failure.cause == Cause::Conflict && conflicts + 1 < ATTEMPTS => conflicts += 1,
                Err(failure) => break failed(failure.message),
            }
            match self.read_again(&secret.name, goal).await {
                Ok(fresh) => reread = Some(fresh?),
                Err(message) => break failed(message),
            }
        };
        Some(Outcome { conflicts: conflicts as u64, ..outcome })
    }

    async fn reconcile(&self, secret: &Secret, goal: &Goal) -> Result<Option<Outcome>, ApiError> {
        let mut managed = match goal.plan(secret) {
            Plan::NotOurs => return Ok(None),
            Plan::Skipped(why) => return Ok(Some(Outcome::new(secret, State::Skipped, why.into()))),
            Plan::Broken(cause) => return Ok(Some(Outcome::new(secret, State::Broken, cause))),
            Plan::Managed(managed) => *managed,
        };
        let changed = managed.old.as_ref().is_none_or(|old| old.text() != managed.new.text());
        if changed && !secret.has_room_beside(&managed.new) {
            managed.warnings.push("the previous value is not kept, since a Secret cannot hold both".into());
        }
        let state = match changed {
            true => State::Updated,
            false if managed.fingerprints != secret.fingerprints => State::Recorded,
            false => State::Current,
        };
        if state != State::Current && !self.settings.dry_run {
            let patch = secret.patch(changed.then_some(&managed.new), &managed.fingerprints);
            self.cluster.merge_patch(&self.secrets, &secret.name, &patch).await?;
        }
        Ok(Some(self.described(Outcome::new(secret, state, String::new()), managed)))
    }

    async fn read_again(&self, name: &str, goal: &Goal) -> Result<Option<(Secret, Goal)>, String> {
        let object = self.cluster.get(&self.secrets, name).await.map_err(|failure| failure.message)?;
        let (bundle, seen) = self.bundle().await?;
        Ok(object.map(|object| (Secret::read(&object), Goal { bundle, seen, ..goal.clone() })))
    }

    async fn create(&self, name: &str, pool: &str, secrets: &[Secret], goal: &Goal) -> Option<Outcome> {
        let outcome = |state, message| Outcome::named(name, state, message);
        let template = secrets.iter().find(|secret| secret.name == TEMPLATE);
        let origin = if template.is_none() { self.origin(secrets, goal).await } else { None };
        let managed = match goal.new_stub(pool, template, origin.as_deref()) {
            Ok(managed) => managed,
            Err(cause) => return Some(outcome(State::Broken, format!("cannot create it: {cause}"))),
        };
        let mut created = outcome(State::Created, String::new());
        if !self.settings.dry_run {
            let object = Secret::create(name, &managed.new, &managed.fingerprints, template);
            match self.cluster.create(&self.secrets, &object).await {
                Ok(object) => created.uid = Secret::read(&object).uid,
                Err(failure) if failure.cause == Cause::Conflict => return None,
                Err(failure) => return Some(outcome(State::Failed, failure.message)),
            }
        }
        Some(self.described(created, managed))
    }

    /// Where nodes reach the server, for a stub that has no template.
    async fn origin(&self, secrets: &[Secret], goal: &Goal) -> Option<String> {
        if let Some(given) = &self.settings.origin {
            return Some(given.trim_end_matches('/').into());
        }
        let api = self.controller_config().await.ok().flatten().unwrap_or_default().internal_api_url;
        let beside_api = Url::parse(&api).ok().map(|url| match url.split_host().0 {
            host if host.contains(':') => format!("https://[{host}]:22623"),
            host => format!("https://{host}:22623"),
        });
        beside_api.or_else(|| secrets.iter().find_map(|secret| goal.origin_of(secret)))
    }

    /// The bundle, and the fingerprints of all that were read so far.
    async fn bundle(&self) -> Result<(Vec<Certificate>, BTreeSet<String>), String> {
        let config_map =
            self.cluster.get(&kind::CONFIG_MAPS, BUNDLE_CONFIG_MAP).await.map_err(|failure| failure.message)?;
        let (place, bytes) = match &config_map {
            Some(map) => {
                let binary = BASE64_STANDARD.decode(map.text_at(&["binaryData", "ca-bundle.crt"])).unwrap_or_default();
                let bytes = [map.text_at(&["data", "ca-bundle.crt"]).as_bytes(), &binary].concat();
                (format!("ca-bundle.crt of ConfigMap {BUNDLE_CONFIG_MAP}"), bytes)
            }
            None => {
                let place = format!("rootCAData of the ControllerConfig (there is no ConfigMap {BUNDLE_CONFIG_MAP})");
                (place, self.controller_config().await?.unwrap_or_default().root_ca)
            }
        };
        let mut bundle =
            read_bundle(&bytes).map_err(|cause| format!("nothing is changed, since {place} is unusable: {cause}"))?;
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        match config_map {
            Some(_) => memory.last_config_map = bundle.clone(),
            // A ConfigMap that is deleted and made again must not retire the live CA in between.
            None => bundle.extend(
                memory.last_config_map.iter().filter(|held| !bundle.contains(held)).cloned().collect::<Vec<_>>(),
            ),
        }
        memory.seen.extend(bundle.iter().map(|certificate| certificate.fingerprint().to_owned()));
        Ok((bundle, memory.seen.clone()))
    }

    async fn controller_config(&self) -> Result<Option<ControllerConfig>, String> {
        let object = self.cluster.get(&kind::CONTROLLER_CONFIGS, ControllerConfig::NAME).await;
        Ok(object.map_err(|failure| failure.message)?.map(|object| ControllerConfig::read(&object).0))
    }

    fn described(&self, outcome: Outcome, managed: Managed) -> Outcome {
        let Managed { old, new, changes, warnings, token_expiry, .. } = managed;
        let diff =
            if self.settings.dry_run { Pointer::diff(old.as_ref(), &new, &outcome.secret) } else { String::new() };
        Outcome { message: changes.join("; "), warnings, token_expiry, diff, ..outcome }
    }
}

impl Outcome {
    fn new(secret: &Secret, state: State, message: String) -> Self {
        Self { uid: secret.uid.clone(), ..Self::named(&secret.name, state, message) }
    }

    fn named(name: &str, state: State, message: String) -> Self {
        let (warnings, diff, uid, token_expiry, conflicts) = Default::default();
        Self { secret: name.into(), state, message, warnings, diff, uid, token_expiry, conflicts }
    }
}

impl State {
    pub const WRITES: [Self; 3] = [Self::Recorded, Self::Updated, Self::Created];

    pub fn as_str(self) -> &'static str {
        ["current", "recorded", "updated", "created", "skipped", "broken", "failed"][self as usize]
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Broken | Self::Failed)
    }
}
