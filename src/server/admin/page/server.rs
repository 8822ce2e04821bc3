//! The sections about the server itself: its source, certificate, access rules and pools.

use jiff::Timestamp;
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::parts::prose;
use crate::ignition::Spec;
use crate::pki::certificate::Summary;
use crate::server::admin::status::{PoolStatus, Status};
use crate::telemetry::Impact;

const EXPIRY_WARNING_DAYS: i64 = 30;

pub fn cards(status: &Status) -> Markup {
    html! { div #server .cards { (source(status)) (certificate(status.certificate.as_ref())) (access(status)) } }
}

fn source(status: &Status) -> Markup {
    html! {
        section #source {
            h2 { "Source" }
            dl {
                dt { "State" }
                @match (status.source.synced, status.source.stale_seconds) {
                    (false, _) => dd .bad { "Not read yet" },
                    (true, Some(seconds)) => dd .warn { "Stale for " (seconds) " s" },
                    (true, None) => dd .good { "Up to date" },
                }
                dt { "Last change" } dd { (status.source.last_change.as_deref().unwrap_or("none")) }
                @if let Some(fleet) = &status.fleet {
                    dt { "Fleet" } dd { (fleet.name) ", with " (fleet.hosts) " in the inventory" }
                    dt { "Check-in" } dd { @if fleet.check_in { "On" } @else { "Off" } }
                } @else {
                    dt { "HostConfigs" } dd { (status.host_configs.total) ", " (status.host_configs.invalid) " invalid" }
                }
            }
            ul {
                @for problem in &status.problems {
                    li .bad[problem.impact == Impact::Blocking] .warn[problem.impact == Impact::Stale] {
                        (prose(&problem.message))
                        // A fleet's page has listed these at its top.
                        @if status.fleet.is_none() { ul { @for other in &problem.others { li { (prose(other)) } } } }
                    }
                }
                @for fault in &status.host_configs.faults { li .warn { (prose(fault)) } }
            }
        }
    }
}

fn certificate(certificate: Option<&Summary>) -> Markup {
    html! {
        section #certificate {
            h2 { "Certificate" }
            @if let Some(certificate) = certificate {
                @let hours = certificate.not_after.duration_since(Timestamp::now()).as_hours();
                dl {
                    dt { "Names" } dd { (certificate.names.join(", ")) }
                    dt { "Issuer" } dd { (certificate.issuer) }
                    dt { "Expires" }
                    dd .bad[hours / 24 < EXPIRY_WARNING_DAYS] {
                        (certificate.not_after)
                        @if certificate.not_after < Timestamp::now() { " (expired)" } @else { " (in " (hours / 24) " days)" }
                    }
                }
            } @else {
                p .muted { "The TLS port is off." }
            }
        }
    }
}

fn access(status: &Status) -> Markup {
    html! {
        section #access {
            h2 { "Access" }
            dl {
                dt { "Tokens" } dd { (format!("{:?}", status.auth)) }
                @if !status.token_key_ids.is_empty() { dt { "Key ids" } dd { (status.token_key_ids.join(", ")) } }
            }
        }
    }
}

pub fn pools(pools: &[PoolStatus]) -> Markup {
    html! {
        section #pools {
            h2 { "Pools" }
            @if pools.is_empty() { p .muted { "There are no pools." } } @else {
                div .scrolls tabindex="0" role="group" aria-label="Pools against Ignition's specs" {
                    table {
                        thead { tr { th { "Pool" } th { "Rendered config" } @for spec in Spec::served() { th .spec { (spec.short()) } } } }
                        @for pool in pools { (pool_rows(pool)) }
                    }
                }
            }
        }
    }
}

fn pool_rows(pool: &PoolStatus) -> Markup {
    let blocked: Vec<_> = pool.specs.iter().filter_map(|spec| Some((spec.spec, spec.obstacle.as_ref()?))).collect();
    let note = |class: &str, text: String| html! { tr .note { td {} td .(class) colspan=(1 + pool.specs.len()) { (prose(&text)) } } };
    html! {
        tbody data-key=(pool.name) {
            tr {
                th scope="row" { a href={ "debug/config/" (utf8_percent_encode(&pool.name, NON_ALPHANUMERIC)) } { (pool.name) } }
                td { code title=[pool.why] { (pool.config.as_deref().unwrap_or("none")) } }
                @for spec in &pool.specs {
                    @if spec.servable { td .spec .good { "yes" } } @else { td .spec .bad { "no" } }
                }
            }
            @if let Some(refusal) = &pool.refusal { (note("bad", refusal.to_string())) }
            @if let Some(refusal) = &pool.rejected_change { (note("warn", format!("Serving the last good config: {refusal}"))) }
            @for run in blocked.chunk_by(|one, next| one.1 == next.1) {
                @let specs: Vec<_> = run.iter().map(|(spec, _)| spec.short()).collect();
                (note("muted", format!("{}: {}", specs.join(", "), run[0].1)))
            }
        }
    }
}
