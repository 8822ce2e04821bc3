//! `machines backup`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::cli::console::{Console, Outcome, counted};
use crate::cli::place::{Place, Session};
use crate::fs::{about, folder_of, shown};
use crate::machines::{Sqlite, StatePlace, Store};
use crate::operator::back_up;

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
    pub fn run(self, console: &Console) -> Outcome {
        let mut session = self.place.open()?;
        if let Ok(existing) = self.file.canonicalize() {
            if let Session::Local(site) = &session
                && let StatePlace::Directory(directory) = site.place()
                && Sqlite::if_there(directory, Duration::ZERO).path().canonicalize().is_ok_and(|live| live == existing)
            {
                return Err(format!("{} is the state itself; choose another file", shown(&self.file)).into());
            }
            let mut earlier = Sqlite::in_file(&existing);
            earlier
                .connect()
                .map_err(|_| format!("{} exists and is no backup; choose another file", shown(&self.file)))?;
            // Through a URL there is no telling which state is the server's, so none that is in use is replaced.
            if earlier.is_in_use_by_a_server() {
                return Err(format!("{} is the state itself; choose another file", shown(&self.file)).into());
            }
        }
        let cannot_write = |error| about("write", &self.file, &error);
        let mut staged = tempfile::NamedTempFile::new_in(folder_of(&self.file)).map_err(cannot_write)?;
        let count = match &mut session {
            Session::Local(site) => back_up(site, staged.path())?,
            Session::Remote(client) => client.back_up(&mut staged)?,
        };
        staged.as_file().sync_all().map_err(cannot_write)?;
        staged.persist(&self.file).map_err(|error| cannot_write(error.error))?;
        console.report(&json!({"file": shown(&self.file), "records": count}), || {
            format!("Copied {} to {}, without any arming.\n", counted(count, "record"), shown(&self.file))
        })
    }
}
