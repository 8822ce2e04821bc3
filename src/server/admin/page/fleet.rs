//! The fleet: its counts, the filter, and one page of its machines.

use maud::{Markup, html};

use super::excerpt::{Listing, ROWS_A_PAGE};
use super::parts::{grouped, notice};
use super::query::PageQuery;
use super::{counts, table};
use crate::document::text::printable;
use crate::fleet::Fleet;

pub fn section(fleet: &Fleet, listing: &Listing, asked: &PageQuery) -> Markup {
    let query = &PageQuery { machine: None, ..asked.clone() };
    html! {
        section #machines {
            div .title { h2 { "Machines" } a .skip href="#results" { "Skip to the table" } (counts::legend()) }
            div #remarks { @for remark in remarks(fleet, listing, asked) { (notice("warn", &remark)) } }
            (counts::tiles(listing, query))
            div #tools .tools { (filter(fleet, query)) (pager(listing, query)) }
            div #results tabindex="-1" {
                @if !listing.rows.is_empty() {
                    (table::of(fleet, &listing.rows, query))
                } @else if listing.is_fleet_empty {
                    p .empty { "The inventory is empty. A machine that asks for its config will appear here." }
                } @else {
                    p .empty { "No machine matches." }
                }
            }
            div #below .tools { @if listing.total > ROWS_A_PAGE { (pager(listing, query)) } }
            @if !fleet.definition.check_in {
                p .muted .small {
                    "Machines get no further than configured, since fleet.yaml lacks " code { "checkIn: true" } "."
                }
            }
        }
    }
}

/// A discovered machine may still have a pool that has left `fleet.yaml`.
pub fn unknown_pool<'a>(fleet: &Fleet, listing: &Listing, query: &'a PageQuery) -> Option<&'a str> {
    query.pool.as_deref().filter(|pool| !fleet.pools.contains_key(*pool) && listing.counts.is_empty())
}

/// Says what in the address or the search names nothing, since that would look like an empty fleet.
fn remarks(fleet: &Fleet, listing: &Listing, query: &PageQuery) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(name) = &query.machine {
        remarks.push(format!("There is no machine `{}`.", printable(name)));
    }
    if let Some(pool) = unknown_pool(fleet, listing, query) {
        let pools: Vec<_> = fleet.pools.keys().map(|pool| &**pool).collect();
        remarks.push(format!("There is no pool `{}`. The pools are {}.", printable(pool), pools.join(", ")));
    }
    if let Some(state) = &query.unknown_state {
        remarks.push(format!("There is no state `{}`, so machines in any state are shown.", printable(state)));
    }
    let fields = query.search.split_whitespace().filter_map(|word| Some(word.split_once('=')?.0));
    for column in fields.filter_map(|field| fleet.inventory.column_named(field)) {
        let is_searched = matches!(column, "name" | "pool" | "mac" | "uuid" | "serial")
            || fleet.definition.show_columns.iter().any(|shown| **shown == *column);
        if !is_searched && listing.total == 0 {
            remarks.push(format!("The column `{}` is not searched, since `showColumns` lacks it.", printable(column)));
        }
    }
    remarks
}

fn filter(fleet: &Fleet, query: &PageQuery) -> Markup {
    let kept = PageQuery { search: String::new(), pool: None, page: 0, ..query.clone() };
    let chosen = query.pool.as_deref();
    let unknown = chosen.filter(|pool| !fleet.pools.contains_key(*pool));
    html! {
        form role="search" {
            input #search type="search" name="q" value=(query.search) aria-label="Search" aria-keyshortcuts="/"
                placeholder="Name, MAC, address, serial, unit, disk" autocomplete="off" spellcheck="false";
            select name="pool" aria-label="Pool" {
                option value="" { "All pools" }
                @for pool in fleet.pools.keys().map(|pool| &**pool).chain(unknown) {
                    option data-key=(pool) selected[chosen == Some(pool)] { (pool) }
                }
            }
            @for (name, value) in kept.parameters() { input type="hidden" name=(name) value=(value); }
            button .without-script { "Filter" }
            @if query.is_filtered() { a href=(query.link(PageQuery::clear_filters)) { "Clear" } }
        }
    }
}

fn pager(Listing { page, total, rows, .. }: &Listing, query: &PageQuery) -> Markup {
    let last = total.saturating_sub(1) / ROWS_A_PAGE;
    let before = page * ROWS_A_PAGE;
    let step = |label: &str, target: usize| {
        let link = (target != *page).then(|| query.link(|next| next.page = target));
        html! { a href=[link] { (label) } }
    };
    html! {
        @if last > 0 {
            nav aria-label="Pages" {
                (step("First", 0))
                (step("Previous", page.saturating_sub(1)))
                span { (grouped(before + 1)) "–" (grouped(before + rows.len())) " of " (grouped(*total)) }
                (step("Next", last.min(page + 1)))
                (step("Last", last))
            }
        } @else {
            span .muted role="status" { (total) @if *total == 1 { " machine" } @else { " machines" } }
        }
    }
}
