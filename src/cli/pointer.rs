//! `pointer new`, `update`, `check` and `extract`.

mod update;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::arguments::{
    HostFlags, TranslateFlags, plain_name, read_certificates, read_pointer_with_warnings, served_spec,
};
use super::console::{self, CommandError, Console, Outcome, read_input};
use crate::auth::token::{Keys, key_lines};
use crate::document::text::lenient;
use crate::document::yaml;
use crate::ignition::Spec;
use crate::pointer::check;
use crate::pointer::edit::{self, Edit, Pointer, Token, check_server_url};

/// Make, edit and check the small config that a node boots with
#[derive(Subcommand)]
pub enum Command {
    New(New),
    Update(update::Update),
    Check(Check),
    Extract(Extract),
    Sync(super::sync::Sync),
}

/// Print a fresh pointer config
#[derive(Args)]
#[command(after_help = "Example:
  machine-config-server pointer new --url https://mcs.example.com:22623/config/worker --ca certs/ca.crt --compress")]
pub struct New {
    /// The pool's URL, ending in /config/<pool>, or in /config to let a fleet's inventory choose the pool
    #[arg(long)]
    url: String,
    /// The Ignition spec, which the boot image must be able to read
    #[arg(long, default_value = "3.2", value_parser = served_spec)]
    spec: Spec,
    /// Write this file, atomically and with mode 0600, instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    parts: Parts,
}

#[derive(Args)]
struct Parts {
    /// Trust the certificates in this file; repeatable
    #[arg(long, value_name = "FILE")]
    ca: Vec<PathBuf>,
    /// Have the node download its config gzipped. It needs spec 3.1
    #[arg(long)]
    compress: bool,
    /// A token from `token new`. Other users can see it in the process list; --token-file avoids that
    #[arg(long, conflicts_with = "token_file")]
    token: Option<String>,
    /// Read the token from this file, or `-` for stdin
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    host: HostFlags,
}

/// Fetch as the pointer's node would, and list the customisations that the pool overrides
#[derive(Args)]
#[command(
    after_help = "Example:\n  kubectl get secret worker-user-data -o yaml | machine-config-server pointer check -"
)]
pub struct Check {
    /// A pointer, its base64, a Secret manifest, or `-` for stdin
    file: PathBuf,
    /// The newest spec that the node's Ignition reads [default: the pointer's]
    #[arg(long, value_parser = served_spec)]
    spec: Option<Spec>,
    #[command(flatten)]
    translation: TranslateFlags,
}

/// Print a pointer's customisations as a MachineConfig
#[derive(Args)]
#[command(
    after_help = "Example:\n  machine-config-server pointer extract worker.ign --role worker > 99-worker-pointer.yaml"
)]
pub struct Extract {
    /// A pointer, its base64, a Secret manifest, or `-` for stdin
    file: PathBuf,
    /// The value of the MachineConfig's role label
    #[arg(long, value_parser = plain_name)]
    role: String,
    /// The MachineConfig's name [default: 99-<role>-pointer]
    #[arg(long, value_parser = plain_name)]
    name: Option<String>,
    /// The server's CAs, which are left out [default: the only CA, or those named as the server's]
    #[arg(long, value_name = "FILE")]
    ca: Vec<PathBuf>,
    #[command(flatten)]
    translation: TranslateFlags,
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::New(command) => command.run(),
            Self::Update(command) => command.run(console),
            Self::Check(command) => command.run(console),
            Self::Extract(command) => command.run(console),
            Self::Sync(command) => command.run(console),
        }
    }
}

