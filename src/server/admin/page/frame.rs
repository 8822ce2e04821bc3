//! What every view of the page has: its head, the verdict on the server, and the problems that stand.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::PageQuery;
use super::parts::prose;
use crate::server::admin::status::Status;
use crate::telemetry::{Impact, Problem};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The browser runs only our own script and style, which it knows by their digests.
pub static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let [script, style] = [SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; connect-src 'self'; \
         img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub struct Frame<'a> {
    pub status: &'a Status,
    pub query: &'a PageQuery,
    /// This request could not read the machines' records, which may not be among the problems yet.
    pub lacks_state: bool,
}

impl Frame<'_> {
    pub fn around(&self, title: Option<&str>, content: Markup) -> String {
        let Self { status, query, .. } = self;
        let (class, verdict) = self.verdict();
        let name = status.fleet.as_ref().map_or("machine-config-server", |fleet| &fleet.name);
        let is_fleet = status.fleet.is_some();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (name) ": " (title.unwrap_or(verdict)) }
                    style { (PreEscaped(STYLE)) }
                    @if is_fleet { script type="module" { (PreEscaped(SCRIPT)) } }
                }
                body data-refresh=[query.seconds_between_updates()] {
                    header {
                        h1 { (name) }
                        span #verdict .badge .(class) { (verdict) }
                        @if is_fleet { (self.freshness()) }
                    }
                    main {
                        // The source's card lists the problems too, but a fleet's table pushes it out of sight.
                        @if is_fleet { div #problems { (unanswered()) @for one in &status.problems { (problem(one)) } } }
                        (content)
                    }
                    footer .muted {
                        span {
                            "machine-config-server " (status.version) ", running " code { (status.mode) }
                            " since " (status.started)
                        }
                        nav aria-label="Other forms" {
                            a href="status" { "JSON" } a href="metrics" { "Metrics" } a href="readyz" { "Readiness" }
                        }
                    }
                }
            }
        };
        page.into_string()
    }

    fn freshness(&self) -> Markup {
        let is_paused = self.query.seconds_between_updates().is_none();
        html! {
            nav aria-label="Updates" {
                span .muted { "As of " time #as-of { (Timestamp::now().strftime("%H:%M:%S")) } " UTC" }
                a .with-script href=(self.query.link(PageQuery::toggle_pause)) {
                    @if is_paused { "Resume updates" } @else { "Pause updates" }
                }
                a .without-script href=(self.query.link(|_| ())) { "Reload" }
            }
        }
    }

    /// Returns a class and its words.
    fn verdict(&self) -> (&'static str, &'static str) {
        let status = self.status;
        let troubled = self.lacks_state
            || status.problems.iter().any(|problem| problem.impact == Impact::Stale || status.fleet.is_some())
            || status.pools.iter().any(|pool| pool.refusal.is_some() || pool.rejected_change.is_some());
        match (status.ready, troubled) {
            (false, _) => ("bad", "Not ready"),
            (true, true) => ("warn", "Ready, with problems"),
            (true, false) => ("good", "Ready"),
        }
    }
}

/// The script shows this when an update fails.
fn unanswered() -> Markup {
    html! { p #unanswered .notice .bad role="alert" hidden { "The server does not answer. This is what it last said." } }
}

fn problem(problem: &Problem) -> Markup {
    html! {
        div .notice .(if problem.impact == Impact::Blocking { "bad" } else { "warn" }) role="alert" data-key=(problem.part) {
            (prose(&problem.message))
            @if !problem.others.is_empty() { ul { @for other in &problem.others { li { (prose(other)) } } } }
        }
    }
}
