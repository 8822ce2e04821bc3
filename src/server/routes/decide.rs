//! From a request to a finished body, or to the reason why not.

use std::net::IpAddr;

use crate::auth::{Access, Grant};
use crate::ignition::Spec;
use crate::refusal::{Reason, Refusal};
use crate::render::{Body, Encoding};
use crate::resource::{HostConfig, HostId};
use crate::server::net::connection::Peer;
use crate::server::routes::request::{Asked, Compression};
use crate::server::snapshot::{Built, Snapshot};

pub struct Served<'a> {
    pub built: &'a Built,
    pub spec: Spec,
    pub body: Body,
}

/// What was learnt on the way, whatever the outcome.
#[derive(Default)]
pub struct Notes<'a> {
    pub grant: Grant,
    pub overlays: Vec<&'a HostConfig>,
    /// The request named a host that no HostConfig is for.
    pub unknown_host: bool,
}

/// The order of the checks matters: nothing is said about a pool until the caller has been let in.
pub fn decide<'a>(
    access: &Access,
    snapshot: Option<&'a Snapshot>,
    peer: &Peer,
    asked: &Asked<'_>,
    notes: &mut Notes<'a>,
) -> Result<Served<'a>, Refusal> {
    if peer.hidden {
        let detail = "this load balancer sent no PROXY header; turn it on there, or fix --proxy-protocol-from";
        return Err(Reason::ProxyHeaderMissing.because(detail));
    }
    let network = snapshot.and_then(|snapshot| snapshot.inputs.provisioning.as_ref());
    access.admit(peer.address, peer.endpoint.interface.as_deref(), network)?;
    notes.grant = access.authorize(asked.token.as_deref(), &asked.pool, &asked.hosts)?;
    let spec = well_formed(asked)?;
    let (snapshot, built) = find_pool(snapshot, asked)?;

    let named = notes.grant.host.as_ref().map_or(&asked.hosts[..], std::slice::from_ref);
    let overlays = find_overlays(snapshot, &asked.pool, named, Some(peer.address))?;
    overlays.iter().try_for_each(|overlay| notes.grant.covers(overlay))?;
    // An overlay for a whole network does not make a host known.
    let is_own = |overlay: &&HostConfig| {
        named.iter().any(|host| overlay.identities.contains(host)) || overlay.networks.contains(&peer.address.into())
    };
    notes.unknown_host = !named.is_empty() && !overlays.iter().any(is_own);
    if notes.unknown_host && access.require_host {
        return Err(Reason::UnknownHost.because("no HostConfig matches this host, and --require-host is set; add one"));
    }
    notes.overlays = overlays;
    let encoding = if asked.compression == Compression::None { Encoding::Plain } else { Encoding::Gzip };
    let (spec, body) = built.config.body(spec, &notes.overlays, encoding)?;
    Ok(Served { built, spec, body })
}

pub fn well_formed(asked: &Asked<'_>) -> Result<Option<Spec>, Refusal> {
    asked.malformed_host.clone().map_or_else(|| asked.spec.clone(), Err)
}

pub fn find_pool<'a>(snapshot: Option<&'a Snapshot>, asked: &Asked<'_>) -> Result<(&'a Snapshot, &'a Built), Refusal> {
    let snapshot = snapshot.ok_or_else(not_synced)?;
    match (snapshot.pools.get(&*asked.pool), &snapshot.inputs.other_pools) {
        (Some(pool), _) => Ok((snapshot, pool.served.as_deref().map_err(Refusal::clone)?)),
        (None, Some(refusal)) => Err(refusal.clone()),
        // The pool may be about to appear, and a 404 would end the node's boot for good.
        (None, None) if asked.from_ignition => {
            Err(Reason::PoolNotYetKnown.because("there is no such pool yet; create it, or fix the pointer's URL"))
        }
        (None, None) => Err(Reason::UnknownPool.because("there is no such pool; the admin page lists the pools")),
    }
}

pub fn find_overlays<'a>(
    snapshot: &'a Snapshot,
    pool: &str,
    named: &[HostId],
    peer: Option<IpAddr>,
) -> Result<Vec<&'a HostConfig>, Refusal> {
    match &snapshot.inputs.hosts_unavailable {
        Some(refusal) if !named.is_empty() => Err(refusal.clone()),
        _ => Ok(snapshot.inputs.hosts.matching(pool, named, peer)),
    }
}

pub fn not_synced() -> Refusal {
    Reason::NotSynced
        .because("the server has not read its source yet; /readyz on the admin address says what is missing")
}
