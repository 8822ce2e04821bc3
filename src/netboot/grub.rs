//! GRUB scripts. They use only the commands that both Fedora's and Debian's signed GRUB have, and `smbios` if it is there.
//!
//! GRUB expands nothing between single quotes. So text from a client or an inventory enters a script only there.

use super::script::printable_message;
use super::{BootUrl, LiveSystem};
use crate::fleet::image::GRUB_SETTINGS;

pub const OWN_SCRIPT: &str = "/grub.cfg";
/// The first script says this in its query if it can tell neither the UUID nor the serial number.
pub const NO_SMBIOS: &str = "smbios=no";
/// The first script's loop goes on once a machine's own script has ended. This tells it that one came.
const ANSWERED: &str = "set answered=yes";
/// UEFI keeps its connection while GRUB sleeps, and fails for good if a request meets the server's closing of it. So the
/// next request must come well before an idle connection is closed.
const RETRY_SECONDS: u64 = 5;

/// Asks for the machine's own script, again and again until that boots or leaves.
pub fn first(server: &BootUrl, server_over_ipv6: &BootUrl) -> String {
    let odd_letters = (' '..='~').filter(|letter| !letter.is_ascii_alphanumeric() && !"._-".contains(*letter));
    let codes: Vec<_> = odd_letters.map(|letter| quoted(&format!("%{:02X}{letter}", letter as u8))).collect();
    include_str!("first.grub.cfg")
        .replace("@SERVER@", &device(server))
        .replace("@SERVER_OVER_IPV6@", &device(server_over_ipv6))
        .replace("@OWN_SCRIPT@", OWN_SCRIPT)
        .replace("@NO_SMBIOS@", NO_SMBIOS)
        .replace("@RETRY_SECONDS@", &RETRY_SECONDS.to_string())
        .replace("@CODES@", &codes.join(" "))
}

pub fn wait(reason: &str) -> String {
    format!("{ANSWERED}\n{}\n", echo(reason))
}

pub fn from_disk(reason: &str) -> String {
    wait(reason) + include_str!("disk.grub.cfg")
}

/// Nothing after the `if` runs unless the script has come whole.
pub fn from_network(server: &BootUrl, system: &LiveSystem, purpose: &str) -> String {
    let file = |path: &String| quoted(&format!("{}{path}", device(server)));
    let kernel = file(&system.kernel);
    let initrds: Vec<_> = system.initrds.iter().map(file).collect();
    let arguments: Vec<_> = words(&system.arguments).iter().map(|word| argument(word)).collect();
    let load = format!("if linux {kernel} {}; then\n  if initrd {}; then", arguments.join(" "), initrds.join(" "));
    format!("{ANSWERED}\n{}\n{load}\n    boot\n  fi\nfi\n", echo(purpose))
}

fn device(server: &BootUrl) -> String {
    format!("(http,{})", server.authority())
}

/// Splits a command line as the kernel does. GRUB puts quotes back around a word that has a space.
fn words(line: &str) -> Vec<String> {
    let mut is_in_quotes = false;
    let is_a_gap = |letter: char| {
        is_in_quotes ^= letter == '"';
        letter.is_ascii_whitespace() && !is_in_quotes
    };
    line.split(is_a_gap).map(|word| word.replace('"', "")).filter(|word| !word.is_empty()).collect()
}

/// The few of iPXE's settings that GRUB has too are expanded. Any other stays as it is written.
fn argument(word: &str) -> String {
    let expand =
        |word: String, (setting, variable): &(&str, &str)| word.replace(setting, &format!("'\"${{{variable}}}\"'"));
    GRUB_SETTINGS.iter().fold(quoted(word), expand)
}

fn echo(message: &str) -> String {
    format!("echo {}", quoted(&printable_message(message)))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace(char::is_control, " ").replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::net::Limits;

    #[test]
    fn a_waiting_machine_asks_again_well_before_its_connection_is_closed() {
        assert!(2 * RETRY_SECONDS <= Limits::default().header.as_secs());
    }

    #[test]
    fn arguments_are_split_as_the_kernel_does_and_stay_text() {
        let line = r#"quiet  a="b c" $x;halt it's ip=${ip} ${serial} *"#;
        let written: Vec<_> = words(line).iter().map(|word| argument(word)).collect();
        let expected = r#"'quiet' 'a=b c' '$x;halt' 'it'\''s' 'ip='"${net_default_ip}"'' '${serial}' '*'"#;
        assert_eq!(written.join(" "), expected);
    }
}
