//! Who is asking, and whether they may.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::MethodRouter;
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use tokio::sync::Semaphore;
use tracing::warn;

use super::Api;
use super::limits::{Rates, WARNINGS};
use crate::auth::harmless;
use crate::fs::{self, Cached};
use crate::operator::accounts::{Account, Accounts};
use crate::operator::{Cause, Failure, Role};
use crate::runtime::UnusableFile;
use crate::runtime::net::Peer;
use crate::runtime::routes::Policy;
use crate::telemetry::{Problem, Problems};

const PART: &str = "operators";

#[derive(Clone, Copy)]
pub enum Needs {
    /// Only the description is open. It is the same on every server.
    Nothing,
    Role(Role),
}

/// Each request that has passed the gate carries one as an extension.
#[derive(Clone)]
pub struct Call {
    pub api: Arc<Api>,
    pub operator: String,
    pub address: IpAddr,
}

pub struct Gate {
    path: PathBuf,
    accounts: Cached<Arc<Accounts>>,
    /// Anyone can make the server look at the file, so that takes at most one thread.
    turn: Arc<Semaphore>,
    problems: Arc<Problems>,
    rates: Rates,
    warnings: Rates,
}

impl Policy<Arc<Api>> for Needs {
    fn guard(self, handler: MethodRouter<Arc<Api>>, api: &Arc<Api>) -> MethodRouter<Arc<Api>> {
        match self {
            Self::Nothing => handler,
            Self::Role(role) => handler.route_layer(from_fn_with_state((api.clone(), role), admit)),
        }
    }
}

async fn admit(
    State((api, role)): State<(Arc<Api>, Role)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let peer = request.extensions().get::<Peer>().map(|peer| peer.address);
    let address = peer.ok_or_else(|| Cause::InternalError.because("the request has no peer"))?;
    let route = format!("{} {}", request.method(), harmless(request.uri().path()));
    let account = authenticate(&api, request.headers()).await.inspect_err(|failure| {
        if api.gate.warnings.allow("") {
            warn!(peer = %address, route, reason = ?failure.cause, "refused a request to the operator API");
        }
    })?;
    if !api.gate.rates.allow(&account.name) {
        return Err(Cause::TooManyRequests.because("this operator asks too often; try again in a second"));
    }
    let operator = account.name;
    if account.role < role {
        warn!(operator, peer = %address, route, reason = ?Cause::RoleTooLow, "refused a request to the operator API");
        let detail = format!("{operator} has the role {}, and this needs {}", account.role.as_str(), role.as_str());
        return Err(Cause::RoleTooLow.because(detail));
    }
    request.extensions_mut().insert(Call { api, operator, address });
    Ok(next.run(request).await)
}

async fn authenticate(api: &Arc<Api>, headers: &HeaderMap) -> Result<Account, Failure> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")) else {
        return Err(Cause::TokenMissing.because("send an operator's token, as `Authorization: Bearer TOKEN`"));
    };
    let turn = api.gate.turn.clone().acquire_owned().await;
    let api = api.clone();
    let accounts = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        api.gate.accounts()
    });
    let accounts = accounts.await.map_err(|_| Cause::InternalError.because("the operators file cannot be read"))?;
    let unknown = || Cause::TokenInvalid.because("this is no operator's token; `operator add` on the server makes one");
    accounts.with_token(token.trim()).cloned().ok_or_else(unknown)
}

impl Gate {
    pub fn new(path: PathBuf, problems: Arc<Problems>) -> Result<Self, UnusableFile> {
        if let Err(error) = Accounts::read(&path) {
            let advice = if path.exists() { "" } else { "; `operator add` makes it" };
            return Err(UnusableFile::new(format!("--operators-file: {error}{advice}")));
        }
        Ok(Self {
            path,
            accounts: Cached::default(),
            turn: Arc::new(Semaphore::new(1)),
            problems,
            rates: Rates::default(),
            warnings: Rates::new(WARNINGS),
        })
    }

    /// No earlier contents stand in for a broken file, since they may admit someone who was meant to be removed.
    fn accounts(&self) -> Arc<Accounts> {
        self.accounts.get(|recorder| {
            let accounts = match recorder.read(&self.path) {
                Ok(bytes) => Accounts::parse(&self.path, &bytes),
                Err(error) => Accounts { all: Vec::new(), fault: Some(error.to_string()) },
            };
            match &accounts.fault {
                Some(fault) => {
                    self.problems.report(Problem::optional(PART, format!("operators are shut out: {fault}")))
                }
                None => self.problems.recovered(PART),
            }
            tracing::debug!(file = fs::shown(&self.path), operators = accounts.all.len(), "read the operators");
            Arc::new(accounts)
        })
    }
}
