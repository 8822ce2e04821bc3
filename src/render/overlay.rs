//! HostConfigs laid over a pool's config.

use std::collections::HashSet;

use super::added;
use super::merged::{compression_follows_source, overwrite_by_default};
use super::node_config::Block;
use crate::document::Text;
use crate::document::text::printable;
use crate::ignition::{self, path, v3, validate};
use crate::refusal::{Reason, Refusal};
use crate::resource::HostConfig;

/// Which of a pool's files and units the overlays could change, clash with or move.
#[derive(Default)]
pub struct Reach<'a> {
    paths: HashSet<&'a str>,
    /// Links and mount points, which affect everything beneath them.
    trees: Vec<&'a str>,
    units: HashSet<&'a str>,
}

impl<'a> Reach<'a> {
    pub fn of(hosts: &[&'a HostConfig]) -> Self {
        let mut reach = Self::default();
        for overlay in hosts.iter().filter_map(|host| host.overlay.as_ref().ok()) {
            reach.paths.extend(overlay.node_paths().map(|path| &**path));
            reach.trees.extend(overlay.storage.links.iter().map(|link| &*link.path));
            reach.trees.extend(overlay.storage.filesystems.iter().filter_map(|filesystem| filesystem.path.as_deref()));
            reach.units.extend(overlay.systemd.units.iter().map(|unit| &*unit.name));
            reach.units.extend(overlay.node_paths().filter_map(|path| unit_at(path)));
        }
        reach
    }

    pub fn touches(&self, block: &Block) -> bool {
        let touches_file = |file: &v3::File| {
            self.paths.contains(&*file.path)
                || self.trees.iter().any(|tree| path::relative_to(&file.path, tree).is_some())
                || unit_at(&file.path).is_some_and(|unit| self.units.contains(unit))
        };
        block.files.iter().any(touches_file) || block.units.iter().any(|unit| self.units.contains(&*unit.name))
    }
}

/// The unit whose file or drop-in would be written to `path`.
fn unit_at(path: &str) -> Option<&str> {
    let name = path::relative_to(path, path::UNIT_DIR)?.split('/').nth(1)?;
    Some(name.strip_suffix(".d").unwrap_or(name))
}

/// `pool` need only hold the files and units within the overlays' reach.
pub fn apply(pool: v3::Config, hosts: &[&HostConfig], added_paths: &[Text]) -> Result<v3::Config, Refusal> {
    let mut layers = vec![pool];
    for host in hosts {
        let refuse =
            |cause: &str| Reason::InvalidHostConfig.because(format!("HostConfig {} {cause}", printable(&host.name)));
        let overlay = host.overlay.as_ref().map_err(|cause| refuse(&format!("is invalid: {cause}")))?;
        if let Some(path) = added::clash(overlay, added_paths) {
            return Err(refuse(&format!("holds {path}, at or under which the server adds a file; remove it")));
        }
        if let Some(what) = overridden(&layers[0], overlay).filter(|_| !host.allow_override) {
            let advice = "which the node's daemon would see as drift; set allowOverride to accept that";
            return Err(refuse(&format!("overrides the pool's {}, {advice}", printable(&what))));
        }
        layers.iter_mut().for_each(|layer| forget_replaced_contents(layer, overlay));
        layers.push(compression_follows_source(overlay.clone()));
    }
    let mut merged = ignition::merge(layers);
    for file in &mut merged.storage.files {
        if hosts
            .iter()
            .flat_map(|host| &host.overlay)
            .flat_map(|overlay| &overlay.storage.files)
            .any(|own| own.path == file.path)
        {
            overwrite_by_default(file);
        }
    }
    let findings = validate::spec3(&merged);
    if findings.has_errors() {
        let names: Vec<_> = hosts.iter().map(|host| printable(&host.name)).collect();
        let detail =
            format!("HostConfig {} merged over the pool is invalid: {}", names.join(" and "), findings.summary());
        return Err(Reason::InvalidHostConfig.because(detail));
    }
    Ok(merged)
}

/// A new drop-in for one of the pool's units replaces nothing, so it is no override.
fn overridden(pool: &v3::Config, overlay: &v3::Config) -> Option<String> {
    if overlay.ignition.config.replace.source.is_some() {
        return Some("whole config".into());
    }
    if overlay.ignition.config.merge.iter().any(v3::Resource::is_inline) {
        return Some("config with an embedded one".into());
    }
    let paths: HashSet<_> = overlay.node_paths().collect();
    if let Some(path) = pool.node_paths().find(|path| paths.contains(path)) {
        return Some(format!("path {path}"));
    }
    let changes = |own: &v3::Unit, theirs: &v3::Unit| {
        own.contents.is_some()
            || own.enabled.is_some()
            || own.mask.is_some()
            || own.dropins.iter().any(|dropin| theirs.dropins.iter().any(|other| other.name == dropin.name))
    };
    let mut units = overlay.systemd.units.iter();
    let unit =
        units.find(|own| pool.systemd.units.iter().any(|theirs| theirs.name == own.name && changes(own, theirs)))?;
    Some(format!("unit {}", unit.name))
}

/// A new source must not inherit the old one's hash or headers: the boot would fail on them.
pub fn forget_replaced_contents(layer: &mut v3::Config, overlay: &v3::Config) {
    let replaced: HashSet<_> =
        overlay.storage.files.iter().filter(|file| file.contents.source.is_some()).map(|file| &file.path).collect();
    for file in layer.storage.files.iter_mut().filter(|file| replaced.contains(&file.path)) {
        file.contents = v3::Resource::default();
    }
}
