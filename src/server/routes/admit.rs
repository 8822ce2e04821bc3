//! The layer that lets a request in by its address.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::request::NodeRequest;
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::Peer;
use crate::server::Server;

pub async fn check(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    node: NodeRequest,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if peer.lacks_proxy_header {
        let detail = "this load balancer sent no PROXY header; turn it on there, or fix --proxy-protocol-from";
        return Err(Reason::ProxyHeaderMissing.because(detail));
    }
    let network = node.snapshot.as_ref().and_then(|snapshot| snapshot.inputs.provisioning.as_ref());
    server.access.admit(peer.address, peer.endpoint.interface.as_deref(), network)?;
    Ok(next.run(request).await)
}
