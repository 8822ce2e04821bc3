//! `validate`.

mod github;
mod sarif;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;

use super::console::{self, CommandError, Console, Format, Outcome, counted, read_input};
use crate::Manifests;
use crate::butane::{LocalFiles, NoFiles};
use crate::document::text::printable;
use crate::document::{Acceptance, Code, Diagnostic, Severity, apply_acceptances, json};
use crate::fleet::FLEET_FILE;
use crate::ignition::lint::Os;
use crate::manifest::check_alone;
use crate::source::fleet::{self, SecretSource};
use crate::source::local_files::FilesDir;

/// Check Ignition and Butane configs, manifests, directories of them, and SSH key files
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server validate ./manifests worker.ign
  machine-config-server validate --strict --files-dir ./files host.bu
  machine-config-server validate --allow overridden --output github ./manifests
  machine-config-server validate --strict --accept unknown-account:app.bu app.bu
  machine-config-server validate --secrets-dir ./secrets ./fleet
  kustomize build ./overlay | machine-config-server validate -")]
pub struct Validate {
    /// Files, directories, or `-` for stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Silence the warnings and notes with this code. Errors are never silenced
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    allow: Vec<Code>,
    /// The same for one file or folder, named as findings show it
    #[arg(long, value_name = "CODE:FILE", value_parser = acceptance)]
    accept: Vec<Acceptance>,
    /// The directory that a Butane config's `local` paths start from
    #[arg(long, value_name = "DIR")]
    files_dir: Option<PathBuf>,
    /// Read a fleet's secrets from this directory, as `serve` does, and report each that cannot be used
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// Print the name of each secret that a fleet's templates ask for, in place of the summary
    #[arg(long)]
    list_secrets: bool,
    /// The image that the configs are for [default: flatcar if a config shows it, else coreos]
    #[arg(long, value_enum)]
    os: Option<Image>,
    /// Also list what would change if a v1alpha1 fleet said v1beta1
    #[arg(long)]
    upgrade: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Image {
    /// Fedora CoreOS, or Red Hat's CoreOS
    Coreos,
    /// Flatcar Container Linux
    Flatcar,
}

impl Validate {
    pub fn run(self, console: &Console) -> Outcome {
        let mut secrets = BTreeSet::new();
        let mut diagnostics: Vec<_> = self.paths.iter().flat_map(|path| self.findings(path, &mut secrets)).collect();
        diagnostics.extend(self.version_changes());
        apply_acceptances(&self.accept, &mut diagnostics);
        diagnostics.retain(|diagnostic| diagnostic.is_error() || !self.allow.contains(&diagnostic.code));
        let count = |severity| diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count();
        let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
        let valid = errors == 0 && !(self.strict && warnings > 0);
        let summary = match errors + warnings {
            _ if self.list_secrets && valid => secrets.iter().map(|name| printable(name) + "\n").collect(),
            0 => "ok\n".into(),
            _ => format!("{}, {}\n", counted(errors, "error"), counted(warnings, "warning")),
        };
        console::print(match console.format {
            Format::Text => {
                console::show(&diagnostics);
                summary
            }
            Format::Json if self.list_secrets => {
                json::pretty(&json!({"valid": valid, "diagnostics": diagnostics, "secrets": secrets})) + "\n"
            }
            Format::Json => json::pretty(&json!({"valid": valid, "diagnostics": diagnostics})) + "\n",
            Format::Sarif => json::pretty(&sarif::log(&diagnostics)) + "\n",
            Format::Github => diagnostics.iter().map(github::annotation).collect::<String>() + &summary,
        })?;
        if valid { Ok(()) } else { Err(CommandError::Reported) }
    }

    /// The names of a fleet's secrets are added to `secrets`.
    fn findings(&self, path: &Path, secrets: &mut BTreeSet<String>) -> Vec<Diagnostic> {
        // A Fleet means nothing without the files that it names.
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        if path.ends_with(FLEET_FILE) && fleet::is_fleet(folder) {
            return self.fleet_findings(folder, secrets);
        }
        if fleet::is_fleet(path) {
            return self.fleet_findings(path, secrets);
        }
        if path.is_dir() { self.directory_findings(path) } else { self.file_findings(path, self.files_dir.as_deref()) }
    }

