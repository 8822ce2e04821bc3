//! Noticing that another writer undoes each write, so that the two do not loop for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How often one write may be undone before it is given a rest.
const MAX_REPEATS: u32 = 3;
pub const REST: Duration = Duration::from_secs(600);

struct Write {
    /// What the write replaced, and what for.
    digest: String,
    repeats: u32,
    last: Instant,
}

/// The latest write to each Secret.
#[derive(Default)]
pub struct Contests(HashMap<String, Write>);

impl Contests {
    /// Whether this very write was made several times lately, which means that it keeps being undone.
    pub fn is_lost(&self, secret: &str, digest: &str, now: Instant) -> bool {
        self.0.get(secret).is_some_and(|write| {
            write.digest == digest && write.repeats >= MAX_REPEATS && now.duration_since(write.last) < REST
        })
    }

    pub fn record(&mut self, secret: &str, digest: String, now: Instant) {
        self.0.retain(|_, write| now.duration_since(write.last) < REST);
        let earlier = self.0.get(secret).filter(|write| write.digest == digest).map_or(0, |write| write.repeats);
        self.0.insert(secret.into(), Write { digest, repeats: earlier + 1, last: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_keeps_being_undone_rests_until_something_changes() {
        let (mut contests, now) = (Contests::default(), Instant::now());
        for _ in 0..MAX_REPEATS {
            assert!(!contests.is_lost("stub", "same", now));
            contests.record("stub", "same".into(), now);
        }
        assert!(contests.is_lost("stub", "same", now));
        assert!(!contests.is_lost("stub", "other", now) && !contests.is_lost("other", "same", now));
        assert!(!contests.is_lost("stub", "same", now + REST));
    }
}
