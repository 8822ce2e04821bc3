//! `machines iso`.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use http_body_util::BodyExt;
use serde_json::json;

use crate::cli::block_on;
use crate::cli::console::{Console, Outcome};
use crate::cli::place::{Place, Session};
use crate::document::text::printable_words;
use crate::fleet::image::Role;
use crate::fs::{SECRET_MODE, Staged, about, shown};
use crate::machines;
use crate::netboot::images::{Cache, Variant};
use crate::netboot::iso::patches;
use crate::operator::{IsoLinks, MakeIso, Site};
use crate::pki::certificate::read_bundle;
use crate::runtime::net::FileBody;

const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Save an armed machine's own ISO, or print its URLs
#[derive(Args)]
#[command(after_help = "The ISO asks the server before it erases anything, and ends with the machine's arming.")]
pub struct Iso {
    #[command(flatten)]
    place: Place,
    /// The machine
    name: String,
    /// Save the ISO here. Without this, its URLs are printed
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The machine's architecture [default: the image's first]
    #[arg(long, value_parser = ["x86_64", "aarch64"])]
    architecture: Option<String>,
}

impl Iso {
    pub fn run(self, console: &Console) -> Outcome {
        if let Some(out) = self.out.as_ref().filter(|out| out.metadata().is_ok_and(|found| !found.is_file())) {
            return Err(format!("{} is no regular file; save the ISO, and then copy it there", shown(out)).into());
        }
        let mut session = self.place.open()?;
        let links = session.ask(MakeIso { name: self.name, architecture: self.architecture })?;
        let mut report = json!({"name": links.name, "url": links.url, "secureUrl": links.secure_url});
        let Some(out) = &self.out else {
            return console.report(&report, || format!("{}\n{}\n", links.url, links.secure_url));
        };
        let cached = match (&session, &links.iso) {
            (Session::Local(site), Some(iso)) => from_cache(site, &links.name, iso),
            _ => None,
        };
        block_on(async { Ok(save(&links, cached, out).await?) })?;
        report["file"] = json!(shown(out));
        console.report(&report, || {
            format!("Saved the ISO of {} as {}. It ends with the arming.\n", links.name, shown(out))
        })
    }
}

/// There is none if the image is cached only where the server runs.
fn from_cache(site: &Site, name: &str, iso: &machines::Iso) -> Option<FileBody> {
    let roster = site.roster().ok()?;
    let host = roster.inventory.named(name)?;
    let (name, image) = roster.definition.image_of(&host.pool, Some(host))?;
    let cache = Cache::new(site.state_dir(), site.dir());
    let image =
        cache.inspect(&Variant::of(name, image, iso.architecture)).ok().filter(|own| own.digest == iso.image)?;
    let asset = image.with_role(Role::Iso).next()?;
    let (file, stamp) = asset.open()?;
    let patches = patches(iso, image.embed_areas.as_ref()?).ok()?;
    Some(FileBody::new(file, stamp, 0..asset.identity.length, None).with_patches(patches))
}

/// The file appears only once it is whole, and only its owner may read it.
async fn save(links: &IsoLinks, cached: Option<FileBody>, out: &Path) -> io::Result<()> {
    let cannot_write = |error| about("write", out, &error);
    let staged = Staged::beside(out, b"", SECRET_MODE).map_err(cannot_write)?;
    let mut file: &File = staged.file();
    if let Some(mut body) = cached {
        while let Some(frame) = body.frame().await {
            file.write_all(&frame?.into_data().unwrap_or_default()).map_err(cannot_write)?;
        }
    } else {
        let mut response = download(links).await?;
        while let Some(piece) = response.chunk().await.map_err(|error| broken(links, &error.without_url()))? {
            file.write_all(&piece).map_err(cannot_write)?;
        }
    }
    file.sync_all().and_then(|()| staged.replace(out)).map_err(cannot_write)
}

async fn download(links: &IsoLinks) -> io::Result<reqwest::Response> {
    let authorities = read_bundle(links.authorities.as_bytes()).map_err(|cause| io::Error::other(cause.to_string()))?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(authorities.into_iter().map(|certificate| certificate.der.into()));
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(STALL_TIMEOUT)
        .read_timeout(STALL_TIMEOUT)
        .build()
        .map_err(io::Error::other)?;
    let response = client.get(&links.secure_url).send().await.map_err(|error| broken(links, &error.without_url()))?;
    match response.status() {
        reqwest::StatusCode::OK => Ok(response),
        status => Err(broken(links, &io::Error::other(format!("it answered {status}; its log says why")))),
    }
}

/// The message has the innermost cause, and not the URL's secret.
fn broken(links: &IsoLinks, error: &dyn Error) -> io::Error {
    let cause = std::iter::successors(Some(error), |cause| (*cause).source()).last().unwrap_or(error);
    let origin = links.secure_url.split("/iso/").next().unwrap_or_default();
    io::Error::other(printable_words(&format!("cannot download the ISO from {origin}: {cause}")))
}
