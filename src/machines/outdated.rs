//! How what a machine got differs from what it would get today.
//!
//! No config is stored, since it may hold secrets. Its outline is: a short digest of each file, unit and other entry.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{IsoOffer, Served};
use crate::document::text::printable;
use crate::document::{Text, json};
use crate::fleet::image::Origin;
use crate::fleet::{Fleet, Host};
use crate::ignition::content::sha256_hex;
use crate::ignition::v3;
use crate::render::LayeredConfig;
use crate::resource::HostId;

const MOST_REASONS: usize = 20;

/// This is the image that a machine was installed from, or runs from memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BootedImage {
    pub name: Text,
    pub architecture: Text,
    pub version: Option<String>,
    /// This stands for the contents of its files.
    pub digest: Text,
    /// This stands for what the fleet's files say of it, and so is known before anything is downloaded.
    pub origin: Text,
}

/// The images that the boot port has, and why it lacks the others.
#[derive(Default, PartialEq)]
pub struct ReadyImages {
    pub ready: Vec<BootedImage>,
    pub unready: BTreeMap<Text, String>,
    pub isos: Option<Result<IsoOffer, String>>,
}

/// Each entry is named as a message names it, such as `file /etc/motd`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outline(BTreeMap<String, Text>);

/// A config is outlined in two parts, so that the one which a pool's machines share is stored once.
pub(super) struct OutlineParts<'a> {
    fleet: &'a Fleet,
    config: LayeredConfig,
}

pub(super) struct Part<'a> {
    pub digest: Text,
    parts: &'a OutlineParts<'a>,
    /// The shared part has none.
    own: Option<v3::Config>,
}

impl BootedImage {
    pub fn digest_of_origin(origin: &Origin) -> Text {
        digest_of(&origin.of_the_system())
    }

    pub(super) fn title(&self) -> String {
        match &self.version {
            Some(version) => format!("{} {}", self.name, printable(version)),
            None => self.name.to_string(),
        }
    }
}

/// A config's name is that of its pool and a digest, and the pool makes no difference to the machine.
pub(super) fn is_same_config(one: &str, other: &str) -> bool {
    one.rsplit('-').next() == other.rsplit('-').next()
}

pub(super) fn image_difference(booted: &BootedImage, served: &Served, host: Option<&Host>) -> Option<String> {
    let definition = &served.fleet.definition;
    let pool = host.map(|host| &host.pool).or(definition.default_pool.as_ref())?;
    let (name, image) = definition.image_of(pool, host)?;
    let origin = BootedImage::digest_of_origin(&image.origin);
    let mut ready = served.images.iter().flat_map(|images| &images.ready);
    let today = match ready.find(|ready| ready.origin == origin && ready.architecture == booted.architecture) {
        Some(today) if today.digest == booted.digest => return None,
        Some(today) => BootedImage { name: name.clone(), ..today.clone() }.title(),
        None if origin == booted.origin => return None,
        None => name.to_string(),
    };
    let was = booted.title();
    Some(if was == today { format!("image {was} has changed") } else { format!("image {was} is now {today}") })
}

/// Without the old outline, all that can be said is that something differs.
pub(super) fn differences(old: Option<&Outline>, Outline(new): &Outline) -> Vec<String> {
    let Some(Outline(old)) = old else { return vec!["its config has changed".into()] };
    let mut reasons = Vec::new();
    for entry in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        match (old.get(entry), new.get(entry)) {
            (None, _) => reasons.push(format!("{entry} is new")),
            (_, None) => reasons.push(format!("{entry} is gone")),
            (was, is) if was != is => reasons.push(format!("{entry} has changed")),
            _ => {}
        }
    }
    if reasons.len() > MOST_REASONS {
        let more = reasons.split_off(MOST_REASONS - 1).len();
        reasons.push(format!("{more} more entries differ"));
    }
    reasons
}

impl<'a> OutlineParts<'a> {
    pub fn of(fleet: &'a Fleet, identities: &[HostId]) -> Option<Self> {
        Some(Self { fleet, config: fleet.place(None, identities).ok()?.config().clone() })
    }

    pub fn each(&self) -> [Part<'_>; 2] {
        let own = self.config.frame(None);
        [
            Part { digest: digest_of(&self.config.shared_digests()), parts: self, own: None },
            Part { digest: digest_of(&own), parts: self, own: Some(own) },
        ]
    }
}

impl Part<'_> {
    pub fn outline(&self) -> Outline {
        let entries = match &self.own {
            Some(own) => entries_of(own),
            None => entries_of(&self.parts.config.shared_part()),
        };
        let named =
            entries.into_iter().map(|(name, digest)| (printable(&self.parts.fleet.without_secrets(&name)), digest));
        let mut outline = Outline::default();
        for (name, digest) in named {
            // Two names can be the same once their secrets are hidden.
            outline.0.entry(name).and_modify(|both| *both = digest_of(&(&both, &digest))).or_insert(digest);
        }
        outline
    }
}

impl Outline {
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn to_text(&self) -> String {
        json::compact(self)
    }

    pub fn from_text(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }
}

fn entries_of(config: &v3::Config) -> Vec<(String, Text)> {
    fn list<T: Serialize>(noun: &str, items: &[T], name: fn(&T) -> &Text) -> Vec<(String, Text)> {
        items.iter().map(|item| (format!("{noun} {}", name(item)), digest_of(item))).collect()
    }
    let v3::Config { ignition, kernel_arguments, passwd, storage, systemd } = config;
    let v3::Storage { directories, disks, files, filesystems, links, luks, raid } = storage;
    let mut entries = [
        list("file", files, |file| &file.path),
        list("directory", directories, |directory| &directory.path),
        list("link", links, |link| &link.path),
        list("disk", disks, |disk| &disk.device),
        list("filesystem", filesystems, |filesystem| &filesystem.device),
        list("LUKS volume", luks, |volume| &volume.name),
        list("RAID array", raid, |array| &array.name),
        list("unit", &systemd.units, |unit| &unit.name),
        list("user", &passwd.users, |user| &user.name),
        list("group", &passwd.groups, |group| &group.name),
    ]
    .concat();
    // The spec's version is the client's choice.
    let settings = v3::Ignition { version: Text::default(), ..ignition.clone() };
    if settings != v3::Ignition::default() {
        entries.push(("the section `ignition`".into(), digest_of(&settings)));
    }
    if *kernel_arguments != v3::KernelArguments::default() {
        entries.push(("the section `kernelArguments`".into(), digest_of(kernel_arguments)));
    }
    entries
}

pub(super) fn digest_of(value: &impl Serialize) -> Text {
    sha256_hex(json::compact(value).as_bytes())[..16].into()
}
