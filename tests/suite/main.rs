//! The product as its users meet it. The tests under `real` need other programs: run tests/real-parts.

mod bootstrap;
mod faults;
mod hosts;
mod http;
mod operators;
mod pointer;
mod pointer_properties;
mod properties;
mod real;
mod render;
mod replay;
mod serve;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod tokens;
mod tools;
