//! `render`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::arguments::machine_choice::{HOST_NEEDS_A_FLEET, MachineChoice};
use super::arguments::{HostFlags, TranslateFlags, read_manifests, read_pointer_with_warnings, served_spec};
use super::console::{self, CommandError, Console, Outcome};
use super::render_tree;
use super::serving::NodeExtras;
use crate::document::{json, yaml};
use crate::ignition::{Config, Spec, TranslateOptions, v3};
use crate::pointer::edit::{self, OfflineError, PointerFile};
use crate::refusal::Refusal;
use crate::render::{Encoding, NoBody, NodeConfig, Pace, unmatched_hosts};
use crate::source::fleet::{self, SecretSource};

/// Print what a machine gets from a fleet or a directory of manifests, or write a tree for `bootstrap`
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server render ./fleet --host w01
  machine-config-server render ./manifests --pool worker --spec 3.4
  machine-config-server render ./manifests --pool worker --format machineconfig
  machine-config-server render ./manifests --pool master --pointer bootstrap.ign --out offline.ign
  machine-config-server render ./manifests --dest-dir ./tree")]
pub struct Render {
    /// A fleet, a directory of manifests, one file of them, or `-` for stdin
    dir: PathBuf,
    /// The machine of a fleet, by its name in the inventory
    #[arg(long = "host", id = "machine", value_name = "NAME", conflicts_with = "dest_dir")]
    machine: Option<String>,
    /// The pool to render
    #[arg(long)]
    pool: Option<String>,
    /// The Ignition spec [default: the pointer's, else the rendered config's own; for a fleet, the oldest spec 3 that holds it]
    #[arg(long, value_parser = served_spec)]
    spec: Option<Spec>,
    /// What to print
    #[arg(long, value_enum, default_value = "ignition")]
    format: Form,
    /// Flatten this pointer config and the pool into one config that needs no network
    #[arg(long, value_name = "FILE")]
    pointer: Option<PathBuf>,
    /// Write the tree that `bootstrap` serves. OpenShift's templates are not applied, so its nodes do not
    /// join an OpenShift cluster
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["spec", "format", "pointer", "out", "node_kubeconfig", "address", "HostFlags"])]
    dest_dir: Option<PathBuf>,
    /// Write this file, atomically and with mode 0600, instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    extras: NodeExtras,
    #[command(flatten)]
    host: HostFlags,
    /// The address that the machine would ask from
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
    #[command(flatten)]
    translation: TranslateFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Form {
    /// The node's Ignition config
    Ignition,
    /// The rendered MachineConfig
    Machineconfig,
}

impl Render {
    pub fn run(self, console: &Console) -> Outcome {
        if fleet::is_fleet(&self.dir) {
            return self.of_fleet();
        }
        if self.machine.is_some() {
            return Err(CommandError::Usage(HOST_NEEDS_A_FLEET.into()));
        }
        if self.pool.is_none() && self.dest_dir.is_none() {
            return Err(CommandError::Usage("pass --pool, or --dest-dir to write every pool".into()));
        }
        self.of_manifests(console)
    }

