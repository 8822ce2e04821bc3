//! The layer that checks a request's token, before anything shows whether its pool exists.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::request::NodeRequest;
use crate::auth::Scope;
use crate::auth::token::Claims;
use crate::refusal::{Reason, Refusal};
use crate::server::Server;

/// The handler finds the `Grant` among the request's extensions.
pub async fn check(
    State(server): State<Arc<Server>>,
    node: NodeRequest,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let fleet = node.snapshot.as_ref().and_then(|snapshot| snapshot.fleet()).map(Arc::as_ref);
    let mut hosts = node.hosts.clone();
    hosts.retain(|host| fleet.is_none() || !host.is_placeholder());
    let grant =
        server.access.authorize(node.token.as_deref(), &Scope { pool: node.pool.as_deref(), hosts: &hosts, fleet });
    let host = match &grant {
        Ok(grant) => grant.host.clone(),
        // An expired token has a good signature, so it still says whose boot has ended.
        Err(refusal) if refusal.reason == Reason::TokenExpired => {
            node.token.as_deref().and_then(Claims::unverified).and_then(|claims| claims.host)
        }
        Err(_) => None,
    };
    if let Some(host) = host {
        node.prove_host(host);
    }
    let mut grant = grant?;
    if let (Some(boot), Some(identity), Ok(tracker)) = (grant.boot, node.identity(), server.tracker())
        && tracker.has_boot_ended(identity, boot).await
    {
        let detail = "the token was for one boot, and that has checked in; boot from the network for another";
        grant = server.access.without_token(Reason::TokenEnded.because(detail))?;
    }
    node.note(|notes| notes.would_refuse = grant.audited.as_ref().map(|refusal| refusal.reason));
    request.extensions_mut().insert(grant);
    Ok(next.run(request).await)
}
