//! One look at every Secret, and the writes that follow from it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use parking_lot::Mutex;
use tracing::debug;

use super::bundle::{self, CaBundle};
use super::contest::{self, Contests};
use super::plan::{Goal, Managed, Plan, PlanError};
use super::secret::UserDataSecret;
use super::{Outcome, State, SyncError, SyncOptions};
use crate::auth::token::Keys;
use crate::ignition::content::sha256_hex;
use crate::ignition::url::Url;
use crate::k8s::{ApiError, Cause, Cluster, Secrets, kind};
use crate::pki::certificate::Certificate;
use crate::pointer::edit::Pointer;
use crate::resource::name_of;

pub const CONCURRENT_CALLS: usize = 16;
const ATTEMPTS: u64 = 5;
const TEMPLATE: &str = "worker-user-data";

pub struct Reconciler {
    cluster: Cluster,
    secrets: Secrets,
    options: SyncOptions,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The fingerprints of every bundle so far.
    seen: BTreeSet<String>,
    last_config_map: Vec<Certificate>,
    contests: Contests,
}

impl Reconciler {
    pub fn new(cluster: Cluster, options: SyncOptions) -> Self {
        Self { secrets: Secrets::new(&cluster, &options.namespace), cluster, options, memory: Mutex::default() }
    }

    /// The bundle is read after the Secrets. So a Secret that another controller has moved on to a newer
    /// bundle is either seen with that bundle, or fails its write as a conflict.
    pub async fn pass(&self, keys: Option<Arc<Keys>>) -> Result<Vec<Outcome>, SyncError> {
        let secrets = self.secrets.list(UserDataSecret::read).await?;
        // The API lists a namespace that does not exist as an empty one.
        if secrets.is_empty()
            && let Ok(None) = self.cluster.get_text(&kind::NAMESPACES, &self.options.namespace).await
        {
            return Err(self.missing_namespace());
        }
        let pools = self.cluster.list(&kind::POOLS, |pool| name_of(pool).to_owned()).await?.into_iter().collect();
        let (bundle, seen) = self.bundle().await?;
        let (spec, token_seconds) = (self.options.spec, self.options.token_lifetime.as_secs() as i64);
        let goal = Goal { pools, bundle, seen, spec, keys, token_seconds, now: jiff::Timestamp::now().as_second() };
        debug!(secrets = secrets.len(), pools = goal.pools.len(), authorities = goal.bundle.len(), "starting a pass");

        let visits: Vec<_> = secrets.iter().map(|secret| self.visit(secret, &goal)).collect();
        let visited: Vec<_> = futures::stream::iter(visits).buffered(CONCURRENT_CALLS).collect().await;
        let mut outcomes: Vec<_> = visited.into_iter().flatten().collect();
        for pool in &goal.pools {
            let name = format!("{pool}-user-data");
            if secrets.iter().all(|secret| secret.name != name) {
                outcomes.extend(self.create(&name, pool, &secrets, &goal).await?);
            }
        }
        Ok(outcomes)
    }

    /// Returns nothing for a Secret that holds no pointer of ours, or that is deleted meanwhile.
    async fn visit(&self, listed: &UserDataSecret, goal: &Goal) -> Option<Outcome> {
        let mut reread: Option<(UserDataSecret, Goal)> = None;
        let mut conflicts = 0;
        let outcome = loop {
            let (secret, goal) = reread.as_ref().map_or((listed, goal), |(secret, goal)| (secret, goal));
            match self.reconcile(secret, goal).await {
                Ok(outcome) => break outcome?,
                Err(failure) if failure.cause == Cause::Absent => return None,
                Err(failure) if failure.cause == Cause::Conflict && conflicts + 1 < ATTEMPTS => conflicts += 1,
                Err(failure) => break Outcome::of(secret, State::Failed, failure.message),
            }
            debug!(secret = secret.name, conflicts, "lost a race, and reading the Secret again");
            match self.read_again(&secret.name, goal).await {
                Ok(fresh) => reread = Some(fresh?),
                Err(error) => break Outcome::of(secret, State::Failed, error.to_string()),
            }
        };
        debug!(secret = outcome.secret, state = outcome.state.as_str(), "looked at a Secret");
        Some(Outcome { conflicts, ..outcome })
    }

