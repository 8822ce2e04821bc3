//! What a machine was to get when its rollout was confirmed. Only the server, which has the secrets, can tell that.

use serde::{Deserialize, Serialize};

use crate::document::Text;
use crate::fleet::Host;
use crate::machines::outdated::{digest_of, is_same_config};
use crate::machines::{BootedImage, Served};
use crate::resource::HostId;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::machines) struct Terms {
    hardware: Text,
    disk: Option<Text>,
    config: Option<Text>,
    /// This stands for what the fleet's files say of the image.
    image: Option<Text>,
    /// This stands for the image's files, and is known once they are all there.
    image_contents: Option<Text>,
    boot_settings: Text,
    #[serde(default)]
    installer: Option<Text>,
}

impl Terms {
    pub fn of(host: &Host, served: &Served) -> Self {
        let fleet = &served.fleet;
        Self {
            hardware: hardware_of(host),
            disk: host.install_disk.clone(),
            config: fleet.assign_host(host).ok().and_then(|assignment| assignment.config_name()),
            image: fleet.definition.image_of(&host.pool, Some(host)).map(|(_, image)| digest_of(image)),
            image_contents: image_contents(host, served),
            boot_settings: digest_of(&fleet.kernel_arguments(&host.pool, Some(host)).ok()),
            installer: fleet
                .definition
                .pools
                .get(&host.pool)
                .map(|pool| digest_of(&pool.installer.summary().to_string())),
        }
    }

    pub fn are_for(&self, host: &Host) -> bool {
        self.hardware == hardware_of(host)
    }

    /// Names the first thing that is not as it was confirmed.
    pub fn difference(&self, today: &Self) -> Option<&'static str> {
        let has_same_config = match (&self.config, &today.config) {
            (Some(confirmed), Some(today)) => is_same_config(confirmed, today),
            _ => false,
        };
        let has_same_contents = match (&self.image_contents, &today.image_contents) {
            (Some(confirmed), Some(today)) => confirmed == today,
            _ => true,
        };
        let parts = [
            ("hardware", self.hardware == today.hardware),
            ("install disk", self.disk == today.disk),
            ("config", has_same_config),
            ("image", self.image == today.image && has_same_contents),
            ("installer", self.installer == today.installer),
            ("way of booting", self.boot_settings == today.boot_settings),
        ];
        parts.into_iter().find(|(_, is_same)| !is_same).map(|(part, _)| part)
    }

    /// Returns whether the image has become ready since these terms were noted.
    pub fn learn_image_contents(&mut self, today: Self) -> bool {
        let is_news = self.image_contents.is_none() && today.image_contents.is_some();
        if is_news {
            self.image_contents = today.image_contents;
        }
        is_news
    }

    /// Whether the machine has an image that the boot port cannot send yet.
    pub fn lack_their_image(&self) -> bool {
        self.image.is_some() && self.image_contents.is_none()
    }
}

fn hardware_of(host: &Host) -> Text {
    let mut identities: Vec<_> = host.identities.iter().map(HostId::folded).map(|id| id.to_string()).collect();
    identities.sort();
    digest_of(&identities)
}

fn image_contents(host: &Host, served: &Served) -> Option<Text> {
    let (name, image) = served.fleet.definition.image_of(&host.pool, Some(host))?;
    let origin = BootedImage::digest_of_origin(&image.origin);
    let ready = served.images.as_ref()?.ready.iter().filter(|ready| ready.name == *name && ready.origin == origin);
    let digests: Vec<_> = ready.map(|ready| &ready.digest).collect();
    (digests.len() == image.architectures.len()).then(|| digest_of(&digests))
}
