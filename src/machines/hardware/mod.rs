//! What a machine says that it is made of, and whether that fits what is to be installed on it.

mod check;
mod report;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::check::Expectation;
pub use self::report::{HardwareReport, MOST_REPORT_BYTES};

/// What a machine last reported of itself. Nothing vouches for it. Each text is one short and printable line.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hardware {
    pub reported_at: String,
    pub vendor: Option<String>,
    pub product: Option<String>,
    pub serial: Option<String>,
    pub uuid: Option<String>,
    /// This is `uefi` or `bios`.
    pub firmware: Option<String>,
    pub firmware_version: Option<String>,
    pub secure_boot: Option<bool>,
    /// This is the TPM's major version. A machine without a TPM has none.
    pub tpm: Option<String>,
    pub cpu_model: Option<String>,
    /// This counts threads, and not sockets.
    pub cpus: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub disks: Vec<ReportedDisk>,
    pub interfaces: Vec<ReportedInterface>,
}

/// A whole disk, as the live system saw it.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportedDisk {
    /// This is the kernel's name for it, which may be another at the next boot.
    pub path: String,
    pub bytes: u64,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub wwn: Option<String>,
    pub transport: Option<String>,
    pub rotational: Option<bool>,
    /// Its medium can be taken out, or it is on USB.
    pub removable: bool,
    pub read_only: bool,
    /// These are its lasting names, under /dev/disk/by-id and /dev/disk/by-path.
    pub links: Vec<String>,
    pub partition_labels: Vec<String>,
}

/// A network port, as the live system saw it.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportedInterface {
    pub name: String,
    /// This is the port's own address, even while it is in a bond.
    pub mac: String,
    pub has_link: bool,
}

impl Hardware {
    /// Returns a label and a line for each thing that is known, but for the disks.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let joined = |parts: &[Option<String>], by| parts.iter().flatten().cloned().collect::<Vec<_>>().join(by);
        let secure_boot = self.secure_boot.map(|is_on| format!("Secure Boot {}", if is_on { "on" } else { "off" }));
        let tpm = self.tpm.as_ref().map(|version| format!("TPM {version}"));
        let port = |port: &ReportedInterface| {
            Some(format!("{} {}{}", port.name, port.mac, if port.has_link { "" } else { " (no link)" }))
        };
        let mut facts = vec![
            ("Model", joined(&[self.vendor.clone(), self.product.clone()], " ")),
            ("Serial", self.serial.clone().unwrap_or_default()),
            ("UUID", self.uuid.clone().unwrap_or_default()),
            ("Firmware", joined(&[self.firmware.clone(), self.firmware_version.clone(), secure_boot, tpm], ", ")),
            ("CPUs", joined(&[self.cpus.map(|count| count.to_string()), self.cpu_model.clone()], " of ")),
            ("Memory", self.memory_bytes.map(size_text).unwrap_or_default()),
            ("Ports", joined(&self.interfaces.iter().map(port).collect::<Vec<_>>(), ", ")),
        ];
        facts.retain(|(_, line)| !line.is_empty());
        facts
    }
}

/// Returns a size such as `480 GB`, in the decimal units that disks are sold in and that hints use.
pub fn size_text(bytes: u64) -> String {
    let (amount, unit) = match bytes as f64 {
        bytes @ 1e12.. => (bytes / 1e12, "TB"),
        bytes @ 1e9.. => (bytes / 1e9, "GB"),
        bytes => (bytes / 1e6, "MB"),
    };
    let decimals = usize::from(amount < 100.0) + usize::from(amount < 10.0);
    format!("{amount:.decimals$} {unit}")
}
