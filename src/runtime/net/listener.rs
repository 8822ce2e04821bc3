//! Listening sockets and their accept loop.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug_span};

use super::{Connections, Endpoint};
use crate::runtime::StartError;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// How often a loop that is out of room asks idle connections to leave.
const RETRY: Duration = Duration::from_millis(50);

/// With no address, listens on all of IPv4 and, where the host has it, IPv6.
pub fn bind(address: Option<IpAddr>, port: u16, interface: Option<&str>) -> Result<std::net::TcpListener, StartError> {
    let attempt = |address: IpAddr| listen(SocketAddr::new(address, port), interface);
    let bound = match address {
        Some(address) => attempt(address),
        None => attempt(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| attempt(Ipv4Addr::UNSPECIFIED.into())),
    };
    bound.map_err(|cause| {
        let place = address.map_or(format!("port {port}"), |address| SocketAddr::new(address, port).to_string());
        let interface = interface.map_or(String::new(), |name| format!(" of interface {}", name.escape_debug()));
        StartError::Listen { place: place + &interface, cause }
    })
}

fn listen(address: SocketAddr, interface: Option<&str>) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    if let Some(name) = interface {
        bind_device(&socket, name)?;
    }
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit this, which saves a call for each.
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

#[cfg(target_os = "linux")]
fn bind_device(socket: &Socket, name: &str) -> io::Result<()> {
    // The kernel would cut a long name short, and reads an empty one as "every interface".
    if name.is_empty() || name.len() > 15 || name.contains('\0') {
        return Err(io::Error::other("that is not an interface name"));
    }
    socket.bind_device(Some(name.as_bytes()))
}

#[cfg(not(target_os = "linux"))]
fn bind_device(_: &Socket, _: &str) -> io::Result<()> {
    Err(io::Error::other("binding to an interface needs Linux"))
}

#[cfg(target_os = "linux")]
pub fn interface_index(name: &str) -> Option<u32> {
    rustix::net::netdevice::name_to_index(Socket::new(Domain::UNIX, Type::DGRAM, None).ok()?, name).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn interface_index(_: &str) -> Option<u32> {
    None
}

/// Accepts until `stop`. Connections outlive the loop.
pub async fn accept(
    socket: std::net::TcpListener,
    endpoint: Arc<Endpoint>,
    connections: Arc<Connections>,
    stop: CancellationToken,
) -> io::Result<()> {
    let listener = TcpListener::from_std(socket)?;
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => take_in(stream, peer, &endpoint, &connections).await,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                connections.accept_failed(&error);
                tokio::time::sleep(RETRY).await;
            }
        }
    }
    // Closing would reset what the kernel has accepted already, so that is taken first.
    let listener = listener.into_std()?;
    let waiting: Vec<_> = std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize).collect();
    drop(listener);
    let pending = connections.clone();
    connections.tasks.spawn(async move {
        for (stream, peer) in waiting {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                take_in(stream, peer, &endpoint, &pending).await;
            }
        }
    });
    Ok(())
}

/// Waits for room. Meanwhile newcomers queue in the kernel's backlog, and nobody is refused.
async fn take_in(stream: TcpStream, peer: SocketAddr, endpoint: &Arc<Endpoint>, connections: &Arc<Connections>) {
    let mut room = connections.room.clone().try_acquire_owned().ok();
    if room.is_none() {
        connections.metrics.waits.inc();
    }
    while room.is_none() {
        connections.crowded.notify_waiters();
        room = tokio::time::timeout(RETRY, connections.room.clone().acquire_owned()).await.ok().and_then(Result::ok);
    }
    let shared = connections.clone();
    let endpoint = endpoint.clone();
    connections.tasks.spawn(async move {
        let address = peer.ip().to_canonical();
        shared.serve(stream, address, endpoint).instrument(debug_span!("connection", from = %peer)).await;
        drop(room);
    });
}
