//! Pointer configs: the small configs that machines boot with, which name this server.

pub mod check;
pub mod edit;
pub mod sync;
