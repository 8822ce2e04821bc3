//! The layer that turns each request and its answer into one `Event`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{FromRef, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use hyper::Method;
use hyper::body::{Frame, SizeHint};
use jiff::Timestamp;
use prometheus::HistogramTimer;

use super::observe::boot_step;
use super::request::{NodeRequest, Notes};
use crate::auth::harmless;
use crate::document::text::printable;
use crate::machines::{BootStep, MachineIdentity};
use crate::refusal::Refusal;
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::event::{Event, Step};

#[derive(Clone)]
pub struct Recorder {
    pub server: Arc<Server>,
    pub step: Step,
}

impl FromRef<Recorder> for Arc<Server> {
    fn from_ref(recorder: &Recorder) -> Self {
        recorder.server.clone()
    }
}

pub async fn record(
    State(Recorder { server, step }): State<Recorder>,
    Extension(peer): Extension<Peer>,
    node: NodeRequest,
    request: Request,
    next: Next,
) -> Response {
    let timer = (step == Step::Config).then(|| server.metrics.duration.start_timer());
    let method = request.method().clone();
    let response = next.run(request).await;

    let notes = node.take_notes();
    let event = Arc::new(event_of(step, &peer, &method, &node, notes, &response));
    let observation = boot_step(&event, &node);
    server.metrics.count(&event);
    if !event.is_routine() {
        event.log();
        server.recent.add(event.clone());
    }
    if event.reason.is_some() || event.bytes == 0 {
        observe(&server, &event, observation);
        return response;
    }
    let on_last_piece = Box::new(move || peer.delivery.when_written(move || delivered(&server, &event, observation)));
    response.map(|body| Body::new(RecordedBody { body, on_last_piece: Some(on_last_piece), _timer: timer }))
}

/// The whole body has been written to the client's socket.
fn delivered(server: &Server, event: &Event, observation: Option<(MachineIdentity, BootStep)>) {
    tracing::debug!(bytes = event.bytes, "the whole body is written");
    observe(server, event, observation);
}

fn observe(server: &Server, event: &Event, observation: Option<(MachineIdentity, BootStep)>) {
    if let Some((identity, step)) = observation
        && let Ok(tracker) = server.tracker()
    {
        tracker.observe(identity, step, event.peer);
    }
}

fn event_of(step: Step, peer: &Peer, method: &Method, node: &NodeRequest, notes: Notes, response: &Response) -> Event {
    let refusal = response.extensions().get::<Refusal>();
    let fleet = node.snapshot.as_ref().and_then(|snapshot| snapshot.fleet());
    let assigned = fleet.zip(node.identity()).and_then(|(fleet, identity)| identity.pool(&fleet.definition));
    let pool = node.pool.as_deref().or(assigned.map(|pool| &**pool)).unwrap_or_default();
    let hosts = node.named_hosts();
    let has_body = refusal.is_none() && method != Method::HEAD;
    Event {
        time: Timestamp::now(),
        step,
        peer: peer.address,
        method: match *method {
            Method::HEAD => "HEAD",
            Method::POST => "POST",
            _ => "GET",
        },
        pool: harmless(pool),
        pool_exists: node.snapshot.as_ref().is_some_and(|snapshot| snapshot.has_pool(pool)),
        host: joined(hosts.iter().map(|host| format!("{}={}", host.kind.as_str(), harmless(&host.value)))),
        machine: node.identity().and_then(|identity| Some(identity.row.as_ref()?.name.clone())),
        user_agent: harmless(&node.user_agent),
        spec: notes.spec.or(node.spec.clone().ok().flatten()),
        code: response.status().as_u16(),
        bytes: if has_body { response.body().size_hint().lower() } else { 0 },
        config: notes.config,
        check_in: notes.check_in,
        boot: notes.boot,
        host_configs: joined(notes.host_configs.iter().map(ToString::to_string)),
        unknown_host: notes.unknown_host,
        in_fleet: fleet.is_some(),
        lacks_required_host: notes.lacks_required_host,
        reason: refusal.map(|refusal| refusal.reason),
        detail: refusal.map(|refusal| refusal.detail.clone()).or(notes.remark),
        would_refuse: notes.would_refuse,
    }
}

fn joined(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|all, next| all + " " + &next).map(|all| printable(&all))
}

/// The timer runs until the last piece has been handed to the connection.
struct RecordedBody {
    body: Body,
    on_last_piece: Option<Box<dyn FnOnce() + Send>>,
    _timer: Option<HistogramTimer>,
}

impl HttpBody for RecordedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if self.body.is_end_stream()
            && let Some(on_last_piece) = self.on_last_piece.take()
        {
            on_last_piece();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
