//! The initrd that hands a CoreOS live system its Ignition config.

use std::io::{self, Cursor};

use cpio::NewcBuilder;

use crate::ignition::content::gzip;

const PRIVATE_FILE: u32 = 0o100_600;

/// It is compressed, since under UEFI the kernel ignores a plain archive that does not begin at a multiple of four.
pub fn with_config(config: &str) -> io::Result<Vec<u8>> {
    let file = (NewcBuilder::new("config.ign").mode(PRIVATE_FILE), Cursor::new(config));
    Ok(gzip(&cpio::write_cpio([file].into_iter(), Vec::new())?))
}
