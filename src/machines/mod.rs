//! A fleet's machines: which one is asking, what it is to boot, and where each stands.
//!
//! `identify` and `decide` are pure. `Service` holds every operation on the records, which a `Store` keeps. An
//! operator's requests call the service directly, and those of machines go through the `Tracker`, which writes in batches.

mod arming;
pub mod check_in;
mod copy;
pub mod credential;
mod event;
mod export;
pub mod hardware;
mod history;
mod identity;
mod ignition_failure;
mod inspection;
mod iso;
mod machine;
#[cfg(test)]
mod model;
mod offered_row;
mod outdated;
mod plan;
mod record;
mod report;
mod rollout;
mod selection;
mod service;
mod state;
mod store;
#[cfg(test)]
mod testing;
pub mod time_as_text;
mod tracker;

use std::time::Duration;

pub use self::arming::disks_of_config;
pub use self::copy::{Copied, copy_state};
pub use self::event::BootStep;
pub use self::export::{Sheet, export};
pub use self::hardware::Hardware;
pub use self::history::HistoryEntry;
pub use self::identity::{Channel, MachineIdentity, identify};
pub use self::ignition_failure::failure_line;
pub use self::iso::{Iso, IsoOffer, OfferedIso};
pub use self::machine::{Machine, in_natural_order};
pub use self::offered_row::offered_row;
pub use self::outdated::{BootedImage, ReadyImages};
pub use self::plan::{BootPlan, BootRequest};
pub use self::report::{Receipt, Report};
pub use self::rollout::{Action, Pace, RolloutCounts, RolloutMachine, RolloutState, RolloutStatus, Stage, Task};
pub use self::selection::{Selected, Selection};
pub use self::service::rollout::{Declined, RolloutMeans, RolloutOrder, RolloutProgress};
pub use self::service::{Context, Order, ServerNote, Service, Tally};
pub use self::state::State;
pub use self::store::{DatabaseUrl, ServerPresence, Sqlite, StatePlace, Store, StoreError, create_state_directory};
pub use self::tracker::{Intent, Served, Tracker, TrackerOptions, Unavailable};

/// A moment, in milliseconds since 1970.
pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn timestamp(time: Millis) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default()
}

/// Returns a time such as `2030-01-02T03:04:05Z`.
pub fn time_text(time: Millis) -> String {
    format!("{:.0}", timestamp(time))
}

fn after(time: Millis, span: Duration) -> Millis {
    time.saturating_add(span.as_millis().try_into().unwrap_or(Millis::MAX))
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
