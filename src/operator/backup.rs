//! Copying the records. The reply is a file, so this is the one route that is no `Operation`.

use std::path::Path;

use super::{Failure, Route, Site};
use crate::fleet::Inventory;
use crate::machines::{self, Context, Service, Sqlite};

/// It changes nothing, but it hands out every record whole, so it counts as a change and is logged as one.
pub const BACKUP: Route = Route::change("/api/v1/backup", "Download the records, without any arming").slow();
pub const BACKUP_MEDIA_TYPE: &str = "application/vnd.sqlite3";
pub const RECORDS_HEADER: &str = "x-mcs-records";

/// Fills an empty file, and returns the number of records. This works while the fleet's files are broken.
pub fn back_up(site: &mut Site, file: &Path) -> Result<usize, Failure> {
    let no_rows = Inventory::default();
    let context = Context::new(None, &no_rows, machines::now());
    let store = site.existing_store("there is nothing to back up")?;
    Ok(Service::read(store, context, |service| service.back_up_to(&mut Sqlite::in_file(file)))?)
}
