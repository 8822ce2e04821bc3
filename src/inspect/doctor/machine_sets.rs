//! Finding each MachineSet's user data.

use std::collections::BTreeSet;

use super::boot::{self, Server};
use super::checkup::Verdict;
use super::{Checkup, Status};
use crate::document::text::{lenient, printable};
use crate::document::{Element, json};
use crate::k8s::{ApiError, Cause, Cluster, Kind, Secrets, kind};
use crate::pointer::edit::Pointer;
use crate::pointer::sync::UserDataSecret;
use crate::resource::{is_plain_name, name_of};

const CHECK: &str = "user-data";

struct MachineSet {
    /// Its kind and name.
    subject: String,
    secret_namespace: String,
    secret_name: String,
    is_windows: bool,
}

pub async fn check(cluster: &Cluster, namespace: &str, server: &Server<'_>, checkup: &mut Checkup) {
    let [newer, older] = kind::CLUSTER_API_MACHINE_SETS;
    let of_cluster_api = match list(cluster, &newer, "Cluster API MachineSet").await {
        Err(failure) if failure.cause == Cause::Absent => list(cluster, &older, "Cluster API MachineSet").await,
        listed => listed,
    };
    let lists = [
        list(cluster, &kind::MACHINE_SETS.within(namespace), "MachineSet").await,
        list(cluster, &kind::CONTROL_PLANE_MACHINE_SETS.within(namespace), "ControlPlaneMachineSet").await,
        of_cluster_api,
    ];
    let checks_before = checkup.checks.len();
    for listed in lists {
        match listed {
            Ok(sets) => {
                for set in sets {
                    check_set(cluster, &set, server, checkup).await;
                }
            }
            Err(failure) if failure.cause == Cause::Absent => {}
            Err(failure) => checkup.add("MachineSets", CHECK, Status::Unchecked.because(failure)),
        }
    }
    if checkup.checks.len() == checks_before {
        let detail =
            format!("there are none in {namespace}; run `pointer check` on each pointer that machines boot with");
        checkup.add("MachineSets", CHECK, Status::Unchecked.because(detail));
    }
}

async fn list(cluster: &Cluster, kind: &Kind, shown_as: &str) -> Result<Vec<MachineSet>, ApiError> {
    cluster.list(kind, |object| MachineSet::read(shown_as, object)).await
}

impl MachineSet {
    fn read(shown_as: &str, object: &Element) -> Self {
        let template = object.dig(&["spec", "template"]).cloned().unwrap_or_default();
        let machine = template.get("machines_v1beta1_machine_openshift_io").unwrap_or(&template);
        // Bare metal calls the reference `userData`, and the other platforms `userDataSecret`.
        let provider = machine.dig(&["spec", "providerSpec", "value"]);
        let reference = provider.and_then(|provider| provider.get("userDataSecret").or(provider.get("userData")));
        let (namespace, name) = match reference {
            Some(reference) => (reference.text_at(&["namespace"]), reference.text_at(&["name"])),
            None => ("", machine.text_at(&["spec", "bootstrap", "dataSecretName"])),
        };
        let namespace = if is_plain_name(namespace) { namespace } else { object.text_at(&["metadata", "namespace"]) };
        Self {
            subject: format!("{shown_as} {}", printable(name_of(object))),
            secret_namespace: namespace.into(),
            secret_name: name.into(),
            is_windows: machine.text_at(&["metadata", "labels", "machine.openshift.io/os-id"]) == "Windows",
        }
    }
}

async fn check_set(cluster: &Cluster, set: &MachineSet, server: &Server<'_>, checkup: &mut Checkup) {
    let (secret, pointer) = match read_pointer(cluster, set).await {
        Ok(found) => found,
        Err(verdict) => return checkup.add(&set.subject, CHECK, verdict),
    };
    let known_pools: BTreeSet<_> = server.pools.names();
    let Some(entry) = pointer.server_entry(&known_pools) else {
        let detail = format!("the Secret {} has no reference whose path ends in /config/<pool>", secret.name);
        return checkup.add(&set.subject, CHECK, Status::Unchecked.because(detail));
    };
    let detail =
        format!("the Secret {} is a spec {} pointer to {}", secret.name, pointer.spec().short(), entry.url.redacted());
    checkup.add(&set.subject, CHECK, Status::Ok.because(detail));
    let boot = boot::Boot { server, secret: &secret, pointer: &pointer, entry };
    checkup.add(&set.subject, "trust", boot.trust());
    checkup.add(&set.subject, "name", boot.name());
    checkup.add(&set.subject, "token", boot.token());
    checkup.add(&set.subject, "served", boot.served().unwrap_or_else(|verdict| verdict));
}

async fn read_pointer(cluster: &Cluster, set: &MachineSet) -> Result<(UserDataSecret, Pointer), Verdict> {
    if set.is_windows {
        return Err(Status::Note.because("Windows machines do not use this server"));
    }
    if set.secret_name.is_empty() {
        return Err(Status::Unchecked.because("it names no user-data Secret"));
    }
    let name = printable(&set.secret_name);
    let secret = match Secrets::new(cluster, &set.secret_namespace).get(&set.secret_name).await {
        Ok(Some(secret)) => UserDataSecret::read(secret),
        Ok(None) => {
            return Err(Status::Failed.because(format!("there is no Secret {name} in {}", set.secret_namespace)));
        }
        Err(failure) => return Err(Status::Unchecked.because(failure)),
    };
    let text = lenient(secret.user_data());
    if text.trim().is_empty() {
        return Err(Status::Failed.because(format!("the Secret {name} has nothing under userData or value")));
    }
    if !json::looks_like(&text) {
        return Err(
            Status::Unchecked.because(format!("the Secret {name} holds something other than an Ignition config"))
        );
    }
    // A byte order mark or another encoding is fatal to Ignition, so the lenient text will not do here.
    match Pointer::parse(&String::from_utf8_lossy(secret.user_data())) {
        Ok(pointer) => Ok((secret, pointer)),
        Err(cause) => Err(Status::Failed.because(format!("the Secret {name} is invalid: {cause}"))),
    }
}
