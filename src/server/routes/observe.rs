//! What a request's event says about a machine of the fleet.

use super::request::NodeRequest;
use crate::machines::{BootStep, MachineIdentity};
use crate::refusal::Reason;
use crate::server::event::{Event, Step};

/// Only a machine's own requests count: not an operator's, a check's, or one that gets no body. A boot script that is
/// served was recorded when it was planned.
pub fn boot_step(event: &Event, request: &NodeRequest) -> Option<(MachineIdentity, BootStep)> {
    let identity = request.identity().filter(|identity| !identity.named.is_empty())?;
    if request.is_a_look || event.code == 304 {
        return None;
    }
    let step = match (event.step, event.reason) {
        (_, Some(Reason::AddressNotAllowed)) if identity.row.is_none() => return None,
        (Step::BootScript, Some(reason)) => of_refusal(reason, event),
        (Step::Config, Some(reason)) if request.from_ignition => of_refusal(reason, event),
        (Step::Config, None) if request.from_ignition => BootStep::Configured {
            config: event.config.clone()?,
            check_in: event.check_in,
            remark: event.detail.clone(),
        },
        _ => return None,
    };
    Some((identity.clone(), step))
}

fn of_refusal(reason: Reason, event: &Event) -> BootStep {
    let why = reason.because(event.detail.clone().unwrap_or_default()).to_string();
    // Ignition retries every 5xx, and dies on every 4xx.
    let for_good = reason.code() < 500;
    match reason {
        Reason::AddressNotAllowed
        | Reason::ProxyHeaderMissing
        | Reason::ProvisioningUnavailable
        | Reason::TokenMissing
        | Reason::TokenInvalid
        | Reason::TokenEnded
        | Reason::TokenForOtherPool
        | Reason::TokenForOtherHost
        | Reason::UnknownKey => BootStep::TurnedAway { why, for_good },
        _ if for_good => BootStep::Refused(why),
        _ => BootStep::Waiting(why),
    }
}
