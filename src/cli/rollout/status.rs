//! A rollout's status as text.

use crate::cli::console::{counted, table};
use crate::document::text::printable_words;
use crate::machines::{RolloutMachine, RolloutStatus};

pub fn text(status: &RolloutStatus) -> String {
    let by = status.started_by.as_ref().map(|operator| format!(" by {operator}")).unwrap_or_default();
    let origin = printable_words(&format!("It was started at {}{by}.", status.started_at));
    let total = counted(status.counts.total, "machine");
    let text = format!("{}.\n{origin} Of {total}: {}.\n", headline(status), counts(status));
    if status.machines.is_empty() { text } else { text + "\n" + &machine_table(status) }
}

/// Returns a line such as `Rollout 3 is halted: w1 failed: …`.
pub fn headline(status: &RolloutStatus) -> String {
    let reason = status.reason.as_ref().map(|reason| format!(": {}", printable_words(reason))).unwrap_or_default();
    format!("Rollout {} is {}{reason}", status.id, status.state.as_str())
}

/// Returns a summary such as `2 done, 4 in flight, 10 waiting`.
pub fn counts(status: &RolloutStatus) -> String {
    let counts = status.counts.by_name().into_iter().filter(|(_, count)| *count > 0);
    counts.map(|(name, count)| format!("{count} {}", name.replace('_', " "))).collect::<Vec<_>>().join(", ")
}

fn machine_table(status: &RolloutStatus) -> String {
    let row = |machine: &RolloutMachine| {
        [
            machine.name.to_string(),
            machine.group.as_deref().unwrap_or("-").into(),
            machine.stage.as_str().into(),
            machine.since.clone().unwrap_or("-".into()),
            machine.detail.clone().unwrap_or_default(),
        ]
    };
    table(["NAME", "GROUP", "STAGE", "SINCE", "DETAIL"], status.machines.iter().map(row))
}
