//! How the commands select machines, and what they show of them.

use serde_json::{Value, json};

use super::rack::{Rack, define};
use crate::support::process::mcs;

const ROWS: &str =
    "name,mac,pool,Rack No,ip\nw1,@1,metal,r1,192.0.2.1\nw2,@2,metal,r2,\nw3,@3,live,r1,\nw4,@4,metal,,\n";

#[test]
fn every_command_takes_the_same_conditions_and_they_combine() {
    let rack = Rack::new("v1beta1", json!({}), ROWS);
    let names = |verb: &str, arguments: &str| {
        let arguments: Vec<_> = arguments.split(' ').chain(["--output=json"]).collect();
        let machines = rack.site.machines(verb, &arguments).json();
        let name = |machine: &Value| machine["name"].as_str().unwrap().to_owned();
        machines.as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("list", "--where=rack_no=r1"), "w1 w3");
    assert_eq!(names("list", "--where=RackNo="), "w4");
    assert_eq!(names("install", "--pool=metal --where=rack_no=r1 --yes"), "w1");
    assert_eq!(names("install", "w2 w3 --pool=metal --yes"), "w2");
    assert_eq!(names("show", "--armed"), "w1 w2");
    assert_eq!(names("cancel", "--armed --where=rack_no=r2"), "w2");
    assert_eq!(names("adopt", "w4 w1 --state=expected"), "w4 w1");
    assert_eq!(names("list", "--armed"), "");
    rack.site.machines("wait", &["--state=ready"]).exits(0, &["2 machines ready"]);
    assert_eq!(names("forget", "--all"), "w1 w2 w4");

    rack.site.machines("list", &["--where=row=1"]).exits(1, &["no column row", "Rack No"]);
    rack.site.machines("install", &["--outdated", "--yes"]).exits(1, &["nothing is armed"]);
    for verb in ["show", "install", "cancel", "adopt", "forget"] {
        rack.site.machines(verb, &[]).exits(2, &["--all"]);
        rack.site.machines(verb, &["--all", "w1"]).exits(2, &[]);
        let help = mcs(&["machines", verb, "--help"]).ok();
        assert!(help.contains(&format!("machines {verb} [OPTIONS] <DIR> [NAME]...")), "{help}");
    }
}

#[test]
fn the_admin_address_shows_only_the_columns_that_the_fleet_names() {
    let rack = Rack::new("v1beta1", json!({}), ROWS);
    assert_eq!(rack.site.show("w1")["columns"]["rack_no"], "r1");
    assert_eq!(rack.server.machine("w1")["columns"], json!({"ip": "192.0.2.1"}));
    rack.edit(|site| define(site, "v1beta1", json!({"showColumns": ["Rack No"]})));
    assert_eq!(rack.server.machine("w1")["columns"], json!({"rack_no": "r1"}));
}

/// A record that cannot be read stands for all the others: a command that touched it would fail.
#[test]
fn one_name_reads_only_its_own_record() {
    let rack = Rack::new("v1beta1", json!({}), ROWS);
    rack.install("w1", "mac=@1");
    drop(rack.server);
    rack.site.database().execute_batch("INSERT INTO machines VALUES ('other', NULL, '{}', '')").unwrap();
    for verb in ["show", "wait", "list"] {
        rack.site.machines(verb, &["w1"]).exits(0, &["ready"]);
    }
    rack.site.machines("show", &["w2"]).exits(0, &["expected"]);
    rack.site.machines("list", &[]).exits(1, &["damaged"]);
}
