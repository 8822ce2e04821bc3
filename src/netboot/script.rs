//! iPXE scripts.
//!
//! iPXE expands `${…}` and then splits a line at `||`, `&&` and `;`. So text from a client or an inventory enters a
//! script only through `echo`, which drops those, or percent-encoded in a URL.

use super::{BootUrl, LiveSystem};

const RETRY_SECONDS: u32 = 10;
const MAX_MESSAGE_CHARS: usize = 600;
const MACHINE: &str = "mac=${mac:hexhyp}&uuid=${uuid}&arch=${buildarch}&serial=${serial:uristring}";

/// Asks for the machine's own script.
pub fn first(server: &BootUrl) -> String {
    let own = server.at(&format!("/ipxe?{MACHINE}"));
    let refused = echo(&format!("no script came from {}; the server's log says why", server.at("")));
    format!("#!ipxe\n:retry\nchain --replace --autofree {own} ||\n{refused}\nsleep {RETRY_SECONDS}\ngoto retry\n")
}

pub fn wait(server: &BootUrl, reason: &str) -> String {
    format!("#!ipxe\n{}\n{}", echo(reason), retry(server))
}

/// UEFI goes on to its next boot device only after a failure, and BIOS does so either way.
pub fn from_disk(reason: &str) -> String {
    format!("#!ipxe\n{}\nexit 1\n", echo(reason))
}

pub fn from_network(server: &BootUrl, system: &LiveSystem, purpose: &str) -> String {
    let LiveSystem { kernel, initrds, arguments } = system;
    // Under UEFI the kernel loads only the initrds that its command line names.
    let names: String = (0..initrds.len()).map(|number| format!("initrd=initrd{number} ")).collect();
    // Whatever iPXE has loaded before, earlier scripts included, would be passed to the kernel as an initrd.
    let mut script = format!("#!ipxe\n{}\nimgfree\n", echo(purpose));
    script += &format!("kernel {} {names}{arguments} || goto retry\n", server.at(kernel));
    for (number, path) in initrds.iter().enumerate() {
        script += &format!("initrd --name initrd{number} {} || goto retry\n", server.at(path));
    }
    script + "boot || goto retry\n" + &retry(server)
}

fn retry(server: &BootUrl) -> String {
    let first = server.at("/boot.ipxe");
    format!(":retry\nsleep {RETRY_SECONDS}\nchain --replace --autofree {first} || goto retry\n")
}

fn echo(message: &str) -> String {
    format!("echo {}", printable_message(message))
}

/// Returns a line that any console can show.
pub(super) fn printable_message(message: &str) -> String {
    let mut line = "machine-config-server: ".to_owned();
    for letter in message.chars().take(MAX_MESSAGE_CHARS) {
        match letter {
            ';' => line.push(','),
            '`' => line.push('\''),
            '…' => line.push_str("..."),
            _ if letter.is_ascii_alphanumeric() || " .,:-_/=()[]'@+".contains(letter) => line.push(letter),
            _ => line.push('?'),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_message_becomes_a_command(message in "([\\n\\r;&|#${}\\\\ a]|\\PC){0,40}") {
            let line = echo(&message);
            prop_assert!(line.is_ascii() && !line.contains(['\n', '\r', ';', '&', '|', '#', '$', '\\']));
        }
    }
}
