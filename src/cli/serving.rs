//! `serve`, `start` and `bootstrap`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::arguments::{address, duration, pair, program};
use super::boot_flags::{BootFlags, Setting};
use super::console::{self, CommandError, Console, Outcome};
use super::greeting::{Example, Greeting};
use super::operator::OperatorFlags;
use super::place::StateDir;
use super::server_flags::{Port, ServerFlags};
use crate::auth::AuthMode;
use crate::ignition::url::Url;
use crate::k8s::Cluster;
use crate::machines::StatePlace;
use crate::pki::authority::CertificateDir;
use crate::pki::certificate::read_bundle;
use crate::server::fleet_state::{AuthoritySource, FleetOptions, Hook, covers};
use crate::server::{self, ProfileSource, ServerOptions};
use crate::source::bootstrap::{API_SERVER_FILE, Tree};
use crate::source::cluster;
use crate::source::directory::Directory;
use crate::source::fleet;
use crate::source::last_good::StartError;

pub const NO_TEMPLATES: &str =
    "OpenShift's templates are not applied, so these nodes will not join an OpenShift cluster";
/// A handshake takes under a millisecond, so a few threads outrun any site, and each one costs memory.
const MAX_THREADS: usize = 8;
/// Idle threads take turns at the work, and the allocator keeps memory for each. A new thread reuses an ended one's.
const LONGEST_IDLING: Duration = Duration::from_millis(10);

/// Serve a fleet, or a directory of manifests, with no cluster
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server serve ./fleet --secrets-dir ./secrets
  machine-config-server serve ./fleet --bind-interface eth1 --boot-port 8080 --dhcp proxy
  machine-config-server serve ./manifests --bind-address :: --san mcs.example.com --ssh-key ~/.ssh/id_ed25519.pub")]
pub struct Serve {
    /// A fleet, which has a fleet.yaml; or MachineConfigs, pools and HostConfigs
    dir: PathBuf,
    #[command(flatten)]
    extras: NodeExtras,
    /// Where to keep the CA and certificate that are made without --cert and --key
    #[arg(long, default_value = "certs", value_name = "DIR")]
    cert_dir: PathBuf,
    /// Another name or address for that certificate; repeatable
    #[arg(long, value_name = "NAME", value_parser = certificate_name, value_delimiter = ',', conflicts_with = "cert")]
    san: Vec<String>,
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    boot: BootFlags,
    #[command(flatten)]
    operator: OperatorFlags,
}

#[derive(Args)]
struct FleetFlags {
    /// The name or address by which machines reach this server. It joins the certificate
    /// [default: the bind address, or the Provisioning object's provisioningIP]
    #[arg(long, value_name = "HOST", value_parser = advertised_name)]
    advertise: Option<String>,
    /// The CA of --cert, which machines are told to trust [default: the last certificate of --cert]
    #[arg(long, value_name = "FILE", requires = "cert")]
    ca: Option<PathBuf>,
    /// How long a machine may take over one step of its boot before it is overdue
    #[arg(long, default_value = "30m", value_name = "TIME", value_parser = duration)]
    boot_deadline: Duration,
    /// A rollout runs `PROGRAM before NAME` to drain each machine, and `PROGRAM after NAME` to check it
    #[arg(long, value_name = "PROGRAM", value_parser = program)]
    rollout_hook: Option<PathBuf>,
    /// How long one run of that hook may take
    #[arg(long, default_value = "30m", value_name = "TIME", value_parser = duration)]
    rollout_hook_timeout: Duration,
}

/// What `serve` and `render` add to a directory.
#[derive(Args)]
pub struct NodeExtras {
    /// A file of public SSH keys for the user `core`; repeatable
    #[arg(long, value_name = "FILE")]
    ssh_key: Vec<PathBuf>,
    /// A file for the node's /etc/kubernetes/kubeconfig. OpenShift's templates are not applied, so the
    /// node does not join an OpenShift cluster
    #[arg(long, value_name = "FILE")]
    node_kubeconfig: Option<PathBuf>,
    /// Where the files are that a fleet's templates name with secret("NAME")
    #[arg(long, value_name = "DIR")]
    pub secrets_dir: Option<PathBuf>,
}

/// Serve from a cluster's API
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server start --apiserver-url https://api-int.example.com:6443")]
pub struct Start {
    /// The API's address as nodes reach it
    #[arg(long, value_name = "URL", value_parser = api_url)]
    apiserver_url: String,
    /// The server's own credentials [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Where the nodes' bootstrap `token` and `ca.crt` are mounted
    #[arg(long, default_value = "/etc/mcs/bootstrap-token", value_name = "DIR")]
    bootstrap_token_dir: PathBuf,
    #[command(flatten)]
    server: ServerFlags,
}

