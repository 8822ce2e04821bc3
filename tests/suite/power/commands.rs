//! `machines power`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{Lab, powers};
use crate::support::process::mcs;
use crate::support::redfish::{SESSIONS, SYSTEM};

#[test]
fn status_shows_every_machine_and_changes_nothing() {
    let lab = Lab::of(2);
    lab.bmcs[1].switch_off();
    lab.set_inventory("name,mac,pool,bmc\nw1,@1,metal,#1\nw2,@2,metal,#2\nw3,@3,metal,\n");
    assert_eq!(powers(&lab.power("status", &["--output=json"])), ["w1 on", "w2 off", "w3 unknown"]);
    lab.power("status", &[]).exits(0, &["w1    on", "w2    off", "no BMC"]);
    assert!(lab.bmcs.iter().all(|bmc| bmc.changes().is_empty()));
    assert!(!std::path::Path::new(&lab.site.files.path("state")).exists());
}

#[test]
fn on_off_and_cycle_ask_only_for_what_is_needed() {
    let lab = Lab::of(2).once_served();
    for (action, power, changes) in [("on", "on", 0), ("off", "off", 1), ("off", "off", 1), ("cycle", "on", 2)] {
        assert_eq!(powers(&lab.power(action, &["w1", "--output=json"])), [format!("w1 {power}")]);
        assert_eq!(lab.bmcs[0].changes().len(), changes, "{action}");
    }
    lab.power("cycle", &["w1"]).ok();
    assert_eq!(lab.bmcs[0].changes(), ["ForceOff", "On", "ForceRestart"]);
    assert_eq!(lab.bmcs[0].boots(), [false, false]);
    assert!(lab.bmcs[1].requests().is_empty());
    lab.site.machines("show", &["w1"]).exits(0, &["`machines power off`", "`machines power cycle`"]);
}

#[test]
fn a_change_needs_a_selection_and_a_slip_changes_nothing() {
    let lab = Lab::of(1);
    lab.power("off", &[]).exits(2, &["no machines are selected"]);
    lab.power("off", &["w1", "w7"]).exits(1, &["there is no machine w7"]);
    assert!(lab.bmcs[0].requests().is_empty());
}

#[test]
fn power_is_controlled_while_a_config_is_broken() {
    let lab = Lab::of(1);
    lab.site.files.write("fleet/base.ign", "{");
    lab.power("off", &["--all"]).ok();
    assert!(!lab.bmcs[0].is_on());
}

#[test]
fn a_missing_secret_is_named_and_nothing_is_tried() {
    let lab = Lab::of(1);
    mcs(&["machines", "power", "status", &lab.site.files.path("fleet")]).exits(1, &["`bmc`", "no --secrets-dir"]);
    lab.site.files.write("secrets/bmc", "one\ntwo\n");
    lab.power("status", &[]).exits(1, &["a password is one line"]);
    assert!(lab.bmcs[0].requests().is_empty());
}

#[test]
fn the_systems_of_one_bmc_are_called_one_at_a_time() {
    let lab = Lab::of(1);
    let mut rows = "name,serial,pool,bmc\n".to_owned();
    for blade in 1..=6 {
        lab.bmcs[0].machine().resources[format!("{SYSTEM}{blade}")] = json!({"PowerState": "Off"});
        rows += &format!("b{blade},S{blade},metal,#1{SYSTEM}{blade}\n");
    }
    lab.set_inventory(&rows);
    let overlaps = Arc::new(AtomicUsize::new(0));
    let counted = overlaps.clone();
    lab.bmcs[0].intercept(move |request, machine| {
        if request.is("POST", SESSIONS) {
            counted.fetch_add(machine.open_sessions.len(), Ordering::Relaxed);
        }
        None
    });
    assert_eq!(lab.power("status", &[]).ok().matches(" off").count(), 6);
    assert_eq!(overlaps.load(Ordering::Relaxed), 0);

    lab.site.files.write("secrets/bmc", "wrong");
    assert_eq!(lab.power("status", &[]).exits(1, &[]).matches("refused the user root").count(), 6);
    assert_eq!(lab.bmcs[0].times_sent_a_password(), 6 + 1);
}
