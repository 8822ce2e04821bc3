//! One connection's life: first bytes, PROXY header, TLS, requests, close.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::AlertDescription::{BadCertificate, CertificateExpired, CertificateUnknown, UnknownCA};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use super::metrics::{ConnectionMetrics, Fault};
use super::proxy_header;
use super::socket::Socket;
use super::{Endpoint, Peer};

/// How long a silent connection, and a handshake, may last while the server is full or stopping.
/// A node retries a connection that closes before its headers.
const IDLE_GRACE: Duration = Duration::from_millis(750);
const HANDSHAKE_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// From accept to the end of the TLS handshake.
    pub handshake: Duration,
    /// For a request's headers, and between requests.
    pub header: Duration,
    /// For a write that makes no progress.
    pub stalled_write: Duration,
    pub header_bytes: usize,
    /// Responses have `Content-Length` in place of `content-length`, for clients that know no other spelling.
    pub title_case: bool,
}

impl Default for Limits {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            connections: 16_384,
            handshake: seconds(10),
            header: seconds(10),
            stalled_write: seconds(30),
            header_bytes: 64 << 10,
            title_case: false,
        }
    }
}

/// The connections that share one limit.
pub struct Connections {
    pub tasks: TaskTracker,
    pub(super) room: Arc<Semaphore>,
    pub(super) crowded: Notify,
    pub(super) metrics: ConnectionMetrics,
    limits: Limits,
    stopping: CancellationToken,
    http: http1::Builder,
    last_warning: Mutex<Option<Instant>>,
}

impl Connections {
    pub fn new(limits: Limits, metrics: ConnectionMetrics, stopping: CancellationToken) -> Arc<Self> {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(limits.header).half_close(true);
        http.max_header_size(limits.header_bytes).max_buf_size(limits.header_bytes.max(512 << 10));
        http.title_case_headers(limits.title_case);
        metrics.limit.set(limits.connections as i64);
        Arc::new(Self {
            tasks: TaskTracker::new(),
            room: Arc::new(Semaphore::new(limits.connections)),
            crowded: Notify::new(),
            metrics,
            limits,
            stopping,
            http,
            last_warning: Mutex::default(),
        })
    }

    pub(super) fn accept_failed(&self, error: &io::Error) {
        self.metrics.accept_errors.inc();
        self.crowded.notify_waiters();
        if self.may_warn() {
            warn!(%error, "cannot accept connections, so they wait");
        }
    }

    pub(super) async fn serve(&self, stream: TcpStream, address: IpAddr, endpoint: Arc<Endpoint>) {
        self.metrics.accepted.inc();
        self.metrics.open.inc();
        let mut socket = Socket::new(stream, self.limits.stalled_write);
        let outcome = self.converse(&mut socket, Peer::new(address, endpoint)).await;
        debug!(fault = outcome.err().map(Fault::as_str), "the connection has ended");
        match outcome {
            Ok(()) if self.stopping.is_cancelled() => socket.close_when_delivered().await,
            Ok(()) => {}
            Err(Fault::BodyFailed) => {
                self.metrics.count(Fault::BodyFailed);
                socket.reset();
            }
            Err(fault) => self.metrics.count(fault),
        }
        self.metrics.open.dec();
    }

