//! What a failing watch means for the server.

use crate::k8s::{Cause, Kind, Store};
use crate::telemetry::Problem;

/// Returns the problem of a kind without which nothing is served.
pub fn of_required<T>(kind: &Kind, store: &Store<T>) -> Option<Problem> {
    let impact = if has_objects_to_go_by(store) { Problem::stale } else { Problem::blocking };
    Some(impact(kind.name, &store.fault()?.message))
}

/// Returns the problem of a kind that only one feature needs.
pub fn of_optional<T>(kind: &Kind, store: &Store<T>) -> Option<Problem> {
    let impact = if has_objects_to_go_by(store) { Problem::stale } else { Problem::optional };
    Some(impact(kind.name, &store.fault()?.message))
}

/// Returns the problem of a kind that may be absent or forbidden, but that nodes otherwise wait for.
pub fn of_awaited<T>(kind: &Kind, store: &Store<T>) -> Option<Problem> {
    if store.is_settled() || store.is_pending() { of_optional(kind, store) } else { of_required(kind, store) }
}

/// Returns the problem of a kind that OpenShift's own role cannot read, which is no news unless it once could.
pub fn of_extra<T>(kind: &Kind, store: &Store<T>) -> Option<Problem> {
    of_optional(kind, store).filter(|_| has_objects_to_go_by(store))
}

fn has_objects_to_go_by<T>(store: &Store<T>) -> bool {
    store.listed && !store.is_refused(Cause::Absent)
}
