//! Watches that keep what they last saw through any failure, and say what the failure is.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt};
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, PartialObjectMeta};
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{self, DefaultBackoff, Event};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{debug, error};

use super::{ApiError, Cluster, Kind, Store};
use crate::document::Element;

const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBE_EVERY_IN_OUTAGE: Duration = Duration::from_millis(500);
/// kube's backoff grows to half a minute, which is too long for nodes to wait on a role or CRD that was just added.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A role may allow the list and not the watch, so a failure is over only once the watch has held.
const PROBATION: Duration = Duration::from_millis(300);
const WATCH_SECONDS: u32 = 60;

pub type Watched<T> = watch::Receiver<Store<T>>;
/// Holds why the API does not answer, while it does not.
pub type Outage = watch::Receiver<Option<ApiError>>;

/// A set of watches, which end when it is dropped. Its owner must await [`Self::ended`].
pub struct Watches {
    cluster: Cluster,
    tasks: JoinSet<()>,
    changes: watch::Sender<()>,
    outage: Outage,
    /// New watches begin once this has completed.
    start: Shared<BoxFuture<'static, ()>>,
}

impl Watches {
    pub fn new(cluster: &Cluster) -> Self {
        let ((report, outage), changes) = (watch::channel(None), watch::Sender::new(()));
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_probing(cluster.clone(), report, changes.clone()));
        Self { cluster: cluster.clone(), tasks, changes, outage, start: async {}.boxed().shared() }
    }

    /// Keeps what `read` makes of each object, or of the one that `only` names.
    pub fn add<T>(&mut self, kind: Kind, only: Option<&str>, read: fn(&Element) -> T) -> Watched<T>
    where
        T: PartialEq + Send + Sync + 'static,
    {
        let (store, watched) = watch::channel(Store::default());
        let mut config = watcher::Config::default().page_size(kind.page).timeout(WATCH_SECONDS);
        config.field_selector = only.map(|name| format!("metadata.name={name}"));
        let (client, outage, start) = (self.cluster.client.clone(), self.outage.clone(), self.start.clone());
        let watcher = KindWatcher { client, kind, config, read, store, changes: self.changes.clone() };
        self.tasks.spawn(async move {
            start.await;
            if watcher.kind.metadata_only {
                watcher.run::<PartialObjectMeta<DynamicObject>>(outage).await;
            } else {
                watcher.run::<DynamicObject>(outage).await;
            }
        });
        watched
    }

    /// Holds back the watches that are added from now on until `first` has been listed. That shows the API server to
    /// have loaded its roles and CRDs, so that its refusal of an optional kind can be believed.
    pub fn start_later_ones_after<T: Send + Sync + 'static>(&mut self, first: &Watched<T>) {
        let mut first = first.clone();
        self.start = async move { _ = first.wait_for(|store| store.listed).await }.boxed().shared();
    }

    /// The receiver ticks whenever a store, or the outage, changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn outage(&self) -> Outage {
        self.outage.clone()
    }

    /// Completes if a watch dies, after which its store would silently stand still.
    pub async fn ended(&mut self) {
        match self.tasks.join_next().await {
            Some(Err(failure)) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
            _ => error!("a watch of the cluster has ended"),
        }
    }
}

/// A frozen API server leaves watches open and silent, so only a call with a deadline finds it out.
async fn keep_probing(cluster: Cluster, report: watch::Sender<Option<ApiError>>, changes: watch::Sender<()>) {
    loop {
        let outage = cluster.probe().await.err();
        let pause = if outage.is_some() { PROBE_EVERY_IN_OUTAGE } else { PROBE_EVERY };
        if *report.borrow() != outage {
            report.send_replace(outage);
            changes.send_replace(());
        }
        sleep(pause).await;
    }
}

/// Completes when an outage has come and gone, or fails if nothing probes any more.
async fn recovery(outage: &mut Outage) -> Result<(), watch::error::RecvError> {
    outage.wait_for(Option::is_some).await?;
    outage.wait_for(Option::is_none).await?;
    Ok(())
}

/// Objects of any shape, so that one that is odd never fails a whole list.
trait Untyped:
    Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + 'static
{
}
impl Untyped for DynamicObject {}
impl Untyped for PartialObjectMeta<DynamicObject> {}

