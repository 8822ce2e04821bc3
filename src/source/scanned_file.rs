//! One file of a directory: whether it is a manifest, a manifest that has lost its objects, or none of our business.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::document::text::lenient;
use crate::document::{Code, Diagnostic, Severity};
use crate::fs::{ReadError, Recorder, Stamp};
use crate::manifest::ManifestFile;

/// A file that holds none of these words was not meant for the server, even if it cannot be parsed.
const SIGNS_OF_A_MANIFEST: [&str; 7] =
    ["apiVersion", "MachineConfig", "HostConfig", "ControllerConfig", "Provisioning", "sshKey", "ignition"];
/// A file past the size limit is judged by this many bytes at each end.
const SAMPLE_BYTES: u64 = 256 << 10;

/// A role is what a file last turned out to be. It outlasts the times when the file is broken or empty.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Unknown,
    Manifest,
    Unrelated,
}

pub struct ScannedFile {
    /// This is the stamp of the descriptor that was read. A failed read has none, and so is tried again.
    pub stamp: Option<Stamp>,
    pub role: Role,
    /// This is absent if the file has neither objects nor findings.
    pub contents: Option<Arc<ManifestFile>>,
}

impl ScannedFile {
    pub fn read(path: &Path, earlier: Role, recorder: &mut Recorder) -> Self {
        let name = path.to_string_lossy();
        let (stamp, (role, file)) = match recorder.read_stamped(path) {
            Ok((bytes, stamp)) => (Some(stamp), parse(&name, &bytes, earlier)),
            Err(error) if error.kind() == ErrorKind::FileTooLarge && earlier != Role::Manifest => {
                match recorder.read_with(path, both_ends) {
                    Ok((sample, stamp)) if !has_signs(&sample) => {
                        let message = format!("it is skipped, since {} and shows no sign of a manifest", error.cause);
                        (Some(stamp), (Role::Unrelated, finding(Severity::Warning, Code::Unreadable, &name, message)))
                    }
                    _ => (None, (Role::Unknown, unreadable(&name, &error))),
                }
            }
            Err(error) => (None, (earlier, unreadable(&name, &error))),
        };
        let has_anything = file.recognised || has_findings(&file);
        Self { stamp, role, contents: has_anything.then(|| Arc::new(file)) }
    }

    /// Says whether a change to the file could change what is served.
    pub fn has_bearing(&self) -> bool {
        self.role != Role::Unrelated || self.contents.as_deref().is_some_and(has_errors)
    }
}

fn parse(name: &str, bytes: &[u8], earlier: Role) -> (Role, ManifestFile) {
    let file = ManifestFile::read(name, bytes);
    if file.recognised {
        return (Role::Manifest, file);
    }
    let text = lenient(bytes);
    let mut lines = text.lines().map(str::trim).filter(|line| !matches!(*line, "" | "---" | "...")).peekable();
    let is_blank = lines.peek().is_none();
    match earlier {
        // A status file is empty or cut short for a moment each time that it is written.
        Role::Unrelated if is_blank || (has_errors(&file) && !has_signs(bytes)) => (earlier, ManifestFile::default()),
        Role::Manifest if is_blank => (earlier, ManifestFile::emptied(name)),
        // It may have been a manifest before the server started.
        Role::Unknown if is_blank => {
            (earlier, finding(Severity::Error, Code::Empty, name, "the file is empty; fill it or delete it"))
        }
        _ if has_errors(&file) => (earlier, file),
        // Someone has commented the objects out on purpose.
        _ if lines.all(|line| line.starts_with('#')) => (earlier, file),
        Role::Manifest => {
            let message = "the file no longer holds anything that the server reads; delete it to remove its objects";
            let mut lost = finding(Severity::Error, Code::Empty, name, message);
            lost.diagnostics.extend(file.diagnostics);
            (earlier, lost)
        }
        // Findings are shown afresh only when a file that has a bearing changes.
        _ if !file.diagnostics.is_empty() => (Role::Unknown, file),
        _ => (Role::Unrelated, file),
    }
}

fn has_findings(file: &ManifestFile) -> bool {
    file.has_notes() || !file.diagnostics.is_empty()
}

fn has_errors(file: &ManifestFile) -> bool {
    file.diagnostics.iter().any(Diagnostic::is_error)
}

fn has_signs(bytes: &[u8]) -> bool {
    // Without its zero bytes, UTF-16 reads as ASCII.
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    SIGNS_OF_A_MANIFEST.iter().any(|sign| text.contains(sign))
}

fn both_ends(file: File, length: u64) -> io::Result<Vec<u8>> {
    let mut sample = vec![0; 2 * SAMPLE_BYTES as usize];
    let (head, tail) = sample.split_at_mut(SAMPLE_BYTES as usize);
    file.read_exact_at(head, 0)?;
    file.read_exact_at(tail, length.saturating_sub(SAMPLE_BYTES))?;
    Ok(sample)
}

fn unreadable(name: &str, error: &ReadError) -> ManifestFile {
    finding(Severity::Error, Code::Unreadable, name, format!("cannot read it: {}", error.cause))
}

fn finding(severity: Severity, code: Code, name: &str, message: impl Into<String>) -> ManifestFile {
    ManifestFile::unreadable(Diagnostic::of_file(severity, name, message.into()).with_code(code))
}
