//! The iPXE programs that firmware is handed by TFTP.

use std::path::{Path, PathBuf};

use super::DhcpError;
use crate::fs::shown;

/// Debian keeps iPXE in the first folder, and Fedora in the second.
const FOLDERS: [&str; 2] = ["/usr/lib/ipxe", "/usr/share/ipxe"];

pub(super) struct Firmware {
    pub name: &'static str,
    /// These are its values of DHCP option 93.
    pub client_architectures: &'static [u8],
    /// The first file that exists is used. Those that use the firmware's own network driver work on the most cards.
    files: &'static [&'static str],
    is_required: bool,
}

const FIRMWARES: [Firmware; 3] = [
    Firmware { name: "bios", client_architectures: &[0], files: &["undionly.kpxe"], is_required: true },
    Firmware {
        name: "uefi-x86_64",
        client_architectures: &[7, 9],
        files: &["snponly.efi", "ipxe-snponly-x86_64.efi", "ipxe.efi", "ipxe-x86_64.efi"],
        is_required: true,
    },
    Firmware {
        name: "uefi-aarch64",
        client_architectures: &[11],
        files: &["snponly-arm64.efi", "arm64-efi/snponly.efi", "ipxe-arm64.efi", "arm64-efi/ipxe.efi"],
        is_required: false,
    },
];

pub struct Ipxe {
    pub(super) folder: PathBuf,
    pub(super) programs: Vec<(&'static Firmware, &'static str)>,
}

impl Ipxe {
    /// Without a folder, the distribution's is used. A required file that is missing gets its usual name.
    pub fn find(folder: Option<PathBuf>) -> Self {
        let usual = || FOLDERS.into_iter().find(|folder| Path::new(folder).is_dir()).unwrap_or(FOLDERS[0]).into();
        let folder = folder.unwrap_or_else(usual);
        let mut programs = Vec::new();
        for firmware in &FIRMWARES {
            let found = firmware.files.iter().find(|file| folder.join(file).is_file());
            if let Some(file) = found.or(firmware.files.first().filter(|_| firmware.is_required)) {
                programs.push((firmware, *file));
            }
        }
        Self { folder, programs }
    }

    pub fn check(&self) -> Result<(), DhcpError> {
        match self.programs.iter().find(|(_, file)| !self.folder.join(file).is_file()) {
            Some((_, file)) => Err(DhcpError::NoIpxe { folder: shown(&self.folder), file }),
            None => Ok(()),
        }
    }

    pub fn serves_aarch64(&self) -> bool {
        self.programs.len() == FIRMWARES.len()
    }
}
