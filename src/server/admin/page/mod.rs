//! The status page. maud escapes every value, and the page loads nothing and runs no script.

mod excerpt;
mod fleet;
mod machine;
mod query;
mod requests;
mod server;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::excerpt::Excerpt;
pub use self::query::PageQuery;
use super::machines::Reading;
use super::recent::Repeats;
use super::status::Status;
use crate::fleet::Fleet;
use crate::machines::{HistoryEntry, Machine};
use crate::telemetry::Impact;

const REFRESH_SECONDS: u32 = 10;
/// A fleet's page is about its machines, so it has fewer requests beneath them.
const REQUESTS_OF_A_FLEET: usize = 25;

pub fn overview(
    status: &Status,
    reading: Option<&Reading<Excerpt>>,
    requests: &[Repeats],
    query: &PageQuery,
) -> String {
    let shown = if reading.is_some() { requests.len().min(REQUESTS_OF_A_FLEET) } else { requests.len() };
    let content = html! {
        @if let Some(reading) = reading { (fleet::section(reading, query)) }
        (server::cards(status))
        (server::pools(&status.pools))
        (requests::section(&requests[..shown], reading.is_some()))
    };
    frame(status, verdict(status).1, query, content)
}

pub fn of_machine(
    status: &Status,
    fleet: &Fleet,
    machine: &Machine,
    history: &[HistoryEntry],
    hold: Option<&str>,
    query: &PageQuery,
) -> String {
    let title = format!("{} is {}", machine.name, machine.state.as_str());
    frame(status, &title, query, machine::sections(fleet, machine, history, hold, query))
}

fn frame(status: &Status, title: &str, query: &PageQuery, content: Markup) -> String {
    let (class, verdict) = verdict(status);
    let is_fleet = status.fleet.is_some();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // The query is all in the address, so it outlasts this.
                @if is_fleet && !query.paused { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                link rel="icon" href="data:,";
                title { "machine-config-server: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "machine-config-server" }
                    span #verdict .badge .(class) { (verdict) }
                    nav {
                        @if is_fleet {
                            a href=(query.link(|next| next.paused = !next.paused)) {
                                @if query.paused { "Resume refreshing" } @else { "Pause refreshing" }
                            }
                        }
                        a href="status" { "JSON" } a href="metrics" { "Metrics" } a href="readyz" { "Readiness" }
                    }
                }
                p .muted { "Version " (status.version) ", running " code { (status.mode) } " since " (status.started) }
                main {
                    // The source's card lists the problems too, but a fleet's table pushes it out of sight.
                    @if is_fleet { @for problem in &status.problems { p .notice role="alert" { (problem.message) } } }
                    (content)
                }
            }
        }
    };
    page.into_string()
}

/// Returns a class and its words.
fn verdict(status: &Status) -> (&'static str, &'static str) {
    let troubled = status.problems.iter().any(|problem| problem.impact == Impact::Stale || status.fleet.is_some())
        || status.pools.iter().any(|pool| pool.refusal.is_some() || pool.rejected_change.is_some());
    match (status.ready, troubled) {
        (false, _) => ("bad", "Not ready"),
        (true, true) => ("warn", "Ready, with problems"),
        (true, false) => ("good", "Ready"),
    }
}
