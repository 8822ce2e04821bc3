//! One machine: what is known of it, and its timeline.

use maud::{Markup, html};

use super::Selection;
use super::fleet::{ago, badges, state_badge};
use crate::fleet::Fleet;
use crate::machines::{HistoryEntry, Machine, State, Unavailable, timestamp};

pub fn sections(
    fleet: &Fleet,
    machine: &Machine,
    history: Result<Vec<HistoryEntry>, Unavailable>,
    selection: &Selection,
) -> Markup {
    html! {
        a href=(selection.link(|next| next.machine = None)) { "← All machines" }
        section #machine {
            h2 { (machine.name) }
            dl {
                dt { "State" } dd { (badges(machine)) @if let Some(since) = machine.since { " " span .muted { (ago(since)) } } }
                @if let Some(detail) = &machine.detail { dt { "Detail" } dd { (detail) } }
                @if let Some(pool) = &machine.pool { dt { "Pool" } dd { (pool) } }
                dt { "Identity" } dd { code { (machine.identities_text()) } }
                @if let (Some(time), Some(address)) = (machine.last_seen, machine.address) {
                    dt { "Last seen" } dd { (ago(time)) ", from " (address) }
                }
                @if let Some(config) = &machine.config {
                    dt { "Config" }
                    dd { code { (config) } @if machine.outdated { span .warn { " It would get another today." } } }
                }
                @if let Some(disk) = &machine.install_disk {
                    dt { "Install disk" }
                    dd { code { (disk) } @if machine.armed { span .bad { " Its next network boot erases this disk." } } }
                }
                @if machine.state == State::Discovered {
                    dt { "Row to add" } dd { code .row { (machine.csv_row(&fleet.inventory)) } }
                }
            }
        }
        section #timeline {
            h2 { "Timeline" }
            @match history {
                Ok(history) if history.is_empty() => p .muted { "This machine has not been seen." },
                Ok(history) => (timeline(&history)),
                Err(error) => p .bad { (error) },
            }
        }
    }
}

fn timeline(history: &[HistoryEntry]) -> Markup {
    html! {
        table {
            thead { tr { th { "Time (UTC)" } th { "State" } th { "Address" } th { "Event" } } }
            tbody {
                @for entry in history.iter().rev() {
                    tr {
                        td .whole { (timestamp(entry.time).strftime("%Y-%m-%d %H:%M:%S")) }
                        td .whole { (state_badge(entry.state)) }
                        td .whole { @if let Some(address) = entry.address { (address) } }
                        td .detail { (entry.detail) @if entry.count > 1 { span .muted { " (" (entry.count) " times)" } } }
                    }
                }
            }
        }
    }
}
