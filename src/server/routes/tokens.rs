//! The layer that checks a request's token, before anything shows whether its pool exists.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::request::NodeRequest;
use crate::auth::Scope;
use crate::refusal::Refusal;
use crate::server::Server;

/// The handler finds the `Grant` among the request's extensions.
pub async fn check(
    State(server): State<Arc<Server>>,
    node: NodeRequest,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let scope = Scope {
        pool: node.pool.as_deref(),
        hosts: &node.hosts,
        fleet: node.snapshot.as_ref().and_then(|snapshot| snapshot.fleet()).map(Arc::as_ref),
    };
    let grant = server.access.authorize(node.token.as_deref(), &scope)?;
    node.note(|notes| {
        notes.token_host = grant.host.clone();
        notes.would_refuse = grant.audited.as_ref().map(|refusal| refusal.reason);
    });
    request.extensions_mut().insert(grant);
    Ok(next.run(request).await)
}
