//! One machine: what is known of it, and its timeline.

use maud::{Markup, html};

use super::PageQuery;
use super::fleet::{ago, badges, effect_of_arming, state_badge};
use crate::fleet::Fleet;
use crate::machines::{HistoryEntry, Machine, offered_row, timestamp};

pub fn sections(
    fleet: &Fleet,
    machine: &Machine,
    history: &[HistoryEntry],
    hold: Option<&str>,
    query: &PageQuery,
) -> Markup {
    html! {
        a href=(query.link(|next| next.machine = None)) { "← All machines" }
        section #machine {
            h2 { (machine.name) }
            dl {
                dt { "State" } dd { (badges(machine, hold)) @if let Some(since) = machine.since { " " span .muted { (ago(since)) } } }
                @if let Some(detail) = &machine.detail { dt { "Detail" } dd { (detail) } }
                @if let Some(pool) = &machine.pool { dt { "Pool" } dd { (pool) } }
                dt { "Identity" } dd { code { (machine.identities_text()) } }
                @for (column, value) in &machine.columns { dt { (column) } dd { (value) } }
                @if let (Some(time), Some(address)) = (machine.last_seen, machine.address) {
                    dt { "Last seen" } dd { (ago(time)) ", from " (address) }
                }
                @if let Some(config) = &machine.config {
                    dt { "Config" } dd { code { (config) } }
                }
                @if let Some(image) = &machine.image { dt { "Image" } dd { (image) } }
                @if machine.outdated { dt { "Outdated" } dd .warn { (machine.outdated_because.join("; ")) } }
                @if let Some(disk) = &machine.install_disk {
                    dt { "Install disk" }
                    dd { code { (disk) } @if machine.armed { " " span .bad { (effect_of_arming(machine, hold)) } } }
                }
                @if let Some(row) = offered_row(machine, &fleet.inventory) {
                    dt { "Row to add" } dd { code .row { (row) } }
                }
            }
        }
        section #timeline {
            h2 { "Timeline" }
            @if history.is_empty() { p .muted { "This machine has not been seen." } } @else { (timeline(history)) }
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
