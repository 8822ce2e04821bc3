//! `images`: the operating systems that a fleet boots from the network.

mod lock;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde::Serialize;

use super::console::{self, CommandError, Console, Outcome, counted};
use super::place::StateDir;
use crate::document::Text;
use crate::fleet::image::lock::LOCK_FILE;
use crate::fleet::image::{Architecture, Location, Origin, Role};
use crate::netboot::images::{BootImage, Cache, ImageError, Pins, Progress, Variant};
use crate::source::fleet::read_roster;

/// Download, lock, list and prune the images that a fleet boots from the network
#[derive(Subcommand)]
#[command(after_help = "Example:\n  machine-config-server images pull ./fleet")]
pub enum Command {
    /// Download and verify the images, and move each stream that is not locked to its newest release
    Pull {
        #[command(flatten)]
        place: Place,
        /// Pull only these images
        #[arg(value_name = "IMAGE")]
        names: Vec<String>,
        /// Then delete the files that no image needs any more
        #[arg(long)]
        prune: bool,
    },
    /// Write each stream's newest release to images.lock, which then decides what is served
    Lock(lock::Command),
    /// Show each image's release, and whether it can be served
    List {
        #[command(flatten)]
        place: Place,
        /// Exit with 1 unless every image is ready
        #[arg(long)]
        check: bool,
    },
    /// Delete the downloads that no image needs any more, such as those of old releases, and those that broke off
    Prune(Place),
}

#[derive(Args)]
pub struct Place {
    /// The fleet's directory
    dir: PathBuf,
    #[command(flatten)]
    state: StateDir,
}

#[derive(Serialize)]
struct Row {
    name: String,
    architecture: Option<&'static str>,
    release: Option<String>,
    locked: bool,
    state: &'static str,
    digest: Option<Text>,
    bytes: u64,
    detail: Option<String>,
    files: Vec<RowFile>,
}

#[derive(Serialize)]
struct RowFile {
    role: Role,
    /// This is the path on the boot port.
    path: String,
    bytes: u64,
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::Pull { place, names, prune } => {
                let (cache, variants) = place.read()?;
                note_if_none(&variants);
                pull(&cache, &variants, &names, console)?;
                if prune {
                    let pruned = cache.prune(&variants)?;
                    console::note(deleted(pruned.files, pruned.bytes));
                }
                Ok(())
            }
            Self::Lock(command) => command.run(console),
            Self::List { place, check } => {
                let (cache, variants) = place.read()?;
                note_if_none(&variants);
                let rows: Vec<_> =
                    variants.iter().map(|variant| Row::of(variant, &cache, cache.examine(variant))).collect();
                console.report(&rows, || table(&rows))?;
                let unusable = rows.iter().filter(|row| row.state != "ready").count();
                if check && unusable > 0 {
                    return Err(format!("{} cannot be served", counted(unusable, "image")).into());
                }
                Ok(())
            }
            Self::Prune(place) => {
                let (cache, variants) = place.read()?;
                let pruned = cache.prune(&variants)?;
                console.report(&pruned, || deleted(pruned.files, pruned.bytes) + "\n")
            }
        }
    }
}

impl Place {
    fn read(&self) -> Result<(Cache, Vec<Variant>), CommandError> {
        let roster = read_roster(&self.dir).map_err(|invalid| CommandError::Findings(invalid.0))?;
        Ok((Cache::new(&self.state.state_dir, &self.dir), Variant::all_of(&roster.definition)))
    }
}

fn note_if_none(variants: &[Variant]) {
    if variants.is_empty() {
        console::note("the fleet has no image; add one to fleet.yaml, such as `images: {fcos: {stream: stable}}`");
    }
}

/// One image's failure does not keep the others from being pulled.
fn pull(cache: &Cache, variants: &[Variant], names: &[String], console: &Console) -> Outcome {
    if let Some(name) = names.iter().find(|name| variants.iter().all(|variant| *variant.name != ***name)) {
        return Err(format!("the fleet has no image named {}; `images list` shows them", name.escape_debug()).into());
    }
    let mut rows = Vec::new();
    let mut failures = Vec::new();
    for variant in
        variants.iter().filter(|variant| names.is_empty() || names.iter().any(|name| **name == *variant.name))
    {
        let bar = Bar::new();
        let pulled = super::block_on(async { Ok(cache.pull(variant, Pins::Update, &bar).await) })?;
        bar.0.finish_and_clear();
        if let Err(error) = &pulled {
            failures.push(format!("{variant}: {error}"));
        }
        rows.push(Row::of(variant, cache, pulled));
    }
    console.report(&rows, || if failures.is_empty() { table(&rows) } else { String::new() })?;
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\nerror: ").into()) }
}

impl Row {
    fn of(variant: &Variant, cache: &Cache, image: Result<BootImage, ImageError>) -> Self {
        let digest = image.as_ref().ok().map(|image| image.digest.clone());
        let (state, detail, assets) = match image {
            Ok(image) => ("ready", None, image.assets),
            Err(error) if error.awaits_pull() => ("missing", Some(error.to_string()), Vec::new()),
            Err(error) => ("broken", Some(error.to_string()), Vec::new()),
        };
        let mut files = Vec::new();
        for asset in assets {
            files.push(RowFile { role: asset.role, bytes: asset.identity.length, path: asset.url_path });
        }
        Self {
            name: variant.name.to_string(),
            architecture: variant.architecture.map(Architecture::as_str),
            release: cache.release(variant).and_then(|release| release.version),
            locked: matches!(variant.origin, Origin::Locked { .. }),
            state,
            digest,
            bytes: files.iter().map(|file| file.bytes).sum(),
            detail,
            files,
        }
    }
}

fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let lone_file = row.files.iter().find(|file| file.role == Role::ProvisioningOs).map(|file| file.path.clone());
        [
            row.name.clone(),
            row.architecture.unwrap_or("-").into(),
            row.release.clone().unwrap_or_else(|| "-".into()),
            row.state.into(),
            if row.files.is_empty() { "-".into() } else { HumanBytes(row.bytes).to_string() },
            row.detail
                .clone()
                .or(lone_file)
                .or_else(|| row.locked.then(|| format!("held by {LOCK_FILE}")))
                .unwrap_or_default(),
        ]
    };
    console::table(["IMAGE", "ARCHITECTURE", "RELEASE", "STATE", "SIZE", "DETAIL"], rows.iter().map(cells))
}

fn deleted(files: usize, bytes: u64) -> String {
    format!("deleted {}, and so freed {}", counted(files, "download"), HumanBytes(bytes))
}

/// The bar is drawn only on a terminal. Elsewhere each download gets one line.
struct Bar(ProgressBar);

impl Bar {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}");
        Self(ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    }
}

impl Progress for Bar {
    fn waiting(&self, location: &Location) {
        self.0.suspend(|| console::note(format!("waiting for the server or another pull to get {}", location.shown())));
    }

    fn started(&self, location: &Location) {
        self.0.suspend(|| console::note(format!("downloading {}", location.shown())));
        self.0.reset();
    }

    fn downloaded(&self, bytes: u64, total: Option<u64>) {
        if let Some(total) = total.filter(|total| self.0.length() != Some(*total)) {
            self.0.set_length(total);
        }
        self.0.set_position(bytes);
    }
}

impl From<ImageError> for CommandError {
    fn from(error: ImageError) -> Self {
        Self::Message(error.to_string())
    }
}
