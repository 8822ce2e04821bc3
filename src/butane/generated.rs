//! Laying what the shorthand generated under what the author wrote, so that the author can adjust it.

use super::fields::Context;
use super::origins::Origins;
use crate::document::{At, Code, Findings, Text};
use crate::ignition::v3::{Config, Disk, Partition};
use crate::ignition::{self, validate};

pub fn lay_under(generated: Config, written: Config, context: &mut Context<'_>) -> Config {
    if generated == Config::empty(context.version.spec) {
        return written;
    }
    // Merging would join a layer's duplicates, which are a fault.
    context.report(duplicates(&generated));
    for duplicate in duplicates(&written).0 {
        context.findings.0.push(Origins::default().relocate(duplicate));
    }
    record_positions(&generated, &written, context);
    ignition::merge(vec![generated, written])
}

fn duplicates(config: &Config) -> Findings {
    let mut findings = validate::spec3(config);
    findings.0.retain(|finding| finding.code == Code::Duplicate);
    findings
}

/// The generated items come first in each list, so the author's move.
fn record_positions(generated: &Config, written: &Config, context: &mut Context<'_>) {
    let (storage, systemd) = (At::Root.key("storage"), At::Root.key("systemd"));
    let mut record = |list: At<'_>, names: &mut dyn Iterator<Item = &Text>| {
        for (index, name) in names.enumerate() {
            let item = list.item(index, Some(name));
            context.origins.moved(&item, &item);
        }
    };
    let own = &written.storage;
    record(systemd.key("units"), &mut written.systemd.units.iter().map(|unit| &unit.name));
    record(storage.key("disks"), &mut own.disks.iter().map(|disk| &disk.device));
    record(storage.key("raid"), &mut own.raid.iter().map(|array| &array.name));
    record(storage.key("luks"), &mut own.luks.iter().map(|volume| &volume.name));
    record(storage.key("filesystems"), &mut own.filesystems.iter().map(|filesystem| &filesystem.device));

    let disks = storage.key("disks");
    for (index, disk) in own.disks.iter().enumerate() {
        if let Some(mirrored) = generated.storage.disks.iter().find(|mirrored| mirrored.device == disk.device) {
            record_partitions(mirrored, disk, &disks.item(index, Some(&disk.device)), context);
        }
    }
}

fn record_partitions(mirrored: &Disk, written: &Disk, at: &At<'_>, context: &mut Context<'_>) {
    let partitions = at.key("partitions");
    let mut appended = mirrored.partitions.len()..;
    for (index, partition) in written.partitions.iter().enumerate() {
        let is_twin = |other: &Partition| partition.number == 0 && other.label == partition.label;
        if let Some(position) = mirrored.partitions.iter().position(is_twin).or_else(|| appended.next()) {
            context.origins.moved(&partitions.item(position, None), &partitions.item(index, None));
        }
    }
}
