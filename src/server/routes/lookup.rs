//! From a request to the config that it gets, or to the reason why it gets none.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::Value;

use super::lookup_fleet::{self, FleetConfig};
use super::request::{Compression, NodeRequest};
use crate::auth::Grant;
use crate::document::Text;
use crate::document::text::printable;
use crate::ignition::Spec;
use crate::refusal::{Reason, Refusal};
use crate::render::{Body, Encoding, NoBody, Pace};
use crate::resource::{HostConfig, HostId};
use crate::server::Server;
use crate::server::snapshot::{BuiltPool, Snapshot};

/// A config that has been found. It owns its parts, so that a large one can be finished on another thread.
pub struct Found {
    config: FoundConfig,
    spec: Option<Spec>,
    encoding: Encoding,
}

enum FoundConfig {
    OfPool { pool: Arc<BuiltPool>, overlays: Vec<Arc<HostConfig>> },
    OfFleet(FleetConfig),
}

impl Found {
    pub fn name(&self) -> Text {
        match &self.config {
            FoundConfig::OfPool { pool, .. } => pool.name.as_str().into(),
            FoundConfig::OfFleet(config) => config.name.clone(),
        }
    }

    pub fn answer(&self, pace: Pace) -> Result<(Spec, Body), NoBody> {
        match &self.config {
            FoundConfig::OfPool { pool, overlays } => {
                let overlays: Vec<_> = overlays.iter().map(Arc::as_ref).collect();
                pool.config.answer(self.spec, &overlays, self.encoding, pace)
            }
            FoundConfig::OfFleet(config) => config.answer(self.spec, self.encoding, pace),
        }
    }
}

pub fn for_node(server: &Server, request: &NodeRequest, grant: &Grant, peer: IpAddr) -> Result<Found, Refusal> {
    let spec = request.well_formed()?;
    let snapshot = request.synced()?;
    request.note(|notes| notes.lacks_required_host = server.access.require_host && request.named_hosts().is_empty());
    let config = match snapshot.fleet() {
        Some(_) => FoundConfig::OfFleet(lookup_fleet::for_node(server, request)?),
        None => of_pool(server, snapshot, request, grant, peer)?,
    };
    let encoding = if request.compression == Compression::None { Encoding::Plain } else { Encoding::Gzip };
    Ok(Found { config, spec, encoding })
}

fn of_pool(
    server: &Server,
    snapshot: &Snapshot,
    request: &NodeRequest,
    grant: &Grant,
    peer: IpAddr,
) -> Result<FoundConfig, Refusal> {
    let pool_name = request.pool.as_deref().unwrap_or_default();
    let pool = find_pool(snapshot, pool_name, request.from_ignition)?;
    let named = request.named_hosts();
    let overlays = find_overlays(snapshot, pool_name, named, Some(peer))?;
    for overlay in &overlays {
        grant.covers(overlay)?;
    }
    // An overlay for a whole network does not make a host known.
    let is_own = |overlay: &&HostConfig| {
        named.iter().any(|host| overlay.identities.contains(host)) || overlay.networks.contains(&peer.into())
    };
    if !named.is_empty() && !overlays.iter().any(is_own) {
        let its_pools = pools_of(snapshot, named);
        request.note(|notes| {
            notes.unknown_host = true;
            notes.remark = its_pools.as_ref().map(|pools| format!("this host's HostConfig is for {pools}").into());
        });
        if server.access.require_host {
            return Err(Reason::UnknownHost.because(match its_pools {
                Some(pools) => format!("this host's HostConfig is for {pools}; ask for that in the pointer's URL"),
                None => "no HostConfig matches this host, and --require-host is set; add one".into(),
            }));
        }
    }
    request.note(|notes| notes.host_configs = overlays.iter().map(|overlay| overlay.name.clone()).collect());
    Ok(FoundConfig::OfPool {
        pool,
        overlays: overlays.iter().filter_map(|overlay| shared(snapshot, overlay)).collect(),
    })
}

/// The config for the admin address, which asks for no token and is no node.
pub fn for_operator(request: &NodeRequest) -> Result<Value, Refusal> {
    let spec = request.well_formed()?.unwrap_or(Spec::NEWEST);
    let snapshot = request.synced()?;
    if snapshot.fleet().is_some() {
        return lookup_fleet::for_operator(request, spec);
    }
    let pool_name = request.pool.as_deref().unwrap_or_default();
    let pool = find_pool(snapshot, pool_name, request.from_ignition)?;
    let overlays = find_overlays(snapshot, pool_name, &request.hosts, None)?;
    Ok(serde_json::json!(pool.config.model(Some(spec), &overlays)?))
}

fn find_pool(snapshot: &Snapshot, name: &str, from_ignition: bool) -> Result<Arc<BuiltPool>, Refusal> {
    match (snapshot.pools.get(name), &snapshot.inputs.other_pools) {
        (Some(pool), _) => pool.clone(),
        (None, Some(refusal)) => Err(refusal.clone()),
        (None, None) => Err(no_such_pool(from_ignition)),
    }
}

pub(super) fn no_such_pool(from_ignition: bool) -> Refusal {
    // The pool may be about to appear, and a 404 would end the node's boot for good.
    if from_ignition {
        Reason::PoolNotYetKnown.because("there is no such pool yet; create it, or fix the pointer's URL")
    } else {
        Reason::UnknownPool.because("there is no such pool; the admin page lists the pools")
    }
}

fn find_overlays<'a>(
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

/// The index is in name order, and no two HostConfigs share a name.
fn shared(snapshot: &Snapshot, overlay: &HostConfig) -> Option<Arc<HostConfig>> {
    let all = snapshot.inputs.hosts.all();
    let first = all.partition_point(|host| host.name < overlay.name);
    all[first..].iter().find(|host| std::ptr::eq(Arc::as_ptr(host), overlay)).cloned()
}

/// Names the pools that the host has a HostConfig for, as in `pool master`.
fn pools_of(snapshot: &Snapshot, named: &[HostId]) -> Option<String> {
    let configs = snapshot.inputs.hosts.of_any_pool(named);
    let pools: std::collections::BTreeSet<_> = configs.iter().flat_map(|config| &config.pools).collect();
    let names = pools.into_iter().map(|pool| format!("pool {}", printable(pool)));
    names.reduce(|all, next| all + " or " + &next)
}
