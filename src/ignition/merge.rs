//! Ignition's merge. All layers are merged in one pass, so the cost grows with the input and not
//! with its square, and the result is that of folding them from left to right.

use foldhash::HashMap;

use super::schema::{Item, Key, Sequence, ShouldExist};
use super::translate::lift_within_v3;
use super::{Spec, v3};
use crate::document::{Findings, Text};

pub trait Merge: Sized {
    /// Parents first.
    fn merge(layers: Vec<Self>) -> Self;
}

/// Merges valid configs, in the newest of their specs. The result may be invalid.
pub fn merge(mut layers: Vec<v3::Config>) -> v3::Config {
    let spec = layers.iter().map(v3::Config::spec).max().unwrap_or(Spec::V3_0);
    let (mut paths, mut arguments) = (Siblings::default(), Siblings::default());
    for layer in layers.iter_mut().rev() {
        lift_within_v3(layer, spec, &mut Findings::default());
        layer.storage.directories.retain(|directory| paths.survives(&directory.path, 0));
        layer.storage.files.retain(|file| paths.survives(&file.path, 1));
        layer.storage.links.retain(|link| paths.survives(&link.path, 2));
        layer.kernel_arguments.should_exist.retain(|argument| arguments.survives(argument, 0));
        layer.kernel_arguments.should_not_exist.retain(|argument| arguments.survives(argument, 1));
    }
    let mut merged = Merge::merge(layers);
    v3::Config::set_spec(&mut merged, spec);
    merged
}

/// Lists that share one key space. An item erases everything before it in a sibling list, so
/// this is fed from the last layer to the first.
#[derive(Default)]
struct Siblings(HashMap<Text, Option<u8>>);

impl Siblings {
    fn survives(&mut self, key: &Text, list: u8) -> bool {
        let holder = self.0.entry(key.clone()).or_insert(Some(list));
        *holder = holder.filter(|holder| *holder == list);
        holder.is_some()
    }
}

macro_rules! last_wins {
    ($($type:ty),*) => {$(
        impl Merge for $type {
            fn merge(mut layers: Vec<Self>) -> Self {
                layers.pop().unwrap_or_default()
            }
        }

        impl Merge for Option<$type> {
            fn merge(layers: Vec<Self>) -> Self {
                layers.into_iter().flatten().next_back()
            }
        }
    )*};
}

last_wins!(Text, i64, bool);

impl Merge for ShouldExist {
    fn merge(layers: Vec<Self>) -> Self {
        Self(layers.into_iter().filter_map(|layer| layer.0).next_back())
    }
}

impl<T: Merge> Merge for Option<Box<T>> {
    fn merge(layers: Vec<Self>) -> Self {
        let present: Vec<T> = layers.into_iter().flatten().map(|layer| *layer).collect();
        (!present.is_empty()).then(|| Box::new(T::merge(present)))
    }
}

impl<T> Merge for Sequence<T> {
    fn merge(layers: Vec<Self>) -> Self {
        Self(layers.into_iter().flat_map(|layer| layer.0).collect())
    }
}

impl<T: Item + Merge> Merge for Vec<T> {
    fn merge(layers: Vec<Self>) -> Self {
        if layers.iter().map(Vec::len).sum::<usize>() <= 1 {
            return layers.into_iter().find(|layer| !layer.is_empty()).unwrap_or_default();
        }
        // First give each item its place in the result, then move it there.
        let mut open: HashMap<Key<'_>, usize> = HashMap::default();
        let mut kept: Vec<bool> = Vec::new();
        let mut places = Vec::new();
        for item in layers.iter().flatten() {
            let place = *open.entry(item.key()).or_insert(kept.len());
            if place == kept.len() {
                kept.push(true);
            } else if item.cancels() {
                kept[place] = false;
                open.remove(&item.key());
            }
            places.push(place);
        }
        let mut groups: Vec<Vec<T>> = kept.iter().map(|_| Vec::with_capacity(1)).collect();
        for (item, place) in layers.into_iter().flatten().zip(places) {
            groups[place].push(item);
        }
        groups.into_iter().zip(kept).filter(|(_, kept)| *kept).map(|(group, _)| T::merge(group)).collect()
    }
}

/// Ignition merges `compression` apart from `source`, so a plain file would inherit `gzip`,
/// from an earlier MachineConfig or, on the node, from the pointer.
pub fn compression_follows_source(mut config: v3::Config) -> v3::Config {
    for file in config.storage.files.iter_mut().filter(|file| file.contents.source.is_some()) {
        file.contents.compression.get_or_insert_default();
    }
    config
}
