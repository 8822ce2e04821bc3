//! Where each machine of a fleet stands: its states, its reports, arming, the commands and the page.

mod arming;
mod commands;
mod page;
mod reports;
pub mod site;
mod states;
pub mod store;
