//! A machine's config in a fleet, where the inventory decides.

use std::sync::Arc;

use serde_json::Value;

use super::lookup::no_such_pool;
use super::request::NodeRequest;
use crate::document::Text;
use crate::fleet::{Assignment, Fleet};
use crate::ignition::{Spec, v3};
use crate::machines::credential::{Credential, Purpose};
use crate::machines::{MachineIdentity, Unavailable, check_in};
use crate::refusal::{Reason, Refusal};
use crate::render::{Body, Effort, Encoding, NoBody, Pace};
use crate::resource::HostId;
use crate::server::Server;

/// The config is rendered only for the answer, which may have to be made on another thread.
pub struct FleetConfig {
    pub name: Text,
    request: NodeRequest,
    check_in: Option<Box<v3::Config>>,
}

impl FleetConfig {
    pub fn answer(&self, spec: Option<Spec>, encoding: Encoding, pace: Pace) -> Result<(Spec, Body), NoBody> {
        let (fleet, identity) = self.request.in_fleet().map_err(NoBody::Refused)?;
        let assignment = assign(fleet, identity, &self.request).map_err(NoBody::Refused)?;
        if pace == Pace::Quick && !assignment.is_quick_to_render() {
            return Err(NoBody::Postponed(Effort::LargeForHost));
        }
        let rendered = assignment.render().map_err(NoBody::Refused)?;
        let answer = rendered.config().answer(spec, self.check_in.as_deref(), encoding, pace);
        let (spec, mut body) = answer.map_err(|no_body| match no_body {
            NoBody::Refused(refusal) => NoBody::Refused(without_secrets(fleet, refusal)),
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

pub fn for_node(server: &Server, request: &NodeRequest) -> Result<FleetConfig, Refusal> {
    let (fleet, identity) = request.in_fleet()?;
    let is_unlisted = identity.row.is_none() && !identity.named.is_empty();
    request.note(|notes| notes.unknown_host = is_unlisted);
    if is_unlisted && server.access.require_host {
        let detail = "the inventory has no such machine, and --require-host is set; add a row for it";
        return Err(Reason::UnknownHost.because(detail));
    }
    if request.proven_host().is_some() && identity.named.is_empty() {
        let detail = "the token names a placeholder that many machines share; make one for the machine's MAC";
        return Err(Reason::HostRequired.because(detail));
    }
    let name = assign(fleet, identity, request)?.config_name();
    let name = name.ok_or_else(|| Reason::InternalError.because("the machine's config has no name"))?;
    let mut check_in = None;
    if let Some(machine) = identity.primary().filter(|_| fleet.definition.check_in) {
        // A machine that cannot report is better than one that cannot boot.
        match check_in_layer(server, request, machine, &name) {
            Ok(layer) => check_in = Some(Box::new(layer)),
            Err(why) => request.note(|notes| notes.remark = Some(format!("it has no check-in: {}", why.detail).into())),
        }
    }
    Ok(FleetConfig { name, request: request.clone(), check_in })
}

fn check_in_layer(
    server: &Server,
    request: &NodeRequest,
    machine: &HostId,
    config: &Text,
) -> Result<v3::Config, Refusal> {
    let state = server.fleet_state()?;
    let origin = state.secure_origin(&request.used_address)?;
    let (tracker, authorities) = state.tracker().zip(state.authorities()).ok_or(Unavailable)?;
    let serial = tracker.next_serial();
    let credential =
        Credential { purpose: Purpose::CheckIn, machine: machine.clone(), serial, config: Some(config.clone()) };
    request.note(|notes| notes.check_in = Some(serial));
    Ok(check_in::layer(&origin, &authorities.pem, &tracker.signer.sign(&credential)))
}

/// A pool that needs a host is shown as its first host gets it.
pub fn for_operator(request: &NodeRequest, spec: Spec) -> Result<Value, Refusal> {
    let (fleet, identity) = request.in_fleet()?;
    let rendered = match (assign(fleet, identity, request), &request.pool) {
        (Err(refusal), Some(pool)) if refusal.reason == Reason::HostRequired => fleet.sample_of(pool)?,
        (outcome, _) => outcome?.render()?,
    };
    let config = rendered.config().model(Some(spec)).map_err(|refusal| without_secrets(fleet, refusal))?;
    let mut config = serde_json::json!(config);
    hide_secrets(fleet, &mut config);
    Ok(config)
}

fn assign<'a>(
    fleet: &'a Arc<Fleet>,
    identity: &MachineIdentity,
    request: &NodeRequest,
) -> Result<Assignment<'a>, Refusal> {
    if let Some(refusal) = identity.refusal(&fleet.definition) {
        return Err(refusal);
    }
    let asked = request.pool.as_deref();
    if asked.is_some_and(|pool| !fleet.pools.contains_key(pool)) {
        return Err(no_such_pool(request.from_ignition));
    }
    fleet.assign(asked, &identity.named)
}

fn without_secrets(fleet: &Fleet, refusal: Refusal) -> Refusal {
    refusal.reason.because(fleet.without_secrets(&refusal.detail))
}

/// Redaction leaves paths, names, numbers and kernel arguments as they are, and a template may have put a secret there.
fn hide_secrets(fleet: &Fleet, value: &mut Value) {
    match value {
        Value::String(text) if !text.starts_with("data:") => *text = fleet.without_secrets(text),
        Value::Number(number) => {
            let written = number.to_string();
            let shown = fleet.without_secrets(&written);
            if shown != written {
                *value = shown.into();
            }
        }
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
