//! Watches that keep what they last saw through any failure, and say what the failure is.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{ApiError, Cause, Cluster, Kind};
use crate::document::Element;

const PROBE_EVERY: Duration = Duration::from_secs(3);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// A role may allow the list and not the watch, so a failure is over only once the watch has held.
const PROBATION: Duration = Duration::from_millis(300);
const WATCH_SECONDS: u32 = 60;

pub struct Store<T> {
    pub objects: BTreeMap<String, Arc<T>>,
    /// Whether the kind has ever been listed.
    pub listed: bool,
    pub failure: Option<ApiError>,
}

impl<T> Store<T> {
    pub fn has_answered(&self) -> bool {
        self.listed || self.failure.is_some()
    }
}

pub type Watched<T> = watch::Receiver<Store<T>>;

/// The watches end when this is dropped.
pub struct Watches {
    cluster: Cluster,
    tasks: JoinSet<()>,
    /// Ticks whenever a store, or `outage`, changes.
    pub changes: watch::Sender<()>,
    pub outage: watch::Receiver<Option<String>>,
}

impl Watches {
    pub fn new(cluster: &Cluster) -> Self {
        let ((report, outage), changes) = (watch::channel(None), watch::Sender::new(()));
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_probing(cluster.clone(), report, changes.clone()));
        Self { cluster: cluster.clone(), tasks, changes, outage }
    }

    /// Keeps what `read` makes of each object, or of the one that `only` names.
    pub fn add<T>(&mut self, kind: Kind, only: Option<&str>, read: fn(&Element) -> T) -> Watched<T>
    where
        T: PartialEq + Send + Sync + 'static,
    {
        let (store, watched) = watch::channel(Store { objects: BTreeMap::new(), listed: false, failure: None });
        let mut config = watcher::Config::default().page_size(kind.page).timeout(WATCH_SECONDS);
        config.field_selector = only.map(|name| format!("metadata.name={name}"));
        let (client, outage) = (self.cluster.client.clone(), self.outage.clone());
        let follower = Follower { client, kind, config, read, store, changes: self.changes.clone() };
        match follower.kind.metadata_only {
            true => self.tasks.spawn(follower.run::<PartialObjectMeta<DynamicObject>>(outage)),
            false => self.tasks.spawn(follower.run::<DynamicObject>(outage)),
        };
        watched
    }
}

/// A frozen API server leaves watches open and silent, so only a call with a deadline finds it out.
async fn keep_probing(cluster: Cluster, report: watch::Sender<Option<String>>, changes: watch::Sender<()>) {
    loop {
        let outage = cluster.probe().await.err();
        let pause = if outage.is_some() { PROBE_EVERY / 6 } else { PROBE_EVERY };
        if report.send_if_modified(|known| std::mem::replace(known, outage.clone()) != outage) {
            changes.send_replace(());
        }
        sleep(pause).await;
    }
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

struct Follower<T> {
    client: kube::Client,
    kind: Kind,
    config: watcher::Config,
    read: fn(&Element) -> T,
    store: watch::Sender<Store<T>>,
    changes: watch::Sender<()>,
}

impl<T: PartialEq> Follower<T> {
    async fn run<K: Untyped>(self, mut outage: watch::Receiver<Option<String>>) {
        let mut pause = FIRST_RETRY;
        loop {
            let attempt = async {
                let failure = self.follow::<K>().await;
                pause = if self.store.borrow().failure.is_some() { (pause * 2).min(LAST_RETRY) } else { FIRST_RETRY };
                failure.into_iter().for_each(|failure| self.fail(failure));
                sleep(pause).await;
            };
            // A connection that outlived an outage may be dead without knowing it.
            let recovery = async {
                _ = outage.wait_for(Option::is_some).await.map(drop);
                _ = outage.wait_for(Option::is_none).await.map(drop);
            };
            tokio::select! {
                () = attempt => {}
                () = recovery => pause = FIRST_RETRY,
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
        let (mut listing, mut on_probation) = (BTreeMap::new(), false);
        loop {
            let event = if on_probation { timeout(PROBATION, events.next()).await } else { Ok(events.next().await) };
            if std::mem::take(&mut on_probation) && !matches!(event, Ok(Some(Err(_)))) {
                self.change(|store| store.failure.take().is_some());
            }
            let Ok(event) = event else { continue };
            match event? {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => listing.extend([self.entry(object)]),
                Ok(Event::InitDone) => {
                    on_probation = true;
                    self.change(|store| {
                        (store.objects, store.listed) = (std::mem::take(&mut listing), true);
                        true
                    });
                }
                Ok(Event::Apply(object)) => {
                    let (name, value) = self.entry(object);
                    self.change(|store| store.objects.insert(name, value.clone()) != Some(value));
                }
                Ok(Event::Delete(object)) => self.change(|store| store.objects.remove(&object.name_any()).is_some()),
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
        self.change(|store| {
            if failure.cause == Cause::Absent {
                store.objects.clear();
            }
            // An outage does not undo what is known: that the kind is absent, or forbidden.
            let news = store.failure.as_ref().is_none_or(|known| {
                *known != failure && (failure.cause != Cause::Other || known.cause == Cause::Other)
            });
            store.failure = if news { Some(failure) } else { store.failure.take() };
            news
        });
    }

    fn change(&self, apply: impl FnOnce(&mut Store<T>) -> bool) {
        if self.store.send_if_modified(apply) {
            self.changes.send_replace(());
        }
    }
}
