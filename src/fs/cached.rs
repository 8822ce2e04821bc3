//! A value that is built from files when it is asked for, and kept until they change.

use parking_lot::Mutex;

use super::Recorder;
use super::record::Record;

/// Unlike a follower, it costs nothing while nobody asks, and never lags behind the files.
pub struct Cached<T>(Mutex<Option<(Record, T)>>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Cached<T> {
    /// Callers that come during a build wait for it, so one change costs one build.
    pub fn get(&self, build: impl FnOnce(&mut Recorder) -> T) -> T {
        let mut kept = self.0.lock();
        kept.take_if(|(record, _)| !record.holds_from(0));
        let (_, value) = kept.get_or_insert_with(|| {
            let mut recorder = Recorder::default();
            let value = build(&mut recorder);
            (recorder.record, value)
        });
        value.clone()
    }
}
