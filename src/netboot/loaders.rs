//! Where firmware finds an image's shim and GRUB. The paths are the same by TFTP and, under `/efi/`, by HTTP.

use bytes::Bytes;

use super::BootUrl;
use super::images::Loaders;
use crate::fleet::image::Architecture;

pub const HTTP_FOLDER: &str = "/efi/";
/// Debian's and Ubuntu's GRUB look here for their first script.
pub const SCRIPT_AT_THE_ROOT: &str = "grub/grub.cfg";
const SIGNED_FOLDER: &str = "signed/";

impl Loaders {
    /// A shim asks for GRUB by a fixed name, in the folder that it came from itself.
    pub fn files(&self) -> [(String, &Bytes); 2] {
        let Self { image, architecture, shim, grub } = self;
        [(shim_path(image, *architecture), shim), (path(image, "grub", *architecture), grub)]
    }

    /// Fedora's and Red Hat's GRUB look beside themselves for their first script.
    pub fn script_path(&self) -> String {
        format!("{SIGNED_FOLDER}{}/grub.cfg", self.image)
    }
}

pub fn shim_path(image: &str, architecture: Architecture) -> String {
    path(image, "shim", architecture)
}

pub fn is_signed(path: &str) -> bool {
    path.starts_with(SIGNED_FOLDER)
}

pub fn url(server: &BootUrl, path: &str) -> String {
    server.at(&format!("{HTTP_FOLDER}{path}"))
}

fn path(image: &str, program: &str, architecture: Architecture) -> String {
    format!("{SIGNED_FOLDER}{image}/{program}{}.efi", architecture.uefi_name())
}
