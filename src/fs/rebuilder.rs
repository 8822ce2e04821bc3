//! The one loop that follows files: it builds as soon as something changes, and hands the result over once
//! everything that the build read has stood still.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::hints::Hints;
use super::record::Record;
use super::{Recorder, shown};

const TICK: Duration = Duration::from_millis(100);
/// Each wake-up costs a tenth of a boot, so a quiet follower waits this much longer unless inotify has news.
const QUIET_WAIT: Duration = Duration::from_millis(700);
/// Files that have not settled after this long are reported.
const REPORT_AFTER: Duration = Duration::from_secs(4);

static RELOADS_REQUESTED: AtomicU64 = AtomicU64::new(0);

/// Makes every follower read its files again now, as SIGHUP asks.
pub fn request_reload() {
    RELOADS_REQUESTED.fetch_add(1, Ordering::Relaxed);
}

/// The files have been changing for several seconds. A result follows once they stop.
#[derive(Debug, thiserror::Error)]
#[error("{} keeps changing or is still being written", shown(path))]
pub struct Unsettled {
    pub path: PathBuf,
}

pub struct Rebuilder<T> {
    build: Box<dyn FnMut(&mut Recorder) -> T + Send>,
    /// The newest build saw this, whether or not its result has been handed over.
    record: Record,
    hints: Hints,
    candidate: Option<Candidate<T>>,
    /// This is absent before the first build, and after one that panicked.
    reloads_done: Option<u64>,
    /// The first change that has not been handed over was seen at this time, unless it has been reported.
    unreported_since: Option<Instant>,
    pause: Duration,
}

/// A candidate is a result whose files have yet to stand still.
struct Candidate<T> {
    result: T,
    due: Instant,
}

impl<T> Rebuilder<T> {
    pub fn new(build: impl FnMut(&mut Recorder) -> T + Send + 'static) -> Self {
        Self {
            build: Box::new(build),
            record: Record::default(),
            hints: Hints::default(),
            candidate: None,
            reloads_done: None,
            unreported_since: None,
            pause: Duration::ZERO,
        }
    }

    /// Waits for a moment, and then looks at the files once.
    pub fn step(&mut self) -> Option<Result<T, Unsettled>> {
        // One sample covers a few files whole, so there is no hurry to take the next.
        if self.candidate.is_none() && self.reloads_done.is_some() && self.record.fits_one_sample() {
            self.hints.wait(QUIET_WAIT);
        }
        std::thread::sleep(std::mem::replace(&mut self.pause, TICK));
        let outcome = self.look();
        if let Some(left) = self.candidate.as_ref().and_then(|next| next.due.checked_duration_since(Instant::now())) {
            self.pause = self.pause.min(left);
        }
        outcome
    }

    fn look(&mut self) -> Option<Result<T, Unsettled>> {
        if self.reloads_done != Some(RELOADS_REQUESTED.load(Ordering::Relaxed)) {
            self.build_afresh();
        }
        // This is decided before the files are checked, so that each is seen unchanged after the whole wait.
        let is_due = self.candidate.as_ref().is_some_and(|candidate| candidate.due <= Instant::now());
        let holds = match self.hints.suspect() {
            Some(position) => self.record.holds_from(position),
            None if is_due => self.record.holds_from(0),
            None => self.record.sample_holds(),
        };
        if !holds && let Some(changed) = self.rebuild() {
            return self.report(changed);
        }
        if !is_due {
            return None;
        }
        if let Some(open) = self.hints.input_being_written(&self.record) {
            return self.report(open.into());
        }
        self.unreported_since = None;
        self.candidate.take().map(|candidate| Ok(candidate.result))
    }

    /// Builds without caches. Files that were already old need not be watched standing still.
    fn build_afresh(&mut self) {
        let requested = RELOADS_REQUESTED.load(Ordering::Relaxed);
        let (result, recorder) = self.run_build(true);
        let mut due = Instant::now() + recorder.settle.saturating_sub(recorder.record.age());
        match &self.candidate {
            Some(waiting) => due = due.max(waiting.due),
            None => self.unreported_since = Some(Instant::now()),
        }
        self.candidate = Some(Candidate { result, due });
        self.reloads_done = Some(requested);
        self.keep(recorder.record);
    }

    /// Returns an input that has changed, or nothing if only unrelated files have.
    fn rebuild(&mut self) -> Option<PathBuf> {
        let (start, reloads_done) = (Instant::now(), self.reloads_done.take());
        let (result, Recorder { record, settle, .. }) = self.run_build(false);
        self.reloads_done = reloads_done;
        let changed = record.changed_input(&self.record).map(Path::to_path_buf);
        if changed.is_some() {
            if self.candidate.is_none() {
                self.unreported_since = Some(Instant::now());
            }
            let due = record.last_news(&self.record).unwrap_or(start) + settle;
            self.candidate = Some(Candidate { result, due });
        } else if self.candidate.is_none() {
            // A busy file that is none of ours must not keep a core busy.
            self.pause = (start.elapsed() * 20).clamp(TICK, TICK * 5);
        }
        self.keep(record);
        changed
    }

    fn run_build(&mut self, distrusts_caches: bool) -> (T, Recorder) {
        let mut recorder = Recorder::default();
        recorder.distrusts_caches = distrusts_caches;
        let start = Instant::now();
        let result = (self.build)(&mut recorder);
        tracing::debug!(paths = recorder.position(), took = ?start.elapsed(), "read the files");
        (result, recorder)
    }

    fn keep(&mut self, record: Record) {
        self.record = record;
        self.hints.watch(&self.record);
    }

    fn report(&mut self, path: PathBuf) -> Option<Result<T, Unsettled>> {
        self.unreported_since.take_if(|since| since.elapsed() >= REPORT_AFTER)?;
        Some(Err(Unsettled { path }))
    }
}
