//! Random edits, commands, rollouts, boots, reports, restarts, clock jumps and store faults, held against the promise.
//!
//! `MCS_MODEL_STEPS` sets the number of steps, and `MCS_MODEL_SEED` the first seed.
//! Each run of `STEPS_A_SEED` has its own seed, and a fresh state. A second replica gets the files when it will,
//! and may answer any step.

mod boots;
mod promise;
mod rollouts;
mod site;

use std::time::Duration;

use fastrand::Rng;

use self::promise::Promise;
use self::site::{Files, MACHINES, NAMES};
use super::credential::Credential;
use super::testing::Rig;
use super::{Selection, Sqlite};
use crate::document::Text;
use crate::resource::HostId;

const STEPS_A_SEED: u64 = 500;
const DEFAULT_STEPS: u64 = 4000;

/// What one machine is doing.
#[derive(Clone, Default)]
enum Running {
    #[default]
    Nothing,
    /// It has been told to load an image, and has yet to fetch that system's config.
    Loading(Vec<HostId>),
    Installer(Text, Credential),
    Writing(Credential),
    Inspector(Credential),
    /// A system that is about to fetch its config with this pointer.
    FirstBoot(HostId),
    System(Credential),
}

#[derive(Default, Debug)]
struct Counts {
    erased: u64,
    erased_in_rollouts: u64,
    completed: u64,
    refused: u64,
    inspected: u64,
    ran_from_memory: u64,
    kept_from_memory: u64,
}

struct World<'a> {
    random: Rng,
    rig: Rig,
    /// This is the replica whose turn it is not.
    other: Option<Rig>,
    files: Files,
    /// A rollout gets far only where edits and commands are rare.
    is_calm: bool,
    running: [Running; MACHINES],
    /// The pointer on each machine's disk, until its first boot.
    pointers: [Option<HostId>; MACHINES],
    fault: Option<rusqlite::Connection>,
    backup: Option<(Vec<u8>, Promise)>,
    promise: Promise,
    counts: &'a mut Counts,
    log: Vec<String>,
}

#[test]
fn no_sequence_of_ordinary_events_loses_a_disk() {
    let (steps, counts) = play(false);
    let Counts { erased, erased_in_rollouts, completed, refused, inspected, ran_from_memory, kept_from_memory } =
        counts;
    let outcomes = [erased, erased_in_rollouts, completed, refused, inspected, ran_from_memory, kept_from_memory];
    assert!(outcomes.iter().all(|count| *count > steps / 1000));
}

#[test]
fn nor_does_a_second_replica_whose_files_lag() {
    let (steps, counts) = play(true);
    assert!([counts.erased, counts.completed, counts.kept_from_memory].iter().all(|count| *count > steps / 1000));
}

