//! The live system's Ignition config: the machine's pointer, or an installer that carries it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE};
use hyper::{Method, StatusCode, Uri};

use super::boot_url;
use super::machine::{Due, Machine};
use crate::auth::AuthMode;
use crate::fleet::Host;
use crate::machines::Unavailable;
use crate::machines::check_in::REPORT_PATH;
use crate::machines::credential::{Credential, Purpose};
use crate::netboot::installer::Installer;
use crate::netboot::{initrd, pointer};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::Step;
use crate::server::fleet_state::Installation;
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

pub fn routes() -> Routes {
    Routes::new().route("/pointer.ign", Guard::Address(Step::Pointer), get(live_config)).route(
        "/pointer.img",
        Guard::Address(Step::Pointer),
        get(live_config),
    )
}

/// This route is on the TLS port, where the installer will report.
pub fn arming_routes() -> Routes {
    Routes::new().route(REPORT_PATH, Guard::Credential(Step::Arming), get(confirm_arming))
}

async fn live_config(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    Extension(peer): Extension<Peer>,
    request: NodeRequest,
    method: Method,
    uri: Uri,
) -> Result<Response, Refusal> {
    let machine = Machine::of(&server, &request)?;
    let to_install = match machine.due(&server, &request).await {
        Due::RunFromMemory => None,
        Due::Install(_) => machine.host,
        Due::BootFromDisk => {
            return Err(Reason::NotArmed.because("this machine is not armed; `machines install` arms it"));
        }
    };
    let (image, _) = machine.image(&boot, &uri)?;
    let is_initrd = uri.path().ends_with(".img");
    let media_type = if is_initrd { "application/gzip" } else { "application/json" };
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-store")];
    if method == Method::HEAD || (request.is_check && to_install.is_some()) {
        // Making the body would count as an installation, so its length is not known.
        let unknown = Body::from_stream(futures::stream::empty::<Result<Bytes, Infallible>>());
        return Ok((headers, unknown).into_response());
    }

    let no_authorities = || Reason::NoSecureAddress.because("the server's CA cannot be read; see /readyz");
    let (origin, authorities) = (server.secure_origin(&request)?, server.authorities().ok_or_else(no_authorities)?);
    let keys = (server.access.mode != AuthMode::Off).then(|| server.access.keys.borrow().clone());
    let mut config =
        pointer::for_machine(machine.identity, &origin, &authorities.certificates, keys.as_deref()).map_err(broken)?;
    if let Some(host) = to_install {
        let url = boot_url(&server, &boot)?;
        let installation = installation(&server, host, &machine, &request, &peer).await?;
        let installer = Installer {
            disk: &installation.disk,
            pointer: &config,
            authorities: &authorities.pem,
            report_url: &installation.report_url,
            credential: &installation.credential,
        };
        config = installer.config(&image, &url);
    }
    let body = if is_initrd { initrd::with_config(&config).map_err(broken)? } else { config.into_bytes() };
    Ok((headers, body).into_response())
}

/// An operator who looks with curl gets the installer that is under way, since a new one would supersede it.
async fn installation(
    server: &Server,
    host: &Host,
    machine: &Machine<'_>,
    request: &NodeRequest,
    peer: &Peer,
) -> Result<Installation, Refusal> {
    let tracker = server.tracker().ok_or(Unavailable)?;
    if request.is_from_a_shell()
        && let Some(serial) = tracker.armed_installer(host).await?
        && let Some(disk) = host.install_disk.clone()
    {
        let credential =
            Credential { purpose: Purpose::Install, machine: machine.identity.clone(), serial, config: None };
        let report_url = server.secure_origin(request)? + REPORT_PATH;
        return Ok(Installation { disk, report_url, credential: tracker.signer.sign(&credential) });
    }
    server.begin_installation(host, request, peer.address).await
}

/// An installer asks this just before it erases the disk, which can be minutes after it was handed out.
async fn confirm_arming(State(server): State<Arc<Server>>, request: NodeRequest) -> Result<StatusCode, Refusal> {
    let (fleet, tracker) = request.synced()?.fleet().zip(server.tracker()).ok_or(Unavailable)?;
    let credential = request.token.as_deref().and_then(|text| tracker.signer.verify(text));
    let Some(credential) = credential.filter(|credential| credential.purpose == Purpose::Install) else {
        if !tracker.signer.is_stored() {
            return Err(Unavailable.into());
        }
        return Err(Reason::ReportCredentialInvalid.because("only an installer may ask, with its own credential"));
    };
    let host = fleet.inventory.find(std::slice::from_ref(&credential.machine))?;
    request.note(|notes| {
        notes.machine = host.map(|host| host.name.clone());
        notes.pool = host.map(|host| host.pool.clone());
    });
    match host {
        Some(host) if tracker.armed_installer(host).await? == Some(credential.serial) => Ok(StatusCode::NO_CONTENT),
        _ => Err(Reason::ReportSuperseded.because("this installation was cancelled, or a later one has begun")),
    }
}

fn broken(cause: impl std::fmt::Display) -> Refusal {
    Reason::InvalidConfig.because(format!("the pointer cannot be made: {cause}"))
}
