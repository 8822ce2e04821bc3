//! What a whole config puts on a machine, indexed so that each of its parts can be checked against it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Bound;

use super::entries::{Entries, Merged, small_text};
use super::mounts::{each_mount_unit, escape};
use super::{Carrier, Context, Os, absent_devices, network, other_os, owners, units};
use crate::document::text::printable;
use crate::document::{At, Code, Findings, Text};
use crate::ignition::path::{UNIT_DIR, ancestors, dropin, normalise, relative_to};
use crate::ignition::validate::unit_paths;
use crate::ignition::{each, v3};

#[derive(Default)]
pub struct Layout {
    /// Files and units by path, each with the name of the config that wrote it, if that is known.
    files: HashMap<Text, Option<Text>>,
    /// The path of everything that is written.
    paths: BTreeSet<Text>,
    /// The resolved paths of the directories that a user other than root owns.
    users_directories: HashSet<String>,
    /// The resolved home directories that are not under /home.
    other_homes: HashSet<String>,
    /// The mount points of units and of /etc/fstab, escaped as in a unit's name.
    mounts: HashSet<String>,
    /// Whether /etc/fstab has contents that cannot be seen from here.
    has_unseen_mounts: bool,
    entries: Entries,
}

impl Layout {
    pub fn of(config: &v3::Config, os: Os) -> Self {
        let mut layout = Self { entries: Entries::of(config, os), ..Self::default() };
        let units: Vec<Text> = unit_paths(config).into_iter().map(Text::from).collect();
        layout.paths = config.node_paths().chain(&units).cloned().collect();
        let files = config.storage.files.iter().map(|file| &file.path);
        layout.files = files.chain(&units).map(|path| (path.clone(), None)).collect();
        for directory in config.storage.directories.iter().filter(|directory| is_a_users(&directory.user)) {
            layout.users_directories.insert(os.resolve(&directory.path).into());
        }
        for user in &config.passwd.users {
            let home = user.home_dir.as_deref().map_or_else(|| format!("/home/{}", user.name), normalise);
            let home = os.resolve(&home);
            // Ignition makes this directory for the user when it writes the keys.
            if !user.ssh_authorized_keys.is_empty() {
                layout.users_directories.extend([format!("{home}/.ssh"), format!("{home}/.ssh/authorized_keys.d")]);
            }
            if user.home_dir.is_some() && user.no_create_home != Some(true) {
                layout.other_homes.insert(home.into());
            }
        }
        layout.add_mounts(config);
        layout
    }

    /// Notes that the files of `part` come from the config called `name`.
    pub fn credit(&mut self, part: &v3::Config, name: &str) {
        let name = Text::from(name);
        for file in &part.storage.files {
            if let Some(origin) = self.files.get_mut(&file.path) {
                *origin = Some(name.clone());
            }
        }
    }

    /// Checks `part`, which went into this layout. `beside` is whatever else the machine gets.
    pub fn check(&self, part: &v3::Config, beside: Option<&Self>, context: Context) -> Findings {
        let mut findings = self.paths_beneath_files(part, beside);
        let layouts: Vec<_> = [self].into_iter().chain(beside).collect();
        missing_mount_units(part, &layouts, context.os, &mut findings);
        root_owned_parents(part, &layouts, context, &mut findings);
        let merged = Merged { entries: layouts.iter().map(|layout| &layout.entries).collect(), context };
        for check in [network::check, units::check, owners::check, absent_devices::check, other_os::check] {
            check(part, &merged, &mut findings);
        }
        findings
    }

    /// As `check`, beside the configs that `part` embeds.
    pub fn check_with_embedded(&self, part: &v3::Config, context: Context) -> Findings {
        let embedded = super::references::embedded_configs(part);
        let embedded = (!embedded.is_empty()).then(|| Self::of(&crate::ignition::merge(embedded), context.os));
        self.check(part, embedded.as_ref(), context)
    }

    /// The errors of `check`.
    pub fn paths_beneath_files(&self, part: &v3::Config, beside: Option<&Self>) -> Findings {
        let mut findings = Findings::default();
        let file_at = |path: &str| match beside {
            Some(beside) if !self.paths.contains(path) => beside.files.get(path),
            _ => self.files.get(path),
        };
        each_path(part, |path, _, at| {
            if let Some((file, origin)) = ancestors(path).find_map(|above| Some((above, file_at(above)?))) {
                let origin = origin.as_ref().map_or(String::new(), |name| format!(" of {}", printable(name)));
                findings
                    .error(
                        at,
                        format!(
                            "this path is beneath {}, which is a file{origin} and not a directory",
                            printable(file)
                        ),
                    )
                    .code(Code::PathBeneathFile)
                    .hint("list that path under `directories`, or rename one of the two");
            }
        });
        let Some(beside) = beside else { return findings };
        for (file, at) in each(&part.storage.files, &At::Root.key("storage").key("files")) {
            if let Some(beneath) = beside.first_beneath(&file.path).filter(|_| !beside.paths.contains(&file.path)) {
                findings
                    .error(&at.key("path"), format!("this is a file, but {} is written beneath it", printable(beneath)))
                    .code(Code::PathBeneathFile)
                    .hint("list this path under `directories`, or rename one of the two");
            }
        }
        findings
    }

