//! Parsing, merging, translating and rebuilding one stock config: `cargo bench --bench core`.

#[path = "../tests/support/mod.rs"]
mod support;

use criterion::Criterion;
use machine_config_server::{Config, Manifests, Spec, TranslateOptions};
use support::objects::machine_config;
use support::workload::stock_config;

fn main() {
    let (mut criterion, options) = (Criterion::default().configure_from_args(), TranslateOptions::default());
    let texts = [1, 2].map(|seed| stock_config(1, seed).to_string());
    let configs = texts.each_ref().map(|text| Config::parse("stock", text.as_bytes()).unwrap());
    let manifest = machine_config("stock", "worker", stock_config(1, 1)).to_string();
    let manifests = Manifests::parse([("stock", manifest.as_bytes())]);
    criterion
        .bench_function("parse", |run| run.iter(|| Config::parse("stock", texts[0].as_bytes()).unwrap()))
        .bench_function("merge", |run| run.iter(|| Config::merge(&configs, &options).unwrap()))
        .bench_function("translate to 2.2", |run| run.iter(|| configs[0].translate(Spec::V2_2, &options).unwrap()))
        .bench_function("merge a pool and serialise one spec", |run| {
            run.iter(|| manifests.node_config("worker", Spec::V3_5).unwrap())
        })
        .final_summary();
}
