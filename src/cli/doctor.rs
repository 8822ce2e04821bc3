//! `doctor`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::arguments::{plain_name, reach_cluster, read_certificates};
use super::console::{CommandError, Console, Outcome, counted, read_input, table};
use super::sync::origin;
use crate::auth::AuthMode;
use crate::auth::token::Keys;
use crate::inspect::doctor::{self, Account, Checkup, Comparison, DoctorOptions, Status};

/// Check a cluster before its nodes are moved to this server. It writes nothing, and exits 1 if a boot would fail
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server doctor
  machine-config-server doctor --auth enforce --token-key-file keys
  machine-config-server doctor --compare https://api-int.example.com:22623 --output json")]
pub struct Doctor {
    /// The cluster's credentials [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Judge by this OpenShift release [default: the cluster's own]
    #[arg(long, value_name = "VERSION")]
    payload_version: Option<String>,
    /// Where the MachineSets are
    #[arg(long, short, default_value = "openshift-machine-api", value_parser = plain_name)]
    namespace: String,
    /// The account that the server runs as [default: its DaemonSet's, or else that of OpenShift's server]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<Account>,
    /// The serving certificate and its chain [default: the Secret machine-config-server-tls]
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Judge pointers as a server in this mode would [default: its DaemonSet's, or else off]
    #[arg(long, value_name = "MODE")]
    auth: Option<AuthMode>,
    /// Check the signature of each pointer's token against these keys
    #[arg(long, value_name = "FILE")]
    token_key_file: Option<PathBuf>,
    /// Fetch each pool from the Go server at this scheme, host and port, and show how this server's answer differs
    #[arg(long, value_name = "URL", value_parser = origin)]
    compare: Option<String>,
    /// Fetch this server's side of --compare from here [default: render it from the cluster]
    #[arg(long, value_name = "URL", value_parser = origin, requires = "compare")]
    server: Option<String>,
    /// Trust these CAs for --compare and --server, beside the cluster's bundle; repeatable
    #[arg(long, value_name = "FILE", requires = "compare")]
    ca: Vec<PathBuf>,
    /// Also exit 1 for a warning, a difference or anything unchecked
    #[arg(long)]
    strict: bool,
}

impl Doctor {
    pub fn run(self, console: &Console) -> Outcome {
        let authorities = read_certificates(&self.ca)?;
        let options = DoctorOptions {
            payload_version: self.payload_version,
            namespace: self.namespace,
            account: self.service_account,
            serving_chain: self.cert.map(|path| read_certificates(&[path])).transpose()?,
            auth: self.auth,
            keys: self.token_key_file.as_deref().map(read_keys).transpose()?,
            comparison: self.compare.map(|theirs| Comparison { theirs, ours: self.server, authorities }),
        };
        let checkup = super::block_on(async {
            Ok(doctor::examine(&reach_cluster(self.kubeconfig.as_deref()).await?, options).await)
        })?;
        console.report(&checkup, || text(&checkup))?;
        let is_clean = checkup.complete && checkup.count(Status::Warning) == 0;
        if checkup.ok && (is_clean || !self.strict) { Ok(()) } else { Err(CommandError::Reported) }
    }
}

fn read_keys(path: &Path) -> Result<Arc<Keys>, CommandError> {
    let (name, bytes) = read_input(path)?;
    Ok(Keys::parse(&bytes).map_err(|cause| format!("cannot use {}: {cause}", name.escape_debug()))?.into())
}

fn text(checkup: &Checkup) -> String {
    let rows = checkup
        .checks
        .iter()
        .map(|check| [check.status.as_str().into(), check.subject.clone(), check.check.into(), check.detail.clone()]);
    let conclusion = match (checkup.ok, checkup.complete) {
        (false, _) => "A boot would fail",
        (true, false) => "No boot is known to fail, but not everything could be checked",
        (true, true) => "No boot would fail",
    };
    format!(
        "{}\n{conclusion}: {} failed, {}, {} unchecked.\n",
        table(["STATUS", "SUBJECT", "CHECK", "DETAIL"], rows),
        checkup.count(Status::Failed),
        counted(checkup.count(Status::Warning), "warning"),
        checkup.count(Status::Unchecked),
    )
}
