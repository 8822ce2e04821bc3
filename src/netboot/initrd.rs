//! The initrds that the server makes for one boot.

use std::collections::BTreeSet;
use std::io::{self, Cursor};

use cpio::NewcBuilder;

use crate::ignition::content::gzip;

const PRIVATE_FILE: u32 = 0o100_600;
const FOLDER: u32 = 0o040_755;

/// Each file is a path without its first `/`, and a text.
///
/// It is compressed, since under UEFI the kernel ignores a plain archive that does not begin at a multiple of four.
pub fn of_files(files: &[(String, String)]) -> io::Result<Vec<u8>> {
    let mut entries = Vec::new();
    let mut folders = BTreeSet::new();
    for (path, text) in files {
        // The kernel makes no folder that the archive leaves out.
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]).filter(|folder| folders.insert(*folder)) {
            entries.push((NewcBuilder::new(folder).mode(FOLDER), Cursor::new("")));
        }
        entries.push((NewcBuilder::new(path).mode(PRIVATE_FILE), Cursor::new(&**text)));
    }
    Ok(gzip(&cpio::write_cpio(entries.into_iter(), Vec::new())?))
}
