//! `ca`: the next CA of a certificate directory.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::console::{self, CommandError, Console, Outcome};
use crate::fs::shown;
use crate::pki::authority::{CertificateDir, DirectoryError, Role, Rotation, Stage, Status};

/// Replace the CA of a certificate directory, without a failed boot
#[derive(Subcommand)]
#[command(after_help = "A rotation, with the server running:
  machine-config-server ca next
  machine-config-server pointer update *.ign --ca certs/ca.crt --in-place
  machine-config-server ca switch
  machine-config-server ca retire
  machine-config-server pointer update *.ign --retire-ca certs/ca-retired.crt --in-place")]
pub enum Command {
    /// Show the CAs, the serving certificate and the step that comes next
    Status(Directory),
    /// Make the next CA and add it to ca.crt, so that pointers can trust both
    Next(Directory),
    /// Reissue the serving certificate from the next CA. Every pointer must trust that CA by now
    Switch(Directory),
    /// Undo a switch: reissue the serving certificate from the previous CA
    Rollback(Directory),
    /// After a switch, take the previous CA out of ca.crt and delete its key
    Retire(Directory),
    /// Instead of a switch, take the next CA out of ca.crt and delete its key
    Discard(Directory),
}

#[derive(Args)]
pub struct Directory {
    /// The directory in which `serve` keeps its CA and certificate
    #[arg(long, value_name = "DIR", default_value = "certs")]
    cert_dir: PathBuf,
}

type Step = fn(&Rotation) -> Result<(), DirectoryError>;

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        let (directory, step): (_, Option<Step>) = match self {
            Self::Status(directory) => (directory, None),
            Self::Next(directory) => (directory, Some(Rotation::make_next)),
            Self::Switch(directory) => (directory, Some(Rotation::switch)),
            Self::Rollback(directory) => (directory, Some(Rotation::roll_back)),
            Self::Retire(directory) => (directory, Some(Rotation::retire_previous)),
            Self::Discard(directory) => (directory, Some(Rotation::discard_next)),
        };
        let (rotation, files) = (Rotation::open(&directory.cert_dir)?, CertificateDir::at(&directory.cert_dir));
        let before = rotation.status()?;
        let Some(step) = step else { return console.report(&before, || describe(&before, &files)) };
        step(&rotation)?;
        let status = rotation.status()?;
        if status == before {
            console::note("nothing to change");
        }
        let mut report = json!(status);
        report["changed"] = (status != before).into();
        console.report(&report, || describe(&status, &files))
    }
}

fn describe(status: &Status, files: &CertificateDir) -> String {
    let rows = status.authorities.iter().map(|authority| {
        let role = match authority.role {
            Role::Current => "current",
            Role::Next => "next",
            Role::Previous => "previous",
            Role::Other => "other",
        };
        let ca = &authority.certificate;
        [role.into(), ca.subject.clone(), ca.not_after.strftime("%F").to_string(), ca.fingerprint[..16].into()]
    });
    let serving = match &status.certificate {
        Some(leaf) => format!("comes from {}, and is valid for {}", leaf.issuer, leaf.names.join(", ")),
        None => "is missing or damaged, so `serve` makes it when it starts".into(),
    };
    let table = console::table(["CA", "SUBJECT", "EXPIRES", "SHA-256"], rows);
    format!("{table}\n{} {serving}.\n{}\n", shown(&files.chain), advice(status.stage, files))
}

fn advice(stage: Stage, files: &CertificateDir) -> String {
    let update = |flag: &str, file| format!("  machine-config-server pointer update FILE... {flag} {file} --in-place");
    match stage {
        Stage::Steady if files.retired.exists() => format!(
            "No rotation is under way. Pointers that still hold a retired CA can drop it:\n{}",
            update("--retire-ca", shown(&files.retired))
        ),
        Stage::Steady => "No rotation is under way. `ca next` begins one.".into(),
        Stage::Prepared => format!(
            "Make every pointer trust both CAs and hand the pointers out, then run `ca switch`:\n{}",
            update("--ca", shown(&files.ca))
        ),
        Stage::Switching => "The switch was interrupted. Run `ca switch` again.".into(),
        Stage::Switched => "A running server takes the new certificate within seconds. If `pointer check` then \
                            passes, run `ca retire`; if not, `ca rollback`."
            .into(),
        Stage::RollingBack => "The rollback was interrupted. Run `ca rollback` again.".into(),
    }
}

impl From<DirectoryError> for CommandError {
    fn from(error: DirectoryError) -> Self {
        Self::Message(error.to_string())
    }
}
