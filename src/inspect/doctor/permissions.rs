//! Whether the server's account may read what the server needs. The API is asked, and stores nothing of it.

use serde_json::json;

use super::checkup::Verdict;
use super::deployment::{Account, Deployment};
use super::{Checkup, Status};
use crate::document::{Data, Element};
use crate::k8s::{ApiError, Cluster, Kind, kind};
use crate::resource::release::{ClusterRelease, Feature};
use crate::resource::{ControllerConfig, MCO_NAMESPACE};

const CHECK: &str = "permissions";
const OPERATORS_ACCOUNT: &str = "machine-config-server";
const WATCH: &[&str] = &["list", "watch"];

struct Need {
    kind: Kind,
    /// The one object that is read, if it is only one.
    name: Option<String>,
    verbs: &'static [&'static str],
    /// How bad it is to lack the permission, and what follows.
    if_missing: (Status, &'static str),
}

fn needs(deployment: &Deployment, release: &ClusterRelease) -> Vec<Need> {
    let need =
        |kind, name: Option<&str>, verbs, if_missing| Need { kind, name: name.map(Into::into), verbs, if_missing };
    let fatal = (Status::Failed, "nothing is served");
    let no_hosts =
        (Status::Warning, "requests that name a host get 503, and a host matched by address gets no overlay");
    let no_profile = (Status::Warning, "the cluster's TLS profile counts only if the TLS flags repeat it");
    let mut needs = vec![
        need(kind::POOLS, None, WATCH, fatal),
        need(kind::MACHINE_CONFIGS, None, &["get", "list", "watch"], fatal),
        need(kind::CONTROLLER_CONFIGS, Some(ControllerConfig::NAME), WATCH, fatal),
        need(kind::HOST_CONFIGS, None, WATCH, no_hosts),
        need(kind::API_SERVERS, Some(kind::CLUSTER_SETTINGS_NAME), WATCH, no_profile),
    ];
    if deployment.flag("--payload-version").is_none() {
        let no_version = (Status::Note, "the release is taken from the ControllerConfig");
        needs.push(need(kind::CLUSTER_VERSIONS, Some(kind::CLUSTER_VERSION_NAME), WATCH, no_version));
    }
    if release.has(Feature::ApiCaConfigMap) {
        let mounted_ca = (Status::Warning, "nodes get the mounted API CA, which may be out of date");
        needs.push(need(kind::CONFIG_MAPS, Some("kubeconfig-data"), WATCH, mounted_ca));
    }
    if release.has(Feature::LayeredFirstBoot) {
        let no_images = (Status::Warning, "layered images are not served");
        needs.extend([kind::OS_CONFIGS, kind::OS_BUILDS].map(|kind| need(kind, None, WATCH, no_images)));
        needs.extend(
            [kind::REGISTRY_SERVICES, kind::REGISTRY_ROUTES].map(|kind| need(kind, None, &["list"], no_images)),
        );
    }
    if let Some(name) = deployment.flag("--provisioning") {
        needs.push(need(kind::PROVISIONINGS, Some(name), WATCH, fatal));
    }
    needs
}

pub async fn check(
    cluster: &Cluster,
    given: Option<&Account>,
    deployment: &Deployment,
    release: &ClusterRelease,
    checkup: &mut Checkup,
) {
    let needs = needs(deployment, release);
    let account = match given.or(deployment.account.as_ref()) {
        Some(account) => Some(account.clone()),
        None => operators_account(cluster).await,
    };
    let (subject, reviewed) = match &account {
        Some(account) => (format!("ServiceAccount {account}"), review(cluster, Some(account), &needs).await),
        None => ("server".into(), Ok(Vec::new())),
    };
    let cause = match reviewed {
        Ok(verdicts) if account.is_some() => {
            for verdict in verdicts {
                checkup.add(&subject, CHECK, verdict);
            }
            return;
        }
        Ok(_) => "its account was not found; name it with --service-account".into(),
        Err(failure) => failure.message,
    };
    checkup.add(&subject, CHECK, Status::Unchecked.because(cause));
    // Anyone may ask about their own rights, and these credentials may well be the server's.
    let own = review(cluster, None, &needs).await.unwrap_or_else(|failure| vec![Status::Unchecked.because(failure)]);
    for Verdict(status, detail) in own {
        let status = if status == Status::Failed { Status::Warning } else { status };
        checkup.add("these credentials", CHECK, Verdict(status, detail));
    }
}

/// Before this server is deployed, the account that matters is the one it would take over.
async fn operators_account(cluster: &Cluster) -> Option<Account> {
    cluster.get_text(&kind::SERVICE_ACCOUNTS.within(MCO_NAMESPACE), OPERATORS_ACCOUNT).await.ok()??;
    Some(Account { namespace: MCO_NAMESPACE.into(), name: OPERATORS_ACCOUNT.into() })
}

/// Without an account, it reviews the caller.
async fn review(cluster: &Cluster, account: Option<&Account>, needs: &[Need]) -> Result<Vec<Verdict>, ApiError> {
    let mut verdicts = Vec::new();
    for need in needs {
        let mut missing = Vec::new();
        for verb in need.verbs {
            if !is_allowed(cluster, account, need, verb).await? {
                missing.push(*verb);
            }
        }
        if !missing.is_empty() {
            let (status, consequence) = match missing[..] {
                ["watch"] => (Status::Warning, "it lists them again every few seconds, and reports them as stale"),
                _ => need.if_missing,
            };
            verdicts.push(status.because(format!(
                "it may not {} {}, so {consequence}",
                missing.join(" or "),
                need.kind
            )));
        }
    }
    if verdicts.is_empty() {
        verdicts.push(Status::Ok.because("it may read all that the server needs"));
    }
    Ok(verdicts)
}

async fn is_allowed(cluster: &Cluster, account: Option<&Account>, need: &Need, verb: &str) -> Result<bool, ApiError> {
    let Need { kind, name, .. } = need;
    let mut spec = json!({"resourceAttributes": {
        "verb": verb, "group": kind.group, "resource": kind.plural, "namespace": kind.namespace, "name": name,
    }});
    let mut review = kind::OWN_ACCESS_REVIEWS;
    if let Some(Account { namespace, name }) = account {
        review = kind::ACCESS_REVIEWS;
        spec["user"] = json!(format!("system:serviceaccount:{namespace}:{name}"));
        spec["groups"] =
            json!(["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"]);
    }
    let question = json!({"apiVersion": format!("{}/v1", review.group), "kind": review.name, "spec": spec});
    let answer = cluster.create(&review, &question).await?;
    Ok(matches!(answer.dig(&["status", "allowed"]), Some(Element { data: Data::Bool(true), .. })))
}
