//! `pointer sync`.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::arguments::{admin_address, plain_name, served_spec, token_lifetime};
use super::console::{self, CommandError, Console, Outcome, table};
use super::server_flags::LogFlags;
use crate::ignition::Spec;
use crate::k8s::{Cluster, CredentialsError};
use crate::pointer::edit::check_server_url;
use crate::pointer::sync::{self, State, SyncError, SyncOptions};
use crate::runtime::admin::AdminAddress;

const ADMIN_PORT: u16 = 22681;

/// Keep a cluster's user-data Secrets in step with the server's CA, pools and token keys
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server pointer sync --dry-run
  machine-config-server pointer sync --token-key-file keys")]
pub struct Sync {
    /// The credentials [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where the Secrets are
    #[arg(long, short, default_value = "openshift-machine-api", value_parser = plain_name)]
    namespace: String,
    /// Make one pass and exit
    #[arg(long)]
    once: bool,
    /// Write nothing: show one pass as a diff with no secrets
    #[arg(long)]
    dry_run: bool,
    /// Lift older stubs to this spec. Their boot images must be able to read it
    #[arg(long, value_parser = served_spec)]
    spec: Option<Spec>,
    /// The server's scheme, host and port, for new stubs when there is no worker-user-data
    #[arg(long, value_parser = origin)]
    url: Option<String>,
    /// Renew the tokens that these keys signed, at half their lifetime
    #[arg(long, value_name = "FILE")]
    token_key_file: Option<PathBuf>,
    /// The least lifetime of a renewed token
    #[arg(long, default_value = "24h", value_name = "TIME", value_parser = token_lifetime)]
    token_ttl: Duration,
    /// Where metrics and readiness are, or `off` [default: 127.0.0.1:22681]
    #[arg(long, value_name = "IP:PORT", value_parser = admin_address)]
    admin_address: Option<AdminAddress>,
    #[command(flatten)]
    log: LogFlags,
}

impl Sync {
    pub fn run(self, console: &Console) -> Outcome {
        let _flush = self.log.start()?;
        let Self { namespace, spec, dry_run, .. } = self;
        let settings = SyncOptions { namespace, spec, origin: self.url, token_lifetime: self.token_ttl, dry_run };
        super::block_on(async {
            let keys = sync::service::SyncKeys::read(self.token_key_file)?;
            let cluster = Cluster::new(self.kubeconfig.as_deref()).await?;
            if self.once || dry_run {
                return report(&sync::once(cluster, settings, keys.source()).await?, dry_run, console);
            }
            let admin = self.admin_address.unwrap_or(AdminAddress::Default((Ipv4Addr::LOCALHOST, ADMIN_PORT).into()));
            Ok(sync::service::run(cluster, settings, keys, admin).await?)
        })
    }
}

fn report(outcomes: &[sync::Outcome], dry_run: bool, console: &Console) -> Outcome {
    // A real pass has logged its warnings already.
    if dry_run {
        for outcome in outcomes {
            for warning in &outcome.warnings {
                console::warn(format!("{}: {warning}", outcome.secret));
            }
        }
    }
    console.report(&outcomes, || {
        let rows = outcomes.iter().map(|outcome| {
            let pending = dry_run && State::WRITES.contains(&outcome.state);
            let state = format!("{}{}", if pending { "would be " } else { "" }, outcome.state.as_str());
            [outcome.secret.clone(), state, outcome.message.clone()]
        });
        outcomes.iter().map(|outcome| &*outcome.diff).collect::<String>() + &table(["SECRET", "STATE", "DETAIL"], rows)
    })?;
    if outcomes.iter().any(|outcome| outcome.state.is_fault()) { Err(CommandError::Reported) } else { Ok(()) }
}

pub(super) fn origin(text: &str) -> Result<String, &'static str> {
    let url = check_server_url(text)?;
    let bare = matches!(url.path, "" | "/") && url.query.is_none() && url.fragment.is_none();
    bare.then(|| text.into()).ok_or("give only the scheme, host and port")
}

impl From<SyncError> for CommandError {
    fn from(error: SyncError) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<CredentialsError> for CommandError {
    fn from(error: CredentialsError) -> Self {
        Self::Message(error.to_string())
    }
}
