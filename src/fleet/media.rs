//! What a machine's own ISO needs of the fleet, and the pools with `boot: media`, whose BMCs mount it.

use super::definition::Definition;
use super::grouped_findings::HostFindings;
use super::kernel_arguments::FilledArguments;
use super::roster::Roster;
use super::{Fleet, Host};
use crate::document::{Diagnostic, Severity, Text};

/// The arguments stand in a GRUB script as they are, since ISOLINUX must have the same text and knows no quoting.
const GRUB_SYNTAX: [char; 10] = ['$', ';', '&', '|', '<', '>', '{', '}', '\'', '\\'];

impl Definition {
    pub fn boots_from_media(&self, host: &Host) -> bool {
        self.pools.get(&host.pool).is_some_and(|pool| pool.boots_from_media)
    }

    pub fn has_media_pool(&self) -> bool {
        self.pools.values().any(|pool| pool.boots_from_media)
    }
}

impl Fleet {
    /// Returns the machine's kernel arguments as one line that is safe in an ISO.
    pub fn iso_arguments(&self, host: &Host) -> Result<String, String> {
        line_of(self.filled_arguments.of(&self.definition, &host.pool, Some(host)))
    }
}

/// Reports each machine of a pool with `boot: media` that could not be installed that way.
pub(super) fn check_media(roster: &Roster, arguments: &FilledArguments, findings: &mut Vec<Diagnostic>) {
    let definition = &roster.definition;
    let mut faults = HostFindings::default();
    for host in roster.inventory.hosts.iter().filter(|host| definition.boots_from_media(host)) {
        if let Err((fault, hint)) = check_host(definition, host, arguments.of(definition, &host.pool, Some(host))) {
            let offset = definition.pools[&host.pool].offset;
            let finding = definition.finding_at(offset, Severity::Error, &format!("with `boot: media`, {fault}"));
            faults.add(&host.name, &finding.with_hint(hint));
        }
    }
    findings.extend(faults.finish());
}

fn check_host(definition: &Definition, host: &Host, arguments: &[Text]) -> Result<(), (String, &'static str)> {
    let Some((name, image)) = definition.image_of(&host.pool, Some(host)) else {
        return Err(("a machine needs an `image`".into(), "give the pool one that has an `iso`"));
    };
    if !image.iso {
        return Err((format!("image {name} needs an ISO"), "add `iso: true` to a stream, or `iso: FILE` to files"));
    }
    if image.architectures.len() > 1 {
        let fault = format!("image {name} must be for one architecture, since the ISO is chosen before the boot");
        return Err((fault, "define an image for each architecture"));
    }
    if host.install_disk.is_none() {
        let hint = "an ISO lasts only as long as an arming, so a machine that runs from memory needs a network boot";
        return Err(("a machine needs an `installDisk`".into(), hint));
    }
    line_of(arguments).map(drop).map_err(|fault| (fault, "take it out of the `kernelArguments`"))
}

fn line_of(arguments: &[Text]) -> Result<String, String> {
    let line = arguments.join(" ");
    if let Some(letter) = line.chars().find(|letter| GRUB_SYNTAX.contains(letter)) {
        return Err(format!("a kernel argument cannot hold `{letter}`, which the ISO's GRUB would take for syntax"));
    }
    if line.matches('"').count() % 2 == 1 {
        return Err("a kernel argument has a quote that is never closed".into());
    }
    Ok(line)
}
