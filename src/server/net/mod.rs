//! Sockets and connections: all that lies between a port and a request.

pub mod connection;
mod delivery;
mod endpoint;
mod files;
pub mod listener;
pub mod ports;
mod proxy_header;
mod socket;
mod transfer;

pub use connection::{Connections, Limits};
pub use endpoint::{Endpoint, Peer};
pub use transfer::Transfer;
