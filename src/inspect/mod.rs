//! Answers for operators: why a pool is served as it is, and which nodes have an older install.

pub mod diff;
pub mod drift;
pub mod explain;
pub mod subject;
