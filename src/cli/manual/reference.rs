//! docs/commands.md, made from the command line's own help. `MCS_UPDATE_DOCS=1 cargo test --lib` rewrites it.

use clap::{Arg, Command, CommandFactory};

use crate::cli::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const INTRODUCTION: &str = "# Commands

This page is made from each command's `--help`.

Results go to stdout and diagnostics to stderr, in colour only on a terminal. `-` reads stdin. `--output json` gives JSON
wherever the result is not JSON already. The exit status is 0 on success, 1 for invalid input, a refusal or a failed
check, and 2 for wrong usage. A duration is written `90s`, `15m`, `24h` or `30d`.
";
const SERVING: [&str; 3] = ["serve", "start", "bootstrap"];
const SERVING_TITLE: &str = "Flags of the serving commands";

fn page() -> String {
    let cli = Cli::command();
    let own_flags = |name: &str| cli.find_subcommand(name).into_iter().flat_map(shown_arguments);
    let in_all = |flag: &&Arg| SERVING.iter().all(|name| own_flags(name).any(|own| own.get_id() == flag.get_id()));
    let shared: Vec<_> = own_flags("serve").filter(in_all).collect();

    let (mut index, mut sections) = ("\n| Command | Job |\n|---|---|\n".to_owned(), String::new());
    for (name, command) in cli.get_subcommands().flat_map(leaves) {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        index += &format!("| [`{name}`](#{}) | {} |\n", name.replace(' ', "-"), cell(&about));
        sections += &format!("\n## {name}\n\n{about}.\n");
        let is_serving = SERVING.contains(&&*name);
        let is_own = |flag: &&Arg| !is_serving || shared.iter().all(|other| other.get_id() != flag.get_id());
        sections += &table(shown_arguments(command).filter(is_own));
        if is_serving {
            sections += "\nIt also takes the [flags of the serving commands](#flags-of-the-serving-commands).\n";
        }
    }
    let note = "`serve`, `start` and `bootstrap` take these, before or after the command's name. klog's other flags are\naccepted and ignored.";
    format!("{INTRODUCTION}{index}{sections}\n## {SERVING_TITLE}\n\n{note}\n{}", table(shared.into_iter()))
}

fn leaves(command: &Command) -> Vec<(String, &Command)> {
    if !command.has_subcommands() {
        return vec![(command.get_name().into(), command)];
    }
    command.get_subcommands().map(|inner| (format!("{} {}", command.get_name(), inner.get_name()), inner)).collect()
}

fn shown_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set())
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Default | Meaning |\n|---|---|---|\n{rows}") }
}

fn row(argument: &Arg) -> String {
    let takes_value = argument.get_action().takes_values() && !argument.is_require_equals_set();
    let choices: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let value = match argument.get_value_names() {
        _ if !choices.is_empty() => choices.join("|"),
        Some([name, ..]) => name.to_string(),
        _ => argument.get_id().as_str().to_uppercase(),
    };
    let name = match argument.get_long() {
        Some(long) if takes_value => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None => value,
    };
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let (meaning, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let default = match argument.get_default_values().first() {
        Some(value) if takes_value => format!("`{}`", value.to_string_lossy()),
        _ if argument.is_required_set() => "Required".into(),
        _ => described.trim_end_matches(']').into(),
    };
    format!("| `{}` | {} | {} |\n", name.replace('|', "\\|"), cell(&default), cell(meaning))
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('<', "&lt;")
}

#[test]
fn the_reference_page_is_current() {
    if std::env::var_os("MCS_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page(), "run `MCS_UPDATE_DOCS=1 cargo test --lib`");
}
