//! The config routes.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use hyper::HeaderMap;
use hyper::header::{ETAG, HeaderValue};

use super::guard::Guard;
use super::request::NodeRequest;
use super::{Routes, lookup, response};
use crate::auth::Grant;
use crate::refusal::Refusal;
use crate::render::{NoBody, Pace};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::event::Step;

pub fn routes() -> Routes {
    let paths = ["/config", "/config/", "/config/{pool}", "/config/{pool}/"];
    paths.into_iter().fold(Routes::new(), |routes, path| routes.route(path, Guard::Token(Step::Config), get(config)))
}

async fn config(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    Extension(grant): Extension<Grant>,
    request: NodeRequest,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let found = lookup::for_node(&server, &request, &grant, peer.address)?;
    let name = found.name();
    let (spec, body) = match found.answer(Pace::Quick) {
        Ok(answer) => answer,
        Err(NoBody::Refused(refusal)) => return Err(refusal),
        Err(NoBody::Postponed(effort)) => {
            server.workers.run(effort, move || found.answer(Pace::Patient).map_err(NoBody::into_refusal)).await?
        }
    };
    let mut has_credential = false;
    request.note(|notes| {
        has_credential = notes.check_in.is_some();
        notes.spec = Some(spec);
        notes.config = Some(name);
    });
    let mut response = response::config(body, request.compression, &headers);
    // Two answers with one tag differ in their credentials, so the tag is a weak one.
    if has_credential
        && let Some(tag) = response.headers_mut().get_mut(ETAG)
        && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
    Ok(response)
}
