//! The status page. maud escapes every value, and the page loads nothing and runs no script.

use std::sync::Arc;

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::ignition::Spec;
use crate::pki::certificate::Summary;
use crate::server::admin::status::{PoolStatus, Status};
use crate::server::event::Event;
use crate::telemetry::Impact;

const EXPIRY_WARNING_DAYS: i64 = 30;

pub fn render(status: &Status) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "machine-config-server: " (verdict(status).1) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "machine-config-server" }
                    span #verdict .badge .(verdict(status).0) { (verdict(status).1) }
                    nav { a href="status" { "JSON" } a href="metrics" { "Metrics" } a href="readyz" { "Readiness" } }
                }
                p .muted { "Version " (status.version) ", running " code { (status.mode) } " since " (status.started) }
                main {
                    div .cards { (source(status)) (certificate(status.certificate.as_ref())) (access(status)) }
                    (pools(&status.pools))
                    (boots(&status.recent_boots))
                }
            }
        }
    };
    page.into_string()
}

fn verdict(status: &Status) -> (&'static str, &'static str) {
    let troubled = status.problems.iter().any(|problem| problem.impact == Impact::Stale)
        || status.pools.iter().any(|pool| pool.refusal.is_some() || pool.rejected_change.is_some());
    match (status.ready, troubled) {
        (false, _) => ("bad", "Not ready"),
        (true, true) => ("warn", "Ready, with problems"),
        (true, false) => ("good", "Ready"),
    }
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
                dt { "HostConfigs" } dd { (status.host_configs.total) ", " (status.host_configs.invalid) " invalid" }
            }
            ul {
                @for problem in &status.problems {
                    li .bad[problem.impact == Impact::Blocking] .warn[problem.impact == Impact::Stale] { (problem.message) }
                }
                @for fault in &status.host_configs.faults { li .warn { (fault) } }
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

fn pools(pools: &[PoolStatus]) -> Markup {
    html! {
        section #pools {
            h2 { "Pools" }
            @if pools.is_empty() { p .muted { "There are no pools." } } @else {
                table {
                    thead { tr { th { "Pool" } th { "Rendered config" } @for spec in Spec::served() { th .spec { (spec.short()) } } } }
                    @for pool in pools { (pool_rows(pool)) }
                }
            }
        }
    }
}

fn pool_rows(pool: &PoolStatus) -> Markup {
    let blocked: Vec<_> = pool.specs.iter().filter_map(|spec| Some((spec.spec, spec.obstacle.as_ref()?))).collect();
    let note =
        |class: &str, text: Markup| html! { tr .note { td {} td .(class) colspan=(1 + pool.specs.len()) { (text) } } };
    html! {
        tbody {
            tr {
                th scope="row" { a href={ "debug/config/" (utf8_percent_encode(&pool.name, NON_ALPHANUMERIC)) } { (pool.name) } }
                td { code title=[pool.why] { (pool.config.as_deref().unwrap_or("none")) } }
                @for spec in &pool.specs {
                    @if spec.servable { td .spec .good { "yes" } } @else { td .spec .bad { "no" } }
                }
            }
            @if let Some(refusal) = &pool.refusal { (note("bad", html! { (refusal) })) }
            @if let Some(refusal) = &pool.rejected_change { (note("warn", html! { "Serving the last good config: " (refusal) })) }
            @for run in blocked.chunk_by(|one, next| one.1 == next.1) {
                @let specs: Vec<_> = run.iter().map(|(spec, _)| spec.short()).collect();
                (note("muted", html! { (specs.join(", ")) ": " (run[0].1) }))
            }
        }
    }
}

fn boots(boots: &[Arc<Event>]) -> Markup {
    html! {
        section #boots {
            h2 { "Recent boots" }
            @if boots.is_empty() { p .muted { "No node has asked for a config yet." } } @else {
                table {
                    thead { tr { @for title in ["Time (UTC)", "Peer", "Pool", "Host", "Client", "Spec", "Result", "Reason"] { th { (title) } } } }
                    tbody { @for boot in boots { (boot_row(boot)) } }
                }
            }
        }
    }
}

fn boot_row(boot: &Event) -> Markup {
    html! {
        tr {
            td .whole { (boot.time.strftime("%b %d %H:%M:%S")) }
            td .whole { (boot.peer) }
            td { (boot.pool) }
            td { (boot.host.as_deref().unwrap_or_default()) }
            td { (boot.user_agent) }
            td .whole { (boot.spec.map_or("", Spec::short)) }
            td .whole .(if boot.reason.is_none() { "good" } else { "bad" }) { (boot.code) }
            td {
                @if let Some(reason) = boot.reason {
                    details { summary { (reason.as_str()) } (boot.detail.as_deref().unwrap_or_default()) }
                } @else if let Some(reason) = boot.would_refuse {
                    span .warn { "enforce would refuse: " (reason.as_str()) }
                } @else if boot.unknown_host {
                    span .warn { "no HostConfig matches" }
                }
            }
        }
    }
}
