//! `machines inspect` and `machines export`, and the hardware in `machines show`.

use std::io;

use clap::Args;

use crate::cli::console::{Console, Outcome, counted, table};
use crate::cli::place::Place;
use crate::machines::hardware::{Hardware, ReportedDisk, size_text};
use crate::operator::{self, Choice};

/// Have machines report their hardware at their next network boot, which writes nothing
#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    choice: Choice,
}

/// Print rows for the inventory, with what machines have reported
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    place: Place,
    /// Print no headings and only the inventory's own columns, for adding to its file
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    choice: Choice,
}

impl Inspect {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let machines = self.place.open()?.ask(operator::Inspect { choice: self.choice })?.machines;
        let count = counted(machines.len(), "machine");
        console.report(&machines, || format!("Asked {count} for a report at the next network boot.\n"))
    }
}

impl Export {
    pub fn run(self, console: &Console) -> Outcome {
        let sheet = self.place.open()?.ask(operator::Export { choice: self.choice, append: self.append })?;
        let separator = sheet.separator.bytes().next().unwrap_or(b',');
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        for row in (!self.append).then_some(&sheet.headings).into_iter().chain(&sheet.rows) {
            writer.write_record(row).map_err(io::Error::from)?;
        }
        let text = writer.into_inner().map_err(|error| error.into_error())?;
        console.report(&sheet, || String::from_utf8_lossy(&text).into_owned())
    }
}

pub fn hardware_text(hardware: &Hardware) -> String {
    let mut text = format!("\nIt reported this at {}:\n", hardware.reported_at);
    for (label, line) in hardware.facts() {
        text += &format!("{:<10}{line}\n", format!("{label}:"));
    }
    let headings = ["DISK", "SIZE", "KIND", "MODEL", "SERIAL", "PARTITIONS", "NAMES"];
    text + "\n" + &table(headings, hardware.disks.iter().map(disk_row))
}

fn disk_row(disk: &ReportedDisk) -> [String; 7] {
    let traits = [
        disk.transport.as_deref(),
        (disk.rotational == Some(true)).then_some("rotational"),
        disk.removable.then_some("removable"),
        disk.read_only.then_some("read-only"),
    ];
    let cells = [
        disk.path.clone(),
        size_text(disk.bytes),
        traits.into_iter().flatten().collect::<Vec<_>>().join(","),
        disk.model.clone().unwrap_or_default(),
        disk.serial.clone().unwrap_or_default(),
        disk.partition_labels.join(","),
        disk.links.join(" "),
    ];
    cells.map(|cell| if cell.is_empty() { "-".into() } else { cell })
}