struct KindWatcher<T> {
    client: kube::Client,
    kind: Kind,
    config: watcher::Config,
    read: fn(&Element) -> T,
    store: watch::Sender<Store<T>>,
    changes: watch::Sender<()>,
}

impl<T: PartialEq> KindWatcher<T> {
    async fn run<K: Untyped>(self, mut outage: Outage) {
        let mut backoff = DefaultBackoff::default();
        loop {
            let attempt = async {
                if let Some(failure) = self.follow::<K>().await {
                    self.fail(failure);
                }
                sleep(backoff.next().unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE)).await;
            };
            tokio::select! {
                () = attempt => {}
                // A connection that outlived an outage may be dead without knowing it.
                recovered = recovery(&mut outage) => {
                    if recovered.is_err() {
                        return;
                    }
                    backoff.reset();
                    self.store.send_modify(Store::record_outage);
                }
            }
        }
    }

    /// Lists and watches until that fails. History that was compacted away is no failure.
    async fn follow<K: Untyped>(&self) -> Option<ApiError> {
        let api: Api<K> = match &self.kind.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &self.kind.resource()),
            None => Api::all_with(self.client.clone(), &self.kind.resource()),
        };
        let mut events = pin!(watcher::watcher(api, self.config.clone()));
        let mut listing = BTreeMap::new();
        let mut on_probation = false;
        loop {
            let event = if on_probation { timeout(PROBATION, events.next()).await } else { Ok(events.next().await) };
            if on_probation && !matches!(event, Ok(Some(Err(_)))) {
                self.change(Store::record_success);
            }
            on_probation = false;
            let Ok(event) = event else { continue };
            match event? {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => {
                    let (name, value) = self.entry(object);
                    listing.insert(name, value);
                }
                Ok(Event::InitDone) => {
                    debug!(kind = self.kind.name, objects = listing.len(), "listed");
                    on_probation = true;
                    self.change(|store| {
                        store.objects = std::mem::take(&mut listing);
                        store.listed = true;
                        true
                    });
                }
                Ok(Event::Apply(object)) => {
                    let (name, value) = self.entry(object);
                    debug!(kind = self.kind.name, name, "saw a change");
                    self.change(|store| store.objects.insert(name, value.clone()) != Some(value));
                }
                Ok(Event::Delete(object)) => {
                    let name = object.name_any();
                    debug!(kind = self.kind.name, name, "saw a deletion");
                    self.change(|store| store.objects.remove(&name).is_some());
                }
                Err(error) => return self.explain(error),
            }
        }
    }

    /// An object that has not changed keeps its allocation, so that a relist costs no second copy.
    fn entry<K: Untyped>(&self, mut object: K) -> (String, Arc<T>) {
        object.meta_mut().managed_fields = None;
        let (name, value) = (object.name_any(), (self.read)(&Element::from(&serde_json::json!(object))));
        let known = self.store.borrow().objects.get(&name).filter(|known| ***known == value).cloned();
        (name, known.unwrap_or_else(|| Arc::new(value)))
    }

    fn explain(&self, error: watcher::Error) -> Option<ApiError> {
        let (verb, error) = match error {
            watcher::Error::InitialListFailed(error) => ("list", error),
            watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => ("watch", error),
            watcher::Error::WatchError(status) => ("watch", kube::Error::Api(status)),
            watcher::Error::NoResourceVersion => return None,
        };
        let compacted = matches!(&error, kube::Error::Api(status) if status.code == 410);
        (!compacted).then(|| ApiError::new(verb, &self.kind, &error))
    }

    fn fail(&self, failure: ApiError) {
        if self.store.borrow().failure.as_ref() != Some(&failure) {
            debug!(kind = self.kind.name, cause = ?failure.cause, "a watch failed, and will be tried again");
        }
        self.change(|store| store.record_failure(failure, Instant::now()));
    }

    fn change(&self, apply: impl FnOnce(&mut Store<T>) -> bool) {
        if self.store.send_if_modified(apply) {
            self.changes.send_replace(());
        }
    }
}
