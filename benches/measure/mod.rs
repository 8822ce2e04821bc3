//! Booting many pretend nodes, and what that costs the server by the kernel's account.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crate::support::client::{Client, accept};

pub struct Round {
    pub cpu_ms: f64,
    pub per_second: f64,
    /// Of each boot, in ascending order.
    pub waits_ms: Vec<f64>,
    pub bytes: usize,
    pub failures: usize,
}

impl Round {
    /// Each boot is a new TLS connection with no resumption, and the whole body.
    pub fn run(
        process: u32,
        client: &Client,
        path: impl Fn(usize) -> String + Sync,
        boots: usize,
        at_once: usize,
    ) -> Self {
        let header = accept("3.5.0");
        Self::of(process, boots, at_once, |number| {
            let answer = client.send(&format!("GET {} HTTP/1.1", path(number)), &[&header], "");
            answer.ok().filter(|answer| answer.status == 200).map(|answer| answer.body.len())
        })
    }

    /// `fetch` makes one boot, and returns the bytes that it got if it succeeded.
    pub fn of(process: u32, boots: usize, at_once: usize, fetch: impl Fn(usize) -> Option<usize> + Sync) -> Self {
        let next = AtomicUsize::new(0);
        let boot = |number| {
            let start = Instant::now();
            let bytes = fetch(number);
            (milliseconds(start), bytes)
        };
        let node = || {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|number| *number < boots)
                .map(boot)
        };
        let (cpu_before, start) = (cpu_ms(process), Instant::now());
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let nodes: Vec<_> = (0..at_once).map(|_| scope.spawn(|| node().collect::<Vec<_>>())).collect();
            nodes.into_iter().flat_map(|node| node.join().unwrap()).collect()
        });
        let mut waits_ms: Vec<_> = outcomes.iter().map(|(wait, _)| *wait).collect();
        waits_ms.sort_by(f64::total_cmp);
        Self {
            per_second: boots as f64 / start.elapsed().as_secs_f64(),
            cpu_ms: (cpu_ms(process) - cpu_before) / boots as f64,
            waits_ms,
            bytes: outcomes.iter().find_map(|(_, bytes)| *bytes).unwrap_or(0),
            failures: outcomes.iter().filter(|(_, bytes)| bytes.is_none()).count(),
        }
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.waits_ms[(self.waits_ms.len() - 1) * percent / 100]
    }
}

pub fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// User and system time, of the process and its children.
pub fn cpu_ms(process: u32) -> f64 {
    let ticks = |process| {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        stat.rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    family(process).into_iter().map(ticks).sum::<f64>() * 1000.0 / rustix::param::clock_ticks_per_second() as f64
}

/// The most that was ever resident, code included.
pub fn peak_mib(process: u32) -> f64 {
    let kibibytes = |process| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    family(process).into_iter().map(kibibytes).sum::<f64>() / 1024.0
}

fn family(parent: u32) -> Vec<u32> {
    let all =
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    let status = |process: &u32| std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    all.filter(|process| *process == parent || status(process).contains(&format!("PPid:\t{parent}\n"))).collect()
}

pub fn target(what: &str, measured: f64, most: f64) {
    println!("{:6} {what}: {measured:.3} (at most {most:.3})", if measured <= most { "met" } else { "MISSED" });
}

/// The words after `--` choose the parts to run, and none chooses them all.
pub fn run_parts(parts: &[(&str, fn())]) {
    let (flags, chosen): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs a benchmark too, without this flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            part();
        }
    }
}

/// Files that are brand new must stand still before they are served, which is no part of the work.
pub fn let_files_age() {
    std::thread::sleep(std::time::Duration::from_secs(1));
}