/// Serve the tree that OpenShift's installer renders
#[derive(Args)]
#[command(
    after_help = "Example:\n  machine-config-server bootstrap --server-basedir ./tree --bootstrap-kubeconfig ./kubeconfig"
)]
pub struct Bootstrap {
    /// The tree. Its api-server/api-server.yaml decides the TLS profile
    #[arg(long, default_value = "/etc/mcs/bootstrap", value_name = "DIR")]
    server_basedir: PathBuf,
    /// The kubeconfig that nodes get
    #[arg(long, default_value = "/etc/kubernetes/kubeconfig", value_name = "FILE")]
    bootstrap_kubeconfig: PathBuf,
    /// A registry's CA, relative to the tree; repeatable
    #[arg(long, value_name = "HOST=FILE", value_parser = registry_certificate)]
    bootstrap_certs: Vec<(String, PathBuf)>,
    #[command(flatten)]
    server: ServerFlags,
}

impl NodeExtras {
    pub fn of(self, root: PathBuf) -> Directory {
        if self.node_kubeconfig.is_some() {
            console::warn(NO_TEMPLATES);
        }
        Directory { root, ssh_key_files: self.ssh_key, node_kubeconfig: self.node_kubeconfig, provisioning: None }
    }
}

impl Serve {
    pub fn run(self, console: &Console) -> Outcome {
        let Self { dir, extras, cert_dir, san, state, fleet: fleet_flags, mut server, boot, operator: operator_flags } =
            self;
        if server.cert.is_some() != server.key.is_some() {
            return Err(CommandError::Usage("--cert and --key go together".into()));
        }
        let place = state.place()?;
        let _flush = server.log.start()?;
        let secrets_dir = extras.secrets_dir.clone();
        let directory = Directory { provisioning: server.provisioning.clone(), ..extras.of(dir.clone()) };
        let source = fleet::open(directory, secrets_dir.clone()).map_err(|error| match error {
            StartError::Io(error) => error.into(),
            StartError::Invalid(diagnostics) => CommandError::Findings(diagnostics),
        })?;
        let operator = operator_flags.options(&dir, secrets_dir.as_deref(), &state, &server)?;
        server.insecure_port.get_or_insert(Port(None));
        // Loopback is on no other interface.
        if server.bind_interface.is_none() && server.provisioning.is_none() {
            server.bind_address.get_or_insert(Ipv4Addr::LOCALHOST.into());
        }
        let inputs = source.states.borrow().inputs.clone();
        let (advertise, state_dir) = (fleet_flags.advertise.as_ref(), &state.state_dir);
        let setting =
            Setting { directory: &dir, state_dir, advertise, san: &san, server: &server, inputs: inputs.as_ref() };
        let mut boot = boot.check(&setting)?;
        if let Some(printed) = boot.as_ref().and_then(|boot| boot.print_if_asked(console)) {
            return printed;
        }
        let mut ca = fleet_flags.ca.clone();
        if server.cert.is_none() && server.secure_port.0.is_some() {
            let provisioned = inputs.as_ref().and_then(|all| all.provisioning.as_ref()?.ip);
            let advertised = fleet_flags.advertise.clone().or(provisioned.map(|address| address.to_string()));
            let advertised = advertised.into_iter().chain(boot.as_ref().and_then(|boot| boot.host.clone()));
            let for_operators = operator_flags.operator_address.filter(|address| !address.is_unspecified());
            let advertised = advertised.chain(for_operators.map(|address| address.to_string()));
            let names = certificate_names(san.iter().cloned().chain(advertised).collect(), server.bind_address);
            let made = CertificateDir::prepare(&cert_dir, &names)?;
            (ca, server.cert, server.key) = (Some(made.ca), Some(made.chain), Some(made.key));
            if let Some(boot) = &mut boot {
                boot.options.own_certificate = Some((cert_dir, names));
            }
        }
        let example = Example::of(inputs.as_ref());
        // This copy would keep the first state in memory for as long as the server runs.
        drop(inputs);
        let key_file = server.token_key_file.clone().filter(|_| server.auth == AuthMode::Enforce);
        let public_name = fleet_flags.advertise.clone().or(san.into_iter().next());
        let fleet = fleet_flags.options(state.state_dir, place, ca.clone(), &server)?;
        let greeting = Greeting { example, ca, key_file, public_name };
        let boot = boot.map(|boot| boot.options);
        let settings = ServerOptions { fleet: Some(fleet), boot, operator, ..server.settings("serve", None)? };
        on_threads(async {
            Ok(server::serve(settings, source, |addresses| _ = greeting.print(addresses, console)).await?)
        })
    }
}

