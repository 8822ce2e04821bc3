//! `--compare`: each pool from the Go server, beside this server's answer.

use super::boot::Server;
use super::checkup::Verdict;
use super::difference::{KUBECONFIG, differences};
use super::pools::subject;
use super::{Checkup, Comparison, Status};
use crate::auth::token::Claims;
use crate::ignition::{Config, Spec};
use crate::k8s::Cluster;
use crate::pki::certificate::Certificate;
use crate::pointer::check::{self, FetchError};
use crate::pointer::sync::CaBundle;

const CHECK: &str = "compare";
/// The newest spec that the Go server has. An older one answers in the newest that it knows.
const ASKED: Spec = Spec::V3_5;
const TOKEN_SECONDS: i64 = 300;

pub async fn check(cluster: &Cluster, comparison: &Comparison, server: &Server<'_>, checkup: &mut Checkup) {
    if let Some(failure) = &server.pools.unread {
        return checkup.add("pools", CHECK, Status::Unchecked.because(failure));
    }
    // A CA that cannot be read here shows as a certificate error below, if it was needed.
    let bundle = CaBundle::read(cluster).await.map(|bundle| bundle.certificates).unwrap_or_default();
    let authorities = [&comparison.authorities[..], &bundle, server.chain.as_deref().unwrap_or_default()].concat();
    for pool in server.pools.names() {
        let verdicts = match compare(&pool, comparison, server, &authorities).await {
            Ok(found) if found.is_empty() => vec![Status::Ok.because("both servers' configs mean the same")],
            Ok(found) => found.into_iter().map(|difference| Status::Warning.because(difference)).collect(),
            Err(verdict) => vec![verdict],
        };
        for verdict in verdicts {
            checkup.add(&subject(&pool), CHECK, verdict);
        }
    }
    if comparison.ours.is_none() {
        let detail =
            format!("the contents of {KUBECONFIG} come from a running server's mounts; name one with --server");
        checkup.add("pools", CHECK, Status::Unchecked.because(detail));
    }
}

async fn compare(
    pool: &str,
    comparison: &Comparison,
    server: &Server<'_>,
    authorities: &[Certificate],
) -> Result<Vec<String>, Verdict> {
    let theirs = fetch(&comparison.theirs, pool, ASKED, authorities, None).await;
    let theirs = theirs.map_err(|fault| Status::Unchecked.because(format!("the Go server gave no config: {fault}")))?;
    let ours = match &comparison.ours {
        Some(origin) => {
            let fetched = fetch(origin, pool, theirs.spec(), authorities, brief_token(server, pool).as_deref()).await;
            fetched.map_err(|fault| {
                // No answer at all may only mean that the server cannot be reached from here.
                let status =
                    if fault.status.is_some_and(|status| status >= 500) { Status::Failed } else { Status::Unchecked };
                status.because(format!("this server gave no config: {fault}"))
            })?
        }
        None => {
            let rendered = server.pools.config(pool)?.model(Some(theirs.spec()), &[]);
            rendered.map_err(|refusal| super::pools::refused(&refusal))?
        }
    };
    match (theirs, ours) {
        (Config::V3(theirs), Config::V3(ours)) => Ok(differences(theirs, ours, comparison.ours.is_some())),
        _ => Err(Status::Unchecked.because("a server answered in spec 2 when it was asked for spec 3")),
    }
}

async fn fetch(
    origin: &str,
    pool: &str,
    spec: Spec,
    authorities: &[Certificate],
    token: Option<&str>,
) -> Result<Config, FetchError> {
    let url = format!("{}/config/{pool}", origin.trim_end_matches('/'));
    check::read_config(&check::fetch(&url, authorities, spec, token).await?, spec)
}

/// Returns a token for a server that enforces them, if there are keys to sign one with.
fn brief_token(server: &Server<'_>, pool: &str) -> Option<String> {
    let now = jiff::Timestamp::now().as_second();
    server
        .keys
        .as_ref()?
        .sign(&Claims { pool: Some(pool.into()), host: None, iat: now, exp: now + TOKEN_SECONDS, boot: None })
        .ok()
}
