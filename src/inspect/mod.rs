//! Answers for operators: why a pool is served as it is, what a change does, which nodes have an older install, and
//! whether a cluster's nodes can be moved to this server.

pub mod diff;
pub mod doctor;
pub mod drift;
pub mod explain;
pub mod explain_fleet;
pub mod subject;
