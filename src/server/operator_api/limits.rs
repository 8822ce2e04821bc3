//! How much operators may ask of the server: how often, how much at once, and with how large a body.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::operator::{Cause, Failure, Route};

const MOST_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);
const REQUESTS: Rate = Rate { interval: Duration::from_millis(50), burst: 200 };
pub const WARNINGS: Rate = Rate { interval: Duration::from_secs(1), burst: 10 };

#[derive(Clone, Copy)]
pub struct Rate {
    interval: Duration,
    burst: u32,
}

pub struct Rates {
    rate: Rate,
    /// Each name has its whole burst again at this time.
    rested_at: Mutex<HashMap<String, Instant>>,
}

/// Each kind of operation has its own few threads, so that no listing and no BMC holds up a `cancel`.
pub struct Lanes {
    looks: Arc<Semaphore>,
    changes: Arc<Semaphore>,
    slow: Arc<Semaphore>,
}

impl Default for Rates {
    fn default() -> Self {
        Self::new(REQUESTS)
    }
}

impl Rates {
    pub fn new(rate: Rate) -> Self {
        Self { rate, rested_at: Mutex::default() }
    }

    pub fn allow(&self, name: &str) -> bool {
        self.allow_at(name, Instant::now())
    }

    fn allow_at(&self, name: &str, now: Instant) -> bool {
        let mut all = self.rested_at.lock();
        let rested_at = all.entry(name.into()).or_insert(now);
        let debt = rested_at.saturating_duration_since(now) + self.rate.interval;
        let is_allowed = debt <= self.rate.interval * self.rate.burst;
        if is_allowed {
            *rested_at = now + debt;
        }
        is_allowed
    }
}

impl Default for Lanes {
    fn default() -> Self {
        let lane = |width| Arc::new(Semaphore::new(width));
        Self { looks: lane(2), changes: lane(4), slow: lane(8) }
    }
}

impl Lanes {
    pub async fn turn(&self, route: Route) -> Result<OwnedSemaphorePermit, Failure> {
        let lane = match route {
            Route { is_slow: true, .. } => &self.slow,
            _ if route.is_change() => &self.changes,
            _ => &self.looks,
        };
        let turn = timeout(LONGEST_QUEUEING, lane.clone().acquire_owned()).await.ok().and_then(Result::ok);
        turn.ok_or_else(|| Cause::Busy.because("other operators keep the server busy, so nothing was done; try again"))
    }
}

pub async fn read_body(body: Body) -> Result<Bytes, Failure> {
    let too_large = || Cause::BodyTooLarge.because(format!("a request has at most {} MiB", MOST_BYTES >> 20));
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MOST_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Cause::BodyIncomplete.because("the request did not arrive whole; send it again")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_has_a_burst_and_then_twenty_requests_a_second() {
        let rates = Rates::default();
        let start = Instant::now();
        let allowed =
            |name, seconds| (0..1000).filter(|_| rates.allow_at(name, start + Duration::from_secs(seconds))).count();
        assert_eq!(
            [allowed("a", 0), allowed("a", 0), allowed("b", 0), allowed("a", 1), allowed("a", 3600)],
            [200, 0, 200, 20, 200]
        );
    }
}