impl FleetFlags {
    fn options(
        self,
        state_dir: PathBuf,
        state: StatePlace,
        ca: Option<PathBuf>,
        server: &ServerFlags,
    ) -> Result<FleetOptions, CommandError> {
        let chain = server.cert.clone().filter(|_| server.secure_port.0.is_some());
        // The server itself reports a certificate that it cannot read.
        if let (Some(name), Some(path)) = (&self.advertise, &chain)
            && let Ok(Ok(certificates)) = crate::fs::read(path).map(|bytes| read_bundle(&bytes))
            && !covers(&certificates[0].summary.names, name)
        {
            let names = certificates[0].summary.names.join(", ");
            return Err(format!("machines would reject --advertise {name}: --cert is valid only for {names}").into());
        }
        let authorities = chain.map(|chain| ca.map_or(AuthoritySource::EndOfChain(chain), AuthoritySource::Bundle));
        if let (Some(_), Some(given)) = (&self.ca, &authorities) {
            given.read()?;
        }
        let Self { advertise, boot_deadline, .. } = self;
        let rollout_hook = self.rollout_hook.map(|program| Hook { program, timeout: self.rollout_hook_timeout });
        Ok(FleetOptions {
            state_dir,
            state,
            boot_deadline,
            rollout_hook,
            advertise,
            bind_address: server.bind_address,
            authorities,
        })
    }
}

impl Start {
    pub fn run(self) -> Outcome {
        let _flush = self.server.log.start()?;
        let provisioning = self.server.provisioning.clone();
        let source = cluster::ClusterOptions {
            apiserver_url: self.apiserver_url,
            token_dir: self.bootstrap_token_dir,
            provisioning,
            payload_version: self.server.log.payload_version.clone(),
        };
        let settings = self.server.settings("start", None)?;
        on_threads(async {
            let cluster = Cluster::new(self.kubeconfig.as_deref().filter(|path| !path.is_empty()).map(Path::new))
                .await
                .map_err(|error| error.to_string())?;
            Ok(server::serve(settings, cluster::open(cluster, source), |_| {}).await?)
        })
    }
}

impl Bootstrap {
    pub fn run(self) -> Outcome {
        if self.server.provisioning.is_some() {
            let advice = "use --bind-interface and --allow-from";
            return Err(CommandError::Usage(format!("the installer's tree holds no Provisioning object; {advice}")));
        }
        let _flush = self.server.log.start()?;
        let profile = ProfileSource::File(self.server_basedir.join(API_SERVER_FILE));
        let settings = self.server.settings("bootstrap", Some(profile))?;
        let tree = Tree {
            base: self.server_basedir,
            kubeconfig: self.bootstrap_kubeconfig,
            registry_certificates: self.bootstrap_certs,
        };
        let source = tree.open()?;
        on_threads(async { Ok(server::serve(settings, source, |_| {}).await?) })
    }
}

impl From<crate::runtime::StartError> for CommandError {
    fn from(error: crate::runtime::StartError) -> Self {
        Self::Message(error.to_string())
    }
}

fn on_threads(server: impl Future<Output = Outcome>) -> Outcome {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(threads).thread_keep_alive(LONGEST_IDLING).enable_all().build()?;
    let outcome = runtime.block_on(server);
    runtime.shutdown_background();
    outcome
}

fn certificate_names(mut names: Vec<String>, bound: Option<IpAddr>) -> Vec<String> {
    let own = certificate_name(&rustix::system::uname().nodename().to_string_lossy()).ok();
    let bound = bound.filter(|address| !address.is_unspecified()).map(|address| address.to_string());
    names.extend(["localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(own).chain(bound));
    names.sort();
    names.dedup();
    names
}

fn certificate_name(text: &str) -> Result<String, &'static str> {
    if let Ok(address) = address(text) {
        return Ok(address.to_string());
    }
    let name = text.trim_end_matches('.').to_ascii_lowercase();
    let valid = rustls::pki_types::DnsName::try_from(name.strip_prefix("*.").unwrap_or(&name)).is_ok();
    valid.then_some(name).ok_or("expected a DNS name or an IP address, with no scheme or port")
}

fn advertised_name(text: &str) -> Result<String, &'static str> {
    let is_one_host = |name: &String| !name.starts_with('*') && !address(name).is_ok_and(|ip| ip.is_unspecified());
    Some(certificate_name(text)?).filter(is_one_host).ok_or("expected the one name or address that machines use")
}

fn api_url(text: &str) -> Result<String, &'static str> {
    let usable = Url::parse(text).is_ok_and(|url| url.is_http() && !url.split_host().0.is_empty());
    usable.then(|| text.into()).ok_or("expected a URL such as https://api-int.example.com:6443")
}

fn registry_certificate(text: &str) -> Result<(String, PathBuf), &'static str> {
    let stays_inside = |host: &str| host.split('/').all(|part| !matches!(part, "" | "." | ".."));
    pair(text)
        .filter(|(host, _)| stays_inside(host))
        .map(|(host, file)| (host.into(), file.into()))
        .ok_or("expected HOST=FILE")
}
