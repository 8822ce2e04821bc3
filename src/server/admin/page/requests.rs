//! The latest requests, with the repeats of each in one row.

use maud::{Markup, html};

use super::parts::prose;
use crate::ignition::Spec;
use crate::server::admin::recent::Repeats;
use crate::server::event::{Event, Step};

const TIME: &str = "%b %d %H:%M:%S";

pub fn section(requests: &[Repeats], in_fleet: bool) -> Markup {
    let titles =
        ["Time (UTC)", "Peer", "Pool", "Host", "Client", if in_fleet { "Step" } else { "Spec" }, "Result", "Reason"];
    html! {
        section #boots {
            h2 { @if in_fleet { "Recent requests" } @else { "Recent boots" } }
            @if requests.is_empty() { p .muted { "No node has asked for a config yet." } } @else {
                table .folds {
                    thead { tr { @for title in titles { th { (title) } } } }
                    tbody { @for repeats in requests { (row(repeats)) } }
                }
            }
        }
    }
}

fn row(Repeats { latest: event, first, count, likeness }: &Repeats) -> Markup {
    html! {
        tr data-key=(likeness) {
            td {
                (event.time.strftime(TIME))
                @if *count > 1 { div .muted .small { (count) " times since " (first.strftime(TIME)) } }
            }
            td { (event.peer) }
            td { (event.pool) }
            td { (event.machine.as_deref().or(event.host.as_deref()).unwrap_or_default()) }
            td { (event.user_agent) }
            td {
                @if event.in_fleet { (event.step.noun()) " " }
                @if event.step == Step::Config { (event.spec.map_or("", Spec::short)) }
            }
            td .whole .(if event.reason.is_none() { "good" } else { "bad" }) { (event.code) }
            td .rest { (reason(event)) }
        }
    }
}

fn reason(event: &Event) -> Markup {
    html! {
        @if let Some(reason) = event.reason {
            details { summary { (reason.as_str()) } (prose(event.detail.as_deref().unwrap_or_default())) }
        } @else if let Some(reason) = event.would_refuse {
            span .warn { "enforce would refuse: " (reason.as_str()) }
        } @else if event.unknown_host {
            span .warn { @if event.in_fleet { "not in the inventory" } @else { "no HostConfig matches" } }
        } @else if let Some(detail) = &event.detail {
            (prose(detail))
        }
    }
}
