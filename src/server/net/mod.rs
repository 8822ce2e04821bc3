//! Sockets and connections.

pub mod connection;
pub mod listener;
pub mod ports;
mod proxy_header;
mod socket;

pub use connection::{Connections, Limits};
