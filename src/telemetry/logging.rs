//! Logs on stderr that never hold up a request.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Lines that may wait for a slow reader, at about 300 bytes each.
const QUEUE_LINES: usize = 8192;
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);
/// How long the writer lets lines gather, so that a storm wakes it once for many.
const GATHER: Duration = Duration::from_millis(5);

static WAITING: AtomicU64 = AtomicU64::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Waits a moment for the queue to empty when it is dropped.
pub struct Flush;

/// `verbosity` is klog's: 4 and above add debug lines.
pub fn start(format: LogFormat, verbosity: u32) -> io::Result<Flush> {
    let (sender, receiver) = mpsc::sync_channel(QUEUE_LINES);
    std::thread::Builder::new().name("log".into()).spawn(move || drain(&receiver))?;
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || Queue(sender.clone()));
    let layer = match format {
        LogFormat::Text => layer.with_ansi(colour).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    // Other crates stay silent: their debug lines can hold Secrets.
    let own =
        Targets::new().with_target(env!("CARGO_CRATE_NAME"), if verbosity < 4 { Level::INFO } else { Level::DEBUG });
    // A program that embeds the server may have set up its own logging.
    _ = tracing_subscriber::registry().with(layer).with(own).try_init();
    Ok(Flush)
}

pub fn dropped_lines() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

impl Drop for Flush {
    fn drop(&mut self) {
        let start = Instant::now();
        while WAITING.load(Ordering::Acquire) > 0 && start.elapsed() < FLUSH_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

struct Queue(SyncSender<Vec<u8>>);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        WAITING.fetch_add(1, Ordering::AcqRel);
        if self.0.try_send(line.into()).is_err() {
            WAITING.fetch_sub(1, Ordering::AcqRel);
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn drain(receiver: &Receiver<Vec<u8>>) {
    while let Ok(first) = receiver.recv() {
        let lines: Vec<_> = [first].into_iter().chain(receiver.try_iter().take(256)).collect();
        if io::stderr().write_all(&lines.concat()).is_err() {
            DROPPED.fetch_add(lines.len() as u64, Ordering::Relaxed);
        }
        if WAITING.fetch_sub(lines.len() as u64, Ordering::AcqRel) == lines.len() as u64 {
            std::thread::sleep(GATHER);
        }
    }
}
