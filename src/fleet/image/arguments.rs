//! What a kernel argument of the network boot may hold.

/// The kernels of both architectures cut their command line off here.
const MAX_BYTES: usize = 2048;

/// These are the settings of iPXE that GRUB has too, each with its variable there.
pub const GRUB_SETTINGS: [(&str, &str); 5] = [
    ("${mac}", "net_default_mac"),
    ("${netX/mac}", "net_default_mac"),
    ("${ip}", "net_default_ip"),
    ("${netX/ip}", "net_default_ip"),
    ("${uuid}", "uuid"),
];

/// The argument becomes part of one line of an iPXE script, and must leave the installation to the server.
pub fn check_kernel_argument(argument: &str) -> Result<(), &'static str> {
    if argument.contains(char::is_control) {
        return Err("a kernel argument cannot hold a line break or control character");
    }
    for word in argument.split_whitespace() {
        if matches!(word, "||" | "&&" | ";") || word.starts_with('#') || word.ends_with('\\') {
            return Err("iPXE would take this for the end of the kernel's arguments");
        }
        match word.trim_start_matches('"').split('=').next().unwrap_or_default() {
            "coreos.inst.install_dev" => {
                return Err("this would erase the disk at every network boot; set the pool's `installDisk` instead");
            }
            "coreos.inst.ignition_url" | "ignition.config.url" | "flatcar.config.url" => {
                return Err("the server gives each machine its config, so drop this argument");
            }
            _ => {}
        }
    }
    Ok(())
}

/// The error says how the kernel would get the argument otherwise from GRUB than from iPXE.
pub fn check_for_grub(argument: &str) -> Result<(), &'static str> {
    if argument.contains(['\'', '\\']) {
        return Err("GRUB puts a backslash before each `'` and `\\`");
    }
    let is_known = |start: usize| GRUB_SETTINGS.iter().any(|(setting, _)| argument[start..].starts_with(setting));
    if !argument.match_indices("${").all(|(start, _)| is_known(start)) {
        return Err("of iPXE's settings, GRUB expands only ${mac}, ${ip} and ${uuid}");
    }
    Ok(())
}

/// A cell is plain text, so nothing in it is filled in, by a template or by iPXE.
pub fn check_kernel_cell(arguments: &str) -> Result<(), &'static str> {
    if ["{{", "{%", "${"].iter().any(|opening| arguments.contains(opening)) {
        return Err("a cell is no template, so `{{`, `{%` and `${` belong in the pool's arguments");
    }
    check_length(arguments)?;
    check_kernel_argument(arguments)
}

/// A host's values fill an argument in. They add no setting for iPXE to expand, and split no argument in two.
pub fn check_filled_kernel_argument(template: &str, filled: &str) -> Result<(), &'static str> {
    check_length(filled)?;
    check_kernel_argument(filled)?;
    for (start, _) in filled.match_indices("${") {
        let setting = filled[start..].split_inclusive('}').next().unwrap_or_default();
        if !template.contains(setting) {
            return Err("a value holds `${`, which iPXE would expand");
        }
    }
    if most_words(template).is_some_and(|most| filled.split_whitespace().count() > most) {
        return Err("a value holds a space, which would split the argument");
    }
    Ok(())
}

/// There is no limit where a value stands alone or in quotes, or where a loop may repeat an argument.
fn most_words(template: &str) -> Option<usize> {
    let mut pieces = template.split("{{");
    let mut skeleton = pieces.next()?.to_owned();
    for piece in pieces {
        skeleton.push('_');
        skeleton += piece.split_once("}}")?.1;
    }
    let is_open =
        skeleton.contains('"') || skeleton.contains("{%") || skeleton.split_whitespace().any(|word| word == "_");
    (!is_open).then(|| skeleton.split_whitespace().count())
}

fn check_length(arguments: &str) -> Result<(), &'static str> {
    if arguments.len() > MAX_BYTES { Err("the arguments are past the kernel's limit of 2048 bytes") } else { Ok(()) }
}
