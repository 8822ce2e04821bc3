//! Results on stdout, diagnostics on stderr, and the exit status.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::document::text::printable_words;
use crate::document::{Diagnostic, Severity, json};
use crate::fs;

const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning (`validate` only)
    Sarif,
    /// Annotations for GitHub Actions (`validate` only)
    Github,
}

impl Format {
    /// Refuses the forms that can hold only findings. Every command but `validate` has to call this.
    pub fn refuse_if_for_findings(self) -> Outcome {
        match self {
            Self::Text | Self::Json => Ok(()),
            Self::Sarif | Self::Github => {
                Err(CommandError::Usage("only `validate` has --output sarif and github; use text or json".into()))
            }
        }
    }
}

pub struct Console {
    pub format: Format,
}

pub type Outcome = Result<(), CommandError>;

pub enum CommandError {
    Usage(String),
    Message(String),
    Findings(Vec<Diagnostic>),
    /// These are findings that have become text, as those from a server have.
    ShownFindings(Vec<String>),
    /// The result has said it all.
    Reported,
}

impl Console {
    pub fn wants_json(&self) -> bool {
        self.format == Format::Json
    }

    pub fn report(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Outcome {
        print(if self.wants_json() { json::pretty(value) + "\n" } else { text() })
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(bytes: impl AsRef<[u8]>) -> Outcome {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the result: {error}").into()),
        _ => Ok(()),
    }
}

/// To `--out`, or else to stdout.
pub fn deliver(out: Option<&Path>, bytes: impl AsRef<[u8]>) -> Outcome {
    match out.filter(|path| *path != "-") {
        Some(path) => Ok(fs::write_secret(path, bytes.as_ref())?),
        None => print(bytes),
    }
}

/// The name for findings, and the bytes. `-` is stdin.
pub fn read_input(path: &Path) -> Result<(String, Vec<u8>), CommandError> {
    if path != "-" {
        return Ok((path.to_string_lossy().into(), fs::read(path)?));
    }
    let bytes = fs::read_limited(io::stdin().lock()).map_err(|error| format!("cannot read stdin: {error}"))?;
    Ok(("<stdin>".into(), bytes))
}

pub fn note(message: impl Display) {
    _ = writeln!(io::stderr(), "{message}");
}

pub fn warn(message: impl Display) {
    _ = writeln!(anstream::stderr(), "{WARNING}warning{WARNING:#}: {message}");
}

pub fn show(diagnostics: &[Diagnostic]) {
    show_texts(diagnostics.iter().map(Diagnostic::to_string));
}

fn show_texts(findings: impl Iterator<Item = String>) {
    let coloured = findings.map(|text| {
        let styles = [(Severity::Error, ERROR), (Severity::Warning, WARNING), (Severity::Note, NOTE)];
        let position = |word: &Severity| text.find(&format!(": {word}: ")).unwrap_or(usize::MAX);
        let (word, style) = styles.into_iter().min_by_key(|(word, _)| position(word)).unwrap_or(styles[0]);
        text.replacen(&format!(": {word}: "), &format!(": {style}{word}{style:#}: "), 1) + "\n"
    });
    _ = anstream::stderr().write_all(coloured.collect::<String>().as_bytes());
}

pub fn conclude(outcome: Outcome) -> ExitCode {
    let error = |message: &str| _ = writeln!(anstream::stderr(), "{ERROR}error{ERROR:#}: {message}");
    match &outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(CommandError::Usage(message) | CommandError::Message(message)) => error(message),
        Err(CommandError::Findings(diagnostics)) => show(diagnostics),
        Err(CommandError::ShownFindings(findings)) => show_texts(findings.iter().cloned()),
        Err(CommandError::Reported) => {}
    }
    ExitCode::from(if matches!(outcome, Err(CommandError::Usage(_))) { 2 } else { 1 })
}

/// Columns as wide as their widest cell. The last one is ragged.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let safe = |cell: String| printable_words(&cell);
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).map(|row| row.map(safe)).collect();
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let padded = |(cell, width): (&String, usize)| format!("{cell}{}  ", " ".repeat(width - cell.chars().count()));
    rows.iter().map(|row| row.iter().zip(widths).map(padded).collect::<String>().trim_end().to_owned() + "\n").collect()
}

/// `1 error`, `2 errors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl From<String> for CommandError {
    fn from(message: String) -> Self {
        Self::Message(message)
    }
}

impl From<io::Error> for CommandError {
    fn from(error: io::Error) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<crate::Error> for CommandError {
    fn from(error: crate::Error) -> Self {
        Self::Findings(error.diagnostics().into())
    }
}

impl From<Box<Diagnostic>> for CommandError {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Self::Findings(vec![*diagnostic])
    }
}

impl From<crate::refusal::Refusal> for CommandError {
    fn from(refusal: crate::refusal::Refusal) -> Self {
        Self::Message(refusal.to_string())
    }
}

impl From<crate::k8s::ApiError> for CommandError {
    fn from(failure: crate::k8s::ApiError) -> Self {
        Self::Message(failure.message)
    }
}