impl Parts {
    /// The URL and the token are checked here, since clap would quote them in its error.
    fn edit(&self, url: Option<String>) -> Result<Edit, CommandError> {
        let checked = url.as_deref().map(check_server_url).transpose();
        checked.map_err(|cause| CommandError::Usage(format!("--url is unusable: {cause}")))?;
        let from_file = self.token_file.as_deref().map(read_input).transpose()?.map(|(_, bytes)| lenient(&bytes));
        if from_file.as_deref().is_some_and(holds_generated_keys) {
            return Err(CommandError::Usage("--token-file holds signing keys; give it what `token new` prints".into()));
        }
        let token = from_file.or(self.token.clone()).map(|token| token.trim().to_owned());
        if token.as_ref().is_some_and(|token| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(CommandError::Usage("the token must be one word, as `token new` prints it".into()));
        }
        let (trust, token) = (read_certificates(&self.ca)?, token.map(Token::Set));
        Ok(Edit { url, trust, token, compress: self.compress, hosts: self.host.named(), ..Edit::default() })
    }
}

impl New {
    fn run(self) -> Outcome {
        if self.parts.ca.is_empty() && self.url.starts_with("https") {
            console::warn("without --ca, the node trusts only its system's CAs");
        }
        let edit = self.parts.edit(Some(self.url))?;
        let edited =
            Pointer::empty(self.spec).and_then(|empty| empty.edit(&edit)).map_err(|error| error.to_string())?;
        warn_of(&edited.warnings);
        console::deliver(self.out.as_deref(), format!("{}\n", edited.pointer.text()))
    }
}

impl Check {
    fn run(self, console: &Console) -> Outcome {
        let pointer = match self.read_as_a_node() {
            Ok(pointer) => pointer,
            Err(error) => {
                if let CommandError::Findings(faults) = &error
                    && let Some(fault) = faults.iter().find(|fault| fault.is_error())
                {
                    console.report(&check::Rehearsal::unreadable(fault), String::new)?;
                }
                return Err(error);
            }
        };
        let (announced, options) = (self.spec.unwrap_or(pointer.spec()), self.translation.options());
        let report = super::block_on(async { Ok(check::check(&pointer, announced, &options).await) })?;
        if !console.wants_json() {
            warn_of(&report.warnings);
            for field in &report.overridden {
                console::warn(format!("the served config overrides {field}"));
            }
        }
        let url = report.url.as_deref().unwrap_or("the pointer");
        console.report(&report, || match (report.ok, report.spec, report.bytes) {
            (true, Some(spec), Some(bytes)) => format!("ok: {url} gave {bytes} bytes in spec {spec}\n"),
            _ => String::new(),
        })?;
        match (&report.reason, &report.detail) {
            (Some(reason), Some(detail)) => {
                if reason == "SpecTooOld" && self.spec.is_none() {
                    let spec = pointer.spec();
                    console::note(format!(
                        "This assumes an Ignition that reads only the pointer's spec, {spec}. For a newer one, pass --spec."
                    ));
                }
                Err(format!("{url}: {reason}: {detail}").into())
            }
            _ => Ok(()),
        }
    }

    fn read_as_a_node(&self) -> Result<Pointer, CommandError> {
        let file = read_pointer_with_warnings(&self.file)?;
        file.inner.strict_json()?;
        Ok(file.pointer)
    }
}

impl Extract {
    fn run(self, console: &Console) -> Outcome {
        let (file, ours) = (read_pointer_with_warnings(&self.file)?, read_certificates(&self.ca)?);
        let name = self.name.unwrap_or_else(|| format!("99-{}-pointer", self.role));
        let extracted = edit::extract(&file.pointer, (&name, &self.role), &ours, &self.translation.options());
        let (object, warnings) = extracted.map_err(|error| CommandError::Findings(error.diagnostics(&file.inner)))?;
        warn_of(&warnings);
        console.report(&object, || yaml::write(&object))
    }
}

/// Many opaque tokens would parse as keys too, so only the form that `token keygen` writes counts: 32 bytes in base64.
fn holds_generated_keys(text: &str) -> bool {
    Keys::parse(text.as_bytes()).is_ok() && key_lines(text).any(|(_, line)| line.len() == 44 && line.ends_with('='))
}

fn warn_of(warnings: &[String]) {
    for warning in warnings {
        console::warn(warning);
    }
}
