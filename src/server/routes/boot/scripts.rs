//! The scripts of iPXE and GRUB. iPXE's paths are Matchbox's, so a DHCP server that is set up for it keeps working.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use hyper::{StatusCode, Uri};

use super::boot_url;
use super::planning::{Planned, plan};
use crate::machines::{BootPlan, Intent};
use crate::netboot::{BootUrl, LiveSystem, NetworkBoot, grub, script};
use crate::refusal::Refusal;
use crate::runtime::net::Peer;
use crate::runtime::response;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::{BootAnswer, Step};
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

/// A loader puts a plan into its own words.
#[derive(Clone, Copy)]
enum Loader {
    Ipxe,
    Grub,
}

impl Loader {
    fn wait(self, url: &BootUrl, reason: &str) -> String {
        match self {
            Self::Ipxe => script::wait(url, reason),
            Self::Grub => grub::wait(reason),
        }
    }

    fn go_to_disk(self, reason: &str) -> String {
        match self {
            Self::Ipxe => script::from_disk(reason),
            Self::Grub => grub::from_disk(reason),
        }
    }

    fn boot(self, url: &BootUrl, system: &LiveSystem, purpose: &str) -> String {
        match self {
            Self::Ipxe => script::from_network(url, system, purpose),
            Self::Grub => grub::from_network(url, system, purpose),
        }
    }
}

pub fn routes() -> Routes {
    let guard = Guard::Address(Step::BootScript);
    Routes::new()
        .route("/boot.ipxe", guard, get(first))
        // Old versions of dnsmasq add `.0` to the name of a boot file.
        .route("/boot.ipxe.0", guard, get(first))
        .route("/ipxe", guard, get(own))
        .route(grub::OWN_SCRIPT, guard, get(own))
}

async fn first(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    Extension(peer): Extension<Peer>,
) -> Result<Response, Refusal> {
    Ok(respond(script::first(&url_for(&peer, &server, &boot)?)))
}

/// A loader shows nothing of a refusal, so each reason is sent as a script that prints it and asks again.
async fn own(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    Extension(peer): Extension<Peer>,
    request: NodeRequest,
    uri: Uri,
) -> Result<Response, Refusal> {
    let url = url_for(&peer, &server, &boot)?;
    let loader = if uri.path() == grub::OWN_SCRIPT { Loader::Grub } else { Loader::Ipxe };
    let planned = plan(&server, &boot, &request, &peer, &uri, Intent::Script).await;
    let script = planned.and_then(|planned| render(planned, loader, &url, &request)).unwrap_or_else(|refusal| {
        note(&request, BootAnswer::Wait, Some(&refusal));
        loader.wait(&url, &refusal.detail)
    });
    Ok(respond(script))
}

/// The error is the reason to wait.
fn render(planned: Planned<'_>, loader: Loader, url: &BootUrl, request: &NodeRequest) -> Result<String, Refusal> {
    let name = planned.identity.name();
    let purpose = match &planned.plan {
        BootPlan::Wait(refusal) => return Err(refusal.clone()),
        BootPlan::Disk(refusal) => {
            note(request, BootAnswer::Disk, Some(refusal));
            return Ok(loader.go_to_disk(&refusal.detail));
        }
        BootPlan::Live => format!("{name} runs from memory"),
        BootPlan::Install { disk } => format!("installing {name}, which erases {disk}"),
        BootPlan::Inspect => format!("inspecting {name}, which writes nothing"),
    };
    let means = planned.means?;
    let is_an_inspection = planned.plan == BootPlan::Inspect;
    let definition = &planned.fleet.definition;
    let arguments = match planned.fleet.kernel_arguments(means.pool, means.host) {
        Err(_) if is_an_inspection => definition.pools[means.pool].arguments_for_any_machine(),
        outcome => outcome?,
    };
    let query = crate::netboot::query(means.named_by, means.architecture);
    note(request, BootAnswer::Network, None);
    let boot = NetworkBoot {
        image: &means.image,
        query: &query,
        arguments: &arguments,
        reports_failure: definition.check_in && !is_an_inspection,
    };
    Ok(loader.boot(url, &LiveSystem::new(url, &boot), &purpose))
}

fn url_for(peer: &Peer, server: &Server, boot: &Boot) -> Result<BootUrl, Refusal> {
    let url = boot_url(server, boot)?;
    Ok(if peer.address.is_ipv6() { boot.over_ipv6(server, &url) } else { url })
}

fn note(request: &NodeRequest, answer: BootAnswer, why: Option<&Refusal>) {
    request.note(|notes| {
        notes.boot = Some(answer);
        notes.remark = why.map(|refusal| refusal.detail.clone());
    });
}

fn respond(script: String) -> Response {
    response::document(StatusCode::OK, "text/plain; charset=utf-8", script)
}
