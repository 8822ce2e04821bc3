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
use hyper::{Method, Uri};

use super::boot_url;
use super::planning::plan;
use crate::auth::AuthMode;
use crate::machines::check_in::REPORT_PATH;
use crate::machines::credential::{Credential, Purpose};
use crate::machines::{BootPlan, Intent};
use crate::netboot::installer::Installer;
use crate::netboot::{initrd, pointer};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::Step;
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

pub fn routes() -> Routes {
    let guard = Guard::Address(Step::Pointer);
    Routes::new().route("/pointer.ign", guard, get(live_config)).route("/pointer.img", guard, get(live_config))
}

/// An operator who looks gets an installer too, but no record has its serial, so it can neither erase nor report.
async fn live_config(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    Extension(peer): Extension<Peer>,
    request: NodeRequest,
    method: Method,
    uri: Uri,
) -> Result<Response, Refusal> {
    let url = boot_url(&server, &boot)?;
    let planned = plan(&server, &boot, &request, &peer, &uri, Intent::LiveConfig).await?;
    let disk = match planned.plan {
        BootPlan::Disk(refusal) | BootPlan::Wait(refusal) => return Err(refusal),
        BootPlan::Live => None,
        BootPlan::Install { disk } => Some(disk),
    };
    let means = planned.means?;
    let is_initrd = uri.path().ends_with(".img");
    let media_type = if is_initrd { "application/gzip" } else { "application/json" };
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-store")];
    if method == Method::HEAD {
        // Each body has credentials of its own, so its length is not known.
        let unknown = Body::from_stream(futures::stream::empty::<Result<Bytes, Infallible>>());
        return Ok((headers, unknown).into_response());
    }

    let no_authorities = || Reason::NoSecureAddress.because("the server's CA cannot be read; see /readyz");
    let authorities = server.fleet_state()?.authorities().ok_or_else(no_authorities)?;
    let keys = (server.access.mode != AuthMode::Off).then(|| server.access.keys.borrow().clone());
    let pointer = pointer::for_machine(means.named_by, &means.origin, &authorities.certificates, keys.as_deref());
    let mut config = pointer.map_err(broken)?;
    if let Some(disk) = disk {
        let machine = means.named_by.clone();
        let credential = Credential { purpose: Purpose::Install, machine, serial: planned.serial, config: None };
        let installer = Installer {
            disk: &disk,
            pointer: &config,
            authorities: &authorities.pem,
            report_url: &(means.origin + REPORT_PATH),
            credential: &server.tracker()?.signer.sign(&credential),
        };
        config = installer.config(&means.image, &url);
    }
    let body = if is_initrd { initrd::with_config(&config).map_err(broken)? } else { config.into_bytes() };
    Ok((headers, body).into_response())
}

fn broken(cause: impl std::fmt::Display) -> Refusal {
    Reason::InvalidConfig.because(format!("the pointer cannot be made: {cause}"))
}
