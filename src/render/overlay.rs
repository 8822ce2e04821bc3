//! HostConfigs laid over a pool's config.

use foldhash::{HashMap, HashSet};

use super::added;
use super::merged::overwrite_by_default;
use crate::document::Text;
use crate::document::text::printable;
use crate::ignition::content::Inflater;
use crate::ignition::lint::{Context, Layout, broken_references};
use crate::ignition::{self, compression_follows_source, v3, validate};
use crate::refusal::{Reason, Refusal};
use crate::resource::HostConfig;

/// A refusal names this many HostConfigs at most.
const NAMES_SHOWN: usize = 10;

/// `pool` need only hold the files and units within the overlays' reach.
pub(super) fn apply(mut pool: v3::Config, hosts: &[&HostConfig], added_paths: &[Text]) -> Result<v3::Config, Refusal> {
    let mut overlays = checked_overlays(&pool, hosts, added_paths)?;
    let own_files = overlays.iter().flat_map(|overlay| &overlay.storage.files);
    let own_paths: HashSet<_> = own_files.map(|file| file.path.clone()).collect();
    let_the_last_source_win([&mut pool].into_iter().chain(&mut overlays));
    overlays.insert(0, pool);
    let mut merged = ignition::merge(overlays);
    for file in merged.storage.files.iter_mut().filter(|file| own_paths.contains(&file.path)) {
        overwrite_by_default(file);
    }
    let mut findings = validate::spec3(&merged);
    if !findings.has_errors() {
        // Ignition's validation passes these, and the boot then fails on them.
        findings = Layout::of(&merged, Context::HOST_CONFIG.os).paths_beneath_files(&merged, None);
        findings.0.extend(broken_references(&merged, Context::HOST_CONFIG, &mut Inflater::default()).0);
    }
    if findings.has_errors() {
        let names: Vec<_> = hosts.iter().take(NAMES_SHOWN).map(|host| printable(&host.name)).collect();
        let detail =
            format!("HostConfig {} merged over the pool is invalid: {}", names.join(" and "), findings.summary());
        return Err(Reason::InvalidHostConfig.because(detail));
    }
    Ok(merged)
}

fn checked_overlays(pool: &v3::Config, hosts: &[&HostConfig], added: &[Text]) -> Result<Vec<v3::Config>, Refusal> {
    let of_pool = PoolEntries {
        paths: pool.node_paths().collect(),
        units: pool.systemd.units.iter().map(|unit| (&unit.name, unit)).collect(),
    };
    let mut overlays = Vec::with_capacity(hosts.len() + 1);
    for host in hosts {
        let refuse =
            |cause: &str| Reason::InvalidHostConfig.because(format!("HostConfig {} {cause}", printable(&host.name)));
        let overlay = host.overlay.as_ref().map_err(|cause| refuse(&format!("is invalid: {cause}")))?;
        if let Some(path) = added::clash(overlay, added) {
            return Err(refuse(&format!("holds {path}, at or under which the server adds a file; remove it")));
        }
        if !host.allow_override
            && let Some(what) = of_pool.overridden_by(overlay)
        {
            let advice = "which the node's daemon would see as drift; set allowOverride to accept that";
            return Err(refuse(&format!("overrides the pool's {}, {advice}", printable(&what))));
        }
        overlays.push(compression_follows_source(overlay.clone()));
    }
    Ok(overlays)
}

struct PoolEntries<'a> {
    paths: HashSet<&'a Text>,
    units: HashMap<&'a Text, &'a v3::Unit>,
}

impl PoolEntries<'_> {
    /// A new drop-in for one of the pool's units replaces nothing, so it is no override.
    fn overridden_by(&self, overlay: &v3::Config) -> Option<String> {
        if overlay.ignition.config.replace.source.is_some() {
            return Some("whole config".into());
        }
        if overlay.ignition.config.merge.iter().any(v3::Resource::is_inline) {
            return Some("config with an embedded one".into());
        }
        if let Some(path) = overlay.node_paths().find(|path| self.paths.contains(path)) {
            return Some(format!("path {path}"));
        }
        for own in &overlay.systemd.units {
            let Some(theirs) = self.units.get(&own.name) else { continue };
            let replaces_dropin =
                own.dropins.iter().any(|dropin| theirs.dropins.iter().any(|other| other.name == dropin.name));
            if own.contents.is_some() || own.enabled.is_some() || own.mask.is_some() || replaces_dropin {
                return Some(format!("unit {}", own.name));
            }
        }
        None
    }
}

/// A new source must not inherit the old one's hash or headers, since the boot would fail on them.
pub(super) fn let_the_last_source_win<'a>(layers: impl DoubleEndedIterator<Item = &'a mut v3::Config>) {
    let mut replaced = HashSet::default();
    for file in layers.rev().flat_map(|layer| &mut layer.storage.files) {
        if replaced.contains(&file.path) {
            file.contents = v3::Resource::default();
        } else if file.contents.source.is_some() {
            replaced.insert(file.path.clone());
        }
    }
}

/// Takes from `layer` the contents of each file that `overlay` gives a source.
pub fn forget_replaced_contents(layer: &mut v3::Config, overlay: &v3::Config) {
    let_the_last_source_win([layer, &mut overlay.clone()].into_iter());
}
