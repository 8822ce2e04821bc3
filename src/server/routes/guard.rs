//! Who may use a route of the ports that machines reach.

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::routing::MethodRouter;

use super::record::{self, Recorder};
use super::{admit, credentials, tokens};
use crate::runtime::routes::Policy;
use crate::server::Server;
use crate::server::event::Step;

/// A request is recorded as the step that its guard names.
#[derive(Clone, Copy)]
pub enum Guard {
    /// A load balancer's probe is open to all, and is not recorded.
    Probe,
    /// Firmware has no secret, so only its address is checked.
    Address(Step),
    /// The address is checked, and then the token that `--auth` asks for.
    Token(Step),
    /// The address is checked, and then the credential that the machine was given.
    Credential(Step),
}

impl Policy<Arc<Server>> for Guard {
    fn guard(self, handler: MethodRouter<Arc<Server>>, server: &Arc<Server>) -> MethodRouter<Arc<Server>> {
        let (step, handler) = match self {
            Self::Probe => return handler,
            Self::Address(step) => (step, handler),
            Self::Credential(step) => {
                (step, handler.route_layer(from_fn_with_state(server.clone(), credentials::check)))
            }
            Self::Token(step) => (step, handler.route_layer(from_fn_with_state(server.clone(), tokens::check))),
        };
        handler
            .route_layer(from_fn_with_state(server.clone(), admit::check))
            .route_layer(from_fn_with_state(Recorder { server: server.clone(), step }, record::record))
    }
}
