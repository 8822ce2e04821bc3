//! An armed machine's own ISO.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Choice, Failure, Operation, Route, Site};
use crate::document::Text;
use crate::fleet::image::Architecture;
use crate::machines::{Iso, ServerPresence};
use crate::netboot::iso::issue;

/// The machine must be armed. The answer is the same until the arming ends, or something in the ISO would differ.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct MakeIso {
    pub name: String,
    /// `x86_64` or `aarch64`. The default is the image's first.
    pub architecture: Option<String>,
}

/// Each URL holds the ISO's secret.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IsoLinks {
    #[schema(value_type = String)]
    pub name: Text,
    /// This is on the boot port.
    pub url: String,
    /// This is on the TLS port.
    pub secure_url: String,
    /// These are the CAs of the TLS port, as PEM.
    pub authorities: String,
    /// With this, a command beside the image cache needs no download.
    #[serde(skip)]
    pub iso: Option<Iso>,
}

impl Operation for MakeIso {
    type Reply = IsoLinks;
    const ROUTE: Route = Route::change("/api/v1/iso", "Make an armed machine's ISO, and get its URLs");

    fn run(self, site: &mut Site) -> Result<IsoLinks, Failure> {
        let unknown = || Cause::BadRequest.because("the architecture is x86_64 or aarch64");
        let architecture = self.architecture.map(|name| Architecture::named(&name).ok_or_else(unknown)).transpose()?;
        let roster = site.roster()?;
        let machines = site.choose(&roster, &Choice::of_names(vec![self.name]))?;
        let fleet = site.fleet()?;
        let Some(host) = machines.first().and_then(|machine| fleet.inventory.named(&machine.name)) else {
            return Err(Cause::NotInstallable.because("only a machine of the inventory can have an ISO"));
        };
        if site.server() == ServerPresence::Never {
            return Err(Cause::StateUnavailable
                .because(format!("an ISO holds the server's address, and {}", site.never_served())));
        }
        let issued = site.write(&roster, |service| issue(service, &fleet, host, architecture))?;
        let issued = issued.map_err(|why| Cause::Conflict.because(format!("{} can have no ISO: {why}", host.name)))?;
        site.note_changed([&host.name]);
        let [url, secure_url] = issued.urls();
        Ok(IsoLinks {
            name: issued.name,
            url,
            secure_url,
            authorities: issued.offer.authorities,
            iso: Some(issued.iso),
        })
    }
}
