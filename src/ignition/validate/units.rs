//! systemd units and drop-ins.

use std::collections::HashSet;

use super::Check;
use crate::document::{At, Code, Text};
use crate::ignition::schema::{each, filled};
use crate::ignition::unit_file;
use crate::ignition::v3::{Dropin, Unit};

const UNIT_TYPES: &[&str] = &[
    ".service",
    ".socket",
    ".device",
    ".mount",
    ".automount",
    ".swap",
    ".target",
    ".path",
    ".timer",
    ".snapshot",
    ".slice",
    ".scope",
];

impl Check {
    pub(super) fn units(&mut self, units: &[Unit], at: &At<'_>) {
        self.unique(units, at);
        let mut cannot_be_enabled = HashSet::new();
        for (unit, at) in each(units, at) {
            if self.unit(&unit.name, filled(&unit.contents), &unit.dropins, &at) == Some(false) {
                cannot_be_enabled.insert(&*unit.name);
            }
        }
        for (unit, at) in each(units, at).filter(|(unit, _)| unit.enabled == Some(true)) {
            let template = unit.name.split_once('@').zip(unit.name.rsplit_once('.'));
            let template = template.map(|((prefix, _), (_, kind))| format!("{prefix}@.{kind}"));
            if cannot_be_enabled.contains(&*unit.name)
                || template.is_some_and(|name| cannot_be_enabled.contains(&*name))
            {
                self.warn_not_installable(&at);
            }
        }
    }

    pub(super) fn warn_not_installable(&mut self, at: &At<'_>) {
        let message = "the unit has no [Install] section, so enabling it does nothing";
        self.warn(&at.key("enabled"), message)
            .code(Code::UnitNotInstallable)
            .hint("add `[Install]` and `WantedBy=multi-user.target`");
    }

    /// For a unit with sound contents, tells whether enabling it has an effect.
    pub(super) fn unit(
        &mut self,
        name: &str,
        contents: Option<&Text>,
        dropins: &[Dropin],
        at: &At<'_>,
    ) -> Option<bool> {
        self.suffix(name, UNIT_TYPES, at);
        self.dropins(dropins, at);
        self.unit_syntax(contents?, at)
    }

    pub(super) fn dropins(&mut self, dropins: &[Dropin], at: &At<'_>) {
        self.unique(dropins, &at.key("dropins"));
        for (dropin, at) in each(dropins, &at.key("dropins")) {
            self.suffix(&dropin.name, &[".conf"], &at);
            self.unit_syntax(dropin.contents.as_deref().unwrap_or_default(), &at);
        }
    }

    pub(super) fn suffix(&mut self, name: &str, suffixes: &[&str], at: &At<'_>) {
        if !suffixes.iter().any(|suffix| name.ends_with(suffix)) {
            let hint = match name.rsplit('.').next().unwrap_or_default() {
                "container" | "volume" | "pod" | "kube" | "image" | "build" => {
                    "a quadlet is no unit: list it under `storage.files`, in /etc/containers/systemd".into()
                }
                "network" | "netdev" | "link" => {
                    "list it under `storage.files`: in /etc/systemd/network, or for Podman in /etc/containers/systemd"
                        .into()
                }
                _ => format!("end it in {}", suffixes.join(", ")),
            };
            self.error(&at.key("name"), "the name lacks a valid extension").code(Code::UnitName).hint(hint);
        }
    }

    pub(super) fn unit_syntax(&mut self, contents: &str, at: &At<'_>) -> Option<bool> {
        let report = |error: unit_file::Error| {
            _ = self.error(&at.key("contents"), error.to_string()).code(Code::UnitSyntax).hint("see systemd.syntax(7)")
        };
        unit_file::check(contents).map_err(report).ok()
    }
}
