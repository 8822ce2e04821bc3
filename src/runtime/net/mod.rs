//! Sockets and connections: all that lies between a port and a request.

mod connection;
mod delivery;
mod endpoint;
mod files;
pub mod listener;
mod metrics;
mod proxy_header;
mod socket;
mod transfer;

pub use connection::{Connections, Limits};
pub use endpoint::{Endpoint, Peer};
pub use metrics::ConnectionMetrics;
pub use transfer::Transfer;
