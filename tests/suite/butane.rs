//! Butane configs.
