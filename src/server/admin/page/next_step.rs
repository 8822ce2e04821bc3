//! What an operator most likely wants to do with a machine, and the command for it.

use maud::{Markup, html};

use super::excerpt::OneMachine;
use super::parts::{copyable, prose};
use crate::fleet::{Fleet, Host};
use crate::machines::{Machine, State, offered_row};
use crate::resource::is_plain_name;

const PROGRAM: &str = "machine-config-server";

/// A command holds only a row's name or a MAC, which are safe in a shell, and never what a machine has said.
struct Step {
    words: String,
    command: Option<String>,
}

pub fn section(fleet: &Fleet, one: &OneMachine) -> Markup {
    let machine = &one.machine;
    let steps = match fleet.inventory.named(&machine.name).filter(|_| machine.is_listed) {
        Some(host) => of_listed(fleet, host, one),
        None => of_unlisted(machine),
    };
    let has_directory = steps.iter().flat_map(|step| &step.command).any(|command| command.contains(" DIR"));
    html! {
        section #next {
            h2 { "Next step" }
            @if let Some(offer) = offered_row(machine, &fleet.inventory) {
                p { (prose(&offer.instruction())) ":" }
                pre .header aria-label="The header" { (offer.header) }
                (copyable("The row to add", &offer.row))
            }
            @for Step { words, command } in &steps {
                p { (prose(words)) }
                @if let Some(command) = command { (copyable("Command", command)) }
            }
            @if has_directory {
                p .muted .small { (prose("`DIR` is the fleet's directory. `machines` and `rollout` also take the operator API's URL.")) }
            }
        }
    }
}

fn of_unlisted(machine: &Machine) -> Vec<Step> {
    let mut steps = vec![Step::run("Then check the fleet:", format!("{PROGRAM} validate DIR"))];
    if is_plain_name(&machine.record_name) {
        steps.push(Step::of_machines("Or, if it is retired, drop its record:", "forget", &machine.record_name));
    }
    steps
}

fn of_listed(fleet: &Fleet, host: &Host, OneMachine { machine, obstacle, is_in_flight, .. }: &OneMachine) -> Vec<Step> {
    let step = |words: &str, verb: &str| Step::of_machines(words, verb, &host.name);
    let detail = machine.detail.as_deref().unwrap_or_default();
    let provision = || provision(fleet, host);
    match machine.state {
        _ if *is_in_flight => {
            vec![Step::run("A rollout is at work on it. Follow that:", format!("{PROGRAM} rollout wait DIR"))]
        }
        _ if machine.armed && obstacle.is_some() => {
            vec![step("Mend what holds its installation back, or disarm it:", "cancel")]
        }
        State::Booting if machine.armed && detail.contains("install") => vec![step("Follow its installation:", "wait")],
        _ if machine.armed => vec![
            step("Boot it from the network, and follow its installation:", "wait"),
            step("Or keep its disk, by disarming it:", "cancel"),
        ],
        State::Failed if detail.starts_with("failed units") => vec![
            Step::run("On the machine, see why its units failed:", "journalctl --boot --priority=warning".into()),
            step("If you mend it by hand, mark it as ready:", "adopt"),
            provision(),
        ],
        State::Failed => vec![Step::say("Mend the cause that the detail gives."), provision()],
        State::Overdue => vec![
            Step::run(
                "Look at its console. If the system runs, see there why it has not reported:",
                "journalctl --unit=mcs-check-in".into(),
            ),
            provision(),
        ],
        State::Booting if detail.starts_with("sent on to its disk") => {
            vec![step("If its disk has the system that you want, mark it as ready:", "adopt"), provision()]
        }
        State::Expected => {
            vec![provision(), step("Or, if it was installed some other way, protect its disk:", "adopt")]
        }
        State::Ready | State::Configured if machine.outdated => {
            vec![
                Step::say("Ignition runs once, so it gets the changes only when it is provisioned again."),
                provision(),
            ]
        }
        State::Configured if !fleet.definition.check_in => vec![Step::say("There is nothing to do.")],
        State::Booting | State::Installed | State::Configured => vec![step("Follow its boot:", "wait")],
        State::Ready | State::Discovered => vec![Step::say("There is nothing to do.")],
    }
}

/// Returns the step that gives the machine today's config.
fn provision(fleet: &Fleet, host: &Host) -> Step {
    let step = |words: &str, verb: &str| Step::of_machines(words, verb, &host.name);
    let has_bmc = fleet.bmc_of(host).is_some();
    match (fleet.definition.image_of(&host.pool, Some(host)), &host.install_disk) {
        (Some(_), Some(disk)) if has_bmc => {
            step(&format!("Restart it now, to install it on `{disk}`. The command asks first:"), "install --now")
        }
        (Some(_), Some(disk)) => {
            step(&format!("To install it on `{disk}`, arm it. The command asks first:"), "install")
        }
        (Some(_), None) if has_bmc => step("It runs from memory, so restart it:", "power cycle"),
        (Some(_), None) => step("It runs from memory, so boot it from the network, and follow it:", "wait"),
        (None, _) => {
            let identity = host.macs().next().map_or(format!("--hostname {}", host.name), |mac| format!("--mac {mac}"));
            let command =
                format!("{PROGRAM} pointer new --url https://SERVER:22623/config --ca certs/ca.crt {identity}");
            Step::run(
                "Its pool has no image, so install it yourself with this pointer, in which `SERVER` is the server's name:",
                command,
            )
        }
    }
}

impl Step {
    fn say(words: &str) -> Self {
        Self { words: words.into(), command: None }
    }

    fn run(words: &str, command: String) -> Self {
        Self { words: words.into(), command: Some(command) }
    }

    fn of_machines(words: &str, verb: &str, name: &str) -> Self {
        Self::run(words, format!("{PROGRAM} machines {verb} DIR {name}"))
    }
}
