//! Every operation on machines. The commands and the server both come through here.

mod boot;
mod files;
mod hardware;
mod iso;
mod keys;
mod listing;
mod operator;
mod ownership;
mod pins;
mod power;
mod read_ahead;
mod review;
pub mod rollout;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::files::{BEHIND, Claim, FILES_NOTE, Standing, edition_of};
pub use self::listing::Tally;
pub use self::operator::Order;
use super::event::BootEvent;
use super::store::Transaction;
use super::{IsoOffer, Millis, Served, Store, StoreError};
use crate::document::{Text, json};
use crate::fleet::{Definition, Host, Inventory};

/// Work is done afresh this often when another process has changed one of its records meanwhile.
const MOST_TRIES: usize = 20;
pub(super) const SERVER_NOTE: &str = "server";

/// The context is what the records are held against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// There is none for a command that must work while `fleet.yaml` is broken.
    pub definition: Option<&'a Definition>,
    pub inventory: &'a Inventory,
    pub now: Millis,
    /// The history says that the changes are this operator's.
    pub operator: Option<&'a str>,
    pub(super) server: Option<ServerContext<'a>>,
}

/// Only the server has the configs with their secrets, and the images.
#[derive(Clone, Copy)]
pub(super) struct ServerContext<'a> {
    pub served: &'a Served,
    /// This is why the server installs nothing just now.
    pub hold: Option<&'a str>,
    pub standing: Standing,
    /// These have happened, but could not be written yet.
    pub backlog: &'a [BootEvent],
    /// Many machines are booting, so work that can wait is left for later.
    pub is_busy: bool,
}

/// The running server leaves this note, so that a command can say why an arming would have no effect.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerNote {
    pub hold: Option<String>,
    pub has_boot_port: bool,
    /// Each image that is not ready is here with the reason.
    pub unready_images: BTreeMap<Text, String>,
    /// There is none unless an image has an ISO. The error says why no machine can have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isos: Option<Result<IsoOffer, String>>,
}

/// A service lasts for one transaction.
pub struct Service<'a> {
    context: Context<'a>,
    records: Transaction<'a>,
}

impl<'a> Context<'a> {
    pub fn new(definition: Option<&'a Definition>, inventory: &'a Inventory, now: Millis) -> Self {
        Self { definition, inventory, now, operator: None, server: None }
    }

    pub fn by(self, operator: &'a str) -> Self {
        Self { operator: Some(operator), ..self }
    }

    /// Returns why the server installs nothing just now.
    pub fn hold(&self) -> Option<&'a str> {
        self.server?.hold
    }

    pub(super) fn standing(&self) -> Standing {
        self.server.map_or(Standing::Alone, |server| server.standing)
    }

    /// Old files end no arming.
    pub(super) fn arm_for(&self) -> Option<Duration> {
        self.definition?.arm_for.filter(|_| !self.standing().is_behind())
    }

    pub(super) fn kept_partitions(&self, host: &Host) -> Vec<Text> {
        let pool = self.definition.and_then(|definition| definition.pools.get(&host.pool));
        pool.map(|pool| pool.installer.keep_partitions.clone()).unwrap_or_default()
    }

    pub(super) fn default_pool(&self) -> Option<&'a Text> {
        self.definition?.default_pool.as_ref()
    }
}

impl Service<'_> {
    /// Whatever the work changes is dropped.
    pub fn read<T>(
        store: &mut dyn Store,
        context: Context<'_>,
        work: impl FnOnce(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        store.connect()?;
        work(&mut Service { context, records: Transaction::new(store) })
    }

    /// As `read`, on the connection that the store has. Whoever connects must also notice a new database.
    pub(super) fn peek<T>(
        store: &dyn Store,
        context: Context<'_>,
        work: impl FnOnce(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        store.read_afresh();
        work(&mut Service { context, records: Transaction::new(store) })
    }

    /// All that the work changes is durable when this returns, or none of it is.
    pub fn write<T>(
        store: &mut dyn Store,
        context: Context<'_>,
        mut work: impl FnMut(&mut Service<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        for _ in 0..MOST_TRIES {
            store.connect()?;
            let mut service = Service { context, records: Transaction::new(store) };
            let result = work(&mut service);
            let changes = service.records.into_changes();
            store.read_afresh();
            let result = result?;
            if (changes.records.is_empty() && changes.notes.is_empty()) || store.swap(&changes)? {
                return Ok(result);
            }
        }
        Err(StoreError::contended())
    }

    pub fn context(&self) -> &Context<'_> {
        &self.context
    }

    pub fn server_note(&self) -> Result<Option<ServerNote>, StoreError> {
        Ok(self.records.note(SERVER_NOTE)?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub(super) fn leave_server_note(&mut self, note: &ServerNote) {
        self.records.set_note(SERVER_NOTE.into(), Some(json::compact(note)));
    }

    /// Returns a service whose changes go nowhere, and which does not see this one's.
    fn scratch(&self) -> Service<'_> {
        Service { context: self.context, records: Transaction::new(self.records.store) }
    }
}

impl ServerNote {
    /// Returns why the server would not install this machine now, though it were armed.
    pub fn obstacle(&self, definition: &Definition, host: &Host) -> Option<String> {
        if !self.has_boot_port {
            return self.hold.clone().or_else(|| Some("it runs without --boot-port".into()));
        }
        if let Some(Err(why)) = self.isos.as_ref().filter(|_| definition.boots_from_media(host)) {
            return Some(why.clone());
        }
        self.hold.clone().or_else(|| match definition.image_of(&host.pool, Some(host)) {
            Some((image, _)) => self.unready_images.get(image).cloned(),
            None => Some(format!("pool {} has no `image`", host.pool)),
        })
    }
}
