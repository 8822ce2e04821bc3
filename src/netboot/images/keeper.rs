//! The server's view of its images: it looks at them again and again, and pulls what is missing.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::{Asset, BootImage, Cache, Catalog, ImageError, Pins, Progress, Variant};
use crate::fleet::image::{Location, Origin};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// A file that changes while the server runs is served once it has stood still for this long.
const SETTLING: Duration = Duration::from_secs(1);
/// A machine that began to boot the previous release can finish for this long.
const GRACE: Duration = Duration::from_secs(60 * 60);

pub struct Keeper {
    cache: Cache,
    kept: Vec<Kept>,
}

struct Kept {
    variant: Variant,
    /// These are the files as they were last seen, and the time from which they may be served.
    seen: Option<(Arc<BootImage>, Instant)>,
    is_new: bool,
    previous: Option<(Arc<BootImage>, Instant)>,
    pull: Option<Pull>,
    /// This is why the last pull failed, and when the next one is due.
    failure: Option<(String, Instant)>,
    pause: Duration,
}

struct Pull {
    task: AbortOnDropHandle<Result<BootImage, ImageError>>,
    progress: Arc<Mebibytes>,
}

#[derive(Default)]
struct Mebibytes(AtomicU64);

impl Progress for Mebibytes {
    fn started(&self, location: &Location) {
        info!(url = location.shown(), "downloading");
    }

    fn downloaded(&self, bytes: u64, _: Option<u64>) {
        self.0.store(bytes >> 20, Ordering::Relaxed);
    }
}

impl Keeper {
    pub fn new(cache: Cache) -> Self {
        Self { cache, kept: Vec::new() }
    }

    /// Returns what can be served now, and a sentence for each image that is broken. It blocks on the disk.
    pub fn look(&mut self, variants: Vec<Variant>) -> (Catalog, Vec<String>) {
        let mut before = std::mem::take(&mut self.kept);
        for variant in variants {
            let is_same_image =
                |kept: &Kept| kept.variant.name == variant.name && kept.variant.architecture == variant.architecture;
            self.kept.push(match before.iter().position(is_same_image).map(|position| before.swap_remove(position)) {
                Some(kept) if kept.variant == variant => kept,
                Some(replaced) => Kept { previous: replaced.into_previous(), ..Kept::new(variant) },
                None => Kept::new(variant),
            });
        }
        let mut catalog = Catalog::default();
        let mut faults = Vec::new();
        for kept in &mut self.kept {
            let state = match kept.look(&self.cache) {
                Ok(image) => Ok(image),
                Err(Unavailable::Soon(reason)) => Err(reason),
                Err(Unavailable::Broken(reason)) => {
                    faults.push(format!("{} cannot be served: {reason}", kept.variant));
                    Err(reason)
                }
            };
            kept.previous.take_if(|(_, since)| since.elapsed() > GRACE);
            for image in kept.previous.iter().map(|(image, _)| image).chain(&state) {
                add_assets(&mut catalog.assets, image);
            }
            catalog.variants.push((kept.variant.clone(), state));
        }
        (catalog, faults)
    }
}

enum Unavailable {
    Soon(String),
    Broken(String),
}

impl Kept {
    fn new(variant: Variant) -> Self {
        Self { variant, seen: None, is_new: true, previous: None, pull: None, failure: None, pause: FIRST_PAUSE }
    }

    /// Returns the files that machines in mid-boot may still ask for, once the fleet has moved the image elsewhere.
    fn into_previous(self) -> Option<(Arc<BootImage>, Instant)> {
        let now = Instant::now();
        let served = self.seen.filter(|(_, due)| *due <= now).map(|(image, _)| (image, now)).or(self.previous);
        // A path that the fleet no longer names must not stay on the boot network.
        served.filter(|_| !matches!(self.variant.origin, Origin::Files(_)))
    }

    fn look(&mut self, cache: &Cache) -> Result<Arc<BootImage>, Unavailable> {
        self.collect_pull();
        let is_new = std::mem::take(&mut self.is_new);
        match cache.inspect(&self.variant) {
            Ok(image) => {
                self.failure = None;
                self.pause = FIRST_PAUSE;
                self.once_settled(image, is_new)
            }
            Err(error) if error.awaits_pull() => Err(self.keep_pulling(cache)),
            Err(error) => Err(Unavailable::Broken(error.to_string())),
        }
    }

    /// Without a checksum, only standing still shows that a file is whole.
    fn once_settled(&mut self, image: BootImage, is_new: bool) -> Result<Arc<BootImage>, Unavailable> {
        let now = Instant::now();
        let (image, due) = match self.seen.take() {
            Some((seen, due)) if *seen == image => (seen, due),
            replaced => {
                if let Some((served, _)) = replaced.filter(|(_, due)| *due <= now) {
                    self.previous = Some((served, now));
                }
                let is_sure = is_new || image.assets.iter().all(|asset| asset.has_checksum);
                (Arc::new(image), if is_sure { now } else { now + SETTLING })
            }
        };
        self.seen = Some((image.clone(), due));
        if now < due { Err(Unavailable::Soon("one of its files is still being written".into())) } else { Ok(image) }
    }

    fn keep_pulling(&mut self, cache: &Cache) -> Unavailable {
        let is_due = self.failure.as_ref().is_none_or(|(_, due)| *due <= Instant::now());
        if self.pull.is_none() && is_due {
            let progress = Arc::new(Mebibytes::default());
            let cache = cache.clone();
            let variant = self.variant.clone();
            let shared = progress.clone();
            let task = Handle::current().spawn(async move { cache.pull(&variant, Pins::Keep, &*shared).await });
            self.pull = Some(Pull { task: AbortOnDropHandle::new(task), progress });
        }
        let mebibytes = self.pull.as_ref().map_or(0, |pull| pull.progress.0.load(Ordering::Relaxed));
        match &self.failure {
            Some((reason, _)) => Unavailable::Broken(reason.clone()),
            None => Unavailable::Soon(format!("it is being downloaded and verified, {mebibytes} MiB of a file so far")),
        }
    }

    fn collect_pull(&mut self) {
        let Some(pull) = self.pull.take_if(|pull| pull.task.is_finished()) else { return };
        let reason = match pull.task.now_or_never() {
            Some(Ok(Ok(image))) => return info!(release = image.version, "{} is ready", self.variant),
            Some(Ok(Err(error))) => error.to_string(),
            _ => "the download panicked".into(),
        };
        self.failure = Some((reason, Instant::now() + self.pause));
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

fn add_assets(assets: &mut HashMap<String, Asset>, image: &BootImage) {
    for asset in &image.assets {
        assets.insert(asset.url_path.clone(), asset.clone());
    }
}
