//! A machine's own ISO, and the config that its live system asks for. The TLS port has both, and the boot port the ISO.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::header::{CACHE_CONTROL, CONTENT_RANGE, CONTENT_TYPE};
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::assets::Download;
use super::planning::plan;
use super::{boot_url, pointers};
use crate::document::Text;
use crate::fleet::image::Role;
use crate::fleet::{Fleet, Host};
use crate::ignition::content::sha256_hex;
use crate::machines::{BootPlan, BootStep, Intent, Iso};
use crate::netboot::hook;
use crate::netboot::images::{BootImage, Variant};
use crate::netboot::iso::{CONFIG_PATH, patches};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::{BootAnswer, Step};
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

/// The secret in the path is checked against the machine's arming.
pub fn file_route() -> Routes {
    Routes::new().route("/iso/{secret}/{file}", Guard::Address(Step::Iso), get(file))
}

/// The secret in the header is checked in the same way. A wrong one sends the machine to its disk.
pub fn config_route() -> Routes {
    Routes::new().route(CONFIG_PATH, Guard::Address(Step::Pointer), get(config))
}

/// A download changes no record, however often a BMC repeats it.
async fn file(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    request: NodeRequest,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let unknown = || Reason::NotFound.because("there is no such ISO, or it has ended; `machines iso` gives today's");
    let fleet = request.synced()?.fleet().ok_or_else(unknown)?;
    let place = uri.path().strip_prefix("/iso/").and_then(|place| place.strip_suffix(".iso")?.split_once('/'));
    let (secret, name) = place.ok_or_else(unknown)?;
    let host = fleet.inventory.named(name).ok_or_else(unknown)?;
    let iso = iso_with(&server, &host.name, secret).await?.ok_or_else(unknown)?;
    if let Some(identity) = host.identities.first() {
        request.prove_host(identity.clone());
    }

    let image = image_of(&boot, fleet, host, &iso)?;
    let (asset, areas) = image.with_role(Role::Iso).next().zip(image.embed_areas.as_ref()).ok_or_else(unknown)?;
    let patches =
        patches(&iso, areas).map_err(|why| Reason::InvalidConfig.because(format!("no ISO is made: {why}")))?;
    // The tag is the same on every server, and after a restart.
    let etag = format!("\"{}\"", &sha256_hex(format!("{} {}", iso.image, iso.initrd).as_bytes())[..32]);
    let response = Download { asset: asset.clone(), etag, patches }.answer(&boot, &method, &headers).await?;
    if response.status() == StatusCode::PARTIAL_CONTENT && is_from_the_start(&response) {
        request.note(|notes| notes.remark = Some("in ranges, of which only the first is logged".into()));
    }
    Ok(([(CACHE_CONTROL, "no-store")], response).into_response())
}

/// Ignition stops for good at a 4xx, and asks for ever after a 5xx. So the way to the disk is a config that restarts.
async fn config(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    Extension(peer): Extension<Peer>,
    request: NodeRequest,
    uri: Uri,
) -> Result<Response, Refusal> {
    let url = boot_url(&server, &boot)?;
    let (_, identity) = request.in_fleet()?;
    let why_not = match why_ended(&server, &boot, &request).await? {
        Some(why) => format!("{} boots from its disk: {why}", identity.name()).into(),
        None => {
            let planned = plan(&server, &boot, &request, &peer, &uri, Intent::LiveConfig).await?;
            match &planned.plan {
                BootPlan::Wait(refusal) => return Err(refusal.clone()),
                BootPlan::Disk(refusal) => refusal.detail.clone(),
                _ => return Ok(respond(pointers::live_config(&server, &request, planned, &url)?)),
            }
        }
    };
    if !request.is_a_look {
        server.tracker()?.observe(identity.clone(), BootStep::Disk(why_not.clone()), peer.address);
    }
    request.note(|notes| {
        notes.boot = Some(BootAnswer::Disk);
        notes.remark = Some(why_not.clone());
    });
    Ok(respond(hook::restart(&why_not)))
}

/// There is no reason if the request comes from the machine's present ISO.
async fn why_ended(server: &Server, boot: &Boot, request: &NodeRequest) -> Result<Option<String>, Refusal> {
    let (fleet, identity) = request.in_fleet()?;
    let Some(host) = identity.row.as_ref().and_then(|row| fleet.inventory.named(&row.name)) else {
        return Ok(Some("the inventory has no row for this ISO's machine".into()));
    };
    match iso_with(server, &host.name, request.token.as_deref().unwrap_or_default()).await {
        Ok(Some(iso)) => match image_of(boot, fleet, host, &iso) {
            Err(ended) if ended.reason == Reason::NotFound => Ok(Some(ended.detail.to_string())),
            outcome => outcome.map(|_| None),
        },
        Ok(None) => Ok(Some("this ISO has ended with its arming, or a later one was made".into())),
        Err(unreadable) => Ok(Some(unreadable.detail.to_string())),
    }
}

async fn iso_with(server: &Server, name: &Text, secret: &str) -> Result<Option<Iso>, Refusal> {
    let name = name.clone();
    let iso = server.tracker()?.read(move |service| service.iso_of(&name)).await?;
    Ok(iso.filter(|iso| iso.has_secret(secret)))
}

/// An installer writes the release that it was booted from, so an ISO ends when its machine is to have another.
fn image_of(boot: &Boot, fleet: &Fleet, host: &Host, iso: &Iso) -> Result<Arc<BootImage>, Refusal> {
    let ended = || Reason::NotFound.because("the machine's image has changed since this ISO was made; make it anew");
    let wanted = fleet.definition.image_of(&host.pool, Some(host));
    let (name, image) =
        wanted.filter(|(_, image)| image.iso && image.architectures.contains(&iso.architecture)).ok_or_else(ended)?;
    let variant = Variant::of(name, image, iso.architecture);
    match boot.catalog.borrow().image(&variant) {
        Ok(image) if image.digest == iso.image => Ok(image.clone()),
        Ok(_) => Err(ended()),
        Err(reason) => Err(Reason::ImageUnavailable.because(format!("{variant} is not ready: {reason}"))),
    }
}

fn is_from_the_start(response: &Response) -> bool {
    response.headers().get(CONTENT_RANGE).is_some_and(|range| range.as_bytes().starts_with(b"bytes 0-"))
}

fn respond(config: String) -> Response {
    ([(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")], config).into_response()
}
