//! The layer that checks the credential with which an installer or a check-in speaks for its machine.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::request::NodeRequest;
use crate::machines::Unavailable;
use crate::refusal::{Reason, Refusal};
use crate::server::Server;

/// The handler finds the `Credential` among the request's extensions.
pub async fn check(
    State(server): State<Arc<Server>>,
    node: NodeRequest,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    node.synced()?;
    let signer = &server.tracker()?.signer;
    let Some(credential) = node.token.as_deref().and_then(|text| signer.verify(text)) else {
        if !signer.is_stored() {
            return Err(Unavailable.into());
        }
        let detail = "this needs the credential that the server gave the machine, under its present --state-dir";
        return Err(Reason::ReportCredentialInvalid.because(detail));
    };
    node.prove_host(credential.machine.clone());
    request.extensions_mut().insert(credential);
    Ok(next.run(request).await)
}
