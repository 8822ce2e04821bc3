//! Showing machines in full.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::choice::no_such_machine;
use super::{Choice, Failure, Operation, Paging, Route, Site};
use crate::document::Text;
use crate::fleet::{NewRow, Roster};
use crate::machines::{self, HistoryEntry, Machine, Millis, ServerPresence, State, offered_row};

/// It needs a selection.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Show {
    #[serde(flatten)]
    pub choice: Choice,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShowOne {
    /// The machine's name, MAC, UUID or serial number.
    name: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DetailsPage {
    pub machines: Vec<Details>,
    /// This many machines meet the selection, on all pages.
    pub total: usize,
    /// Pass this as `after` for the next page. The last page has `null`.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(flatten)]
    pub record: MachineWithHistory,
    /// These are its identities, such as `mac=52:54:00:00:00:01`, separated by spaces.
    pub identity: String,
    /// This is why the server would not install it now, though it were armed.
    pub obstacle: Option<String>,
    /// A machine without a row has one here, to paste into the inventory.
    pub offered_row: Option<NewRow>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MachineWithHistory {
    #[serde(flatten)]
    pub machine: Machine,
    /// The oldest event comes first.
    pub history: Vec<Event>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// This is the time of the latest repeat.
    #[serde(with = "machines::time_as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub time: Millis,
    /// The machine was in this state afterwards.
    pub state: State,
    pub detail: String,
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    pub count: u64,
    /// This operator did it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub by: Option<Text>,
}

impl Operation for Show {
    type Reply = DetailsPage;
    const ROUTE: Route = Route::look("/api/v1/details", "Show machines in full, each with its history");

    fn run(self, site: &mut Site) -> Result<DetailsPage, Failure> {
        self.choice.require_one()?;
        let roster = site.roster()?;
        let page = self.paging.page(site, &roster, &self.choice)?;
        Ok(DetailsPage { machines: details(site, &roster, page.machines)?, total: page.total, next: page.next })
    }
}

impl Operation for ShowOne {
    type Reply = Details;
    const ROUTE: Route = Route::look("/api/v1/machines/{name}", "Show one machine in full, with its history");

    fn run(self, site: &mut Site) -> Result<Details, Failure> {
        let roster = site.roster()?;
        let machines = site.choose(&roster, &Choice::of_names(vec![self.name.clone()]))?;
        details(site, &roster, machines)?.pop().ok_or_else(|| no_such_machine(&self.name, Some(&roster)))
    }
}

fn details(site: &mut Site, roster: &Roster, machines: Vec<Machine>) -> Result<Vec<Details>, Failure> {
    let is_served = site.server() == ServerPresence::Running;
    site.read(roster, |service| {
        let note = service.server_note()?.filter(|_| is_served);
        let mut all = Vec::new();
        for mut machine in machines {
            machine.hardware = service.hardware_of(&machine)?;
            let history = service.timeline(&machine)?.into_iter().map(Event::from).collect();
            let host = roster.inventory.named(&machine.name);
            all.push(Details {
                identity: machine.identities_text(),
                obstacle: note.as_ref().zip(host).and_then(|(note, host)| note.obstacle(&roster.definition, host)),
                offered_row: offered_row(&machine, &roster.inventory),
                record: MachineWithHistory { machine, history },
            });
        }
        Ok(all)
    })
}

impl From<HistoryEntry> for Event {
    fn from(HistoryEntry { time, state, detail, address, count, by }: HistoryEntry) -> Self {
        Self { time, state, detail, address, count, by }
    }
}
