//! Logs on stderr that never hold up a request.

use std::io::{self, BufWriter, IsTerminal};
use std::sync::OnceLock;

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// This many lines, of about 300 bytes each, may wait for a slow reader.
const QUEUE_LINES: usize = 8192;
/// klog shows debug lines from this verbosity on.
const DEBUG_VERBOSITY: u32 = 4;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Dropping the guard waits a moment for the queue to empty.
pub fn start(format: LogFormat, verbosity: u32) -> WorkerGuard {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(QUEUE_LINES).thread_name("log");
    let (queue, guard) = builder.finish(BufWriter::new(io::stderr()));
    _ = DROPPED.set(queue.error_counter());

    let debugging = verbosity >= DEBUG_VERBOSITY;
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(queue);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(colour).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_current_span(debugging).with_span_list(false).boxed(),
    };
    // Other crates stay silent, because their debug lines can hold Secrets.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), if debugging { Level::DEBUG } else { Level::INFO });
    // A program that embeds the server may have set up its own logging.
    _ = tracing_subscriber::registry().with(layer).with(own).try_init();
    guard
}

pub fn dropped_lines() -> u64 {
    DROPPED.get().map_or(0, |counter| counter.dropped_lines() as u64)
}
