//! `fleet.yaml`: the pools, and what holds for the whole fleet.

mod accept;
mod disk_hints;
mod install_disk;
mod installer;
mod pool;
mod read;
mod settings;
mod sheets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use self::disk_hints::{DiskFacts, DiskHints, Pick};
pub(super) use self::install_disk::check_install_disk;
pub use self::installer::{InstallerSettings, Removable};
pub use self::pool::PoolDefinition;
pub(super) use self::read::repeated_keys;
pub use self::settings::{FleetVersion, Strangers};
pub(super) use self::sheets::SheetDefinition;
use super::declarations::Scope;
use super::image::Image;
use super::inventory::Host;
use crate::document::text::printable;
use crate::document::{Acceptance, Code, Diagnostic, Element, Severity, Source, Text, nearest};
use crate::resource::{self, OWN_GROUP, Provisioning};

pub const FLEET_FILE: &str = "fleet.yaml";
const KIND: &str = "Fleet";

pub struct Definition {
    pub version: FleetVersion,
    pub name: Text,
    pub inventory: Vec<SheetDefinition>,
    /// In this folder, NAME.yaml holds the values of one host.
    pub host_vars: Option<Reference>,
    pub check_in: bool,
    /// An arming lasts this long, or else for ever.
    pub arm_for: Option<Duration>,
    /// Machines that the inventory lacks get this pool. Without it, `strangers` says what they do.
    pub default_pool: Option<Text>,
    pub strangers: Strangers,
    /// The admin address shows only the columns with these variables.
    pub show_columns: Vec<Text>,
    pub images: BTreeMap<Text, Image>,
    pub pools: BTreeMap<Text, PoolDefinition>,
    /// Each Provisioning object of the file, by name.
    pub provisionings: BTreeMap<String, Provisioning>,
    /// There is one for the fleet's `vars`, and one for each pool's.
    pub(super) vars_scopes: Vec<Scope>,
    pub(super) acceptances: Vec<Acceptance>,
    pub(super) source: Arc<Source>,
}

/// A path within the fleet's directory, and the place where it is written.
#[derive(Clone)]
pub struct Reference {
    pub path: String,
    pub(super) offset: usize,
}

impl Definition {
    /// Whether the file is meant to be a Fleet, valid or not. Any other `fleet.yaml` is an ordinary manifest.
    pub fn is_meant(source: &Source) -> bool {
        match resource::objects(&source.text) {
            Ok(objects) => objects.iter().any(is_fleet),
            Err(_) => source.text.contains(KIND) || source.text.contains("pools"),
        }
    }

    /// Returns the image that a machine boots from the network, with its name.
    pub fn image_of(&self, pool: &str, host: Option<&Host>) -> Option<(&Text, &Image)> {
        let own = host.and_then(|host| host.image.as_ref());
        self.images.get_key_value(own.or(self.pools.get(pool)?.image.as_ref())?)
    }

    pub(super) fn finding_at(&self, offset: usize, severity: Severity, message: &str) -> Diagnostic {
        self.source.at(offset, severity, message).with_code(Code::FleetField)
    }
}

/// A slip in `kind` must not turn a fleet into a directory of manifests.
pub(super) fn is_fleet(object: &Element) -> bool {
    let (kind, api_version) = (object.text_at(&["kind"]), object.text_at(&["apiVersion"]));
    let has_pools = object.dig(&["spec", "pools"]).is_some_and(Element::is_map);
    let is_ours =
        api_version.is_empty() || nearest(api_version.split('/').next().unwrap_or_default(), [OWN_GROUP]).is_some();
    (kind == KIND && (is_ours || has_pools)) || (is_ours && has_pools && kind != "HostConfig")
}

fn filled(text: Text) -> Option<Text> {
    (!text.is_empty()).then_some(text)
}

/// Returns the advice for a name that is none of the fleet's pools, or none of its images.
pub(super) fn names_hint<T>(name: &str, known: &BTreeMap<Text, T>) -> String {
    let names = || known.keys().map(|name| &**name);
    match nearest(name, names()) {
        Some(meant) => format!("did you mean `{}`?", printable(meant)),
        None if known.is_empty() => "fleet.yaml defines none".into(),
        None => format!("fleet.yaml has {}", printable(&names().collect::<Vec<_>>().join(", "))),
    }
}
