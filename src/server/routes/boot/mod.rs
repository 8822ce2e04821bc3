//! The routes of the boot port, which speaks plain HTTP to firmware and never serves a config.

mod assets;
mod iso;
mod loaders;
mod planning;
mod pointers;
mod range;
mod scripts;

use std::sync::Arc;

use axum::extract::Request;

use super::{Routes, assemble, stray};
use crate::machines::Channel;
use crate::netboot::BootUrl;
use crate::refusal::{Reason, Refusal};
use crate::runtime::routes::PortRouter;
use crate::server::Server;
use crate::server::boot::Boot;

pub fn router(server: Arc<Server>, boot: Arc<Boot>) -> PortRouter {
    let routes = scripts::routes()
        .merge(pointers::routes())
        .merge(assets::routes())
        .merge(iso::file_route())
        .merge(loaders::routes());
    assemble(server.clone(), routes)
        .on_unknown_path(move |request: &Request| no_such_path(&server, request))
        .with_extension(boot)
        .with_extension(Channel::Boot)
}

/// The TLS port has these too. They need the `Boot` as an extension.
pub(super) fn routes_of_isos() -> Routes {
    iso::file_route().merge(iso::config_route())
}

fn no_such_path(server: &Server, request: &Request) -> Refusal {
    match stray(server, request) {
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
