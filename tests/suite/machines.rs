//! Where each machine of a fleet stands: its states, its reports, arming, the commands and the page.

mod api;
mod arming;
mod armings_end;
mod commands;
mod disks;
pub mod hardware;
mod identity;
mod inspection;
mod offered_row;
pub mod operators;
mod operators_file;
mod outdated;
pub mod page;
pub mod rack;
mod remote;
mod reports;
mod selecting;
pub mod site;
mod states;
pub mod store;
