//! Tests against real programs, which tests/real-parts finds or installs.

mod cluster;
mod deploy;
mod doctor;
mod findings;
mod ignition;
mod inspect;
mod monitoring;
mod network;
mod openshift;
mod pointer_check;
mod sync;
