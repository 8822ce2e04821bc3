//! The fleet: how many machines are in each state, and a table of them.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::excerpt::{Excerpt, ROWS_A_PAGE};
use super::query::{Column, PageQuery};
use crate::fleet::Fleet;
use crate::machines::{self, Machine, State, age, offered_row, time_text};
use crate::server::admin::machines::Reading;

pub fn section(reading: &Reading<Excerpt>, query: &PageQuery) -> Markup {
    html! {
        section #machines {
            h2 { "Machines" }
            @match &reading.answer {
                Ok(excerpt) => (contents(&reading.fleet, excerpt, query)),
                Err(_) => p .bad { "The machines' state cannot be read. Configs are still served, and no machine is installed." },
            }
        }
    }
}

fn contents(fleet: &Fleet, excerpt: &Excerpt, asked: &PageQuery) -> Markup {
    let query = &PageQuery { machine: None, ..asked.clone() };
    let Excerpt { counts, total, page, rows, .. } = excerpt;
    html! {
        @if let Some(name) = &asked.machine { p .warn { "There is no machine " code { (name) } "." } }
        (tiles(counts, query))
        div .tools { (filter(fleet, query)) (pager(*page, *total, query)) }
        @if !rows.is_empty() {
            div .scrolls {
                table {
                    thead { tr { @for column in Column::ALL { (heading(column, query)) } th { "MAC" } th { "Detail" } } }
                    tbody { @for machine in rows { (row(fleet, machine, excerpt.hold.as_deref(), query)) } }
                }
            }
            @if *total > ROWS_A_PAGE { div .tools { (pager(*page, *total, query)) } }
        } @else if excerpt.is_fleet_empty {
            p .muted { "The inventory is empty. A machine that asks for its config will appear here." }
        } @else {
            p .muted { "No machine matches." }
        }
        @if !fleet.definition.check_in {
            p .muted .small { "Machines get no further than configured, since fleet.yaml lacks " code { "checkIn: true" } "." }
        }
    }
}

fn tiles(counts: &BTreeMap<State, usize>, query: &PageQuery) -> Markup {
    let tile = |state: Option<State>, count: usize| {
        let name = state.map_or("all", State::as_str);
        let link = query.link(|next| (next.state, next.page) = (state, 0));
        html! {
            a .tile .(name) .none[count == 0] href=(link) aria-current=[(query.state == state).then_some("true")] {
                b { (grouped(count)) } " " (name)
            }
        }
    };
    html! {
        div #counts .tiles {
            (tile(None, counts.values().sum()))
            @for state in State::ALL { (tile(Some(state), counts.get(&state).copied().unwrap_or(0))) }
        }
        div .bar aria-hidden="true" {
            @for (state, count) in counts { span .(state.as_str()) style={ "flex-grow:" (count) } {} }
        }
    }
}

fn filter(fleet: &Fleet, query: &PageQuery) -> Markup {
    let kept = PageQuery { search: String::new(), pool: None, page: 0, ..query.clone() };
    html! {
        form role="search" {
            input type="search" name="q" value=(query.search) aria-label="Search"
                placeholder="Name, MAC, address, unit, armed, outdated";
            select name="pool" aria-label="Pool" {
                option value="" { "All pools" }
                @for pool in fleet.pools.keys() { option selected[query.pool.as_deref() == Some(pool)] { (pool) } }
            }
            @for (name, value) in kept.parameters() { input type="hidden" name=(name) value=(value); }
            button { "Filter" }
            @if !query.search.is_empty() || query.pool.is_some() || query.state.is_some() {
                a href=(kept.link(|next| next.state = None)) { "Clear" }
            }
        }
    }
}

fn pager(page: usize, total: usize, query: &PageQuery) -> Markup {
    let last = total.saturating_sub(1) / ROWS_A_PAGE;
    let step = |label: &str, target: usize| {
        html! { @if target == page { span .muted { (label) } } @else { a href=(query.link(|next| next.page = target)) { (label) } } }
    };
    html! {
        @if last > 0 {
            nav aria-label="Pages" {
                (step("First", 0)) (step("Previous", page.saturating_sub(1)))
                span { (grouped(page * ROWS_A_PAGE + 1)) "–" (grouped(total.min((page + 1) * ROWS_A_PAGE))) " of " (grouped(total)) }
                (step("Next", last.min(page + 1))) (step("Last", last))
            }
        }
    }
}

fn heading(column: Column, query: &PageQuery) -> Markup {
    let is_sorted = query.sort == column;
    let link = query.link(|next| (next.sort, next.descending, next.page) = (column, is_sorted && !next.descending, 0));
    let order = is_sorted.then_some(if query.descending { "descending" } else { "ascending" });
    html! { th .sortable aria-sort=[order] { a href=(link) { (column.as_str()) } } }
}

fn row(fleet: &Fleet, machine: &Machine, hold: Option<&str>, query: &PageQuery) -> Markup {
    html! {
        tr {
            th .name scope="row" { a href=(query.link(|next| next.machine = Some(machine.name.to_string()))) { (machine.name) } }
            td .whole { (machine.pool.as_deref().unwrap_or_default()) }
            td .whole { (badges(machine, hold)) }
            td .whole { @if let Some(since) = machine.since { (ago(since)) } }
            td .whole { @if let Some(address) = machine.address { (address) } }
            td .whole { @if let Some(mac) = machine.macs.first() { code { (mac) } } }
            td .detail {
                @if let Some(row) = offered_row(machine, &fleet.inventory).filter(|_| machine.state == State::Discovered) {
                    span .muted { "Row to add: " } code .row { (row) }
                } @else {
                    div .brief { (machine.detail.as_deref().unwrap_or_default()) }
                }
            }
        }
    }
}

pub fn effect_of_arming(machine: &Machine, hold: Option<&str>) -> String {
    match (hold, machine.armed_until) {
        (Some(why), _) => format!("It is armed, but is not installed for now: {why}"),
        (None, Some(until)) => format!("Its next network boot erases this disk, until {}.", time_text(until)),
        (None, None) => "Its next network boot erases this disk.".into(),
    }
}

pub fn badges(machine: &Machine, hold: Option<&str>) -> Markup {
    html! {
        (state_badge(machine.state))
        @if machine.armed { " " span .tag .bad title=(effect_of_arming(machine, hold)) { "armed" } }
        @if machine.outdated { " " span .tag .warn title=(machine.outdated_because.join("; ")) { "outdated" } }
    }
}

pub fn state_badge(state: State) -> Markup {
    html! { span .state .(state.as_str()) { (state.as_str()) } }
}

pub fn ago(time: machines::Millis) -> Markup {
    let exact = time_text(time);
    html! { time datetime=(exact) title=(exact) { (age(time, machines::now())) " ago" } }
}

/// Returns a number such as `10,000`.
fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}
