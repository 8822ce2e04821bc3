//! The server's side of TLS: its certificate, its CA, its versions and its cipher suites.

mod acceptor;
pub mod authority;
pub mod certificate;
pub mod identity;
mod pem;
mod profile;

pub use identity::Identity;
pub use pem::PemError;
pub use profile::{MinVersion, Profile};
