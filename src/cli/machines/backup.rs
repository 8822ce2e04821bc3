//! `machines backup`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::Place;
use crate::cli::console::{Console, Outcome, counted};
use crate::fleet::Inventory;
use crate::fs::{about, shown};
use crate::machines::{self, Context, Service, Sqlite, Store};

/// Copy the machines' records to a file, without any arming. The server may be running
#[derive(Args)]
#[command(after_help = "To restore it, stop the server and put the file in the state directory as machines.db.")]
pub struct Backup {
    #[command(flatten)]
    place: Place,
    /// The file to write. Only an earlier backup is replaced
    file: PathBuf,
}

impl Backup {
    /// A backup needs nothing of the fleet's files, so it works while they are broken.
    pub fn run(self, console: &Console) -> Outcome {
        let mut store = self.place.existing_store("there is nothing to back up")?;
        if let Ok(existing) = self.file.canonicalize() {
            if store.path().canonicalize().is_ok_and(|live| live == existing) {
                return Err(format!("{} is the state itself; choose another file", shown(&self.file)).into());
            }
            Sqlite::in_file(&self.file)
                .connect()
                .map_err(|_| format!("{} exists and is no backup; choose another file", shown(&self.file)))?;
        }
        let folder = self.file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let staged = tempfile::NamedTempFile::new_in(folder).map_err(|error| about("write", &self.file, &error))?;
        let no_rows = Inventory::default();
        let context = Context::new(None, &no_rows, machines::now());
        let count =
            Service::read(&mut store, context, |service| service.back_up_to(&mut Sqlite::in_file(staged.path())))?;
        staged.persist(&self.file).map_err(|error| about("write", &self.file, &error.error))?;
        console.report(&json!({"file": shown(&self.file), "records": count}), || {
            format!("Copied {} to {}, without any arming.\n", counted(count, "record"), shown(&self.file))
        })
    }
}
