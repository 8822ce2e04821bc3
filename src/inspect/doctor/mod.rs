//! `doctor`: whether a cluster's machines would boot from this server. It writes nothing.

mod boot;
mod checkup;
mod compare;
mod deployment;
mod difference;
mod machine_sets;
mod permissions;
mod platform;
mod pools;

use std::sync::Arc;

pub use self::checkup::{Checkup, Status};
pub use self::deployment::Account;
use self::deployment::Deployment;
use self::pools::Pools;
use crate::auth::AuthMode;
use crate::auth::token::Keys;
use crate::k8s::{Cluster, Secrets};
use crate::pki::certificate::{Certificate, read_bundle};
use crate::resource::MCO_NAMESPACE;
use crate::resource::release::{ClusterRelease, FEATURES, StatedVersions};
use crate::source::cluster::read_release;

const CLUSTER: &str = "cluster";
const TLS_SECRET: &str = "machine-config-server-tls";

/// What the operator says of the server. What is left out is taken from the cluster.
pub struct DoctorOptions {
    pub payload_version: Option<String>,
    /// Where the Machine API's MachineSets are.
    pub namespace: String,
    pub account: Option<Account>,
    pub serving_chain: Option<Vec<Certificate>>,
    pub auth: Option<AuthMode>,
    pub keys: Option<Arc<Keys>>,
    pub comparison: Option<Comparison>,
}

pub struct Comparison {
    /// The Go server's scheme, host and port.
    pub theirs: String,
    /// This server's. Without it, the answers are rendered here.
    pub ours: Option<String>,
    /// What to trust beside the cluster's bundle.
    pub authorities: Vec<Certificate>,
}

pub async fn examine(cluster: &Cluster, options: DoctorOptions) -> Checkup {
    let mut checkup = Checkup::default();
    let deployment = Deployment::find(cluster, &mut checkup).await;
    let payload_version = options.payload_version.as_deref().or(deployment.flag("--payload-version"));
    let release = check_release(cluster, payload_version.unwrap_or_default(), &mut checkup).await;
    deployment.check_port(&release, &mut checkup);
    permissions::check(cluster, options.account.as_ref(), &deployment, &release, &mut checkup).await;
    platform::check(cluster, deployment.port(), &mut checkup).await;
    let pools = Pools::read(cluster, release, &mut checkup).await;
    let serving_chain = match options.serving_chain {
        Some(given) => Ok(given),
        None => read_serving_chain(cluster, deployment.namespace.as_deref().unwrap_or(MCO_NAMESPACE)).await,
    };
    let server = boot::Server {
        chain: serving_chain,
        auth: options.auth.unwrap_or(deployment.auth()),
        keys: options.keys,
        pools: &pools,
    };
    machine_sets::check(cluster, &options.namespace, &server, &mut checkup).await;
    if let Some(comparison) = &options.comparison {
        compare::check(cluster, comparison, &server, &mut checkup).await;
    }
    checkup
}

async fn check_release(cluster: &Cluster, payload_version: &str, checkup: &mut Checkup) -> ClusterRelease {
    let mut add = |check, verdict| checkup.add(CLUSTER, check, verdict);
    let release = read_release(cluster, payload_version).await.unwrap_or_else(|failure| {
        add("release", Status::Unchecked.because(failure));
        ClusterRelease::of(&StatedVersions { payload_version, ..StatedVersions::default() })
    });
    if let Some(warning) = &release.warning {
        add("release", Status::Warning.because(warning));
    }
    let Some((found, place)) = release.found else {
        let detail = "neither the ClusterVersion nor the ControllerConfig gives a release that can be read, \
                      so the newest is assumed; pass --payload-version";
        add("release", Status::Unchecked.because(detail));
        return release;
    };
    if found.is_known() {
        add("release", Status::Ok.because(format!("OpenShift {found}, says {place}")));
    }
    for row in &FEATURES {
        let consequence = if found.has(row.feature) { row.with } else { row.without };
        add("release", Status::Note.because(format!("{}: {consequence}", row.name)));
    }
    checkup.release = Some(found.to_string());
    release
}

/// The error says why the certificate cannot be had.
async fn read_serving_chain(cluster: &Cluster, namespace: &str) -> Result<Vec<Certificate>, String> {
    let cause = match Secrets::new(cluster, namespace).get(TLS_SECRET).await {
        Ok(Some(secret)) => {
            let pem = secret.data.and_then(|mut data| data.remove("tls.crt")).unwrap_or_default();
            match read_bundle(&pem.0) {
                Ok(chain) => return Ok(chain),
                Err(cause) => format!("tls.crt of the Secret {TLS_SECRET} is unusable: {cause}"),
            }
        }
        Ok(None) => format!("there is no Secret {TLS_SECRET} in {namespace}"),
        Err(failure) => failure.message,
    };
    Err(format!("{cause}; give the serving certificate with --cert"))
}
