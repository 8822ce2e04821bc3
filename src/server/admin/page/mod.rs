//! The status page. maud escapes every value, and the page loads nothing and can change nothing.
//!
//! The server makes all of the HTML. A fleet's page has a script, which only fetches it again and copies what differs.

mod counts;
mod excerpt;
mod fleet;
mod frame;
mod hardware;
mod machine;
mod next_step;
mod parts;
mod query;
mod requests;
mod rollout;
mod search;
mod server;
mod table;

use hyper::StatusCode;
use maud::{Markup, html};

pub use self::excerpt::Excerpt;
pub use self::frame::CONTENT_POLICY;
use self::frame::Frame;
use self::parts::notice;
pub use self::query::PageQuery;
use super::machines::Reading;
use super::recent::Repeats;
use super::status::Status;

/// A fleet's page is about its machines, so it has fewer requests beneath them.
const REQUESTS_OF_A_FLEET: usize = 25;

/// There is a reading only if a fleet is served.
pub fn render(
    status: &Status,
    reading: Option<&Reading<Excerpt>>,
    requests: &[Repeats],
    query: &PageQuery,
) -> (StatusCode, String) {
    let frame = Frame { status, query, lacks_state: reading.is_some_and(|reading| reading.answer.is_err()) };
    let Some(Reading { fleet, answer }) = reading else {
        let code = if query.machine.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK };
        return (code, frame.around(None, about_the_server(status, requests)));
    };
    let (code, machines) = match answer {
        Ok(Excerpt::One(one)) => {
            let title = format!("{} is {}", one.machine.name, one.machine.state.as_str());
            return (StatusCode::OK, frame.around(Some(&title), machine::sections(fleet, one, query)));
        }
        Ok(Excerpt::Many(listing)) => {
            let is_found = query.machine.is_none() && fleet::unknown_pool(fleet, listing, query).is_none();
            let sections = html! {
                @if let Some(latest) = &listing.rollout { (rollout::section(latest, query)) }
                (fleet::section(fleet, listing, query))
            };
            (if is_found { StatusCode::OK } else { StatusCode::NOT_FOUND }, sections)
        }
        Err(_) => {
            let words = "The machines' state cannot be read. Configs are still served, and no machine is installed.";
            let code = if query.machine.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            (code, html! { section #unreadable { h2 { "Machines" } (notice("bad", words)) } })
        }
    };
    let requests = &requests[..requests.len().min(REQUESTS_OF_A_FLEET)];
    (code, frame.around(None, html! { (machines) (about_the_server(status, requests)) }))
}

fn about_the_server(status: &Status, requests: &[Repeats]) -> Markup {
    html! {
        (server::cards(status))
        (server::pools(&status.pools))
        (requests::section(requests, status.fleet.is_some()))
    }
}
