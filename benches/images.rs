//! `cargo bench --bench images`.

fn main() {}
