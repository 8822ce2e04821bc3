//! The task that keeps the catalog of images true.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Boot, next_look};
use crate::machines::{BootedImage, IsoOffer, OfferedIso, ReadyImages};
use crate::netboot::images::{BootImage, Catalog, Keeper, Variant};
use crate::runtime::supervisor::Supervisor;
use crate::server::Server;
use crate::server::fleet_state::UsedAddress;
use crate::telemetry::Problem;

const PART: &str = "images";

/// Images that are there already are served from the first request on.
pub(super) fn keep(supervisor: &mut Supervisor, server: Arc<Server>, boot: Arc<Boot>) {
    // Once the server owns the folder, a pull by root cannot lock it out. A pull reports what goes wrong here.
    _ = boot.options.cache.create_folder();
    let keeper = Arc::new(Mutex::new(Keeper::new(boot.options.cache.clone())));
    look(&server, &boot, &keeper);
    supervisor.keep_running("image keeper", move || {
        let (server, boot, keeper) = (server.clone(), boot.clone(), keeper.clone());
        async move {
            loop {
                tokio::select! {
                    () = next_look(&server) => {}
                    () = boot.has_begun_to_listen.notified() => {}
                }
                let (server, boot, keeper) = (server.clone(), boot.clone(), keeper.clone());
                tokio::task::spawn_blocking(move || look(&server, &boot, &keeper)).await?;
            }
        }
    });
}

fn look(server: &Server, boot: &Boot, keeper: &Mutex<Keeper>) {
    let view = server.view();
    let variants = view.fleet().map(|fleet| Variant::all_of(&fleet.definition)).unwrap_or_default();
    let (catalog, faults) = keeper.lock().look(variants.clone());
    if let Some(state) = &server.fleet {
        let now = Some(Arc::new(ReadyImages {
            isos: iso_offer(server, boot, &catalog, &variants),
            ..ready_images(&catalog, &variants)
        }));
        state.images.send_if_modified(|images| std::mem::replace(images, now.clone()) != now);
    }
    boot.catalog.send_replace(Arc::new(catalog));
    if faults.is_empty() {
        server.problems.recovered(PART);
    } else {
        server.problems.report(Problem::optional(PART, faults.join("; ")));
    }
}

fn ready_images(catalog: &Catalog, variants: &[Variant]) -> ReadyImages {
    let mut images = ReadyImages::default();
    for variant in variants {
        match catalog.image(variant) {
            Ok(image) => images.ready.push(booted_image(variant, image)),
            // The reason counts the bytes of a download, and every change here has the records reviewed.
            Err(_) => {
                _ = images.unready.insert(variant.name.clone(), format!("{variant} is not ready; see `images list`"))
            }
        }
    }
    images
}

/// There is none unless some image has an ISO.
fn iso_offer(
    server: &Server,
    boot: &Boot,
    catalog: &Catalog,
    variants: &[Variant],
) -> Option<Result<IsoOffer, String>> {
    let state = server.fleet.as_ref().filter(|_| variants.iter().any(|variant| variant.iso))?;
    let offered = |variant: &Variant| {
        let image = catalog.image(variant).ok()?;
        Some(OfferedIso {
            name: variant.name.clone(),
            architecture: variant.architecture?,
            digest: image.digest.clone(),
            origin: BootedImage::digest_of_origin(&variant.origin),
            room_for_arguments: image.embed_areas.as_ref()?.room_for_arguments(),
        })
    };
    let offer = || -> Result<IsoOffer, String> {
        let plain_origin =
            boot.url(server).ok_or("the server has no address to put in an ISO; set --advertise")?.at("");
        let used = UsedAddress { authority: plain_origin.strip_prefix("http://").map(String::from), is_secure: false };
        Ok(IsoOffer {
            secure_origin: state.secure_origin(&used).map_err(|refusal| refusal.detail.to_string())?,
            plain_origin,
            authorities: state.authorities().ok_or("the server's CA cannot be read; see /readyz")?.pem.clone(),
            images: variants.iter().filter_map(offered).collect(),
        })
    };
    Some(offer())
}

/// Returns what a record keeps of an image.
pub fn booted_image(variant: &Variant, image: &BootImage) -> BootedImage {
    BootedImage {
        name: variant.name.clone(),
        architecture: variant.architecture.map_or("", |architecture| architecture.as_str()).into(),
        version: image.version.clone(),
        digest: image.digest.clone(),
        origin: BootedImage::digest_of_origin(&variant.origin),
    }
}
