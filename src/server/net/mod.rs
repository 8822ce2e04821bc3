//! Sockets and connections: all that lies between a port and a request.

pub mod connection;
mod delivery;
mod endpoint;
pub mod listener;
pub mod ports;
mod proxy_header;
mod socket;

pub use connection::{Connections, Limits};
pub use endpoint::{Endpoint, Peer};
