//! Columns that nothing reads, though they look meant to be read.

use super::Inventory;
use super::header::{Column, Header, is_bmc};
use crate::document::text::printable;
use crate::document::{Code, Severity};
use crate::fleet::DiskHints;
use crate::fleet::bmc::BMC_COLUMNS;
use crate::fleet::definition::{Definition, FleetVersion};
use crate::fleet::grouped_findings::RowFindings;
use crate::fleet::sheet::squashed;
use crate::fleet::template_words::{TemplateWords, meant_by};

/// The server reads these in every version.
const OWN_COLUMNS: [&str; 8] = ["name", "pool", "mac", "uuid", "serial", "configs", "install_disk", "ip"];
/// The server reads these from `v1beta1` on.
const SETTINGS: [&str; 2] = ["image", "kernel_arguments"];
const OTHER_NAMES_OF_THE_DISK: [&str; 12] = [
    "installdisk",
    "installationdisk",
    "installdev",
    "installdevice",
    "installdrive",
    "installto",
    "installtarget",
    "bootdisk",
    "osdisk",
    "rootdisk",
    "systemdisk",
    "targetdisk",
];
const OTHER_NAMES_OF_THE_ARGUMENTS: [&str; 7] =
    ["kernelarguments", "kernelargs", "kargs", "kernelparameters", "kernelparams", "bootargs", "cmdline"];

/// A finding's code, its message and its hint.
type Warning = (Code, String, String);

/// What the fleet's templates make of its variables.
pub(in crate::fleet) struct Readers<'a> {
    pub words: &'a TemplateWords,
    pub variables: &'a [&'a str],
}

impl Inventory {
    /// `findings` has one entry for each file.
    pub(in crate::fleet) fn warn_of_unread_columns(
        &self,
        definition: &Definition,
        readers: &Readers<'_>,
        findings: &mut [RowFindings<'_>],
    ) {
        for (sheet, (header, findings)) in self.headers.iter().zip(findings).enumerate() {
            for column in header.columns().filter(|column| !is_read(column, header, definition, readers.words)) {
                let hosts = self.hosts.iter().filter(|host| host.sheet == sheet);
                let cells: Vec<_> = hosts.filter_map(|host| self.cells.get(&host.cells, column.index)).collect();
                let warning = of_setting(column, definition)
                    .or_else(|| of_slip(column, header, readers.variables))
                    .or_else(|| of_disks(column, header, &cells));
                if let Some((code, consequence, hint)) = warning.filter(|_| !cells.is_empty()) {
                    let message =
                        format!("nothing reads the column `{}`{consequence}", printable(header.heading(column.index)));
                    findings.add(header.offset, Severity::Warning, code, message, &hint);
                }
            }
        }
    }
}

fn is_read(column: &Column, header: &Header, definition: &Definition, words: &TemplateWords) -> bool {
    let variable = &*column.variable;
    OWN_COLUMNS.contains(&variable)
        || (SETTINGS.contains(&variable) && definition.version == FleetVersion::V1beta1)
        || (is_bmc(variable) && definition.reads_bmc_columns() && bmc_column_meant_by(variable).is_none())
        || header.names_of(column).any(|name| words.has_in_any_case(name))
}

fn of_disks(column: &Column, header: &Header, cells: &[&str]) -> Option<Warning> {
    let is_a_slip = meant_by(&column.variable, ["installdisk"]).is_some();
    let stands_in = header.column("install_disk").is_none()
        && (cells.iter().any(|cell| names_a_disk(cell))
            || OTHER_NAMES_OF_THE_DISK.contains(&&*squashed(&column.variable)));
    let consequence = ", so its machines get their pool's installDisk, or run from memory if it has none";
    let hint = "if it holds the disks to install on, name it `installDisk`, or map it under `columns:` in fleet.yaml";
    (is_a_slip || stands_in).then(|| (Code::UnreadDiskColumn, consequence.into(), hint.into()))
}

/// A cell with several disks is a list of data disks, since a machine is installed on one.
fn names_a_disk(cell: &str) -> bool {
    let has_stem = |stem: &&str| cell.strip_prefix(*stem).is_some_and(|rest| rest.len() == 1);
    if DiskHints::are_meant(cell) {
        return DiskHints::parse(cell).is_ok();
    }
    let starts_as_one = cell.starts_with("/dev/")
        || ["sd", "vd", "xvd", "mmcblk"].iter().any(has_stem)
        || ["nvme0n", "nvme1n", "wwn-0x"].iter().any(|stem| cell.starts_with(stem));
    starts_as_one && !cell.contains(char::is_whitespace)
}

/// Any other `bmc…` column is a note. So is `bmcPassword`, which vendors' sheets have.
fn bmc_column_meant_by(variable: &str) -> Option<&'static str> {
    let name = squashed(variable);
    let is_known = BMC_COLUMNS.iter().any(|column| squashed(column) == name);
    let is_near = |column: &&str| strsim::damerau_levenshtein(&squashed(column), &name) <= 1;
    let longer_names = BMC_COLUMNS.into_iter().skip(1);
    longer_names.filter(|_| !is_known).find(is_near).or((name == "bmcusername").then_some("bmcUser"))
}

fn of_setting(column: &Column, definition: &Definition) -> Option<Warning> {
    let variable = &*column.variable;
    if let Some(meant) = bmc_column_meant_by(variable).filter(|_| definition.reads_bmc_columns()) {
        return Some((Code::UnreadVariable, String::new(), format!("did you mean `{meant}`?")));
    }
    if definition.version == FleetVersion::V1alpha1 && (SETTINGS.contains(&variable) || is_bmc(variable)) {
        let hint = match variable {
            "image" | "kernel_arguments" => {
                "in v1beta1 it overrides the pool's; `validate --upgrade` lists what else changes"
            }
            _ => "to control the machines' power, add `spec.bmc` to fleet.yaml",
        };
        return Some((Code::UnreadVariable, ", which in v1alpha1 is only a variable".into(), hint.into()));
    }
    meant_by(variable, OTHER_NAMES_OF_THE_ARGUMENTS)?;
    let hint = "name it `kernelArguments`, in a fleet of version v1beta1";
    Some((Code::UnreadVariable, ", so its arguments reach no kernel".into(), hint.into()))
}

fn of_slip(column: &Column, header: &Header, variables: &[&str]) -> Option<Warning> {
    let candidates = variables.iter().copied().chain(["uuid", "serial", "configs", "image"]);
    // A sheet that has both `site` and `size` means both.
    let meant =
        meant_by(&column.variable, candidates.filter(|name| header.column(name).is_none() && *name != "install_disk"))?;
    let consequence = format!(", so its cells do not set `{}`", printable(meant));
    Some((Code::UnreadVariable, consequence, format!("did you mean `{}`?", printable(meant))))
}