    async fn converse(&self, socket: &mut Socket, mut peer: Peer) -> Result<(), Fault> {
        let start = Instant::now();
        let patience = if peer.endpoint.identity.is_some() { self.limits.handshake } else { self.limits.header };
        let greeted = self.within(patience, IDLE_GRACE, greeting(socket, &mut peer)).await;
        if !greeted.unwrap_or(Err(Fault::Idle))? {
            self.metrics.probes.inc();
            return Ok(());
        }
        let Some(identity) = &peer.endpoint.identity else {
            return self.answer(socket, peer).await;
        };
        let handshake = identity.borrow().acceptor.clone().accept(socket);
        match self.within(patience.saturating_sub(start.elapsed()), HANDSHAKE_GRACE, handshake).await {
            Some(Ok(secured)) => {
                let tls = secured.get_ref().1;
                debug!(
                    suite = tls.negotiated_cipher_suite().and_then(|suite| suite.suite().as_str()),
                    group = tls.negotiated_key_exchange_group().and_then(|group| group.name().as_str()),
                    "the TLS handshake is done"
                );
                self.answer(secured, peer).await
            }
            Some(Err(error)) => Err(self.handshake_fault(peer.address, &error)),
            None => Err(Fault::HandshakeTimeout),
        }
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer) -> Result<(), Fault> {
        let address = peer.address;
        let stream = peer.delivery.watching(stream);
        let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer.clone());
            peer.endpoint.router.answer(request)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let outcome = tokio::select! {
            biased;
            outcome = &mut connection => outcome,
            () = self.evicted(IDLE_GRACE) => {
                // This finishes the response under way, and closes an idle connection at once.
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        let Err(error) = outcome else { return Ok(()) };
        // To hyper, the user is the response's body.
        if error.is_user() {
            if self.may_warn() {
                warn!(peer = %address, cause = error.source().map(display), "a download is cut off with a reset");
            }
            return Err(Fault::BodyFailed);
        }
        http_fault(&error).map_or(Ok(()), Err)
    }

    async fn within<T>(&self, limit: Duration, grace: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            outcome = timeout(limit, work) => outcome.ok(),
            () = self.evicted(grace) => None,
        }
    }

    /// Resolves once `grace` has passed and the connection's room is wanted.
    async fn evicted(&self, grace: Duration) {
        sleep(grace).await;
        tokio::select! {
            () = self.crowded.notified() => {}
            () = self.stopping.cancelled() => {}
        }
    }

    fn handshake_fault(&self, peer: IpAddr, error: &io::Error) -> Fault {
        let (fault, hint) = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            None => return Fault::HandshakeAbandoned,
            Some(rustls::Error::AlertReceived(
                UnknownCA | BadCertificate | CertificateUnknown | CertificateExpired,
            )) => {
                (Fault::CertificateRejected, "the client rejects our certificate; run `pointer check` on its pointer")
            }
            Some(_) => (Fault::HandshakeFailed, "the client speaks plain HTTP, or no TLS that the profile allows"),
        };
        if self.may_warn() {
            warn!(%peer, %error, hint, "TLS handshake failed");
        }
        fault
    }

    /// Anyone can cause these warnings, so there is at most one a second. The metrics count them all.
    fn may_warn(&self) -> bool {
        let mut last = self.last_warning.lock();
        let due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1));
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}

/// Waits for the client's first bytes, past any PROXY header. False for a load balancer's bare probe.
async fn greeting(socket: &mut Socket, peer: &mut Peer) -> Result<bool, Fault> {
    let mut expects_header = peer.endpoint.proxies.iter().any(|range| range.contains(peer.address));
    while socket.read_ahead().await {
        if expects_header {
            match proxy_header::parse(socket.unread()) {
                proxy_header::Parsed::Incomplete => continue,
                proxy_header::Parsed::Invalid => return Err(Fault::BadProxyHeader),
                proxy_header::Parsed::Absent => peer.lacks_proxy_header = true,
                proxy_header::Parsed::Header { length, source } => {
                    peer.address = source.unwrap_or(peer.address).to_canonical();
                    socket.skip(length);
                }
            }
            expects_header = false;
        }
        if !socket.unread().is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn http_fault(error: &hyper::Error) -> Option<Fault> {
    match error.source().and_then(|source| source.downcast_ref::<io::Error>()).map(io::Error::kind) {
        Some(io::ErrorKind::TimedOut) => Some(Fault::StalledWrite),
        _ if error.is_timeout() => Some(Fault::Idle),
        _ if error.is_parse() => Some(Fault::BadRequest),
        // Most clients just leave once they have their answer.
        _ => None,
    }
}
