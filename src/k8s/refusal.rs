//! Telling a refusal that means something from one that an API server gives while it starts.

use std::time::{Duration, Instant};

use super::Cause;

/// How long a refusal must last before it overrules what was known. A starting API server answers 403 until it has
/// loaded its roles, and 404 until it has loaded its CRDs.
pub const REFUSAL_GRACE: Duration = Duration::from_secs(20);

/// Times an unbroken run of one refusal.
#[derive(Default)]
pub struct RefusalClock {
    running: Option<(Cause, Instant)>,
}

impl RefusalClock {
    /// Records a failure, and returns whether it is a refusal that has been the only answer for `grace`.
    pub fn has_lasted(&mut self, cause: Cause, now: Instant, grace: Duration) -> bool {
        self.running.take_if(|(running, _)| *running != cause);
        if !cause.is_refusal() {
            return false;
        }
        let (_, since) = self.running.get_or_insert((cause, now));
        now.duration_since(*since) >= grace
    }

    pub fn reset(&mut self) {
        self.running = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_refusal_lasts() {
        let (mut clock, start) = (RefusalClock::default(), Instant::now());
        let mut at = |seconds, cause| clock.has_lasted(cause, start + Duration::from_secs(seconds), REFUSAL_GRACE);
        assert!(!at(0, Cause::Forbidden) && !at(19, Cause::Forbidden));
        assert!(!at(20, Cause::Other) && !at(60, Cause::Other));
        assert!(!at(61, Cause::Forbidden) && !at(81, Cause::Absent) && !at(82, Cause::Forbidden));
        assert!(at(102, Cause::Forbidden));
    }
}
