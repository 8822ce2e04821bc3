//! The task that keeps the catalog of images true.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Boot, next_look};
use crate::netboot::images::{Keeper, Variant};
use crate::runtime::supervisor::Supervisor;
use crate::server::Server;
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
                next_look(&server).await;
                let (server, boot, keeper) = (server.clone(), boot.clone(), keeper.clone());
                tokio::task::spawn_blocking(move || look(&server, &boot, &keeper)).await?;
            }
        }
    });
}

fn look(server: &Server, boot: &Boot, keeper: &Mutex<Keeper>) {
    let view = server.view();
    let fleet = view.snapshot.as_ref().and_then(|snapshot| snapshot.fleet());
    let variants = fleet.map(|fleet| Variant::all_of(&fleet.definition)).unwrap_or_default();
    let (catalog, faults) = keeper.lock().unwrap_or_else(PoisonError::into_inner).look(variants);
    boot.catalog.send_replace(Arc::new(catalog));
    if faults.is_empty() {
        server.problems.recovered(PART);
    } else {
        server.problems.report(Problem::optional(PART, faults.join("; ")));
    }
}