    fn of_fleet(self) -> Outcome {
        let secrets_dir = self.extras.secrets_dir.clone();
        let directory = self.extras.of(self.dir);
        if self.format == Form::Machineconfig || self.dest_dir.is_some() || directory.node_kubeconfig.is_some() {
            let message =
                "--format machineconfig, --dest-dir and --node-kubeconfig are for manifests, and this is a fleet";
            return Err(CommandError::Usage(message.into()));
        }
        let file = self.pointer.as_deref().map(read_pointer_with_warnings).transpose()?;
        let choice =
            MachineChoice::new(self.machine, self.pool, self.host.named(), file.as_ref().map(|file| &file.pointer))?;

        let ssh_keys = directory.ssh_keys()?;
        let read =
            |secrets| fleet::read(&directory.root, &fleet::Options { ssh_keys: ssh_keys.clone(), secrets, os: None });
        // A machine that needs no secret can be rendered without the secrets of the others.
        let (mut fleet, warnings) = read(SecretSource::StandIns)?;
        if choice.place(&fleet)?.has_stand_in() {
            fleet = read(SecretSource::Directory(secrets_dir.as_deref()))?.0;
        }
        console::show(&warnings);
        let placement = choice.place(&fleet)?;
        let config = placement.config();
        let without_secrets = |refusal: Refusal| refusal.reason.because(fleet.without_secrets(&refusal.detail));
        let mut text = match &file {
            Some(file) => {
                let served = |spec| config.model(Some(spec)).map_err(without_secrets);
                flattened(file, placement.pool, self.spec, &self.translation.options(), served)?.into()
            }
            None => {
                let answer = config.answer(self.spec, None, Encoding::Plain, Pace::Patient);
                answer.map_err(NoBody::into_refusal).map_err(without_secrets)?.1.to_vec()
            }
        };
        text.push(b'\n');
        console::deliver(self.out.as_deref(), text)
    }

    fn of_manifests(self, console: &Console) -> Outcome {
        let mut hosts = self.host.named();
        if self.format == Form::Machineconfig && (self.spec.is_some() || self.pointer.is_some()) {
            return Err(CommandError::Usage("--spec and --pointer go with --format ignition".into()));
        }
        let directory = self.extras.of(self.dir);
        let manifests = read_manifests(&directory.root, &directory.ssh_keys()?)?;
        let pool = match (&self.dest_dir, &self.pool) {
            (Some(base), only) => {
                return render_tree::write(&manifests, &directory.root, only.as_deref(), base, console);
            }
            (None, pool) => pool.as_deref().unwrap_or_default(),
        };
        let (outcome, warnings) = manifests.outcome(pool)?;
        console::show(&warnings);
        let rendered = outcome.rendered.as_ref().map_err(Clone::clone)?;
        if self.format == Form::Machineconfig {
            let object = rendered.to_object();
            let text = if console.wants_json() { json::pretty(&object) + "\n" } else { yaml::write(&object) };
            return console::deliver(self.out.as_deref(), text);
        }
        let input = outcome.input(manifests.set.additions(directory.kubeconfig()?))?;
        let file = self.pointer.as_deref().map(read_pointer_with_warnings).transpose()?;
        let entry = file.as_ref().and_then(|file| file.pointer.server_entry(&BTreeSet::from([pool.into()])));
        if hosts.is_empty() {
            hosts = entry.map(|entry| entry.hosts()).unwrap_or_default();
        }
        let overlays = manifests.set.hosts.matching(pool, &hosts, self.address);
        for warning in unmatched_hosts(&hosts, &overlays) {
            console::warn(warning);
        }
        let own = overlays.iter().flat_map(|host| &host.overlay).map(v3::Config::spec);
        let spec = self.spec.unwrap_or(own.fold(rendered.config.spec(), Spec::max));
        let is_plain = file.is_none() && overlays.is_empty();
        let node = NodeConfig::build_for(&input, if is_plain { std::slice::from_ref(&spec) } else { Spec::served() })?;
        let mut text = match &file {
            Some(file) => {
                flattened(file, pool, self.spec, &self.translation.options(), |spec| node.model(Some(spec), &overlays))?
                    .into()
            }
            None => node.body(Some(spec), &overlays, Encoding::Plain)?.1.to_vec(),
        };
        text.push(b'\n');
        console::deliver(self.out.as_deref(), text)
    }
}

fn flattened(
    file: &PointerFile,
    pool: &str,
    asked: Option<Spec>,
    options: &TranslateOptions,
    served: impl Fn(Spec) -> Result<Config, Refusal>,
) -> Result<String, CommandError> {
    let offline = edit::offline_config(&file.pointer, pool, asked, options, served).map_err(|error| match error {
        OfflineError::Pointer(error) => CommandError::Findings(error.diagnostics(&file.inner)),
        other => CommandError::Message(other.to_string()),
    })?;
    for warning in offline.warnings {
        console::warn(warning);
    }
    Ok(offline.text)
}
