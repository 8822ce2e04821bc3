//! The model's hardware, and the edits and slips that its fleet's files go through.

use std::fmt;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;

use crate::fleet::Fleet;
use crate::machines::testing::{fleet, identities};
use crate::resource::HostId;

pub const MACHINES: usize = 3;
pub const NAMES: [&str; 4] = ["a", "b", "c", "d"];
pub const DISKS: [&str; 3] = ["/dev/sda", "/dev/sdb", "/dev/sdc"];
const OWN_DISKS: [&str; 4] = ["/dev/sdb", "serial=sdb", "serial=sdc", "size=50G.."];
const POOLS: [&str; 6] = ["metal", "metal", "metal", "wide", "bare", "live"];
const SETTINGS: [&str; 4] =
    ["strangers: inspect", "defaultPool: bare", "defaultPool: live", "defaultPool: bare, armFor: 2h"];
/// No machine has a third card, so this one is a slip of the keyboard.
const MISTYPED: usize = 2;

#[derive(Clone)]
pub struct Files {
    version: &'static str,
    settings: &'static str,
    rows: Vec<Row>,
}

#[derive(Clone)]
struct Row {
    name: &'static str,
    machine: usize,
    cards: Vec<usize>,
    has_serial: bool,
    pool: &'static str,
    disk: &'static str,
}

fn mac(machine: usize, card: usize) -> String {
    format!("52:54:00:00:0{machine}:0{card}")
}

/// The maker of the first machine never filled in its serial number.
fn serial(machine: usize) -> String {
    if machine == 0 { "Default_string".into() } else { format!("SN-{machine}") }
}

/// Returns what the machine's firmware sends through this card.
pub fn hardware(machine: usize, card: usize) -> Vec<HostId> {
    let uuid = format!("4c4c4544-0042-3510-8054-b4c04f4e373{machine}");
    identities(&format!("mac={} uuid={uuid} serial={}", mac(machine, card), serial(machine)))
}

/// Returns what the machine's live system reports. A disk that has failed is missing from it.
pub fn report(machine: usize, failed: Option<&str>) -> String {
    let disk = |path: &&str| json!({"path": path, "type": "disk", "size": 100_u64 << 30, "serial": path[5..]});
    let disks: Vec<_> = DISKS.iter().filter(|path| Some(**path) != failed).map(disk).collect();
    json!({"blockdevices": disks, "interfaces": [{"address": mac(machine, 0)}, {"address": mac(machine, 1)}]})
        .to_string()
}

/// Returns the device that a row's `installDisk` stands for. Hints that match several stand for none.
pub fn device_meant_by(install_disk: &str) -> Option<&'static str> {
    DISKS.into_iter().find(|path| *path == install_disk || install_disk.strip_prefix("serial=") == Some(&path[5..]))
}

/// Returns every identity that a row which is meant for the machine may have.
pub fn identities_meant_for(machine: usize) -> Vec<HostId> {
    let all = (0..=MISTYPED).flat_map(|card| hardware(machine, card));
    all.filter(|identity| !identity.is_placeholder()).collect()
}

impl Files {
    pub fn new(version: &'static str) -> Self {
        Self {
            version,
            settings: SETTINGS[1],
            rows: (0..MACHINES).map(|machine| Row::new(NAMES[machine], machine)).collect(),
        }
    }

    /// There is none if the files have a mistake, such as two rows of one name.
    pub fn read(&self) -> Option<Arc<Fleet>> {
        fleet(self.version, self.settings, &self.rows.iter().map(Row::to_string).collect::<Vec<_>>().join("\n"))
    }

    pub fn edited(&self, random: &mut Rng) -> Self {
        let mut files = self.clone();
        let name = NAMES[random.usize(..NAMES.len())];
        let machine = random.usize(..MACHINES);
        let Some(position) = files.rows.iter().position(|row| row.machine == machine) else {
            files.rows.push(Row::new(name, machine));
            return files;
        };
        let row = &mut files.rows[position];
        match random.u32(..9) {
            0 => _ = files.rows.remove(position),
            1 => files.settings = SETTINGS[random.usize(..SETTINGS.len())],
            2 => row.disk = if row.disk.is_empty() { OWN_DISKS[random.usize(..OWN_DISKS.len())] } else { "" },
            3 => row.has_serial = !row.has_serial,
            4 => row.cards = [&[0][..], &[0], &[1], &[0, 1], &[MISTYPED], &[MISTYPED, 1]][random.usize(..6)].to_vec(),
            5 => {
                let old = std::mem::replace(&mut row.name, name);
                for other in files.rows.iter_mut().filter(|other| other.machine != machine && other.name == name) {
                    other.name = old;
                }
            }
            6 => {
                row.machine = random.usize(..MACHINES);
                let new = row.machine;
                for (_, other) in
                    files.rows.iter_mut().enumerate().filter(|(at, other)| *at != position && other.machine == new)
                {
                    other.machine = machine;
                }
            }
            _ => row.pool = POOLS[random.usize(..POOLS.len())],
        }
        files
    }
}

impl Row {
    fn new(name: &'static str, machine: usize) -> Self {
        Self { name, machine, cards: vec![0], has_serial: false, pool: POOLS[0], disk: "" }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let macs: Vec<_> = self.cards.iter().map(|card| mac(self.machine, *card)).collect();
        let serial = if self.has_serial { serial(self.machine).replace('_', " ") } else { String::new() };
        write!(out, "{},{},{serial},{},{}", self.name, macs.join(" "), self.pool, self.disk)
    }
}

impl fmt::Display for Files {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.settings)?;
        self.rows.iter().try_for_each(|row| write!(out, " | {row}"))
    }
}
