//! SSH keys and password hashes that would lock their owner out. No message quotes one.

use crate::document::{At, Code, Findings, Text};
use crate::ignition::{each, v3};

/// Why a line is not one whole SSH public key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyFault {
    #[error("is a private key")]
    Private,
    #[error("is not an OpenSSH public key such as `ssh-ed25519 AAAA…`")]
    NotAKey,
    #[error("is an SSH key that is cut short or damaged")]
    Damaged,
    #[error("holds two SSH keys, so the second is only a comment")]
    TwoKeys,
    #[error("holds two SSH keys with only a carriage return (CR) between them, so the second is only a comment")]
    CarriageReturn,
}

impl KeyFault {
    pub fn code(self) -> Code {
        if self == Self::Private { Code::PrivateKey } else { Code::SshKey }
    }

    pub fn hint(self) -> &'static str {
        match self {
            Self::Private => "give the public one (.pub), and replace the pair if anyone else has seen this",
            Self::NotAKey | Self::Damaged => "paste the whole line of the .pub file",
            Self::TwoKeys => "give each key a line, or a list item, of its own",
            Self::CarriageReturn => "save the keys with LF or CRLF line endings",
        }
    }
}

/// Checks one line of an `authorized_keys` file: any options, a key, and any comment.
pub fn check_ssh_key(line: &str) -> Result<(), KeyFault> {
    if line.contains("PRIVATE KEY") || line.starts_with("PuTTY-User-Key") || line.starts_with("b3BlbnNzaC1rZXktdjE") {
        return Err(KeyFault::Private);
    }
    let line = line.trim_matches([' ', '\t', '\r']);
    let from_type = if is_key_type(line) { line } else { after_options(line) };
    let mut words = from_type.split([' ', '\t', '\r']).filter(|word| !word.is_empty());
    let (Some(kind), Some(data)) = (words.next().filter(|word| is_key_type(word)), words.next()) else {
        return Err(KeyFault::NotAKey);
    };
    // The base64 of every key opens with the length of its type's name.
    if words.any(|word| word.starts_with("AAAA") && word.len() >= 68) {
        return Err(if line.contains('\r') { KeyFault::CarriageReturn } else { KeyFault::TwoKeys });
    }
    match ssh_key::PublicKey::from_openssh(&format!("{kind} {data}")) {
        Ok(_) => Ok(()),
        Err(_) if data.starts_with("AAAA") => Err(KeyFault::Damaged),
        Err(_) => Err(KeyFault::NotAKey),
    }
}

fn is_key_type(word: &str) -> bool {
    ["ssh-", "ecdsa-", "sk-"].iter().any(|prefix| word.starts_with(prefix))
}

/// The options end at the first space outside double quotes.
fn after_options(line: &str) -> &str {
    let (mut quoted, mut escaped) = (false, false);
    for (offset, letter) in line.char_indices() {
        match letter {
            '"' if !escaped => quoted = !quoted,
            ' ' | '\t' if !quoted => return &line[offset..],
            _ => {}
        }
        escaped = letter == '\\';
    }
    ""
}

pub(super) fn check(passwd: &v3::Passwd, findings: &mut Findings) {
    let at = At::Root.key("passwd");
    for (user, at) in each(&passwd.users, &at.key("users")) {
        for (index, entry) in user.ssh_authorized_keys.iter().enumerate() {
            if let Err(fault) = check_entry(entry) {
                findings
                    .warn(&at.key("sshAuthorizedKeys").item(index, None), format!("this {fault}"))
                    .code(fault.code())
                    .hint(fault.hint());
            }
        }
        password(user.password_hash.as_ref(), &at, findings);
    }
    for (group, at) in each(&passwd.groups, &at.key("groups")) {
        password(group.password_hash.as_ref(), &at, findings);
    }
}

/// Ignition writes an entry out as it is, so one may hold several lines.
fn check_entry(entry: &str) -> Result<(), KeyFault> {
    if entry.trim().is_empty() {
        return Err(KeyFault::NotAKey);
    }
    entry
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
        .try_for_each(check_ssh_key)
}

fn password(hash: Option<&Text>, at: &At<'_>, findings: &mut Findings) {
    if hash.is_some_and(|hash| !is_hash(hash)) {
        findings
            .warn(&at.key("passwordHash"), "this is plain text or a part of a hash, so no password will match it")
            .code(Code::PlainPassword)
            .hint("make one with `mkpasswd --method=yescrypt` or `openssl passwd -6`");
    }
}

/// Accepts what crypt(5) describes, and the markers of a locked account.
fn is_hash(text: &str) -> bool {
    let text = text.trim_start_matches(['!', '*']);
    if matches!(text, "" | "x" | "LK*" | "LOCK*" | "locked") {
        return true;
    }
    let is_digest = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./".contains(&byte));
    match text.strip_prefix('$').and_then(|rest| rest.rsplit_once('$')) {
        Some((setting, digest)) => setting.contains('$') && digest.len() >= 22 && is_digest(digest),
        // The last character of a DES hash carries only four bits.
        None => text.len() == 13 && is_digest(text) && text.ends_with(|last| ".26AEIMQUYcgkosw".contains(last)),
    }
}
