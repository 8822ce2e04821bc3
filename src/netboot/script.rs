//! iPXE scripts.
//!
//! iPXE expands `${…}` and then splits a line at `||`, `&&` and `;`. So text from a client or an inventory enters a
//! script only through `echo`, which drops those, or percent-encoded in a URL.

use super::images::BootImage;
use super::{BootUrl, failure};
use crate::document::Text;
use crate::fleet::image::Role;
use crate::ignition::lint::Os;

/// Flatcar gets its pointer by URL, so what reports a failure of its Ignition is an initrd of its own.
pub const FAILURE_INITRD: &str = "/failure.img";
/// The kernel cuts its command line off at 2,048 bytes, so nothing optional is added to one that is longer than this.
const ROOMY_COMMAND_LINE: usize = 1400;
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

pub struct NetworkBoot<'a> {
    pub image: &'a BootImage,
    /// The machine asks for its pointer by this.
    pub query: &'a str,
    pub arguments: &'a [Text],
    pub purpose: &'a str,
    pub reports_failure: bool,
}

pub fn from_network(server: &BootUrl, boot: &NetworkBoot<'_>) -> String {
    let NetworkBoot { image, query, purpose, .. } = boot;
    let urls = |role| image.with_role(role).map(|asset| server.at(&asset.url_path));
    let mut initrds: Vec<_> = urls(Role::Initrd).collect();
    let mut arguments = Vec::new();
    match image.os {
        Os::CoreOs => {
            initrds.push(server.at(&format!("/pointer.img?{query}")));
            arguments.push("ignition.firstboot ignition.platform.id=metal".to_owned());
            arguments.extend(urls(Role::Rootfs).map(|url| format!("coreos.live.rootfs_url={url}")));
        }
        Os::Flatcar => {
            let pointer = server.at(&format!("/pointer.ign?{query}"));
            arguments.push(format!("flatcar.first_boot=1 ignition.config.url={pointer}"));
        }
    }
    arguments.extend(boot.arguments.iter().map(ToString::to_string));
    if image.os == Os::Flatcar && boot.reports_failure {
        initrds.push(server.at(&format!("{FAILURE_INITRD}?{query}")));
        arguments.extend((arguments.concat().len() < ROOMY_COMMAND_LINE).then(failure::flatcar_argument));
    }

    // Under UEFI the kernel loads only the initrds that its command line names.
    let names: String = (0..initrds.len()).map(|number| format!("initrd=initrd{number} ")).collect();
    // Whatever iPXE has loaded before, earlier scripts included, would be passed to the kernel as an initrd.
    let mut script = format!("#!ipxe\n{}\nimgfree\n", echo(purpose));
    for kernel in urls(Role::Kernel) {
        script += &format!("kernel {kernel} {names}{} || goto retry\n", arguments.join(" "));
    }
    for (number, url) in initrds.iter().enumerate() {
        script += &format!("initrd --name initrd{number} {url} || goto retry\n");
    }
    script + "boot || goto retry\n" + &retry(server)
}

fn retry(server: &BootUrl) -> String {
    let first = server.at("/boot.ipxe");
    format!(":retry\nsleep {RETRY_SECONDS}\nchain --replace --autofree {first} || goto retry\n")
}

fn echo(message: &str) -> String {
    let mut line = "echo machine-config-server: ".to_owned();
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
