//! `completions`, `man` and `version`.

#[cfg(test)]
mod reference;

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use serde_json::json;

use super::Cli;
use super::console::{self, Console, Outcome};
use super::server_flags::LogFlags;
use crate::fs;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Example:\n  source <(machine-config-server completions bash)")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Print the man page
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server man --dest-dir /usr/local/share/man/man1")]
pub struct Man {
    /// Write a page for every command into this directory instead
    #[arg(long, value_name = "DIR")]
    dest_dir: Option<PathBuf>,
}

/// Print the version
#[derive(Args)]
pub struct Version {
    #[command(flatten)]
    _log: LogFlags,
}

impl Completions {
    pub fn run(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
        console::print(script)
    }
}

impl Man {
    pub fn run(self) -> Outcome {
        if let Some(folder) = &self.dest_dir {
            fs::create_dir(folder)?;
            return Ok(
                clap_mangen::generate_to(Cli::command(), folder).map_err(|error| fs::about("write", folder, &error))?
            );
        }
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page)?;
        console::print(page)
    }
}

impl Version {
    pub fn run(self, console: &Console) -> Outcome {
        const VERSION: &str = env!("CARGO_PKG_VERSION");
        console.report(&json!({"version": VERSION}), || format!("MachineConfigServer {VERSION}\n"))
    }
}
