//! The files that TFTP offers.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{DhcpError, Ipxe, Plan};
use crate::fs::{self, PUBLIC_MODE, about};
use crate::netboot::{grub, loaders};

/// Files that are there already are replaced, and no other is touched.
pub(super) fn fill(root: &Path, plan: &Plan, ipxe: &Ipxe) -> Result<(), DhcpError> {
    for (_, file) in &ipxe.programs {
        put(&root.join(file), &fs::read(&ipxe.folder.join(file))?)?;
    }
    let first_script = grub::first(&plan.server, &plan.server_over_ipv6);
    for signed in &plan.signed {
        for (path, contents) in signed.files() {
            put(&root.join(path), contents)?;
        }
        for path in [signed.script_path().as_str(), loaders::SCRIPT_AT_THE_ROOT] {
            put(&root.join(path), first_script.as_bytes())?;
        }
    }
    Ok(())
}

fn put(path: &Path, contents: &[u8]) -> io::Result<()> {
    create_open_folder(path.parent().unwrap_or(path))?;
    fs::write(path, contents, PUBLIC_MODE)
}

/// A TFTP server runs as another user, who must get in whatever our umask is.
fn create_open_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|path| *path != Path::new("") && !path.exists()).collect();
    fs::create_dir(folder)?;
    for made in missing {
        std::fs::set_permissions(made, Permissions::from_mode(0o755)).map_err(|error| about("write", made, &error))?;
    }
    Ok(())
}
