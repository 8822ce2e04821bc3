//! Confirming a plan. The change works its plan out again, and goes ahead only if that has the digest of the one that
//! was shown. So the server keeps nothing between the question and the answer.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

use super::{Cause, Failure};
use crate::document::json;

const DIGEST_BYTES: usize = 16;

pub fn confirmation_of(shown: &impl Serialize) -> String {
    hex::encode(&digest(&SHA256, json::compact(shown).as_bytes()).as_ref()[..DIGEST_BYTES])
}

pub fn check_confirmation(given: &str, now: &str, consequence: &str) -> Result<(), Failure> {
    if given == now {
        return Ok(());
    }
    let change = "the selected machines, their rows or their disks have changed since they were shown";
    Err(Cause::PlanChanged.because(format!("{change}, so {consequence}; look at them again")))
}
