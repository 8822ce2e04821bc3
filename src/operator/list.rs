//! Listing machines, a page at a time.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Choice, Failure, Operation, Route, Site, with_columns};
use crate::fleet::Roster;
use crate::machines::{self, Machine, Millis};

const USUAL_PAGE: usize = 100;
/// This holds for the API. A command on a state directory takes all machines at once.
pub const LARGEST_PAGE: usize = 5000;

/// Without a selection, all machines are listed. Those that are named come in that order, and on one page.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct List {
    #[serde(flatten)]
    pub choice: Choice,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Paging {
    /// The most machines on a page. The default is 100.
    #[schema(minimum = 1, maximum = 5000)]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MachinePage {
    pub machines: Vec<Machine>,
    /// This many machines meet the selection, on all pages.
    pub total: usize,
    /// Pass this as `after` for the next page. The last page has `null`.
    pub next: Option<String>,
    /// This is the server's time.
    #[serde(with = "machines::time_as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub now: Millis,
}

impl Operation for List {
    type Reply = MachinePage;
    const ROUTE: Route = Route::look("/api/v1/machines", "List machines with their states");

    fn run(self, site: &mut Site) -> Result<MachinePage, Failure> {
        let roster = site.roster()?;
        self.paging.page(site, &roster, &self.choice)
    }
}

impl Paging {
    pub(super) fn page(&self, site: &mut Site, roster: &Roster, choice: &Choice) -> Result<MachinePage, Failure> {
        let limit = self.limit.unwrap_or(USUAL_PAGE);
        if !(1..=site.largest_page).contains(&limit) {
            return Err(Cause::BadRequest.because(format!("`limit` must be from 1 to {}", site.largest_page)));
        }
        let after = BASE64_URL_SAFE_NO_PAD.decode(self.after.as_deref().unwrap_or_default());
        let after = after.ok().filter(|place| Machine::is_a_place(place));
        let after = after.ok_or_else(|| Cause::BadRequest.because("`after` must be the `next` of the page before"))?;
        site.warn_without_state();
        if !choice.names.is_empty() {
            let machines = site.choose(roster, choice)?;
            return Ok(MachinePage { total: machines.len(), machines, next: None, now: machines::now() });
        }
        choice.check_pool(roster)?;
        let selection = choice.selection(Some(roster))?;
        let page = site.read(roster, |service| service.page(&selection, &after, limit))?;
        Ok(MachinePage {
            machines: with_columns(page.machines, roster),
            total: page.total,
            next: page.next.map(|place| BASE64_URL_SAFE_NO_PAD.encode(place)),
            now: machines::now(),
        })
    }
}
