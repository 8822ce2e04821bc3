//! `machines install --now`.

use serde_json::json;

use super::Lab;
use crate::support::redfish::{Answer, RESET};

#[test]
fn it_arms_and_then_restarts_or_starts_from_the_network() {
    let lab = Lab::of(3).once_served();
    lab.bmcs[1].switch_off();
    let (sender, armed_at_boot) = std::sync::mpsc::channel();
    let database = lab.site.database();
    lab.bmcs[0].on_boot(move |_| {
        let query = "SELECT json_type(record, '$.arming') = 'object' FROM machines WHERE key = 'w1'";
        sender.send(database.query_row(query, [], |row| row.get::<_, bool>(0)).unwrap()).unwrap();
    });
    lab.install_now(&["w1", "w2"]).exits(0, &["ERASES", "Armed 2 machines", "through its BMC"]);
    assert_eq!(armed_at_boot.try_recv(), Ok(true));
    assert_eq!(lab.bmcs[0].changes(), ["PATCH", "ForceRestart"]);
    assert_eq!(lab.bmcs[1].changes(), ["PATCH", "On"]);
    assert_eq!([lab.bmcs[0].boots(), lab.bmcs[1].boots()], [[true], [true]]);
    assert_eq!(["w1", "w2", "w3"].map(|name| lab.is_armed(name)), [true, true, false]);

    lab.power("cycle", &["w1"]).exits(0, &["w1 is armed"]);
    assert_eq!(lab.bmcs[0].boots(), [true, false], "the network boot is for once");
}

#[test]
fn a_row_with_the_bmc_of_another_machine_is_never_armed_and_costs_no_other() {
    let lab = Lab::of(3).once_served();
    lab.set_inventory("name,mac,pool,bmc\nw1,@1,metal,#2\nw2,@2,metal,#1\nw3,@3,metal,#3\nw4,@4,metal,\n");
    let said =
        ["another machine, w2, and not of w1", "another machine, w1, and not of w2", "no BMC", "Armed 1 machine"];
    lab.install_now(&["--all"]).exits(1, &said);
    assert!(lab.bmcs[0].changes().is_empty() && lab.bmcs[1].changes().is_empty());
    assert_eq!(lab.bmcs[2].boots(), [true]);
    assert_eq!(["w1", "w2", "w3", "w4"].map(|name| lab.is_armed(name)), [false, false, true, false]);
    assert!(!lab.site.show("w1")["history"].to_string().contains("armed to erase"));
}

#[test]
fn a_machine_that_cannot_be_restarted_is_disarmed_again() {
    for refused in ["PATCH", "POST"] {
        let lab = Lab::of(1).once_served();
        lab.bmcs[0].intercept(move |request, _| {
            let is_change = request.method == "PATCH" || request.path == RESET;
            (is_change && request.method == refused).then(|| Answer::error(403, "Base.1.8.InsufficientPrivilege"))
        });
        let ran = lab.install_now(&["w1", "--output=json"]);
        let machines: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(machines[0]["armed"], json!(false));
        ran.exits(1, &["InsufficientPrivilege"]);
        assert!(!lab.is_armed("w1") && lab.bmcs[0].boots().is_empty());
        lab.site.machines("show", &["w1"]).exits(0, &["disarmed", "InsufficientPrivilege"]);
    }
}

#[test]
fn a_dry_run_checks_the_bmcs_and_changes_nothing() {
    let lab = Lab::of(2).once_served();
    lab.install_now(&["--all", "--dry-run"]).exits(0, &["nothing is armed"]);
    lab.bmcs[1].machine().password = "another".into();
    lab.install_now(&["--all", "--dry-run"]).exits(1, &["w2", "refused the user"]);
    assert!(lab.bmcs.iter().all(|bmc| bmc.changes().is_empty()) && !lab.is_armed("w1"));
}
