//! `/etc/hostname`.

use super::Faults;
use crate::document::{Code, Text};

const MAX_BYTES: usize = 64;

pub(super) fn check(text: &str, faults: &mut Faults<'_>) {
    // systemd puts a digit of the machine's id in place of each `?`.
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-.?".contains(letter);
    let name = first_name(text);
    // An empty file leaves the name to DHCP.
    if name.is_empty() {
        return;
    }
    let cause = if let Some(letter) = name.chars().find(|letter| !is_allowed(*letter)) {
        format!("a hostname cannot hold {letter:?}, so systemd sets another")
    } else if name.len() > MAX_BYTES {
        format!("the hostname is longer than {MAX_BYTES} characters, so systemd cuts it short")
    } else if name.split('.').any(|label| label.is_empty() || label.starts_with('-') || label.ends_with('-')) {
        "a part of the hostname is empty, or starts or ends with `-`".into()
    } else {
        return;
    };
    faults.add(Code::InvalidHostname, cause, "write one name of letters, digits, `-` and `.`");
}

/// Returns the hostname, unless it is one that any number of machines can be given.
pub(super) fn own_name(text: &str) -> Option<Text> {
    let name = first_name(text).to_ascii_lowercase();
    let is_common = matches!(&*name, "" | "localhost" | "localhost.localdomain") || name.contains('?');
    (!is_common).then(|| name.into())
}

fn first_name(text: &str) -> &str {
    let line = text.lines().map(str::trim_ascii).find(|line| !line.is_empty() && !line.starts_with('#'));
    line.map_or("", |line| line.strip_suffix('.').unwrap_or(line))
}
