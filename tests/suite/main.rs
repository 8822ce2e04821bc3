//! The product as its users meet it. The tests under `real` need other programs: run tests/real-parts.

mod bootstrap;
mod butane;
mod certificates;
mod faults;
mod findings;
mod fleet;
mod hosts;
mod http;
mod layers;
mod machines;
mod netboot;
mod operators;
mod pointer;
mod pointer_check;
mod pointer_properties;
mod power;
mod properties;
mod real;
mod reload;
mod render;
mod replay;
mod rollouts;
mod serve;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod tokens;
mod tools;
mod verdicts;
