//! The routes of the boot port, which speaks plain HTTP to firmware and never serves a config.

mod assets;
mod machine;
mod pointers;
mod range;
mod scripts;

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Router};
use hyper::Method;

pub use self::pointers::arming_routes;
use super::{assemble, stray};
use crate::netboot::BootUrl;
use crate::refusal::{Reason, Refusal};
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::Step;
use crate::server::net::Peer;

pub fn router(server: Arc<Server>, boot: Arc<Boot>) -> Router {
    let steps = vec![
        (Step::BootScript, scripts::routes()),
        (Step::Pointer, pointers::routes()),
        (Step::Asset, assets::routes()),
    ];
    let router = assemble(server.clone(), steps);
    router.fallback(move |peer, method| no_such_path(server, peer, method)).layer(Extension(boot))
}

async fn no_such_path(server: Arc<Server>, peer: Extension<Peer>, method: Method) -> Refusal {
    match stray(State(server), peer, method).await {
        Refusal { reason: Reason::NotFound, .. } => {
            Reason::NotFound.because("this is the boot port, which begins at /boot.ipxe; configs are on the TLS port")
        }
        other => other,
    }
}

fn boot_url(server: &Server, boot: &Boot) -> Result<BootUrl, Refusal> {
    let detail = "the server has no address to give to machines; set --advertise";
    boot.url(server).ok_or_else(|| Reason::NoSecureAddress.because(detail))
}
