//! Where each machine of a fleet stands: its record, the database of records, and how a machine reports back.

mod arming;
pub mod check_in;
pub mod credential;
mod database;
mod history;
mod listing;
mod machine;
mod record;
mod report;
mod roll_call;
mod state;
mod subject;
mod table;
mod tracker;

pub use self::database::{Cause, Database, StoreError};
pub use self::history::HistoryEntry;
pub use self::listing::Listing;
pub use self::machine::Machine;
pub use self::record::{Observation, Sighting};
pub use self::report::{Receipt, Report};
pub use self::roll_call::RollCall;
pub use self::state::State;
pub use self::subject::Subject;
use self::table::Table;
pub use self::tracker::{Tracker, Unavailable};

/// A moment, in milliseconds since 1970.
pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn timestamp(time: Millis) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default()
}

/// Returns a span such as `45s`, `12m`, `3h` or `20d`.
pub fn age(since: Millis, now: Millis) -> String {
    match now.saturating_sub(since).max(0) / 1000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
