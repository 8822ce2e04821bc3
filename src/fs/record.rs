//! What a build saw of the filesystem, and whether that still holds.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Stamp;
use crate::document::MAX_BYTES;

/// One sample looks at no more than this, so that an idle server costs the same however many files it has.
const SAMPLED_FILES: usize = 120;
const SAMPLED_FOLDERS: usize = 30;

/// A probe is a way of looking at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    /// It sees what the path leads to, but not a folder's entries.
    Status,
    /// It sees whether a folder's entries have changed.
    Listing,
    /// It sees a symlink itself.
    Link,
    /// It tries a read that failed again, since such a fault can pass and leave the stamp as it was.
    FailedRead,
}

pub struct Observation {
    pub path: PathBuf,
    pub probe: Probe,
    pub seen: Result<Stamp, Errno>,
    pub at: Instant,
    /// The result depends on an input. Anything else is watched only because it could become one.
    pub is_input: bool,
}

impl Observation {
    fn holds(&self) -> bool {
        let path = &self.path;
        let now = match self.probe {
            Probe::Status => fs::metadata(path).map(|found| Stamp::from(found).without_entries()),
            Probe::Listing if self.seen.is_ok() => fs::metadata(path).map(Stamp::from),
            Probe::Listing => list(path).map(|(stamp, _)| stamp),
            Probe::Link => fs::symlink_metadata(path).map(Stamp::from),
            Probe::FailedRead => read_through(path),
        };
        now.map_err(|error| errno(&error)) == self.seen
    }

    fn agrees_with(&self, other: &Self) -> bool {
        self.seen == other.seen && self.probe == other.probe && self.path.as_os_str() == other.path.as_os_str()
    }
}

/// A record holds a build's observations in the order that it made them.
#[derive(Default)]
pub struct Record {
    pub observations: Vec<Observation>,
    /// These are the positions of the listings, which get a sample of their own because most changes show there.
    listings: Vec<usize>,
    samples_taken: usize,
}

impl Record {
    pub fn push(&mut self, path: &Path, probe: Probe, seen: Result<Stamp, Errno>) {
        if probe == Probe::Listing {
            self.listings.push(self.observations.len());
        }
        self.observations.push(Observation { path: path.into(), probe, seen, at: Instant::now(), is_input: true });
    }

    /// Checks every observation, starting with the one that is likeliest to have changed.
    pub fn holds_from(&self, position: usize) -> bool {
        let (before, after) = self.observations.split_at(position.min(self.observations.len()));
        after.iter().chain(before).all(Observation::holds)
    }

    pub fn inputs_hold(&self) -> bool {
        self.inputs().all(Observation::holds)
    }

    pub fn fits_one_sample(&self) -> bool {
        self.observations.len() <= SAMPLED_FILES
    }

    /// Checks the next few observations. Successive calls come round to all of them.
    pub fn sample_holds(&mut self) -> bool {
        self.samples_taken += 1;
        let listings = sample(&self.listings, SAMPLED_FOLDERS, self.samples_taken);
        listings.iter().all(|position| self.observations[*position].holds())
            && sample(&self.observations, SAMPLED_FILES, self.samples_taken).iter().all(Observation::holds)
    }

    /// Names an input that only one of the two records has, or that they saw differently.
    pub fn changed_input<'a>(&'a self, earlier: &'a Self) -> Option<&'a Path> {
        let (mut new, mut old) = (self.inputs(), earlier.inputs());
        loop {
            match (new.next(), old.next()) {
                (None, None) => return None,
                (Some(new), Some(old)) if new.agrees_with(old) => {}
                (Some(changed), _) | (None, Some(changed)) => return Some(&changed.path),
            }
        }
    }

    /// Says when the build last saw something that the earlier one had not.
    pub fn last_news(&self, earlier: &Self) -> Option<Instant> {
        for (position, new) in self.observations.iter().enumerate().rev() {
            if !earlier.observations.get(position).is_some_and(|old| new.agrees_with(old)) {
                return Some(new.at);
            }
        }
        None
    }

    /// Says for how long nothing had changed, going by the files' own times.
    pub fn age(&self) -> Duration {
        let stamps = self.observations.iter().filter_map(|observation| observation.seen.ok());
        stamps.map(|stamp| stamp.age()).min().unwrap_or(Duration::MAX)
    }

    fn inputs(&self) -> impl Iterator<Item = &Observation> {
        self.observations.iter().filter(|observation| observation.is_input)
    }
}

fn sample<T>(all: &[T], size: usize, turn: usize) -> &[T] {
    let turns = all.len().div_ceil(size).max(1);
    all.chunks(size).nth(turn % turns).unwrap_or_default()
}

pub fn errno(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::INVAL)
}

/// Opens a path without waiting, even if a pipe has taken the file's place.
pub fn open(path: &Path) -> io::Result<(File, Stamp)> {
    let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
    let stamp = Stamp::from(file.metadata()?);
    Ok((file, stamp))
}

/// Returns the entries, and the stamp of the very folder that they came from.
pub fn list(path: &Path) -> io::Result<(Stamp, Vec<rustix::fs::DirEntry>)> {
    let folder = File::options().read(true).custom_flags(OFlags::DIRECTORY.bits().cast_signed()).open(path)?;
    let stamp = Stamp::from(folder.metadata()?);
    stamp.outlast_clock_tick();
    Ok((stamp, rustix::fs::Dir::new(folder)?.collect::<Result<_, _>>()?))
}

fn read_through(path: &Path) -> io::Result<Stamp> {
    let (file, stamp) = open(path)?;
    io::copy(&mut io::Read::take(file, MAX_BYTES as u64), &mut io::sink())?;
    Ok(stamp)
}