    fn file_findings(&self, path: &Path, files_dir: Option<&Path>) -> Vec<Diagnostic> {
        let files: &mut dyn LocalFiles = match files_dir {
            Some(directory) => &mut FilesDir::new(directory),
            None => &mut NoFiles,
        };
        let cause = match read_input(path) {
            Ok((name, bytes)) => return check_alone(&name, &bytes, self.os(), files),
            Err(CommandError::Message(message)) => message,
            Err(_) => "cannot read it".into(),
        };
        vec![Diagnostic::of_file(Severity::Error, &path.to_string_lossy(), cause).with_code(Code::Unreadable)]
    }

    fn fleet_findings(&self, path: &Path, secrets: &mut BTreeSet<String>) -> Vec<Diagnostic> {
        let mut options = fleet::Options { os: self.os(), ..fleet::Options::WITHOUT_SECRETS };
        if let Some(directory) = &self.secrets_dir {
            options.secrets = SecretSource::Directory(Some(directory));
        }
        match fleet::read(path, &options) {
            Ok((fleet, warnings)) => {
                secrets.extend(fleet.secret_names());
                warnings
            }
            Err(invalid) => invalid.0,
        }
    }

    fn directory_findings(&self, path: &Path) -> Vec<Diagnostic> {
        let manifests = match Manifests::read(path) {
            Ok(manifests) => manifests,
            Err(error) => return error.diagnostics().into(),
        };
        let mut all = manifests.set.check_for(self.os());
        if manifests.pools().next().is_some() {
            return all;
        }
        // With no pool, nobody means to serve the folder, so its Butane and Ignition files are what is to be checked.
        let configs = manifests.set.loose_configs();
        all.retain(|finding| finding.code != Code::LeftOut || !configs.contains(&*finding.file));
        let files_dir = self.files_dir.as_deref().unwrap_or(path);
        all.extend(configs.iter().flat_map(|config| self.file_findings(Path::new(config), Some(files_dir))));
        if configs.is_empty() {
            let message = "this directory defines no pool";
            all.push(Diagnostic::of_file(Severity::Warning, &path.to_string_lossy(), message).with_code(Code::Empty));
        }
        all
    }

    fn version_changes(&self) -> Vec<Diagnostic> {
        let paths = self.paths.iter().filter(|_| self.upgrade);
        let roots = paths.map(|path| match path.parent().filter(|_| path.ends_with(FLEET_FILE)) {
            Some(folder) if folder == "" => Path::new("."),
            Some(folder) => folder,
            None => path,
        });
        roots.flat_map(fleet::changes_in_v1beta1).collect()
    }

    fn os(&self) -> Option<Os> {
        self.os.map(|image| match image {
            Image::Coreos => Os::CoreOs,
            Image::Flatcar => Os::Flatcar,
        })
    }
}

fn acceptance(text: &str) -> Result<Acceptance, String> {
    let parts = text.split_once(':').filter(|(_, path)| !path.is_empty());
    let (code, path) = parts.ok_or("expected CODE:FILE; --allow takes a code alone")?;
    let code = code.parse::<Code>().map_err(|unknown| unknown.to_string())?;
    Ok(Acceptance::new(code, path, Diagnostic::of_file(Severity::Note, path, "")))
}

/// A finding's whole text, for a form that has one message and no excerpt.
fn full_text(diagnostic: &Diagnostic) -> String {
    let mut text = diagnostic.message.clone();
    if !diagnostic.field.is_empty() {
        text += &format!("\nin {}", diagnostic.field);
    }
    if let Some(hint) = &diagnostic.hint {
        text += &format!("\nhint: {hint}");
    }
    text
}

/// A pull request knows files by their path from the repository's root, which is where CI runs commands.
fn relative_path(file: &str) -> String {
    let (path, here) = (Path::new(file), std::env::current_dir().unwrap_or_default());
    let inside = path.strip_prefix(&here).unwrap_or(path);
    let inside: PathBuf = inside.strip_prefix(".").unwrap_or(inside).components().collect();
    if inside.as_os_str().is_empty() { ".".into() } else { inside.to_string_lossy().into() }
}
