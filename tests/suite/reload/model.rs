//! Random changes to a directory that is being served, checked against a model of it.

use std::collections::HashSet;
use std::fs;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;

use super::*;

/// The first is never removed, so that the pool always exists.
const FILES: [&str; 6] = ["a", "b", "c", "host", "sub/d", "sub/e"];

#[derive(Clone, Default)]
struct Manifest {
    version: usize,
    is_cut: bool,
    is_locked: bool,
    is_renamed: bool,
}

#[derive(Clone, Default)]
struct Release {
    name: String,
    files: BTreeMap<&'static str, Manifest>,
    is_subfolder_locked: bool,
}

/// Each change is made to the model first, so that the server is never ahead of `held`.
struct Site<'a> {
    folder: Folder,
    current: Release,
    previous: Release,
    versions: usize,
    held: &'a Mutex<HashSet<Marks>>,
}

impl Release {
    /// Returns what a node should get, or the names of what is at fault.
    fn rendering(&self) -> Result<Marks, Vec<String>> {
        let broken = self.files.iter().filter(|(_, file)| file.is_cut || file.is_locked);
        let faults: Vec<_> = broken
            .map(|(name, _)| format!("/{name}."))
            .chain(self.is_subfolder_locked.then(|| "/sub".into()))
            .collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(self.files.iter().map(|(name, file)| (object_name(name).into(), file.version.to_string())).collect())
    }

    fn path(&self, name: &str) -> String {
        let is_renamed = self.files.get(name).is_some_and(|file| file.is_renamed);
        format!("{}/{name}.{}", self.name, if is_renamed { "yaml" } else { "json" })
    }
}

fn object_name(file: &str) -> &str {
    file.trim_start_matches("sub/")
}

fn text_of(file: &str, version: usize) -> String {
    let version = version.to_string();
    if file == "host" { host(&version) } else { part(object_name(file), &version) }.to_string()
}

impl Site<'_> {
    fn note_state(&self) {
        self.held.lock().unwrap().extend(self.current.rendering());
    }

    fn deploy(&mut self) {
        self.versions += 1;
        let manifest = Manifest { version: self.versions, ..Manifest::default() };
        let files = FILES.into_iter().map(|name| (name, manifest.clone())).collect();
        self.previous = Release { name: format!("v{}", self.versions), files, is_subfolder_locked: false };
        for name in FILES {
            self.folder.write(&self.previous.path(name), text_of(name, self.versions));
        }
        self.swap();
    }

    fn swap(&mut self) {
        std::mem::swap(&mut self.current, &mut self.previous);
        self.note_state();
        point(&self.folder, "current", &self.current.name);
    }

    fn lock_subfolder(&mut self, is_locked: bool) {
        self.current.is_subfolder_locked = is_locked;
        self.note_state();
        self.folder.set_mode(&format!("{}/sub", self.current.name), if is_locked { 0o111 } else { 0o755 });
    }

    fn change(&mut self, random: &mut Rng) {
        if self.current.is_subfolder_locked {
            return self.lock_subfolder(false);
        }
        match random.u8(..12) {
            0 => self.deploy(),
            1 | 2 => self.swap(),
            3 => self.lock_subfolder(true),
            _ => self.change_file(random),
        }
    }

    fn change_file(&mut self, random: &mut Rng) {
        // Mending is likelier than chance would make it, or the directory would nearly always be broken.
        let broken = self.current.files.iter().find(|(_, file)| file.is_cut || file.is_locked).map(|(name, _)| *name);
        let name = broken.filter(|_| random.u8(..4) > 0).unwrap_or(FILES[random.usize(..FILES.len())]);
        let relative = self.current.path(name);
        let path = self.folder.path(&relative);
        self.versions += 1;
        let Some(file) = self.current.files.get_mut(name) else {
            self.current.files.insert(name, Manifest { version: self.versions, ..Manifest::default() });
            self.note_state();
            self.folder.write(&relative, text_of(name, self.versions));
            return;
        };
        match random.u8(..6) {
            choice if file.is_locked || (choice == 0 && !file.is_cut) => {
                file.is_locked = !file.is_locked;
                let mode = if file.is_locked { 0o000 } else { 0o644 };
                self.note_state();
                self.folder.set_mode(&relative, mode);
            }
            1 if !file.is_cut => {
                file.is_cut = true;
                let length = [0, 1, 40][random.usize(..3)];
                fs::File::options().write(true).open(path).unwrap().set_len(length).unwrap();
            }
            2 if name != FILES[0] => {
                self.current.files.remove(name);
                self.note_state();
                fs::remove_file(path).unwrap();
            }
            3 => {
                file.is_renamed = !file.is_renamed;
                fs::rename(path, self.folder.path(&self.current.path(name))).unwrap();
            }
            _ => {
                (file.version, file.is_cut) = (self.versions, false);
                self.note_state();
                if random.bool() {
                    fs::write(path, text_of(name, self.versions)).unwrap();
                } else {
                    self.folder.write(&relative, text_of(name, self.versions));
                }
            }
        }
    }
}

fn run(seed: u64) {
    let (mut random, held) = (Rng::with_seed(seed), Mutex::default());
    let (current, previous) = Default::default();
    let mut site = Site { folder: Folder::new(), current, previous, versions: 0, held: &held };
    site.deploy();
    site.deploy();
    let server = Server::launch(unprivileged(&[]), &["serve", &site.folder.path("current")]);
    let check_a_boot = || {
        let marks = marks(&server);
        assert!(held.lock().unwrap().contains(&marks), "seed {seed}: the directory never held {marks:?}");
    };
    meanwhile(check_a_boot, || {
        for round in 0..6 {
            for _ in 0..random.usize(1..12) {
                site.change(&mut random);
                // The pauses fall before the server's first look, within its wait, and about when that ends.
                std::thread::sleep(Duration::from_millis([0, 0, 2, 20, 110, random.u64(480..640)][random.usize(..6)]));
            }
            let expected = site.current.rendering();
            wait_until(&format!("{expected:?} in round {round} of seed {seed}"), || match &expected {
                Ok(expected) => marks(&server) == *expected && readiness(&server) == "ready\n",
                Err(faults) => faults.iter().any(|fault| readiness(&server).contains(fault)),
            });
        }
    });
    for version in 1..=site.versions {
        // The folder could not be deleted with a subfolder locked.
        if fs::exists(site.folder.path(&format!("v{version}"))).unwrap() {
            site.folder.set_mode(&format!("v{version}/sub"), 0o755);
        }
    }
}

/// `MCS_MODEL_SEED` names the first of the seeds.
#[test]
fn every_200_is_a_state_that_the_directory_held_and_the_last_is_reached_or_its_fault_named() {
    let first = std::env::var("MCS_MODEL_SEED").map_or(0, |seed| seed.parse().unwrap());
    std::thread::scope(|scope| {
        for seed in first..first + 4 {
            scope.spawn(move || run(seed));
        }
    });
}
