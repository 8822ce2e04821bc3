//! One page of machines. In a narrow window the style sheet folds each row into several lines.

use maud::{Markup, html};

use super::parts::{ago, badges, prose};
use super::query::{Column, PageQuery};
use crate::document::Text;
use crate::fleet::Fleet;
use crate::machines::{Machine, State};

/// The table has a place of its own for each of these.
const OWN_COLUMNS: [&str; 5] = ["name", "pool", "ip", "mac", "install_disk"];

pub fn of(fleet: &Fleet, machines: &[Machine], query: &PageQuery) -> Markup {
    let shown = fleet.definition.show_columns.iter();
    let columns: Vec<_> = shown.filter(|column| !OWN_COLUMNS.contains(&&***column)).collect();
    html! {
        table .machines {
            thead {
                tr {
                    @for column in [Column::Name, Column::State, Column::Since, Column::Pool, Column::Address] {
                        (heading(column, query))
                    }
                    th .mac { "MAC" } th .disk { "Install disk" } th .detail { "Detail" }
                }
            }
            tbody { @for machine in machines { (row(machine, &columns, query)) } }
        }
    }
}

fn heading(column: Column, query: &PageQuery) -> Markup {
    let is_sorted = query.sort == column;
    let link = query.link_to_first_page(|next| {
        next.sort = column;
        next.descending = is_sorted && !next.descending;
    });
    let order = is_sorted.then_some(if query.descending { "descending" } else { "ascending" });
    html! { th .sortable aria-sort=[order] { a href=(link) { (column.as_str()) } } }
}

fn row(machine: &Machine, columns: &[&Text], query: &PageQuery) -> Markup {
    // Two machines without a row can go by the same text, one as its serial number and one as its hostname.
    let name = if machine.is_listed { &machine.name } else { &machine.record_name };
    let link = query.link(|next| next.machine = Some(name.to_string()));
    html! {
        tr data-key=(machine.record_name) {
            th .name scope="row" { a href=(link) { (machine.name) } }
            td .standing { (badges(machine)) }
            td .since { @if let Some(since) = machine.since { (ago(since)) } }
            td .pool {
                (machine.pool.as_deref().unwrap_or_default())
                @for (column, value) in columns.iter().filter_map(|column| machine.columns.get_key_value(*column)) {
                    " " span .cell { (column) "=" (value) }
                }
            }
            td .address { (address(machine)) }
            td .mac { @if let Some(mac) = machine.macs.first() { code { (mac) } } }
            td .disk .bad[machine.armed] { @if let Some(disk) = &machine.install_disk { code { (disk) } } }
            td .detail {
                @if !machine.is_listed { a href=(link) { "Add its row" } " " }
                (detail(machine))
            }
        }
    }
}

/// All that is of interest in a ready machine is why it is outdated.
fn detail(machine: &Machine) -> Markup {
    let is_ready = machine.state == State::Ready;
    html! {
        @if is_ready && machine.outdated {
            div .brief { (prose(&machine.outdated_because.join("; "))) }
        } @else if let Some(detail) = &machine.detail {
            div .brief .routine[is_ready] { (prose(detail)) }
        }
    }
}

/// The inventory's address comes first. A machine often boots from another, which DHCP gave it.
fn address(machine: &Machine) -> Markup {
    let seen = machine.address.map(|address| address.to_string());
    html! {
        @match (machine.columns.get("ip"), seen) {
            (Some(ip), Some(seen)) if ip.split('/').next() != Some(&seen) => {
                (ip) " " span .cell { "seen at " (seen) }
            }
            (Some(ip), _) => (ip),
            (None, seen) => (seen.unwrap_or_default()),
        }
    }
}
