//! `cargo bench --bench machines`.

fn main() {}
