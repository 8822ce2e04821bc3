//! BMCs that are slow, dead or senseless.

use std::time::Duration;

use serde_json::json;

use super::{Lab, powers};
use crate::support::process::free_port;
use crate::support::redfish::{Answer, PASSWORD, RESET, SYSTEM};
use crate::support::{PATIENCE, assert_has};

type Fault = fn() -> Answer;

#[test]
fn nonsense_costs_only_its_own_machine() {
    let faults: [(Fault, &str); 7] = [
        (|| Answer::text(200, "<html>Log in</html>"), "no Redfish resource"),
        (|| Answer::text(200, "[".repeat(10_000)), "no Redfish resource"),
        (|| Answer::text(200, " ".repeat(1 << 20)), "past the limit"),
        (|| Answer::text(200, json!({"PowerState": 7, "Actions": []})), "does not say whether"),
        (|| Answer::text(200, json!({"PowerState": "\u{1b}[2J\nOn"})), r"unknown power state `\\u{1b}[2J\\nOn`"),
        (|| Answer::status(308).with("Location", SYSTEM), "keeps redirecting"),
        (|| Answer::text(400, json!({"error": {"message": format!("bad {PASSWORD}")}})), "bad <secret>"),
    ];
    let lab = Lab::of(faults.len() + 1);
    for (bmc, (fault, _)) in lab.bmcs.iter().zip(faults) {
        bmc.intercept(move |request, _| request.is("GET", SYSTEM).then(fault));
    }
    let ran = lab.power("off", &["--all", "--output=json"]);
    assert_eq!(powers(&ran).iter().filter(|line| line.ends_with("unknown")).count(), faults.len());
    assert_has(&ran.exits(1, &[]), &faults.map(|(_, saying)| saying));
    assert!(!lab.bmcs[faults.len()].is_on());
    assert!(lab.bmcs.iter().all(|bmc| bmc.machine().open_sessions.is_empty()));
}

#[test]
fn so_does_a_bmc_that_is_dead_or_slow() {
    let lab = Lab::of(3);
    lab.bmcs[1].set_delay(PATIENCE + Duration::from_secs(1));
    let dead = format!("https://127.0.0.1:{}", free_port());
    lab.set_inventory(&format!("name,mac,pool,bmc\nw1,@1,metal,{dead}\nw2,@2,metal,#2\nw3,@3,metal,#3\n"));
    lab.power("status", &["--timeout=5s"]).exits(1, &["Connection refused", "did not answer within 5 s", "w3    on"]);
}

#[test]
fn a_machine_that_stays_on_is_not_said_to_be_off() {
    let lab = Lab::of(1);
    lab.bmcs[0].intercept(|request, _| request.is("POST", RESET).then(|| Answer::status(204)));
    lab.power("off", &["w1", "--timeout=4s"]).exits(1, &["unknown", "did not carry out the change of power"]);
    assert_eq!(lab.bmcs[0].changes(), ["ForceOff"]);
    assert!(lab.bmcs[0].machine().open_sessions.is_empty());
}

#[test]
fn a_reset_that_may_have_happened_is_not_sent_again() {
    let lab = Lab::of(1);
    lab.bmcs[0].intercept(|request, _| request.is("POST", RESET).then(|| Answer::status(500)));
    lab.power("cycle", &["w1"]).exits(1, &["500"]);
    assert_eq!(lab.bmcs[0].changes(), ["ForceRestart"]);
}
