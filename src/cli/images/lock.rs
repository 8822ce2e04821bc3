//! `images lock`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use crate::cli::block_on;
use crate::cli::console::{self, CommandError, Console, Outcome};
use crate::document::{Source, Text};
use crate::fleet::image::lock::{ImageLock, LOCK_FILE, LockEntry};
use crate::fleet::image::{Architecture, LockedRelease};
use crate::fs::{self, PUBLIC_MODE};
use crate::netboot::images::StreamMetadata;
use crate::source::fleet::read_definition;

#[derive(Args)]
pub struct Command {
    /// The fleet's directory
    dir: PathBuf,
    /// Lock only these images, and leave the others as they are
    #[arg(value_name = "IMAGE")]
    names: Vec<String>,
    /// A lock needs no state, but a script may give every `images` command the same flags
    #[arg(long, hide = true)]
    state_dir: Option<PathBuf>,
    #[arg(long, hide = true)]
    state_url: Option<String>,
}

#[derive(Serialize)]
struct Row {
    name: Text,
    architecture: Architecture,
    previous: Option<String>,
    release: Option<String>,
    changed: bool,
}

impl Command {
    /// Nothing is written unless every stream can be read.
    pub fn run(self, console: &Console) -> Outcome {
        let newest = self.newest_entries()?;
        let path = self.dir.join(LOCK_FILE);
        let old = match read_lock(&path) {
            // Every entry is written anew, so this is also how a damaged lock is mended.
            Err(CommandError::Findings(_)) if self.names.is_empty() => ImageLock::default(),
            outcome => outcome?,
        };
        if newest.is_empty() && !path.exists() {
            return Err("the fleet has no stream to lock; an image from files is pinned in fleet.yaml"
                .to_owned()
                .into());
        }
        let rows: Vec<_> = newest.iter().map(|entry| Row::of(entry, &old)).collect();
        let others = old.entries.into_iter().filter(|entry| !self.is_chosen(&entry.name));
        let lock = ImageLock { entries: others.chain(newest).collect() };
        fs::write(&path, lock.to_text().as_bytes(), PUBLIC_MODE)?;
        console.report(&rows, || {
            console::table(["IMAGE", "ARCHITECTURE", "RELEASE", "BEFORE"], rows.iter().map(Row::cells))
        })
    }

    fn is_chosen(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|chosen| chosen == name)
    }

    fn newest_entries(&self) -> Result<Vec<LockEntry>, CommandError> {
        let images = read_definition(&self.dir)?.images;
        for name in &self.names {
            let fault = match images.get(name.as_str()) {
                None => "the fleet has no such image",
                Some(image) if image.origin.stream().is_none() => "it is no stream, and fleet.yaml names its files",
                Some(_) => continue,
            };
            return Err(format!("cannot lock {}: {fault}", name.escape_debug()).into());
        }
        let mut entries = Vec::new();
        for (name, image) in images.iter().filter(|(name, _)| self.is_chosen(name)) {
            let Some(stream) = image.origin.stream() else { continue };
            let failure = |error| CommandError::Message(format!("cannot lock {name}: {error}"));
            let metadata = block_on(async { StreamMetadata::fetch(stream, &self.dir).await.map_err(failure) })?;
            for &architecture in &image.architectures {
                let release = metadata.release(architecture, image.needs_iso()).map_err(failure)?;
                let locked = LockedRelease { architecture, release };
                entries.push(LockEntry::new(name.clone(), stream.clone(), locked));
            }
        }
        Ok(entries)
    }
}

fn read_lock(path: &Path) -> Result<ImageLock, CommandError> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(ImageLock::default()),
        bytes => ImageLock::read(&Source::new(&path.to_string_lossy(), &bytes?)?).map_err(CommandError::Findings),
    }
}

impl Row {
    fn of(entry: &LockEntry, old: &ImageLock) -> Self {
        let LockedRelease { architecture, release } = &entry.locked;
        let before = old.find(&entry.name, *architecture).map(|before| &before.locked.release);
        Self {
            name: entry.name.clone(),
            architecture: *architecture,
            previous: before.and_then(|before| before.version.clone()),
            release: release.version.clone(),
            changed: before != Some(release),
        }
    }

    fn cells(&self) -> [String; 4] {
        let shown = |version: &Option<String>| version.clone().unwrap_or_else(|| "-".into());
        let before = if self.changed { shown(&self.previous) } else { "the same".into() };
        [self.name.to_string(), self.architecture.as_str().into(), shown(&self.release), before]
    }
}