/// Returns the number of steps, and what came of them.
fn play(has_replicas: bool) -> (u64, Counts) {
    let steps = std::env::var("MCS_MODEL_STEPS").map_or(DEFAULT_STEPS, |steps| steps.parse().unwrap());
    let first_seed = std::env::var("MCS_MODEL_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut counts = Counts::default();
    for seed in first_seed..first_seed + steps / STEPS_A_SEED {
        let mut world = World::new(seed, has_replicas, &mut counts);
        for _ in 0..STEPS_A_SEED {
            if let Err(breach) = world.step() {
                panic!("{}\nseed {seed}: {breach}", world.log.join("\n"));
            }
        }
    }
    println!("{steps} steps: {counts:?}");
    (steps, counts)
}

impl<'a> World<'a> {
    fn new(seed: u64, has_replicas: bool, counts: &'a mut Counts) -> Self {
        let files = Files::new(if seed.is_multiple_of(2) { "v1alpha1" } else { "v1beta1" });
        let fleet = files.read().unwrap();
        let rig = if has_replicas { Rig::first_replica(fleet.clone()) } else { Rig::new(fleet.clone()) };
        Self {
            other: has_replicas.then(|| rig.another_replica(fleet, 0)),
            random: Rng::with_seed(seed),
            rig,
            files,
            is_calm: seed.is_multiple_of(3),
            running: Default::default(),
            pointers: Default::default(),
            fault: None,
            backup: None,
            promise: Promise::default(),
            counts,
            log: Vec::new(),
        }
    }

    fn step(&mut self) -> Result<(), String> {
        if let Some(other) = &mut self.other
            && self.random.bool()
        {
            self.log.push("the other replica's turn".into());
            other.files = self.rig.files.clone();
            std::mem::swap(&mut self.rig, other);
            // What one replica could not write, the other cannot know.
            self.promise.lost_what_was_unwritten();
        }
        let machine = self.random.usize(..MACHINES);
        match self.random.u32(..112) {
            0..44 if self.is_calm && self.random.u32(..4) > 0 => return self.go_on(machine),
            0..8 => self.edit(),
            8..24 => self.command(),
            24..36 => self.disturb(),
            36..44 => return self.power_on(machine),
            44..48 => self.rollout_command(),
            48..56 => return self.rollout_task(),
            _ => return self.go_on(machine),
        }
        Ok(())
    }

    fn edit(&mut self) {
        let edited = self.files.edited(&mut self.random);
        self.log.push(format!("edit: {edited}"));
        match edited.read() {
            Some(fleet) => {
                self.rig.files = fleet;
                self.files = edited;
            }
            None => self.rig.served.lock().stale_because = Some("a mistake".into()),
        }
        if self.random.bool() {
            self.reload();
        }
    }

    fn reload(&mut self) {
        self.log.push("the server reads the files".into());
        self.rig.reload();
    }

    fn command(&mut self) {
        let name = NAMES[self.random.usize(..NAMES.len())];
        let selection = Selection { names: vec![name.into()], ..Selection::default() };
        let files = self.rig.files.clone();
        let host = files.inventory.named(name);
        match (self.random.u32(..22), host) {
            (..14, Some(host)) if host.install_disk.is_some() => {
                let span = self.random.bool().then_some(Duration::from_hours(1));
                if self.rig.arm(name, span).is_ok() {
                    self.log.push(format!("install {name} for {span:?}"));
                    self.promise.armed(&files, host, span, self.rig.now());
                }
            }
            (14..18, _) if self.rig.cancel(name).is_ok() => {
                self.log.push(format!("cancel {name}"));
                self.promise.disarmed(name);
            }
            (18, Some(host)) if self.rig.command(|service| service.adopt(&[service.machine_of(host)?])).is_ok() => {
                self.log.push(format!("adopt {name}"));
                self.promise.disarmed(name);
                self.promise.knows_installed(&host.identities, true);
            }
            (20.., _) => {
                self.log.push(format!("inspect {name}"));
                _ = self.rig.command(|service| service.inspect(&service.select(&selection)?.machines));
            }
            (19, _) => {
                let forget = self.rig.command(|service| service.forget(&service.select(&selection)?.machines));
                for machine in forget.unwrap_or_default() {
                    self.log.push(format!("forget {name}"));
                    self.promise.forgot(&machine);
                }
            }
            _ => {}
        }
    }

    fn disturb(&mut self) {
        let database = self.rig.state_dir().join("machines.db");
        match self.random.u32(..20) {
            0..5 => self.reload(),
            5..10 => {
                let seconds = [1, 40, 1500, 4000, 100_000, -30, -4000][self.random.usize(..7)];
                self.log.push(format!("the clock moves {seconds} s"));
                self.rig.move_clock(seconds);
            }
            10..12 => self.kill(),
            12..14 if self.fault.is_none() => {
                let mode = if self.random.bool() { "IMMEDIATE" } else { "EXCLUSIVE" };
                self.log.push(format!("the store is locked: {mode}"));
                self.fault = Some(self.rig.lock(mode));
            }
            14 if self.fault.is_none() => {
                self.log.push("backup".into());
                let file = self.rig.state_dir().join("backup");
                std::fs::write(&file, "").unwrap();
                self.rig.command(|service| service.back_up_to(&mut Sqlite::in_file(&file))).unwrap();
                self.backup = Some((std::fs::read(file).unwrap(), self.promise.as_in_a_backup()));
            }
            15 if self.fault.is_none() && self.backup.is_some() => {
                self.log.push("restore".into());
                let (bytes, promise) = self.backup.take().unwrap();
                std::fs::write(database, bytes).unwrap();
                self.rig.restart();
                if let Some(other) = &mut self.other {
                    other.restart();
                }
                self.promise = promise;
            }
            _ => {
                self.log.push("the store is well".into());
                self.fault = None;
                for rig in self.other.iter().chain([&self.rig]) {
                    rig.tracker.work_off();
                }
            }
        }
    }

    fn kill(&mut self) {
        self.log.push("kill -9".into());
        self.rig.restart();
        self.promise.lost_what_was_unwritten();
    }
}
