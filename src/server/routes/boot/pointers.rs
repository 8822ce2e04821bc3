//! The live system's Ignition config: the machine's pointer, an installer that carries it, or an inspector.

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
use super::planning::{Means, Planned, plan};
use crate::auth::AuthMode;
use crate::fleet::Fleet;
use crate::ignition::lint::Os;
use crate::machines::credential::{Credential, Purpose, Serial, Signer, VOID_SERIAL};
use crate::machines::{BootPlan, Intent};
use crate::netboot::installer::Installer;
use crate::netboot::{BootUrl, FAILURE_INITRD, Reporter, failure, hook, initrd, pointer};
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::boot::Boot;
use crate::server::event::Step;
use crate::server::fleet_state::Authorities;
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

pub fn routes() -> Routes {
    let paths = ["/pointer.ign", "/pointer.img", FAILURE_INITRD];
    paths.into_iter().fold(Routes::new(), |routes, path| routes.route(path, Guard::Address(Step::Pointer), get(answer)))
}

/// A live boot is all that goes into one machine's answer.
struct LiveBoot<'a> {
    server: &'a Server,
    fleet: &'a Fleet,
    means: Means<'a>,
    serial: Serial,
    is_a_look: bool,
    signer: &'a Signer,
    authorities: Arc<Authorities>,
}

/// An operator who looks gets an installer too, but no record has its serial, so it can neither erase nor report.
async fn answer(
    State(server): State<Arc<Server>>,
    Extension(boot): Extension<Arc<Boot>>,
    Extension(peer): Extension<Peer>,
    request: NodeRequest,
    method: Method,
    uri: Uri,
) -> Result<Response, Refusal> {
    let url = boot_url(&server, &boot)?;
    let has_config = uri.path() != FAILURE_INITRD;
    let intent = if has_config { Intent::LiveConfig } else { Intent::Look };
    let Planned { plan, serial, fleet, means, .. } = plan(&server, &boot, &request, &peer, &uri, intent).await?;
    if let BootPlan::Disk(refusal) | BootPlan::Wait(refusal) = plan {
        return Err(refusal);
    }
    let means = means?;
    let is_initrd = uri.path().ends_with(".img");
    let media_type = if is_initrd { "application/gzip" } else { "application/json" };
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-store")];
    if method == Method::HEAD {
        // Each body has credentials of its own, so its length is not known.
        let unknown = Body::from_stream(futures::stream::empty::<Result<Bytes, Infallible>>());
        return Ok((headers, unknown).into_response());
    }

    let live = LiveBoot::new(&server, &request, fleet, means, serial)?;
    if !is_initrd {
        return Ok((headers, live.config(&plan, &url)?).into_response());
    }
    let mut files = Vec::new();
    if has_config {
        files.push(("config.ign".to_owned(), live.config(&plan, &url)?));
    }
    if let Some(reporter) = live.failure_reporter().filter(|_| plan != BootPlan::Inspect) {
        files.extend(failure::initrd_files(&reporter, live.means.image.os));
    }
    Ok((headers, initrd::of_files(&files).map_err(broken)?).into_response())
}

/// Returns the config of a live system that was booted in some other way than by a script.
pub(super) fn live_config(
    server: &Server,
    request: &NodeRequest,
    planned: Planned<'_>,
    url: &BootUrl,
) -> Result<String, Refusal> {
    LiveBoot::new(server, request, planned.fleet, planned.means?, planned.serial)?.config(&planned.plan, url)
}

impl<'a> LiveBoot<'a> {
    fn new(
        server: &'a Server,
        request: &NodeRequest,
        fleet: &'a Fleet,
        means: Means<'a>,
        serial: Serial,
    ) -> Result<Self, Refusal> {
        let no_authorities = || Reason::NoSecureAddress.because("the server's CA cannot be read; see /readyz");
        let authorities = server.fleet_state()?.authorities().ok_or_else(no_authorities)?;
        let signer = &server.tracker()?.signer;
        Ok(Self { server, fleet, means, serial, is_a_look: request.is_a_look, signer, authorities })
    }

    fn config(&self, plan: &BootPlan, url: &BootUrl) -> Result<String, Refusal> {
        let Self { fleet, means, .. } = self;
        match (plan, means.host) {
            (BootPlan::Inspect, _) => {
                Ok(hook::inspector(&self.reporter(Purpose::Inspect, self.serial), fleet.ssh_keys_layer()))
            }
            (BootPlan::Install { disk }, Some(host)) => {
                let installer = Installer {
                    disk,
                    pointer: &self.pointer()?,
                    reporter: self.reporter(Purpose::Install, self.serial),
                    first_boot: self.failure_reporter().filter(|_| means.image.os == Os::CoreOs),
                    settings: &fleet.definition.pools[means.pool].installer,
                    kernel_arguments: &fleet.kernel_arguments(means.pool, means.host)?,
                    operators_layer: fleet.installer_layer(host)?,
                };
                Ok(installer.config(&means.image, url))
            }
            (BootPlan::Live, _) => self.pointer(),
            _ => Err(broken("the machine is to boot no image")),
        }
    }

    fn pointer(&self) -> Result<String, Refusal> {
        let access = &self.server.access;
        let keys = (access.mode != AuthMode::Off).then(|| access.keys.borrow().clone());
        let Means { named_by, origin, .. } = &self.means;
        pointer::for_machine(named_by, self.serial, origin, &self.authorities.certificates, keys.as_deref())
            .map_err(broken)
    }

    fn failure_reporter(&self) -> Option<Reporter<'_>> {
        let serial = if self.is_a_look { VOID_SERIAL } else { self.serial };
        self.fleet.definition.check_in.then(|| self.reporter(Purpose::Failure, serial))
    }

    fn reporter(&self, purpose: Purpose, serial: Serial) -> Reporter<'_> {
        let credential = Credential { purpose, machine: self.means.named_by.clone(), serial, config: None };
        Reporter {
            origin: &self.means.origin,
            authorities: &self.authorities.pem,
            credential: self.signer.sign(&credential),
        }
    }
}

fn broken(cause: impl std::fmt::Display) -> Refusal {
    Reason::InvalidConfig.because(format!("the pointer cannot be made: {cause}"))
}
