//! Tests against real programs, which tests/real-parts finds or installs.

mod cluster;
mod deploy;
mod ignition;
mod inspect;
mod monitoring;
mod network;
mod sync;
