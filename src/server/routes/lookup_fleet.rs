//! A machine's config in a fleet, where the inventory decides.

use std::sync::Arc;

use serde_json::Value;

use super::lookup::no_such_pool;
use super::observe::subject_of;
use super::request::NodeRequest;
use crate::document::Text;
use crate::fleet::{Fleet, RenderedConfig};
use crate::ignition::{Spec, v3};
use crate::machines::credential::{Credential, Purpose, next_serial};
use crate::machines::{Unavailable, check_in};
use crate::refusal::{Reason, Refusal};
use crate::render::{Body, Encoding, LayeredConfig, NoBody, Pace};
use crate::resource::HostId;
use crate::server::Server;

pub struct FleetConfig {
    pub name: Text,
    fleet: Arc<Fleet>,
    config: LayeredConfig,
    check_in: Option<Box<v3::Config>>,
}

impl FleetConfig {
    pub fn answer(&self, spec: Option<Spec>, encoding: Encoding, pace: Pace) -> Result<(Spec, Body), NoBody> {
        let answer = self.config.answer(spec, self.check_in.as_deref(), encoding, pace);
        let (spec, mut body) = answer.map_err(|no_body| match no_body {
            NoBody::Refused(refusal) => NoBody::Refused(without_secrets(&self.fleet, refusal)),
            postponed => postponed,
        })?;
        if self.check_in.is_some() {
            // Each answer has a new credential, and is the same config all the same.
            let coding = if encoding == Encoding::Gzip { "-gzip" } else { "" };
            body.etag = format!("\"{}-{}{coding}\"", self.name, spec.as_str()).into();
        }
        Ok((spec, body))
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
    let name = placement.config_name();
    let mut check_in = None;
    if fleet.definition.check_in
        && let Some(subject) = subject_of(fleet, named)
    {
        // A machine that cannot report is better than one that cannot boot.
        match check_in_layer(server, request, subject.identity_among(named), &name) {
            Ok(layer) => check_in = Some(Box::new(layer)),
            Err(why) => request.note(|notes| notes.remark = Some(format!("it has no check-in: {}", why.detail).into())),
        }
    }
    Ok(FleetConfig { name, fleet: fleet.clone(), config: placement.config().clone(), check_in })
}

fn check_in_layer(
    server: &Server,
    request: &NodeRequest,
    machine: &HostId,
    config: &Text,
) -> Result<v3::Config, Refusal> {
    let origin = server.secure_origin(request)?;
    let (tracker, authorities) = server.tracker().zip(server.authorities()).ok_or(Unavailable)?;
    let serial = next_serial();
    let credential =
        Credential { purpose: Purpose::CheckIn, machine: machine.clone(), serial, config: Some(config.clone()) };
    request.note(|notes| notes.check_in = Some(serial));
    Ok(check_in::layer(&origin, &authorities.pem, &tracker.signer.sign(&credential)))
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

fn place<'a>(fleet: &'a Fleet, request: &NodeRequest, named: &[HostId]) -> Result<RenderedConfig<'a>, Refusal> {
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
