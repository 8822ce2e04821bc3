//! What a boot loader loads for a live system, whichever loader it is.

use super::images::BootImage;
use super::{BootUrl, failure};
use crate::document::Text;
use crate::fleet::image::Role;
use crate::ignition::lint::Os;

/// Flatcar gets its pointer by URL, so what reports a failure of its Ignition is an initrd of its own.
pub const FAILURE_INITRD: &str = "/failure.img";
/// The kernel cuts its command line off at 2,048 bytes, so nothing optional is added to one that is longer than this.
const ROOMY_COMMAND_LINE: usize = 1400;

pub struct NetworkBoot<'a> {
    pub image: &'a BootImage,
    /// The machine asks for its pointer by this.
    pub query: &'a str,
    pub arguments: &'a [Text],
    pub reports_failure: bool,
}

/// The files are paths on the boot port.
pub struct LiveSystem {
    pub kernel: String,
    pub initrds: Vec<String>,
    pub arguments: String,
}

impl LiveSystem {
    pub fn new(server: &BootUrl, boot: &NetworkBoot<'_>) -> Self {
        let NetworkBoot { image, query, .. } = boot;
        let paths = |role| image.with_role(role).map(|asset| asset.url_path.clone());
        let mut initrds: Vec<_> = paths(Role::Initrd).collect();
        let mut arguments = Vec::new();
        match image.os {
            Os::CoreOs => {
                initrds.push(format!("/pointer.img?{query}"));
                arguments.push("ignition.firstboot ignition.platform.id=metal".to_owned());
                arguments
                    .extend(paths(Role::Rootfs).map(|path| format!("coreos.live.rootfs_url={}", server.at(&path))));
            }
            Os::Flatcar => {
                let pointer = server.at(&format!("/pointer.ign?{query}"));
                arguments.push(format!("flatcar.first_boot=1 ignition.config.url={pointer}"));
            }
        }
        arguments.extend(boot.arguments.iter().map(ToString::to_string));
        if image.os == Os::Flatcar && boot.reports_failure {
            initrds.push(format!("{FAILURE_INITRD}?{query}"));
            arguments.extend((arguments.concat().len() < ROOMY_COMMAND_LINE).then(failure::flatcar_argument));
        }
        Self { kernel: paths(Role::Kernel).next().unwrap_or_default(), initrds, arguments: arguments.join(" ") }
    }
}
