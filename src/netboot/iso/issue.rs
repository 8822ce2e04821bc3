//! Making a machine's own ISO. It holds no installer, but only a pointer to the server, which decides at the boot.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::EmbedAreas;
use crate::bmc::Media;
use crate::document::{Text, json};
use crate::fleet::image::Architecture;
use crate::fleet::{Fleet, Host};
use crate::ignition::data_url;
use crate::machines::{BootedImage, Iso, IsoOffer, OfferedIso, Service, StoreError};
use crate::netboot::pointer::SPEC;
use crate::netboot::{initrd, query};
use crate::runtime::net::Patch;

pub const CONFIG_PATH: &str = "/iso.ign";
/// The live system then needs the ISO no longer, so it can restart though the ISO has ended, and has been ejected.
const FROM_MEMORY: &str = "coreos.liveiso.fromram";

/// This is an ISO that the server will serve, with the ways to it.
pub struct Issued {
    pub name: Text,
    pub iso: Iso,
    pub offer: IsoOffer,
}

/// Returns the armed machine's ISO, or why it can have none. It is the same one until something in it would differ.
pub fn issue(
    service: &mut Service<'_>,
    fleet: &Fleet,
    host: &Host,
    architecture: Option<Architecture>,
) -> Result<Result<Issued, String>, StoreError> {
    let offer = service.server_note()?.and_then(|note| note.isos);
    let earlier = service.iso_of(&host.name)?;
    Ok(match make(offer, fleet, host, architecture, earlier) {
        Ok(issued) if !service.keep_iso(host, &issued.iso)? => {
            Err("it is not armed, and an ISO lasts only as long as an arming; run `machines install` first".into())
        }
        outcome => outcome,
    })
}

/// As `issue`, for the machine's BMC. The server ejects it once it has ended.
pub fn issue_for_bmc(
    service: &mut Service<'_>,
    fleet: &Fleet,
    host: &Host,
) -> Result<Result<Media, String>, StoreError> {
    let issued = issue(service, fleet, host, None)?;
    if let Ok(issued) = &issued {
        service.note_mounted(&host.name, &issued.iso)?;
    }
    Ok(issued.map(|issued| Media { urls: issued.urls(), secret: issued.iso.secret }))
}

/// Returns what to lay over the image's file for it to be this ISO.
pub fn patches(iso: &Iso, areas: &EmbedAreas) -> Result<Vec<Patch>, String> {
    let initrd = BASE64_STANDARD.decode(&iso.initrd).or(Err("its record is damaged"))?;
    areas.fill(initrd, &iso.arguments)
}

impl Issued {
    /// Returns its URLs by HTTP and by HTTPS. BMCs show a file's name freely, so the secret comes before that.
    pub fn urls(&self) -> [String; 2] {
        let origins = [&self.offer.plain_origin, &self.offer.secure_origin];
        origins.map(|origin| format!("{origin}/iso/{}/{}.iso", self.iso.secret, self.name))
    }
}

fn make(
    offer: Option<Result<IsoOffer, String>>,
    fleet: &Fleet,
    host: &Host,
    architecture: Option<Architecture>,
    earlier: Option<Iso>,
) -> Result<Issued, String> {
    let Some((name, image)) = fleet.definition.image_of(&host.pool, Some(host)) else {
        return Err(format!("pool {} has no `image`", host.pool));
    };
    if !image.iso {
        return Err(format!("image {name} has no `iso` in fleet.yaml"));
    }
    let architecture = architecture.or(image.architectures.first().copied()).unwrap_or(Architecture::X86_64);
    if !image.architectures.contains(&architecture) {
        return Err(format!("image {name} is not for {}", architecture.as_str()));
    }
    let offer = offer.ok_or("no server with --boot-port has served this image's ISO from this state yet")??;
    let origin = BootedImage::digest_of_origin(&image.origin);
    let is_it = |offered: &&OfferedIso| {
        offered.name == *name && offered.architecture == architecture && offered.origin == origin
    };
    let offered = offer.images.iter().find(is_it);
    let offered = offered.ok_or_else(|| format!("image {name} is not ready on the server; see `images list`"))?;

    let arguments = format!("{FROM_MEMORY} {}", fleet.iso_arguments(host)?).trim_end().to_owned();
    if arguments.len() > offered.room_for_arguments {
        let room = offered.room_for_arguments;
        return Err(format!("its kernel arguments take {} bytes, and the ISO has room for {room}", arguments.len()));
    }
    let machine = host.identities.first().ok_or("its row has no MAC, UUID or serial number")?;
    let source = format!("{}{CONFIG_PATH}?{}", offer.secure_origin, query(machine, architecture));
    let with_secret = |secret: String| -> Result<Iso, String> {
        let files = [("config.ign".to_owned(), pointer(&source, &secret, &offer.authorities))];
        let initrd = BASE64_STANDARD.encode(initrd::of_files(&files).map_err(|error| error.to_string())?);
        Ok(Iso { secret, image: offered.digest.clone(), architecture, arguments: arguments.clone(), initrd })
    };
    let iso = match earlier {
        Some(earlier) if with_secret(earlier.secret.clone())? == earlier => earlier,
        _ => with_secret(new_secret()?)?,
    };
    Ok(Issued { name: host.name.clone(), iso, offer })
}

fn pointer(source: &str, secret: &str, authorities: &str) -> String {
    let headers = json!([{"name": "Authorization", "value": format!("Bearer {secret}")}]);
    let authorities = json!([{"source": data_url::encode_text_base64(authorities.as_bytes())}]);
    json::compact(&json!({"ignition": {
        "version": SPEC,
        "config": {"merge": [{"source": source, "httpHeaders": headers}]},
        "security": {"tls": {"certificateAuthorities": authorities}},
    }}))
}

fn new_secret() -> Result<String, String> {
    let mut bytes = [0; 20];
    aws_lc_rs::rand::fill(&mut bytes).or(Err("the system gave no random bytes"))?;
    Ok(hex::encode(bytes))
}
