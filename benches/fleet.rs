//! `cargo bench --bench fleet`.

fn main() {}
