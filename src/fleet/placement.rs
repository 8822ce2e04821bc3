//! One machine's place in a fleet, and its config.

use super::packed::{MachineLayers, PackedLayers};
use super::{FleetPool, Host};
use crate::document::Text;
use crate::ignition::v3;
use crate::refusal::{Reason, Refusal};
use crate::render::{ConfigDigest, LayeredConfig};

/// A seat is a placement whose config is still packed.
pub(super) struct Seat<'a> {
    pub pool: &'a Text,
    pub host: Option<&'a Host>,
    pub of_pool: &'a FleetPool,
    pub packed: &'a PackedLayers,
}

/// A placement is a machine's place in the fleet.
#[derive(Clone)]
pub struct Placement<'a> {
    pub pool: &'a Text,
    /// A machine that the inventory lacks has none.
    pub host: Option<&'a Host>,
    of_pool: &'a FleetPool,
    packed: &'a PackedLayers,
    layers: MachineLayers,
}

impl<'a> Seat<'a> {
    pub fn into_placement(self) -> Result<Placement<'a>, Refusal> {
        let Self { pool, host, of_pool, packed } = self;
        let layers =
            packed.unpack().ok_or_else(|| Reason::NotSynced.because("the machine's config could not be unpacked"))?;
        Ok(Placement { pool, host, of_pool, packed, layers })
    }

    /// The config is unpacked only if nobody has needed its name yet.
    pub fn config_name(self) -> Option<Text> {
        match self.packed.digest.get() {
            Some(digest) => Some(config_name(self.pool, digest)),
            None => Some(self.into_placement().ok()?.config_name()),
        }
    }
}

impl Placement<'_> {
    pub fn config(&self) -> &LayeredConfig {
        &self.layers.config
    }

    /// Whether the config holds a stand-in for a secret, and so is not what the machine gets.
    pub fn has_stand_in(&self) -> bool {
        self.layers.has_stand_in
    }

    /// The name changes whenever the config does.
    pub fn config_name(&self) -> Text {
        config_name(self.pool, self.packed.digest.get_or_init(|| self.config().digest()))
    }

    /// Returns each layer with the name of its file, in the order that they are merged.
    pub fn layers(&self) -> Vec<(&Text, &v3::Config)> {
        let mut own = self.config().own_layers().iter();
        let mut layers = Vec::new();
        for (name, shared) in &self.of_pool.layers {
            layers.extend(shared.as_ref().or_else(|| own.next()).map(|config| (name, &**config)));
        }
        layers.extend(self.layers.extra_names.iter().zip(own.map(|config| &**config)));
        layers
    }
}

fn config_name(pool: &str, digest: &ConfigDigest) -> Text {
    format!("{pool}-{digest}").into()
}
