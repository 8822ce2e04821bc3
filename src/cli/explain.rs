//! `explain`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::machine_choice::{HOST_NEEDS_A_FLEET, MachineChoice};
use super::arguments::{HostFlags, plain_name, reach_cluster, read_manifests, read_pointer_with_warnings};
use super::console::{self, CommandError, Console, Outcome, table};
use crate::document::Text;
use crate::document::text::printable;
use crate::inspect::explain::{Explanation, Question, explain};
use crate::inspect::explain_fleet;
use crate::inspect::subject::Subject;
use crate::pointer::edit::Pointer;
use crate::source::bootstrap::is_tree;
use crate::source::directory::Directory;
use crate::source::fleet::{self, SecretSource};

/// Show which config a pool serves and why, where each part comes from, and which specs can hold it
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server explain ./fleet --host w01
  machine-config-server explain ./manifests --pool worker --mac 52:54:00:ab:cd:ef
  machine-config-server explain --kubeconfig ~/.kube/config --pool worker --pointer worker.ign")]
pub struct Explain {
    /// A fleet, a directory of manifests, or an installer's tree [default: the cluster]
    dir: Option<PathBuf>,
    /// The machine of a fleet, by its name in the inventory
    #[arg(long = "host", id = "machine", value_name = "NAME", requires = "dir")]
    machine: Option<String>,
    /// The pool [default: the pointer's, or the machine's]
    #[arg(long, value_parser = plain_name)]
    pool: Option<String>,
    /// The cluster's credentials [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    kubeconfig: Option<PathBuf>,
    /// The pointer that the node boots with
    #[arg(long, value_name = "FILE")]
    pointer: Option<PathBuf>,
    /// A file of public SSH keys, as given to `serve`; repeatable
    #[arg(long, value_name = "FILE", requires = "dir")]
    ssh_key: Vec<PathBuf>,
    #[command(flatten)]
    host: HostFlags,
    /// The address that the machine would ask from
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
}

impl Explain {
    pub fn run(self, console: &Console) -> Outcome {
        let pointer = self.pointer.as_deref().map(read_pointer_with_warnings).transpose()?.map(|file| file.pointer);
        let explanation = match &self.dir {
            Some(dir) if fleet::is_fleet(dir) => self.of_fleet(dir, pointer.as_ref())?,
            _ if self.machine.is_some() => return Err(CommandError::Usage(HOST_NEEDS_A_FLEET.into())),
            _ => self.of_pool(pointer.as_ref())?,
        };
        if !console.wants_json() {
            for warning in &explanation.warnings {
                console::warn(warning);
            }
        }
        console.report(&explanation, || text(&explanation))?;
        if explanation.refusal.is_some() { Err(CommandError::Reported) } else { Ok(()) }
    }

    fn of_fleet(&self, dir: &Path, pointer: Option<&Pointer>) -> Result<Explanation, CommandError> {
        let choice = MachineChoice::new(self.machine.clone(), self.pool.clone(), self.host.named(), pointer)?;
        let (fleet, _) = fleet::read(
            dir,
            &fleet::Options { ssh_keys: self.ssh_keys()?, secrets: SecretSource::StandIns, os: None },
        )?;
        let placement = choice.place(&fleet);
        let pool = placement.as_ref().map(|placement| &**placement.pool).ok().or(choice.pool.as_deref());
        let question = Question { pool: pool.unwrap_or_default(), hosts: choice.hosts.clone(), address: None, pointer };
        Ok(explain_fleet::explain(&fleet, placement.clone(), &question))
    }

    fn of_pool(&self, pointer: Option<&Pointer>) -> Result<Explanation, CommandError> {
        let known: BTreeSet<_> = self.pool.iter().cloned().collect();
        let entry = pointer.and_then(|pointer| pointer.server_entry(&known));
        let pool = self.pool.as_deref().or(entry.and_then(|entry| entry.named_pool()));
        let pool = pool.ok_or_else(|| CommandError::Usage("pass --pool, or a --pointer that names one".into()))?;
        let hosts = Some(self.host.named()).filter(|named| !named.is_empty()).or(entry.map(|entry| entry.hosts()));
        let question = Question { pool, hosts: hosts.unwrap_or_default(), address: self.address, pointer };
        Ok(explain(&self.subject(pool)?, &question))
    }

    fn ssh_keys(&self) -> std::io::Result<Vec<Text>> {
        Directory { ssh_key_files: self.ssh_key.clone(), ..Directory::default() }.ssh_keys()
    }

    fn subject(&self, pool: &str) -> Result<Subject, CommandError> {
        match &self.dir {
            None => super::block_on(async {
                Ok(Subject::of_cluster(&reach_cluster(self.kubeconfig.as_deref()).await?, pool).await?)
            }),
            Some(dir) if is_tree(dir) => Ok(Subject::of_tree(dir, pool)),
            Some(dir) => {
                let manifests = read_manifests(dir, &self.ssh_keys()?)?;
                // A pool that cannot be rendered is what there is to explain.
                let outcome = manifests.set.render(pool).filter(|_| !manifests.set.has_errors());
                let outcome = outcome.map_or_else(|| manifests.outcome(pool).map(|(outcome, _)| outcome), Ok)?;
                Ok(Subject::of_directory(&manifests.set, &outcome))
            }
        }
    }
}

fn text(explanation: &Explanation) -> String {
    let Explanation { pool, config, why, layered_image, sources, host_configs, refusal, specs, entries, .. } =
        explanation;
    let listed = |names: &[String]| {
        (!names.is_empty()).then(|| names.iter().map(|name| printable(name)).collect::<Vec<_>>().join(", "))
    };
    let facts = [
        ("Host", explanation.host.clone()),
        ("Pool", Some(pool.clone()).filter(|pool| !pool.is_empty())),
        ("Config", config.clone()),
        ("Because", why.map(Into::into)),
        ("Image", layered_image.as_deref().map(printable)),
        ("Sources", listed(sources)),
        ("HostConfigs", listed(host_configs)),
        (
            "Refused",
            refusal
                .as_ref()
                .map(|refusal| format!("{} {}: {}", refusal.status, refusal.reason.as_str(), refusal.detail)),
        ),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("{:13}{}\n", format!("{name}:"), value?)));
    let mut sections = vec![facts.collect::<String>()];
    if refusal.is_none() {
        let served =
            |blocked_by: &Option<String>| blocked_by.as_ref().map_or("yes".into(), |field| format!("no: {field}"));
        sections.push(table(
            ["SPEC", "SERVED"],
            specs.iter().map(|spec| [spec.spec.to_string(), served(&spec.blocked_by)]),
        ));
        let rows = entries.iter().map(|entry| {
            let others = [("overrides", &entry.overrides), ("amended by", &entry.amended_by)];
            let others = others.into_iter().filter_map(|(verb, names)| Some(format!("{verb} {}", listed(names)?)));
            [entry.kind.into(), entry.name.clone(), entry.source.clone(), others.collect::<Vec<_>>().join("; ")]
        });
        sections.push(table(["KIND", "NAME", "FROM", "NOTE"], rows));
    }
    if !explanation.overridden_in_pointer.is_empty() {
        sections.push(table(
            ["OVERRIDDEN IN THE POINTER"],
            explanation.overridden_in_pointer.iter().map(|field| [field.clone()]),
        ));
    }
    sections.join("\n")
}
