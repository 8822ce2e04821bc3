//! Replicas with one database, each with its own copy of the fleet's files.

use serde_json::json;

use crate::machines::rack::{Rack, site};
use crate::machines::site::Site;
use crate::support::postgres::Postgres;
use crate::support::wait_until;

pub const ROWS: &str = "name,mac,pool,installDisk\nw1,@1,metal,\nw2,@2,metal,\n";
pub const BEHIND: &str = "not the fleet's current ones";

pub fn copy_of_the_files(postgres: &Postgres, inventory: &str) -> Site {
    Site { state_url: Some(postgres.url()), ..site("v1beta1", json!({}), inventory) }
}

pub fn replica(postgres: &Postgres, inventory: &str) -> Rack {
    Rack::serving(copy_of_the_files(postgres, inventory), &[])
}

pub fn pair(postgres: &Postgres) -> [Rack; 2] {
    [replica(postgres, ROWS), replica(postgres, ROWS)]
}

#[track_caller]
pub fn is_well(rack: &Rack) {
    wait_until("a replica without problems", || rack.server.admin.get("/readyz", &[]).text() == "ready\n");
}
