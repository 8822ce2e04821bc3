//! The small pieces that several sections share.

use maud::{Markup, html};

use crate::machines::{self, Machine, Millis, State, age, time_text};

/// Messages are written for a terminal, with code between backticks.
pub fn prose(text: &str) -> Markup {
    let pieces: Vec<_> = text.split('`').collect();
    let is_balanced = pieces.len() % 2 == 1;
    html! {
        @if is_balanced {
            @for pair in pieces.chunks(2) { (pair[0]) @if let Some(code) = pair.get(1) { code { (code) } } }
        } @else {
            (text)
        }
    }
}

pub fn notice(class: &str, text: &str) -> Markup {
    html! { p .notice .(class) { (prose(text)) } }
}

/// A field can be reached and copied by keyboard, with or without the script.
pub fn copyable(label: &str, text: &str) -> Markup {
    html! {
        div .copyable {
            textarea readonly rows="2" spellcheck="false" aria-label=(label) { (text) }
            button .with-script type="button" data-copy aria-live="polite" { "Copy" }
        }
    }
}

/// One entry of a `dl`.
pub fn fact(name: &str, value: Markup) -> Markup {
    html! { div data-key=(name) { dt { (name) } dd { (value) } } }
}

/// Each share is a class and a count. The content policy allows no `style` attribute, so this is a drawing.
pub fn bar(shares: &[(&str, usize)]) -> Markup {
    // One failed machine among thousands must still be seen.
    let narrowest = shares.iter().map(|(_, count)| count).sum::<usize>() / 200;
    let mut end = 0;
    let mut pieces = Vec::new();
    for (class, count) in shares.iter().filter(|(_, count)| *count > 0) {
        let width = narrowest.max(*count);
        pieces.push(html! { rect .(class) x=(end) width=(width) height="1" {} });
        end += width;
    }
    html! {
        svg .bar viewBox={ "0 0 " (end.max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for piece in pieces { (piece) }
        }
    }
}

pub fn meaning(state: State) -> &'static str {
    match state {
        State::Expected => "It is in the inventory, and has never been seen.",
        State::Discovered => "It was seen, and is not in the inventory.",
        State::Booting => "It has asked what to boot, and has not fetched its config yet.",
        State::Installed => "The installer succeeded, and the first boot from disk is next.",
        State::Configured => "Ignition downloaded the whole config.",
        State::Ready => "It checked in after its first boot, with no failed unit.",
        State::Failed => "The installer, Ignition or a unit failed, or a refusal ended its boot.",
        State::Overdue => "It began to boot, and its next step did not come in time.",
    }
}

pub fn state_badge(state: State) -> Markup {
    html! { span .state .(state.as_str()) title=(meaning(state)) { (state.as_str()) } }
}

pub fn badges(machine: &Machine) -> Markup {
    html! {
        (state_badge(machine.state))
        @if machine.armed { " " span .tag .armed { "armed" } }
        @if machine.outdated { " " span .tag .outdated { "outdated" } }
    }
}

pub fn ago(time: Millis) -> Markup {
    let exact = time_text(time);
    html! { time datetime=(exact) title=(exact) { (age(time, machines::now())) " ago" } }
}

/// Returns a number such as `10,000`.
pub fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}
