//! The latest rollout: how far it has come, the machines in flight, and why it has stopped.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::PageQuery;
use super::parts::{ago, bar, copyable, grouped, notice, prose};
use crate::machines::{RolloutCounts, RolloutMachine, RolloutState, RolloutStatus, Stage};

/// A rollout that has ended is shown for this long.
const AFTERGLOW: SignedDuration = SignedDuration::from_hours(24);
/// The fleet's table must stay within reach beneath a large batch.
const MOST_MACHINES: usize = 10;

pub fn section(rollout: &RolloutStatus, query: &PageQuery) -> Markup {
    let class = match rollout.state {
        RolloutState::Running => "booting",
        RolloutState::Paused => "overdue",
        RolloutState::Halted => "failed",
        RolloutState::Done => "ready",
        RolloutState::Cancelled => "expected",
    };
    let has_ended = matches!(rollout.state, RolloutState::Done | RolloutState::Cancelled);
    let is_old = rollout.updated_at.parse().is_ok_and(|time| Timestamp::now().duration_since(time) > AFTERGLOW);
    if has_ended && is_old {
        return html! {};
    }
    html! {
        section #rollout {
            div .title {
                h2 { "Rollout" }
                span .state .(class) { (rollout.state.as_str()) }
                span { (counts(rollout.counts)) }
                span .muted { (terms(rollout)) }
            }
            (progress(rollout.counts))
            @match (&rollout.reason, rollout.state) {
                (Some(reason), RolloutState::Halted) => (notice("bad", reason)),
                (Some(reason), _) => p .muted { (prose(reason)) },
                (None, _) => {}
            }
            @if !rollout.machines.is_empty() { (machines(&rollout.machines, query)) }
            @if matches!(rollout.state, RolloutState::Halted | RolloutState::Paused) {
                p { (prose("To go on, or else to end it with `rollout cancel`:")) }
                (copyable("Command", "machine-config-server rollout resume DIR"))
            }
        }
    }
}

fn counts(RolloutCounts { total, waiting, in_flight, done, failed, skipped }: RolloutCounts) -> String {
    let mut text = format!("{} of {} done", grouped(done), grouped(total));
    for (count, words) in [(in_flight, "in flight"), (failed, "failed"), (skipped, "skipped"), (waiting, "waiting")] {
        if count > 0 {
            text += &format!(", {} {words}", grouped(count));
        }
    }
    text
}

fn terms(rollout: &RolloutStatus) -> Markup {
    html! {
        (rollout.pace.batch) " at a time"
        @if let Some(column) = &rollout.pace.by { ", by " code { (column) } }
        "; started " (age_of(&rollout.started_at))
        @if let Some(operator) = &rollout.started_by { " by " (operator) }
    }
}

fn progress(RolloutCounts { waiting, in_flight, done, failed, skipped, .. }: RolloutCounts) -> Markup {
    bar(&[("ready", done), ("failed", failed), ("overdue", skipped), ("booting", in_flight), ("expected", waiting)])
}

fn machines(machines: &[RolloutMachine], query: &PageQuery) -> Markup {
    let mut shown: Vec<_> = machines.iter().collect();
    shown.sort_by_key(|machine| machine.stage != Stage::Failed);
    html! {
        table .folds {
            tbody {
                @for machine in shown.iter().take(MOST_MACHINES) {
                    tr data-key=(machine.name) {
                        td .whole { a href=(query.link(|next| next.machine = Some(machine.name.to_string()))) { (machine.name) } }
                        td .whole .bad[machine.stage == Stage::Failed] { (machine.stage.as_str()) }
                        td .whole .muted { @if let Some(since) = &machine.since { (age_of(since)) } }
                        td .rest { (prose(machine.detail.as_deref().unwrap_or_default())) }
                    }
                }
            }
        }
        @if shown.len() > MOST_MACHINES {
            p .muted { (prose(&format!("`rollout status` lists {} more.", shown.len() - MOST_MACHINES))) }
        }
    }
}

fn age_of(time: &str) -> Markup {
    html! { @if let Ok(time) = time.parse::<Timestamp>() { (ago(time.as_millisecond())) } }
}
