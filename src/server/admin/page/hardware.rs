//! What a machine last reported of its hardware.

use maud::{Markup, html};

use super::parts::{fact, prose};
use crate::machines::Machine;
use crate::machines::hardware::{Hardware, ReportedDisk, size_text};

pub fn section(machine: &Machine) -> Markup {
    html! {
        section #hardware {
            div .title {
                h2 { "Hardware" }
                @if let Some(hardware) = &machine.hardware { span .muted { "as it reported at " (hardware.reported_at) } }
            }
            @if let Some(hardware) = &machine.hardware { (report(hardware)) }
            @if machine.inspecting {
                p .muted { "Its next network boot reports its hardware, and writes nothing." }
            } @else if machine.hardware.is_none() {
                p .muted { (prose("It has reported none. It does so before each installation, or after `machines inspect`.")) }
            }
        }
    }
}

fn report(hardware: &Hardware) -> Markup {
    html! {
        dl { @for (name, line) in hardware.facts() { (fact(name, html! { (line) })) } }
        @if hardware.disks.is_empty() { p .muted { "It has no disk." } } @else {
            table .folds {
                thead { tr { @for title in ["Disk", "Size", "Kind", "Model", "Serial", "Other names"] { th { (title) } } } }
                tbody { @for disk in &hardware.disks { (row(disk)) } }
            }
        }
    }
}

fn row(disk: &ReportedDisk) -> Markup {
    let traits = [
        disk.transport.as_deref(),
        disk.rotational.map(|spins| if spins { "rotational" } else { "solid state" }),
        disk.removable.then_some("removable"),
        disk.read_only.then_some("read-only"),
    ];
    html! {
        tr data-key=(disk.path) {
            td { code { (disk.path) } }
            td .whole { (size_text(disk.bytes)) }
            td { (traits.into_iter().flatten().collect::<Vec<_>>().join(", ")) }
            td { (disk.model.as_deref().unwrap_or_default()) }
            td { @if let Some(serial) = &disk.serial { code { (serial) } } }
            td .muted {
                @for link in &disk.links { div { code { (link) } } }
                @if !disk.partition_labels.is_empty() { "Partitions: " (disk.partition_labels.join(", ")) }
            }
        }
    }
}
