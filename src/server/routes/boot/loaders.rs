//! What UEFI HTTP boot fetches before a machine's own script: iPXE, or a shim, its GRUB and their first script.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use hyper::{StatusCode, Uri};

use super::boot_url;
use crate::netboot::grub;
use crate::netboot::loaders::{HTTP_FOLDER, SCRIPT_AT_THE_ROOT};
use crate::refusal::{Reason, Refusal};
use crate::runtime::response;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::Step;
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

pub fn routes() -> Routes {
    Routes::new().route("/efi/{*path}", Guard::Address(Step::Asset), get(file)).route(
        "/grub/grub.cfg",
        Guard::Address(Step::BootScript),
        get(first_script),
    )
}

async fn first_script(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
) -> Result<Response, Refusal> {
    let url = boot_url(&server, &boot)?;
    let script = grub::first(&url, &boot.over_ipv6(&server, &url));
    Ok(response::document(StatusCode::OK, "text/plain; charset=utf-8", script))
}

/// A request's path is only ever compared with those that are offered, so it cannot lead to another file.
async fn file(
    server: State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    request: NodeRequest,
    uri: Uri,
) -> Result<Response, Refusal> {
    // A shim doubles the slash before a file's name.
    let path = uri.path().strip_prefix(HTTP_FOLDER).unwrap_or_default().replace("//", "/");
    let signed = boot.catalog.borrow().loaders();
    if path == SCRIPT_AT_THE_ROOT || signed.iter().any(|loaders| loaders.script_path() == path) {
        return first_script(server, Extension(boot)).await;
    }
    let mut files = signed.iter().flat_map(|loaders| loaders.files());
    let mut program = files.find(|(known, _)| *known == path).map(|(_, contents)| contents.clone());
    if let Some(ipxe) = boot.ipxe().path_of(&path) {
        program = tokio::fs::read(ipxe).await.ok().map(Into::into);
    }
    let absent =
        "neither --ipxe-dir nor an image that is ready has such a program; a shim asks for some that it can do without";
    let program = program.ok_or_else(|| Reason::NotFound.because(absent))?;
    request.note(|notes| notes.remark = Some(format!("{HTTP_FOLDER}{path}").into()));
    Ok(response::document(StatusCode::OK, "application/efi", program))
}
