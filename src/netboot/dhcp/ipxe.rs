//! The iPXE programs that firmware is handed.

use std::path::{Path, PathBuf};

use super::DhcpError;
use crate::fleet::image::Architecture;
use crate::fs::shown;

/// Debian keeps iPXE in the first folder, and Fedora in the second.
const FOLDERS: [&str; 2] = ["/usr/lib/ipxe", "/usr/share/ipxe"];

#[derive(PartialEq)]
pub(super) struct Firmware {
    pub name: &'static str,
    /// BIOS has none.
    pub uefi: Option<Architecture>,
    /// These are its values of DHCP option 93, and of DHCPv6 option 61.
    pub pxe_types: &'static [u16],
    pub http_types: &'static [u16],
    /// The first file that exists is used. Those that use the firmware's own network driver work on the most cards.
    files: &'static [&'static str],
    is_required: bool,
}

pub(super) static FIRMWARES: [Firmware; 3] = [
    Firmware {
        name: "bios",
        uefi: None,
        pxe_types: &[0],
        http_types: &[],
        files: &["undionly.kpxe"],
        is_required: true,
    },
    Firmware {
        name: "uefi-x86_64",
        uefi: Some(Architecture::X86_64),
        pxe_types: &[7, 9],
        http_types: &[16],
        files: &["snponly.efi", "ipxe-snponly-x86_64.efi", "ipxe.efi", "ipxe-x86_64.efi"],
        is_required: true,
    },
    Firmware {
        name: "uefi-aarch64",
        uefi: Some(Architecture::Aarch64),
        pxe_types: &[11],
        http_types: &[19],
        files: &["snponly-arm64.efi", "arm64-efi/snponly.efi", "ipxe-arm64.efi", "arm64-efi/ipxe.efi"],
        is_required: false,
    },
];

#[derive(Clone)]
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

    /// Returns where the program of this name is. No other file of the folder is ever named.
    pub fn path_of(&self, name: &str) -> Option<PathBuf> {
        self.programs.iter().find(|(_, file)| *file == name).map(|(_, file)| self.folder.join(file))
    }

    pub fn serves_aarch64(&self) -> bool {
        self.programs.len() == FIRMWARES.len()
    }
}