    async fn reconcile(&self, secret: &UserDataSecret, goal: &Goal) -> Result<Option<Outcome>, ApiError> {
        let broken = |cause: String| Ok(Some(Outcome::of(secret, State::Broken, cause)));
        let mut managed = match goal.plan(secret) {
            Plan::NotOurs => return Ok(None),
            Plan::Skipped { why, warnings } => {
                return Ok(Some(Outcome { warnings, ..Outcome::of(secret, State::Skipped, why.to_string()) }));
            }
            Plan::Broken(cause) => return broken(cause.to_string()),
            Plan::Managed(managed) => *managed,
        };
        let changed = managed.old.as_ref().is_none_or(|old| old.text() != managed.new.text());
        if changed && !secret.has_room_beside(&managed.new) {
            managed.warnings.push("the previous value is not kept, since a Secret cannot hold both".into());
        }
        let state = if changed {
            State::Updated
        } else if managed.fingerprints != secret.fingerprints {
            State::Recorded
        } else {
            State::Current
        };
        if state != State::Current && !self.options.dry_run {
            let purpose = managed.changes.iter().chain(&managed.fingerprints).flat_map(|text| text.bytes());
            let digest = sha256_hex(&secret.user_data().iter().copied().chain(purpose).collect::<Vec<_>>());
            if self.memory.lock().contests.is_lost(&secret.name, &digest, Instant::now()) {
                return broken(format!(
                    "another writer keeps undoing the change, so it rests for {} minutes; make it at that writer's source",
                    contest::REST.as_secs() / 60
                ));
            }
            let patch = secret.patch(changed.then_some(&managed.new), &managed.fingerprints);
            self.secrets.merge_patch(&secret.name, &patch).await?;
            self.memory.lock().contests.record(&secret.name, digest, Instant::now());
        }
        Ok(Some(self.described(Outcome::of(secret, state, String::new()), managed)))
    }

    async fn read_again(&self, name: &str, goal: &Goal) -> Result<Option<(UserDataSecret, Goal)>, SyncError> {
        let secret = self.secrets.get(name).await?;
        let (bundle, seen) = self.bundle().await?;
        Ok(secret.map(|secret| (UserDataSecret::read(secret), Goal { bundle, seen, ..goal.clone() })))
    }

    async fn create(
        &self,
        name: &str,
        pool: &str,
        secrets: &[UserDataSecret],
        goal: &Goal,
    ) -> Result<Option<Outcome>, SyncError> {
        let template = secrets.iter().find(|secret| secret.name == TEMPLATE);
        let planned = match template {
            Some(template) => goal.derived_stub(pool, template),
            None => match self.origin(secrets, goal).await {
                Some(origin) => goal.plain_stub(pool, &origin),
                None => Err(PlanError::NoOrigin { namespace: self.options.namespace.clone() }),
            },
        };
        let managed = match planned {
            Ok(managed) => managed,
            Err(cause) => return Ok(Some(Outcome::named(name, State::Broken, format!("cannot create it: {cause}")))),
        };
        let mut created = Outcome::named(name, State::Created, String::new());
        if !self.options.dry_run {
            let secret = UserDataSecret::create(name, &managed.new, &managed.fingerprints, template);
            match self.secrets.create(&secret).await {
                Ok(secret) => created.uid = secret.metadata.uid.unwrap_or_default(),
                Err(failure) if failure.cause == Cause::Conflict => return Ok(None),
                Err(failure) if failure.cause == Cause::Absent => return Err(self.missing_namespace()),
                Err(failure) => return Ok(Some(Outcome::named(name, State::Failed, failure.message))),
            }
        }
        Ok(Some(self.described(created, managed)))
    }

    /// Finds where nodes reach the server, for a stub that has no template.
    async fn origin(&self, secrets: &[UserDataSecret], goal: &Goal) -> Option<String> {
        if let Some(given) = &self.options.origin {
            return Some(given.trim_end_matches('/').into());
        }
        let api = bundle::controller_config(&self.cluster).await.unwrap_or_default().internal_api_url;
        let beside_api = Url::parse(&api).ok().map(|url| match url.split_host().0 {
            host if host.contains(':') => format!("https://[{host}]:22623"),
            host => format!("https://{host}:22623"),
        });
        beside_api.or_else(|| secrets.iter().find_map(|secret| goal.origin_of(secret)))
    }

    /// Returns the bundle, and the fingerprints of all that were read so far.
    async fn bundle(&self) -> Result<(Vec<Certificate>, BTreeSet<String>), SyncError> {
        let CaBundle { mut certificates, is_from_config_map } = CaBundle::read(&self.cluster).await?;
        let mut memory = self.memory.lock();
        if is_from_config_map {
            memory.last_config_map.clone_from(&certificates);
        }
        // A ConfigMap that is deleted and made again must not retire the live CA in between.
        for held in &memory.last_config_map {
            if !certificates.contains(held) {
                certificates.push(held.clone());
            }
        }
        memory.seen.extend(certificates.iter().map(|certificate| certificate.fingerprint().to_owned()));
        Ok((certificates, memory.seen.clone()))
    }

    fn described(&self, outcome: Outcome, managed: Managed) -> Outcome {
        let Managed { old, new, changes, warnings, token_expiry, .. } = managed;
        let diff =
            if self.options.dry_run { Pointer::diff(old.as_ref(), &new, &outcome.secret) } else { String::new() };
        Outcome { message: changes.join("; "), warnings, token_expiry, diff, ..outcome }
    }

    fn missing_namespace(&self) -> SyncError {
        SyncError::NamespaceMissing(self.options.namespace.clone())
    }
}
