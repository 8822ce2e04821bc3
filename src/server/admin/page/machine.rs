//! One machine: where it stands, what is known of it, and its timeline.

use maud::{Markup, html};

use super::excerpt::OneMachine;
use super::parts::{ago, badges, fact, meaning, notice, prose, state_badge};
use super::{PageQuery, hardware, next_step};
use crate::fleet::Fleet;
use crate::machines::{HistoryEntry, Machine, time_text, timestamp};

pub fn sections(fleet: &Fleet, one: &OneMachine, query: &PageQuery) -> Markup {
    let machine = &one.machine;
    html! {
        a #back href=(query.link(|next| next.machine = None)) { "← All machines" }
        section #machine {
            div .title {
                h2 { (machine.name) }
                span { (badges(machine)) }
                @if let Some(since) = machine.since { span .muted { (ago(since)) } }
            }
            p #meaning .muted { (meaning(machine.state)) }
            @if let Some(detail) = &machine.detail { p #detail { (prose(detail)) } }
            @if machine.armed { (notice("bad", &effect_of_arming(one))) }
            @if machine.outdated {
                div #outdated .notice .warn {
                    "Since it was provisioned:"
                    ul { @for reason in &machine.outdated_because { li { (prose(reason)) } } }
                }
            }
        }
        div #halves .cards { (next_step::section(fleet, one)) (facts(fleet, machine)) }
        (hardware::section(machine))
        section #timeline {
            h2 { "Timeline" }
            @if one.timeline.is_empty() { p .muted { "This machine has not been seen." } } @else { (timeline(&one.timeline)) }
        }
    }
}

fn effect_of_arming(OneMachine { machine, obstacle, .. }: &OneMachine) -> String {
    let disk = machine.install_disk.as_deref().unwrap_or_default();
    match (obstacle, machine.armed_until) {
        (Some(why), _) => format!("It is armed, but is not installed for now: {why}"),
        (None, Some(until)) => format!("Its next network boot erases `{disk}`, until {}.", time_text(until)),
        (None, None) => format!("Its next network boot erases `{disk}`."),
    }
}

fn facts(fleet: &Fleet, machine: &Machine) -> Markup {
    let host = fleet.inventory.named(&machine.name).filter(|_| machine.is_listed);
    let next_image = host.and_then(|host| fleet.definition.image_of(&host.pool, Some(host)));
    let code = |name: &str, value: &str| fact(name, html! { code { (value) } });
    html! {
        section #facts {
            h2 { "Record" }
            dl {
                @if let Some(pool) = &machine.pool { (fact("Pool", html! { (pool) })) }
                (fact("Identity", html! { @for identity in &machine.identities { div { code { (identity) } } } }))
                @for (column, value) in &machine.columns { (code(column, value)) }
                @if let (Some(time), Some(address)) = (machine.last_seen, machine.address) {
                    (fact("Last seen", html! { (ago(time)) ", at " (address) }))
                }
                @if let Some(disk) = &machine.install_disk { (code("Install disk", disk)) }
                @if !machine.kept_partitions.is_empty() { (code("Kept partitions", &machine.kept_partitions.join(", "))) }
                @match (&machine.image, next_image) {
                    (Some(image), _) => (fact("Image", html! { (image) })),
                    (None, Some((image, _))) => (fact("Image", html! { (image) span .muted { ", at its next provisioning" } })),
                    (None, None) => {}
                }
                @if let Some(config) = &machine.config { (code("Config", config)) }
            }
        }
    }
}

fn timeline(history: &[HistoryEntry]) -> Markup {
    html! {
        table .folds {
            thead { tr { th { "Time (UTC)" } th { "State" } th { "Address" } th { "Event" } } }
            tbody {
                @for entry in history.iter().rev() {
                    tr data-key=(entry.detail) {
                        td .whole { (timestamp(entry.time).strftime("%Y-%m-%d %H:%M:%S")) }
                        td .whole { (state_badge(entry.state)) }
                        td .whole { @if let Some(address) = entry.address { (address) } }
                        td .rest {
                            (prose(&entry.detail))
                            @if let Some(operator) = &entry.by { span .muted { ", by " (operator) } }
                            @if entry.count > 1 { span .muted { " (" (entry.count) " times)" } }
                        }
                    }
                }
            }
        }
    }
}
