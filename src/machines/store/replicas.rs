//! What a store offers if several servers may share it.

use std::time::Duration;

use super::StoreError;
use crate::machines::credential::Serial;

/// A replica that has not attended for this long counts as gone, and another may lead.
pub const LEASE: Duration = Duration::from_secs(10);

pub trait Replicas {
    /// Says that this replica runs. It becomes the leader if it may, and no running replica is.
    fn attend(&self, own: &Attendance<'_>) -> Result<Company, StoreError>;

    /// Returns the `files` of each running replica.
    fn files_served(&self) -> Result<Vec<String>, StoreError>;
}

pub struct Attendance<'a> {
    /// Each process has its own.
    pub id: &'a str,
    /// This stands for what it serves.
    pub files: &'a str,
    /// A leader that may no longer lead gives way.
    pub may_lead: bool,
    /// This is its clock for serials.
    pub clock: Serial,
}

#[derive(Default)]
pub struct Company {
    pub leads: bool,
    /// This clock is behind that of no replica which has attended.
    pub clock: Serial,
    pub files_of_others: Vec<String>,
}
