//! `/debug/config`: a config without its secrets.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use axum::extract::State;
use axum::response::Response;
use hyper::StatusCode;

use crate::document::json;
use crate::ignition::redact::Digest;
use crate::refusal::{Reason, Refusal};
use crate::render::Effort;
use crate::runtime::response;
use crate::server::Server;
use crate::server::routes::lookup;
use crate::server::routes::request::NodeRequest;

/// The route has no authentication, so its digests have a key that never leaves this process.
static DIGEST_KEY: LazyLock<Option<hmac::Key>> =
    LazyLock::new(|| hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).ok());

pub async fn answer(State(server): State<Arc<Server>>, request: NodeRequest) -> Result<Response, Refusal> {
    // This parses and hashes the whole config, which must not hold up nodes.
    let text = server.workers.run(Effort::LargeForHost, move || {
        let key = DIGEST_KEY.as_ref().ok_or_else(|| Reason::InternalError.because("there are no random numbers"))?;
        let config = lookup::for_operator(&request)?;
        Ok(json::pretty(&Digest::Keyed(key).value("", &config)) + "\n")
    });
    Ok(response::document(StatusCode::OK, "application/json", text.await?))
}
