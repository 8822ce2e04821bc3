//! The files and the unit that make a machine report after its first boot.

use crate::fleet::{CHECK_IN_DIRECTORY, CHECK_IN_UNIT};
use crate::ignition::Spec;
use crate::ignition::v3::{Config, File, Unit};

pub const REPORT_PATH: &str = "/report";

/// A simple service counts as started at once, so the boot does not wait for it and it is no pending job. It is
/// ordered after nothing, because `multi-user.target` would then wait for that too. The `-` keeps it from ever failing,
/// and SELinux lets systemd run a shell where it would not let it run a file in /etc.
const UNIT: &str = "[Unit]
Description=Report the first boot to machine-config-server
ConditionPathExists=/etc/mcs-check-in/credential

[Service]
Type=simple
ExecStart=-/bin/sh /etc/mcs-check-in/check-in.sh

[Install]
WantedBy=multi-user.target
";

/// Returns the layer that is merged last. `origin` and `credential` must be safe between double quotes.
pub fn layer(origin: &str, authorities: &str, credential: &str) -> Config {
    let file = |name: &str, contents: &str, mode| File {
        mode: Some(mode),
        overwrite: Some(true),
        ..File::inline(&format!("{CHECK_IN_DIRECTORY}/{name}"), contents.as_bytes())
    };
    let mut config = Config::empty(Spec::V3_0);
    config.storage.files = vec![
        file("check-in.sh", include_str!("check-in.sh"), 0o644),
        file("ca.crt", authorities, 0o644),
        file("credential", &curl_config(origin, credential), 0o600),
    ];
    let (name, contents) = (CHECK_IN_UNIT.into(), Some(UNIT.into()));
    config.systemd.units = vec![Unit { name, enabled: Some(true), contents, ..Unit::default() }];
    config
}

/// curl reads the credential from a file, so that it shows in no process list.
pub fn curl_config(origin: &str, credential: &str) -> String {
    format!("url = \"{origin}{REPORT_PATH}\"\nheader = \"Authorization: Bearer {credential}\"\n")
}
