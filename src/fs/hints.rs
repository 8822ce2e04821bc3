//! inotify, as a hint of when to look and of which files a writer still has open. Polling stands behind it, since
//! it says nothing of what another machine does to a network filesystem.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::record::{Probe, Record};

/// A writer that keeps a file open is waited for until it has been silent for this long.
const WRITER_PATIENCE: Duration = Duration::from_secs(30);

const ENTRY_EVENTS: ReadFlags =
    ReadFlags::CREATE.union(ReadFlags::DELETE).union(ReadFlags::MOVED_FROM).union(ReadFlags::MOVED_TO);
const READER_EVENTS: ReadFlags = ReadFlags::OPEN.union(ReadFlags::CLOSE_NOWRITE);

#[derive(Default)]
pub struct Hints {
    inotify: Option<OwnedFd>,
    /// The key is the watch descriptor.
    folders: HashMap<i32, WatchedFolder>,
    open_files: HashMap<(i32, OsString), OpenFile>,
    has_warned: bool,
}

#[derive(Default)]
struct WatchedFolder {
    /// This is the position of the folder's listing, if the build made one.
    listing: Option<usize>,
    /// Each name that the build looked at has the position of its observation.
    names: HashMap<OsString, usize>,
}

#[derive(Default)]
struct OpenFile {
    opens: usize,
    written: Option<Instant>,
}

impl Hints {
    /// Watches the folders of this record and no others. What changed before the call may give no hint.
    pub fn watch(&mut self, record: &Record) {
        if let Err(cause) = self.try_to_watch(record)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(%cause, "inotify is at its limit, so a change among many files may be noticed late");
        }
    }

    fn try_to_watch(&mut self, record: &Record) -> Result<(), Errno> {
        let inotify = match self.inotify.take() {
            Some(inotify) => inotify,
            None => inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
        };
        let inotify = &*self.inotify.insert(inotify);
        let earlier = std::mem::take(&mut self.folders);
        let (mut descriptors, mut outcome) = (HashMap::new(), Ok(()));
        for (position, observation) in record.observations.iter().enumerate() {
            let (folder, name) = match observation.probe {
                Probe::Listing => (observation.path.as_os_str(), None),
                _ => split(&observation.path),
            };
            let events = WatchFlags::ALL_EVENTS.difference(WatchFlags::ACCESS) | WatchFlags::ONLYDIR;
            match *descriptors.entry(folder).or_insert_with(|| inotify::add_watch(inotify, folder, events)) {
                Ok(descriptor) => {
                    let watched = self.folders.entry(descriptor).or_default();
                    match name {
                        Some(name) => _ = watched.names.insert(name.into(), position),
                        None => watched.listing = Some(position),
                    }
                }
                Err(Errno::NOSPC) => outcome = Err(Errno::NOSPC),
                // A folder that is absent or closed is left to polling.
                Err(_) => {}
            }
        }
        for descriptor in earlier.keys().filter(|descriptor| !self.folders.contains_key(descriptor)) {
            _ = inotify::remove_watch(inotify, *descriptor);
        }
        self.open_files.retain(|(descriptor, _), _| self.folders.contains_key(descriptor));
        outcome
    }

    /// Waits until there is an event to take in, or for `limit`.
    pub fn wait(&self, limit: Duration) {
        if let (Some(inotify), Ok(limit)) = (&self.inotify, Timespec::try_from(limit)) {
            _ = poll(&mut [PollFd::new(inotify, PollFlags::IN)], Some(&limit));
        }
    }

    /// Takes in the events so far, and returns the position of an observation that they cast doubt on.
    pub fn suspect(&mut self) -> Option<usize> {
        let inotify = self.inotify.as_ref()?;
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        let mut suspect = None;
        // The bound keeps a busy neighbour from holding the thread here.
        for _ in 0..100_000 {
            let Ok(event) = events.next() else { break };
            let (flags, name) = (event.events(), event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())));
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.open_files.clear();
                suspect = suspect.or(Some(0));
            }
            let Some(folder) = self.folders.get(&event.wd()) else { continue };
            if !flags.intersects(READER_EVENTS) {
                suspect = suspect.or(match name {
                    Some(_) if flags.intersects(ENTRY_EVENTS) && folder.listing.is_some() => folder.listing,
                    Some(name) => folder.names.get(name).copied(),
                    None => Some(0),
                });
            }
            if let Some(name) = name {
                self.open_files.entry((event.wd(), name.into())).or_default().note(flags);
            }
        }
        self.open_files.retain(|_, file| file.opens > 0);
        suspect
    }

    /// Names an input that a process on this machine has written to and not yet closed.
    pub fn input_being_written<'a>(&self, record: &'a Record) -> Option<&'a Path> {
        for ((descriptor, name), file) in &self.open_files {
            if file.written.is_some_and(|written| written.elapsed() < WRITER_PATIENCE)
                && let Some(position) = self.folders.get(descriptor).and_then(|folder| folder.names.get(name))
                && let Some(observation) = record.observations.get(*position)
                && observation.is_input
            {
                return Some(&observation.path);
            }
        }
        None
    }
}

impl OpenFile {
    fn note(&mut self, event: ReadFlags) {
        if event.contains(ReadFlags::ISDIR) {
            return;
        }
        if event.contains(ReadFlags::OPEN) {
            self.opens += 1;
        } else if event.contains(ReadFlags::CLOSE_NOWRITE) {
            self.opens = self.opens.saturating_sub(1);
        } else if event.intersects(ReadFlags::CREATE | ReadFlags::MODIFY) {
            self.written = Some(Instant::now());
        } else if !event.contains(ReadFlags::ATTRIB) {
            // The writer has closed the file, or the name no longer stands for it.
            *self = Self::default();
        }
    }
}

/// Returns the folder that holds a path, and the path's name in it.
fn split(path: &Path) -> (&OsStr, Option<&OsStr>) {
    let mut parts = path.components();
    let name = parts.next_back().map(|name| name.as_os_str());
    let folder = parts.as_path().as_os_str();
    (if folder.is_empty() { OsStr::new(".") } else { folder }, name)
}
