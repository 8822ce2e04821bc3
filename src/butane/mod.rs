//! Butane configs, read as Butane reads them.
