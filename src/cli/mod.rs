//! The command line: a file for each command, and all printing.

mod arguments;
mod boot_flags;
mod ca;
mod confirm;
mod console;
mod diff;
mod doctor;
mod drift;
mod explain;
mod greeting;
mod images;
mod init;
mod machines;
mod manual;
mod operator;
mod place;
mod pointer;
mod render;
mod render_tree;
mod rollout;
mod server_flags;
mod serving;
mod sync;
mod token;
mod translate;
mod validate;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::console::{Console, Format, Outcome};

const EXAMPLES: &str = "Examples:
  machine-config-server init ./fleet
  machine-config-server serve ./fleet
  machine-config-server pointer new --url https://mcs.example.com:22623/config/worker --ca certs/ca.crt
  machine-config-server validate ./fleet
  machine-config-server explain ./fleet --host w01

Exit status: 0 on success, 1 for invalid input, a refusal or a failed check, 2 for wrong usage.";

/// Serves Ignition configs to machines at first boot
#[derive(Parser)]
#[command(name = "machine-config-server", version, after_help = EXAMPLES, args_override_self = true, term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of results
    #[arg(long, short, global = true, value_enum, default_value = "text", value_name = "FORM", display_order = 900)]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Serve(Box<serving::Serve>),
    Start(serving::Start),
    Bootstrap(serving::Bootstrap),
    Render(render::Render),
    Validate(validate::Validate),
    Translate(translate::Translate),
    Merge(translate::Merge),
    #[command(subcommand)]
    Pointer(pointer::Command),
    #[command(subcommand)]
    Token(token::Command),
    #[command(subcommand)]
    Ca(ca::Command),
    #[command(subcommand)]
    Machines(machines::Command),
    #[command(subcommand)]
    Rollout(rollout::Command),
    #[command(subcommand)]
    Operator(operator::Command),
    #[command(subcommand)]
    Images(images::Command),
    Explain(explain::Explain),
    Diff(diff::Diff),
    Drift(drift::Drift),
    Doctor(doctor::Doctor),
    Completions(manual::Completions),
    Man(manual::Man),
    Version(manual::Version),
}

/// Runs the command line. The first argument is the program's name, as in [`std::env::args_os`].
///
/// ```
/// let status = machine_config_server::run(["machine-config-server", "validate", "deploy/example"]);
/// assert_eq!(status, std::process::ExitCode::SUCCESS);
/// ```
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    match Cli::try_parse_from(command_first(arguments.into_iter().map(Into::into).collect())) {
        Ok(Cli { command, output }) => console::conclude(command.run(&Console { format: output })),
        Err(error) => {
            _ = error.print();
            ExitCode::from(if error.use_stderr() { 2 } else { 0 })
        }
    }
}

impl Command {
    fn run(self, console: &Console) -> Outcome {
        if !matches!(self, Self::Validate(_)) {
            console.format.refuse_if_for_findings()?;
        }
        match self {
            Self::Init(command) => command.run(console),
            Self::Serve(command) => command.run(console),
            Self::Start(command) => command.run(),
            Self::Bootstrap(command) => command.run(),
            Self::Render(command) => command.run(console),
            Self::Validate(command) => command.run(console),
            Self::Translate(command) => command.run(console),
            Self::Merge(command) => command.run(),
            Self::Pointer(command) => command.run(console),
            Self::Token(command) => command.run(console),
            Self::Machines(command) => command.run(console),
            Self::Rollout(command) => command.run(console),
            Self::Operator(command) => command.run(console),
            Self::Images(command) => command.run(console),
            Self::Explain(command) => command.run(console),
            Self::Diff(command) => command.run(console),
            Self::Drift(command) => command.run(console),
            Self::Doctor(command) => command.run(console),
            Self::Ca(command) => command.run(console),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
            Self::Version(command) => command.run(console),
        }
    }
}

/// Go's flags may stand before the command's name, and clap's may not.
fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    const SERVING: [&str; 4] = ["serve", "start", "bootstrap", "version"];
    let is_flag = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    if !arguments.get(1).is_some_and(is_flag) {
        return arguments;
    }
    let mut cli = Cli::command();
    cli.build();
    let flags = SERVING.iter().filter_map(|name| cli.find_subcommand(name)).flat_map(clap::Command::get_arguments);
    let with_values = flags.filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set());
    let spellings = |flag: &clap::Arg| {
        [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
    };
    let with_values: Vec<OsString> = with_values.flat_map(spellings).flatten().map(Into::into).collect();
    let mut position = 1;
    while let Some(flag) = arguments.get(position).filter(|word| is_flag(word)) {
        position += if with_values.contains(flag) { 2 } else { 1 };
    }
    if arguments.get(position).is_some_and(|word| SERVING.iter().any(|name| word == name)) {
        arguments[1..=position].rotate_right(1);
    }
    arguments
}

/// For commands that make a few calls and end.
fn block_on<T>(work: impl Future<Output = Result<T, console::CommandError>>) -> Result<T, console::CommandError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_flags_value_is_not_taken_for_the_command() {
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        let moved = command_first(words("mcs --cert serve --logtostderr -v 2 --key=k start --v=3"));
        assert_eq!(moved, words("mcs start --cert serve --logtostderr -v 2 --key=k --v=3"));
    }
}
