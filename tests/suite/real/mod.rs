//! Tests against real programs, which tests/real-parts finds or installs.

mod cluster;
mod deploy;
mod doctor;
mod findings;
mod fleet;
mod ignition;
mod inspect;
mod machines;
mod monitoring;
mod netboot;
mod network;
mod openshift;
mod operator_api;
mod page;
mod pointer_check;
mod power;
mod replicas;
mod sync;
mod tutorials;
