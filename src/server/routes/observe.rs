//! What a request's event says about a machine of the fleet.

use super::request::{NodeRequest, harmless};
use crate::auth::token::Claims;
use crate::fleet::Fleet;
use crate::machines::credential::next_serial;
use crate::machines::{Observation, Sighting, Subject};
use crate::refusal::Reason;
use crate::resource::HostId;
use crate::server::event::{BootAnswer, Event, Step};

/// Only a machine's own requests count: not an operator's, a check's, or one that gets no body.
pub fn observation(event: &Event, request: &NodeRequest, token_host: Option<&HostId>) -> Option<Observation> {
    let fleet = request.snapshot.as_ref()?.fleet()?;
    if request.is_check || event.method != "GET" || event.code == 304 {
        return None;
    }
    let sighting = match event.step {
        Step::Config if request.from_ignition => of_config(event)?,
        Step::BootScript if !request.is_from_a_shell() => of_boot_script(event)?,
        _ => return None,
    };
    // An expired token has a good signature, so it still says whose boot has ended.
    let expired = request.token.as_deref().filter(|_| event.reason == Some(Reason::TokenExpired));
    let expired_host = expired.and_then(Claims::unverified).and_then(|claims| claims.host);
    let named = token_host.or(expired_host.as_ref()).map_or(&request.hosts[..], std::slice::from_ref);
    let subject = subject_of(fleet, named)?;
    if !subject.listed && event.reason == Some(Reason::AddressNotAllowed) {
        return None;
    }
    Some(Observation { subject, sighting })
}

/// A slip in a URL can put a token into an identity, and such a one must reach neither the state nor a credential.
pub fn subject_of(fleet: &Fleet, named: &[HostId]) -> Option<Subject> {
    let subject = Subject::named(fleet, named)?;
    if subject.listed {
        return Some(subject);
    }
    let plain: Vec<_> = named.iter().filter(|identity| harmless(&identity.value) == *identity.value).cloned().collect();
    Subject::named(fleet, &plain)
}

fn of_config(event: &Event) -> Option<Sighting> {
    if let Some(reason) = event.reason {
        return Some(of_refusal(reason, event));
    }
    Some(Sighting::Configured {
        config: event.config.clone()?,
        serial: event.check_in.unwrap_or_else(next_serial),
        checks_in: event.check_in.is_some(),
        remark: event.detail.clone(),
    })
}

fn of_boot_script(event: &Event) -> Option<Sighting> {
    if let Some(reason) = event.reason {
        return Some(of_refusal(reason, event));
    }
    Some(match event.boot? {
        BootAnswer::Network => Sighting::NetworkBoot(next_serial()),
        BootAnswer::Disk => Sighting::DiskBoot,
        BootAnswer::Wait => Sighting::Waiting(event.detail.as_deref().unwrap_or("it cannot boot yet").into()),
    })
}

fn of_refusal(reason: Reason, event: &Event) -> Sighting {
    let why = reason.because(event.detail.clone().unwrap_or_default()).to_string();
    // Ignition retries every 5xx, and dies on every 4xx.
    let for_good = reason.code() < 500;
    match reason {
        Reason::AddressNotAllowed
        | Reason::ProxyHeaderMissing
        | Reason::ProvisioningUnavailable
        | Reason::TokenMissing
        | Reason::TokenInvalid
        | Reason::TokenForOtherPool
        | Reason::TokenForOtherHost
        | Reason::UnknownKey => Sighting::TurnedAway { why, for_good },
        _ if for_good => Sighting::Refused(why),
        _ => Sighting::Waiting(why),
    }
}
