//! How many machines are in each state, and what that means. Each count is a link that filters by it.

use maud::{Markup, html};

use super::excerpt::Listing;
use super::parts::{bar, grouped, meaning, state_badge};
use super::query::PageQuery;
use crate::machines::State;

const ARMED: &str = "Its next network boot erases its install disk, and installs it anew.";
const OUTDATED: &str = "It would get another config or image today than the one that it has.";

struct Tile<'a> {
    name: &'a str,
    meaning: &'a str,
    count: usize,
    is_selected: bool,
    link: String,
}

pub fn tiles(listing: &Listing, query: &PageQuery) -> Markup {
    let of_state = |state: Option<State>| Tile {
        name: state.map_or("all", State::as_str),
        meaning: state.map_or("The machines in any state.", meaning),
        count: listing.counts.iter().filter(|(own, _)| state.is_none_or(|state| **own == state)).map(|(_, n)| n).sum(),
        is_selected: query.state == state,
        link: query.link_to_first_page(|next| next.state = state),
    };
    let armed = Tile {
        name: "armed",
        meaning: ARMED,
        count: listing.armed,
        is_selected: query.armed,
        link: query.link_to_first_page(|next| next.armed = !next.armed),
    };
    let outdated = Tile {
        name: "outdated",
        meaning: OUTDATED,
        count: listing.outdated,
        is_selected: query.outdated,
        link: query.link_to_first_page(|next| next.outdated = !next.outdated),
    };
    html! {
        div #counts .tiles {
            (tile(of_state(None)))
            @for state in State::ALL { (tile(of_state(Some(state)))) }
            (tile(armed))
            (tile(outdated))
        }
        (bar(&listing.counts.iter().map(|(state, count)| (state.as_str(), *count)).collect::<Vec<_>>()))
    }
}

pub fn legend() -> Markup {
    html! {
        details #legend {
            summary { "What the states mean" }
            dl {
                @for state in State::ALL { dt { (state_badge(state)) } dd { (meaning(state)) } }
                dt { span .tag .armed { "armed" } } dd { (ARMED) }
                dt { span .tag .outdated { "outdated" } } dd { (OUTDATED) }
            }
        }
    }
}

fn tile(Tile { name, meaning, count, is_selected, link }: Tile<'_>) -> Markup {
    html! {
        a .tile .(name) .none[count == 0] href=(link) title=(meaning) aria-current=[is_selected.then_some("true")] {
            b { (grouped(count)) } " " (name)
        }
    }
}
