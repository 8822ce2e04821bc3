//! The parts that the configs of an installer and of an inspector share.

use super::Reporter;
use super::pointer::SPEC;
use crate::document::json;
use crate::ignition::merge;
use crate::ignition::v3::{Config, File, Unit};

pub(super) const FOLDER: &str = "/etc/mcs-install";
/// SELinux lets systemd run a shell, where it would not let it run a file in /etc.
pub(super) const HOOK: &str = "/bin/sh /etc/mcs-install/hook.sh";
pub(super) const NEEDS_NETWORK: &str = "Wants=network-online.target\nAfter=network-online.target";
pub(super) const ONE_SHOT: &str =
    "Type=oneshot\nRemainAfterExit=yes\nStandardOutput=journal+console\nStandardError=journal+console";
/// Before a machine's disks are listed, none may have appeared for this long.
pub(super) const AWAIT_ALL_DISKS: &str = "quiet_seconds=10\n";

/// Returns the config of a live system that reports its hardware and restarts. `keys` is the layer of `--ssh-key`.
pub fn inspector(reporter: &Reporter<'_>, keys: Option<Config>) -> String {
    let unit = format!(
        "[Unit]\nDescription=Report this machine's hardware\n{NEEDS_NETWORK}\n\n\
         [Service]\n{ONE_SHOT}\nExecStart={HOOK} inspect\n\n\
         [Install]\nWantedBy=multi-user.target\n"
    );
    let mut config = with_hook(reporter, AWAIT_ALL_DISKS);
    config.systemd.units.push(enabled("mcs-inspect.service", unit));
    over(keys, config)
}

/// Returns the config of a live system that shows why it has nothing to do, and restarts.
pub fn restart(reason: &str) -> String {
    // The pause lets a person read it, and slows a machine that boots its ISO every time.
    let unit = format!(
        "[Unit]\nDescription=Go on to the disk\n\n\
         [Service]\n{ONE_SHOT}\nExecStart=cat {FOLDER}/reason\nExecStart=sleep 10\n\
         ExecStart=systemctl --no-block reboot\n\n\
         [Install]\nWantedBy=multi-user.target\n"
    );
    let mut config = Config::empty(SPEC);
    config.storage.files.push(hooks_file("reason", &format!("machine-config-server: {reason}\n")));
    config.systemd.units.push(enabled("mcs-restart.service", unit));
    json::compact(&config)
}

/// `settings` are assignments to the hook's variables.
pub(super) fn with_hook(reporter: &Reporter<'_>, settings: &str) -> Config {
    let own = [("hook.sh", include_str!("install-hook.sh").to_owned()), ("settings", settings.to_owned())];
    let mut config = Config::empty(SPEC);
    config.storage.files = reporter.files().iter().chain(&own).map(|(name, text)| hooks_file(name, text)).collect();
    config
}

/// The server's own layer comes last, so that the operator's cannot take the last check out by a slip.
pub(super) fn over(operators: Option<Config>, own: Config) -> String {
    json::compact(&merge(operators.into_iter().chain([own]).collect()))
}

pub(super) fn hooks_file(name: &str, contents: &str) -> File {
    private_file(&format!("{FOLDER}/{name}"), contents)
}

pub(super) fn private_file(path: &str, contents: &str) -> File {
    File { mode: Some(0o600), ..File::inline(path, contents.as_bytes()) }
}

pub(super) fn enabled(name: &str, contents: String) -> Unit {
    Unit { name: name.into(), enabled: Some(true), contents: Some(contents.into()), ..Unit::default() }
}
