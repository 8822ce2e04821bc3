//! Where each machine of a fleet stands: its states, its reports, arming, the commands and the page.

mod arming;
mod armings_end;
mod commands;
mod disks;
mod identity;
mod outdated;
mod page;
mod rack;
mod reports;
mod selecting;
pub mod site;
mod states;
pub mod store;
