//! The iPXE scripts. Their paths are Matchbox's, so a DHCP server that is set up for it keeps working.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use hyper::{StatusCode, Uri};

use super::boot_url;
use super::machine::{Due, Machine};
use crate::netboot::{BootUrl, script};
use crate::refusal::Refusal;
use crate::runtime::response;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::{BootAnswer, Step};
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

pub fn routes() -> Routes {
    // Old versions of dnsmasq add `.0` to the name of a boot file.
    Routes::new()
        .route("/boot.ipxe", Guard::Address(Step::BootScript), get(first))
        .route("/boot.ipxe.0", Guard::Address(Step::BootScript), get(first))
        .route("/ipxe", Guard::Address(Step::BootScript), get(own))
}

async fn first(State(server): State<Arc<Server>>, Extension(boot): Extension<Arc<Boot>>) -> Result<Response, Refusal> {
    Ok(respond(script::first(&boot_url(&server, &boot)?)))
}

/// iPXE shows nothing of a refusal, so each reason is sent as a script that prints it and asks again.
async fn own(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    request: NodeRequest,
    uri: Uri,
) -> Result<Response, Refusal> {
    let url = boot_url(&server, &boot)?;
    let (answer, script) = decide(&server, &boot, &request, &uri, &url).await.unwrap_or_else(|refusal| {
        request.note(|notes| notes.remark = Some(refusal.detail.clone()));
        (BootAnswer::Wait, script::wait(&url, &refusal.detail))
    });
    request.note(|notes| notes.boot = Some(answer));
    Ok(respond(script))
}

async fn decide(
    server: &Server,
    boot: &Boot,
    request: &NodeRequest,
    uri: &Uri,
    url: &BootUrl,
) -> Result<(BootAnswer, String), Refusal> {
    let machine = Machine::of(server, request)?;
    let name = machine.name();
    let purpose = match machine.due(server, request).await {
        Due::RunFromMemory => format!("{name} runs from memory"),
        Due::Install(disk) => format!("installing {name}, which erases {disk}"),
        Due::BootFromDisk => {
            let reason = format!("{name} is not armed, so it boots from its disk");
            return Ok((BootAnswer::Disk, script::from_disk(&reason)));
        }
    };
    let (image, architecture) = machine.image(boot, uri)?;
    // Without this the machine could not get its config, and it is better told so now.
    server.secure_origin(request)?;
    let query = crate::netboot::query(machine.identity, architecture);
    Ok((BootAnswer::Network, script::from_network(url, &image, &query, &machine.pool.kernel_arguments, &purpose)))
}

fn respond(script: String) -> Response {
    response::document(StatusCode::OK, "text/plain; charset=utf-8", script)
}
