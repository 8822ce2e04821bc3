//! A machine's config in a fleet, where the inventory decides.

use std::sync::Arc;

use serde_json::Value;

use super::lookup::no_such_pool;
use super::request::NodeRequest;
use crate::document::Text;
use crate::fleet::{Fleet, Placement};
use crate::ignition::Spec;
use crate::refusal::{Reason, Refusal};
use crate::render::{Body, Encoding, LayeredConfig, NoBody, Pace};
use crate::resource::HostId;
use crate::server::Server;

pub struct FleetConfig {
    pub name: Text,
    fleet: Arc<Fleet>,
    config: LayeredConfig,
}

impl FleetConfig {
    pub fn answer(&self, spec: Option<Spec>, encoding: Encoding, pace: Pace) -> Result<(Spec, Body), NoBody> {
        self.config.answer(spec, None, encoding, pace).map_err(|no_body| match no_body {
            NoBody::Refused(refusal) => NoBody::Refused(without_secrets(&self.fleet, refusal)),
            postponed => postponed,
        })
    }
}

pub fn for_node(
    server: &Server,
    fleet: &Arc<Fleet>,
    request: &NodeRequest,
    named: &[HostId],
) -> Result<FleetConfig, Refusal> {
    let host = fleet.inventory.find(named)?;
    let is_unlisted = host.is_none() && !named.is_empty();
    request.note(|notes| {
        notes.machine = host.map(|host| host.name.clone());
        notes.pool = fleet.pool_of(named).filter(|_| request.pool.is_none()).cloned();
        notes.unknown_host = is_unlisted;
    });
    if is_unlisted && server.access.require_host {
        return Err(Reason::UnknownHost
            .because("the inventory has no such machine, and --require-host is set; add a row for it"));
    }
    let placement = place(fleet, request, named)?;
    Ok(FleetConfig { name: placement.config_name().clone(), fleet: fleet.clone(), config: placement.config().clone() })
}

/// A pool that needs a host is shown as its first host gets it.
pub fn for_operator(fleet: &Fleet, request: &NodeRequest, spec: Spec) -> Result<Value, Refusal> {
    let placement = match (place(fleet, request, &request.hosts), &request.pool) {
        (Err(refusal), Some(pool)) if refusal.reason == Reason::HostRequired => fleet.sample_of(pool)?,
        (outcome, _) => outcome?,
    };
    let config = placement.config().model(Some(spec)).map_err(|refusal| without_secrets(fleet, refusal))?;
    let mut config = serde_json::json!(config);
    hide_secrets(fleet, &mut config);
    Ok(config)
}

fn place<'a>(fleet: &'a Fleet, request: &NodeRequest, named: &[HostId]) -> Result<Placement<'a>, Refusal> {
    let asked = request.pool.as_deref();
    if asked.is_some_and(|pool| !fleet.pools.contains_key(pool)) {
        return Err(no_such_pool(request.from_ignition));
    }
    fleet.place(asked, named)
}

fn without_secrets(fleet: &Fleet, refusal: Refusal) -> Refusal {
    refusal.reason.because(fleet.without_secrets(&refusal.detail))
}

/// Redaction leaves paths, names and kernel arguments as they are, and a template may have put a secret there.
fn hide_secrets(fleet: &Fleet, value: &mut Value) {
    match value {
        Value::String(text) if !text.starts_with("data:") => *text = fleet.without_secrets(text),
        Value::Array(items) => {
            for item in items {
                hide_secrets(fleet, item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                hide_secrets(fleet, field);
            }
        }
        _ => {}
    }
}