    fn first_beneath(&self, path: &str) -> Option<&Text> {
        let inside = format!("{path}/");
        let mut following = self.paths.range::<str, _>((Bound::Included(&*inside), Bound::Unbounded));
        following.next().filter(|next| next.starts_with(&inside))
    }

    fn add_mounts(&mut self, config: &v3::Config) {
        each_mount_unit(config, |name, place, _| {
            self.mounts.extend(name.rsplit_once('.').map(|(stem, _)| stem.to_owned()));
            self.mounts.extend(place.map(escape));
        });
        for table in config.storage.files.iter().filter(|file| &*file.path == "/etc/fstab") {
            for resource in table.append.iter().chain([&table.contents]).filter(|resource| resource.source.is_some()) {
                let text = small_text(resource);
                self.has_unseen_mounts |= text.is_none();
                let places =
                    text.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_whitespace().nth(1));
                self.mounts.extend(places.map(|place| escape(&normalise(place))));
            }
        }
    }
}

fn missing_mount_units(part: &v3::Config, layouts: &[&Layout], os: Os, findings: &mut Findings) {
    for (filesystem, at) in each(&part.storage.filesystems, &At::Root.key("storage").key("filesystems")) {
        let Some(written) = filesystem.path.as_deref() else { continue };
        let path = os.resolve(written);
        if relative_to(&path, "/var").is_none() || matches!(filesystem.format.as_deref(), Some("swap" | "none")) {
            continue;
        }
        let stem = escape(&path);
        let mounts = |layout: &&Layout| {
            layout.has_unseen_mounts || layout.mounts.contains(&stem) || layout.mounts.contains(&escape(written))
        };
        if !layouts.iter().any(mounts) {
            findings
                .warn(&at.key("path"), "this filesystem has no mount unit, so it is mounted only while Ignition runs")
                .code(Code::MissingMountUnit)
                .hint(format!("add and enable `{}.mount`; in Butane, set `with_mount_unit: true`", printable(&stem)));
        }
    }
}

fn root_owned_parents(part: &v3::Config, layouts: &[&Layout], context: Context, findings: &mut Findings) {
    let homes = context.os.resolve("/home");
    let is_home = |path: &str| {
        path.rsplit_once('/').is_some_and(|(parent, _)| parent == homes)
            || layouts.iter().any(|layout| layout.other_homes.contains(path))
    };
    // On OpenShift the installer's own MachineConfig gives `core` its keys.
    let is_ready = |path: &str| {
        layouts.iter().any(|layout| layout.users_directories.contains(path))
            || (context.carrier != Carrier::Ignition && path.ends_with("/core/.ssh"))
    };
    let mut reported = HashSet::new();
    each_path(part, |path, owner, at| {
        if !owner.is_some_and(is_a_users) {
            return;
        }
        let path = context.os.resolve(path);
        let mut inside_home = ancestors(&path).skip_while(|above| !is_home(above)).skip(1);
        if let Some(parent) = inside_home.find(|above| !is_ready(above))
            && reported.insert(parent.to_owned())
        {
            findings
                .warn(
                    at,
                    format!("root will own the parent directory {}, so the user cannot write in it", printable(parent)),
                )
                .code(Code::RootOwnedParent)
                .hint("list each parent under `directories`, with the same `user` and `group`");
        }
    });
}

fn is_a_users(owner: &v3::Owner) -> bool {
    owner.id.is_some_and(|id| id != 0) || owner.name.as_deref().is_some_and(|name| !matches!(name, "" | "root"))
}

/// Visits everything that a config writes, with its owner and the field that names it.
fn each_path(config: &v3::Config, mut visit: impl FnMut(&str, Option<&v3::Owner>, &At<'_>)) {
    let storage = At::Root.key("storage");
    for (directory, at) in each(&config.storage.directories, &storage.key("directories")) {
        visit(&directory.path, Some(&directory.user), &at.key("path"));
    }
    for (file, at) in each(&config.storage.files, &storage.key("files")) {
        visit(&file.path, Some(&file.user), &at.key("path"));
    }
    for (link, at) in each(&config.storage.links, &storage.key("links")) {
        visit(&link.path, Some(&link.user), &at.key("path"));
    }
    for (unit, at) in each(&config.systemd.units, &At::Root.key("systemd").key("units")) {
        if unit.contents.as_ref().is_some_and(|text| !text.is_empty()) {
            visit(&format!("{UNIT_DIR}/{}", unit.name), None, &at.key("name"));
        }
        for (own, at) in each(&unit.dropins, &at.key("dropins")).filter(|(own, _)| own.contents.is_some()) {
            visit(&dropin(UNIT_DIR, &unit.name, &own.name), None, &at.key("name"));
        }
    }
}
