//! What a watch knows of one kind.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::refusal::{REFUSAL_GRACE, RefusalClock};
use super::{ApiError, Cause};

/// With nothing known yet, nodes are waiting, so a 403 is believed as soon as it is repeated.
const FIRST_GRACE: Duration = Duration::from_millis(500);

pub struct Store<T> {
    pub objects: BTreeMap<String, Arc<T>>,
    /// Whether the kind has ever been listed.
    pub listed: bool,
    /// The newest failure, until a watch holds again.
    pub failure: Option<ApiError>,
    /// The answer that the kind is absent or forbidden, once that has lasted. An outage does not undo it.
    pub refusal: Option<ApiError>,
    clock: RefusalClock,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), listed: false, failure: None, refusal: None, clock: RefusalClock::default() }
    }
}

impl<T> Store<T> {
    /// Whether it is known what exists, or that nothing can be read.
    pub fn is_settled(&self) -> bool {
        self.listed || self.refusal.is_some()
    }

    /// Whether an answer is on its way. That is not so once the API has failed with an error of its own.
    pub fn is_pending(&self) -> bool {
        !self.is_settled() && self.failure.as_ref().is_none_or(|failure| failure.cause.is_refusal())
    }

    pub fn is_refused(&self, cause: Cause) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.cause == cause)
    }

    /// What an operator should be told.
    pub fn fault(&self) -> Option<&ApiError> {
        self.refusal.as_ref().or(self.failure.as_ref())
    }

    /// The object of a watch that is for one name.
    pub fn only(&self) -> Option<&T> {
        self.objects.values().next().map(Arc::as_ref)
    }

    /// Returns whether anything changed.
    pub(super) fn record_failure(&mut self, failure: ApiError, now: Instant) -> bool {
        let grace = match failure.cause {
            _ if self.is_settled() => REFUSAL_GRACE,
            Cause::Absent => Duration::ZERO,
            _ => FIRST_GRACE,
        };
        let has_lasted = self.clock.has_lasted(failure.cause, now, grace);
        let is_new_refusal = has_lasted && self.refusal.as_ref() != Some(&failure);
        if is_new_refusal {
            if failure.cause == Cause::Absent {
                self.objects.clear();
            }
            self.refusal = Some(failure.clone());
        }
        let is_new_failure = self.failure.as_ref() != Some(&failure);
        self.failure = Some(failure);
        is_new_refusal || is_new_failure
    }

    /// Returns whether anything changed.
    pub(super) fn record_success(&mut self) -> bool {
        self.clock.reset();
        self.refusal = None;
        self.failure.take().is_some()
    }

    pub(super) fn record_outage(&mut self) {
        self.clock.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(store: &mut Store<()>, cause: Cause, when: Instant) {
        store.record_failure(ApiError { cause, message: format!("{cause:?}") }, when);
    }

    #[test]
    fn what_was_listed_outlives_a_brief_refusal() {
        for cause in [Cause::Forbidden, Cause::Absent] {
            let (mut store, start) = (Store { listed: true, ..Store::default() }, Instant::now());
            store.objects.insert("one".into(), Arc::new(()));
            fail(&mut store, cause, start);
            fail(&mut store, cause, start + REFUSAL_GRACE / 2);
            assert!(store.refusal.is_none() && store.objects.len() == 1 && store.fault().is_some());
            fail(&mut store, cause, start + REFUSAL_GRACE);
            assert!(store.is_refused(cause));
            assert_eq!(store.objects.is_empty(), cause == Cause::Absent);
            assert!(store.record_success() && store.fault().is_none());
        }
    }

    #[test]
    fn an_absent_kind_stays_absent_through_a_restart() {
        let (mut store, start) = (Store::default(), Instant::now());
        for (seconds, cause) in [(0, Cause::Absent), (1, Cause::Other), (30, Cause::Forbidden), (33, Cause::Forbidden)]
        {
            fail(&mut store, cause, start + Duration::from_secs(seconds));
            assert!(store.is_refused(Cause::Absent));
        }
    }

    #[test]
    fn a_server_error_settles_nothing_and_a_repeated_403_does() {
        let (mut store, start) = (Store::default(), Instant::now());
        fail(&mut store, Cause::Other, start);
        fail(&mut store, Cause::Other, start + REFUSAL_GRACE);
        assert!(!store.is_settled() && !store.is_pending());
        fail(&mut store, Cause::Forbidden, start + REFUSAL_GRACE);
        assert!(store.is_pending());
        fail(&mut store, Cause::Forbidden, start + REFUSAL_GRACE + FIRST_GRACE);
        assert!(store.is_settled());
    }
}
