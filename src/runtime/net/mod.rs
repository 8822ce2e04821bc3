//! Sockets and connections: all that lies between a port and a request.

mod connection;
mod delivery;
mod endpoint;
mod file_body;
pub mod listener;
mod metrics;
mod patch;
mod proxy_header;
mod socket;

pub use connection::{Connections, Limits};
pub use endpoint::{Endpoint, Peer};
pub use file_body::FileBody;
pub use metrics::ConnectionMetrics;
pub use patch::Patch;
