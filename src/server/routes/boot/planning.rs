//! From a request on the boot port to the plan for its machine. The routes only render that plan.

use std::sync::Arc;

use hyper::Uri;

use crate::document::text::printable;
use crate::fleet::image::{Architecture, Role};
use crate::fleet::{Fleet, Host};
use crate::machines::credential::Serial;
use crate::machines::{BootPlan, BootRequest, BootedImage, Intent, MachineIdentity};
use crate::netboot::grub;
use crate::netboot::images::{BootImage, Variant};
use crate::netboot::iso;
use crate::refusal::{Reason, Refusal};
use crate::resource::HostId;
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::boot::{Boot, booted_image};
use crate::server::routes::request::NodeRequest;

pub struct Planned<'a> {
    pub plan: BootPlan,
    /// An installer's credential has this.
    pub serial: Serial,
    pub fleet: &'a Fleet,
    pub identity: &'a MachineIdentity,
    /// It is there whenever the plan is to boot an image.
    pub means: Result<Means<'a>, Refusal>,
}

/// The means are all that it takes to boot the machine from the network.
pub struct Means<'a> {
    pub pool: &'a str,
    pub host: Option<&'a Host>,
    /// Its pointer and its token name it by this.
    pub named_by: &'a HostId,
    pub image: Arc<BootImage>,
    pub architecture: Architecture,
    /// This is the TLS port, as the machine reaches it.
    pub origin: String,
    booted: BootedImage,
}

pub async fn plan<'a>(
    server: &Server,
    boot: &Boot,
    request: &'a NodeRequest,
    peer: &Peer,
    uri: &Uri,
    intent: Intent,
) -> Result<Planned<'a>, Refusal> {
    let (fleet, identity) = request.in_fleet()?;
    // Firmware may have nonsense for a UUID or a serial number, so that matters only if nothing else names the machine.
    if let Some(malformed) = request.malformed_host.clone().filter(|_| identity.named.is_empty()) {
        return Err(malformed);
    }
    request.note(|notes| notes.unknown_host = identity.row.is_none());
    let means_in = |pool, host| means(server, boot, request, uri, pool, host);
    let own = fleet.assign(None, &identity.named).and_then(|assigned| means_in(assigned.pool, assigned.host));
    // Any pool's image will do for an inspection.
    let spare = own.is_err().then(|| fleet.pools.keys().find_map(|pool| means_in(pool, None).ok())).flatten();
    let asked = BootRequest {
        identity: identity.clone(),
        image: own.as_ref().map(|means| means.booted.clone()).map_err(Refusal::clone),
        can_be_inspected: own.is_ok() || spare.is_some(),
        needs_a_row: server.access.require_host,
        tells_only_its_port: uri.query().is_some_and(|query| query.split('&').any(|pair| pair == grub::NO_SMBIOS)),
    };
    let intent = if request.is_a_look { Intent::Look } else { intent };
    let (plan, serial) = server.tracker()?.plan(fleet, asked, intent, peer.address).await;
    let means = spare.filter(|_| plan == BootPlan::Inspect).map_or(own, Ok);
    Ok(Planned { plan, serial, fleet, identity, means })
}

fn means<'a>(
    server: &Server,
    boot: &Boot,
    request: &'a NodeRequest,
    uri: &Uri,
    pool: &'a str,
    host: Option<&'a Host>,
) -> Result<Means<'a>, Refusal> {
    let unavailable = |detail: String| Reason::ImageUnavailable.because(detail);
    let (fleet, identity) = request.in_fleet()?;
    let named_by = identity.primary().ok_or_else(|| Reason::MalformedHost.because("the machine's name is not text"))?;
    let Some((name, image)) = fleet.definition.image_of(pool, host) else {
        return Err(unavailable(format!("pool {pool} has no `image`; give it one in fleet.yaml")));
    };
    let architecture = architecture(uri, &image.architectures).map_err(|asked| {
        unavailable(format!("image {name} is not for {asked}; see its `architectures` in fleet.yaml"))
    })?;
    let variant = Variant::of(name, image, architecture);
    let image = match boot.catalog.borrow().image(&variant) {
        Ok(image) => image.clone(),
        Err(reason) => return Err(unavailable(format!("{variant} is not ready: {reason}"))),
    };
    if image.with_role(Role::Kernel).next().is_none() && uri.path() != iso::CONFIG_PATH {
        return Err(unavailable(format!(
            "image {name} has only an ISO; a network boot needs its `kernel` and `initrd`"
        )));
    }
    // Without this the machine could not get its config, and it is better told so before it boots.
    let origin = server.fleet_state()?.secure_origin(&request.used_address)?;
    let booted = booted_image(&variant, &image);
    Ok(Means { pool, host, named_by, image, architecture, origin, booted })
}

/// Returns the architecture in the query, or else the image's first. The error names one that the image lacks.
fn architecture(uri: &Uri, offered: &[Architecture]) -> Result<Architecture, String> {
    let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let asked = query.find(|(key, value)| key == "arch" && !value.is_empty()).map(|(_, value)| value);
    let wanted = match asked.as_deref() {
        None => offered.first().copied(),
        // iPXE for BIOS is a 32-bit program, whatever the processor.
        Some("i386") => Some(Architecture::X86_64),
        Some(other) => Architecture::named(other),
    };
    match wanted {
        Some(wanted) if offered.contains(&wanted) => Ok(wanted),
        Some(wanted) => Err(wanted.as_str().into()),
        None => Err(printable(&asked.unwrap_or_default())),
    }
}
