//! Rollouts on the real server, with simulated machines and BMCs.

mod halting;
mod hook;
mod pace;
mod rig;
mod starting;
