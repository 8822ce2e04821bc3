//! Arming, as an operator sees it. What an armed machine may do is tested beside the tracker, and with the boot port.

use std::io::Read;
use std::process::{Output, Stdio};

use super::site::{Site, mac};
use crate::support::{assert_has, wait_until};

fn armed(site: &Site) -> Vec<String> {
    let all = site.list().into_iter().filter(|machine| machine["armed"] == true);
    all.map(|machine| machine["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn install_names_the_disks_and_cancel_and_forget_undo_it() {
    let site = Site::of(3);
    let state_flag = if site.state_url.is_some() { "--state-url" } else { "--state-dir" };
    site.machines("cancel", &["w1"]).exits(1, &["nothing is disarmed", "pass the server's --state-", state_flag]);
    site.machines("install", &["W1"]).exits(0, &["ERASES", "/dev/sda", &mac(1), "Armed 1 machine"]);
    assert_eq!(armed(&site), ["w1"]);

    let server = site.serve(&[]);
    site.machines("install", &["--pool=metal", "--output=json"]).json();
    assert_eq!(server.metric(r#"mcs_machines_armed{pool="metal"}"#), 3.0);
    site.machines("cancel", &["w1"]).exits(0, &["Disarmed 1 machine"]);
    assert_eq!(server.machine("w1")["armed"], false);
    site.machines("forget", &["w2"]).exits(0, &["Forgot 1 machine"]);
    assert_eq!(armed(&site), ["w3"]);
    assert_has(&site.machines("show", &["w1"]).ok(), &["armed to erase /dev/sda", "disarmed"]);
}

/// The site's table must overfill a pipe, so that the command waits between its plan and its arming.
fn install_all_while(site: &Site, meanwhile: impl FnOnce()) -> Output {
    let mut install = site.unstarted(&["machines", "install"], &["--all", "--yes"]);
    let mut child = install.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    meanwhile();
    assert!(child.try_wait().unwrap().is_none());
    child.wait_with_output().unwrap()
}

#[test]
fn a_script_is_stopped_by_a_changed_row_but_not_by_a_machine_that_turns_out_to_be_installed() {
    const MACHINES: usize = 1500;
    let site = Site::of(MACHINES);
    let _server = site.serve(&[]);
    let edited = site.files.read("fleet/hosts.csv").replace(&mac(1), &mac(9999));
    let refused = install_all_while(&site, || _ = site.files.write("fleet/hosts.csv", edited));
    assert_has(&String::from_utf8_lossy(&refused.stderr), &["have changed since they were shown"]);
    assert_eq!((refused.status.code(), armed(&site).len()), (Some(1), 0));

    let accepted = install_all_while(&site, || _ = site.machines("adopt", &["w2"]).ok());
    assert_eq!((accepted.status.code(), armed(&site).len()), (Some(0), MACHINES));
}

#[test]
fn one_slip_arms_nothing() {
    let site = Site::of(0);
    site.files.write("fleet/hosts.csv", format!("name,mac,pool\nworker1,{},metal\nram,{},live\n", mac(1), mac(2)));
    site.machines("install", &["worker1", "wroker1"]).exits(1, &["no machine wroker1", "did you mean worker1"]);
    site.machines("install", &["worker1", "ram"]).exits(1, &["ram has no installDisk"]);
    site.machines("install", &["--pool=meta"]).exits(1, &["no pool meta"]);
    site.machines("install", &[]).exits(2, &[]);
    site.machines("install", &["worker1", "--pool=live"]).exits(1, &["nothing is armed"]);
    assert!(!std::fs::exists(site.files.path("state")).unwrap());
}

#[test]
fn an_arming_ends_for_good_when_its_row_changes() {
    let site = Site::of(0);
    let write = |rows: [(usize, &str); 3]| {
        let rows = (1..).zip(rows).map(|(name, (number, disk))| format!("w{name},{},metal,{disk}\n", mac(number)));
        site.files.write("fleet/hosts.csv", format!("name,mac,pool,installDisk\n{}", rows.collect::<String>()));
    };
    write([(1, ""), (2, ""), (3, "")]);
    site.machines("install", &["--pool=metal"]).ok();
    write([(9, ""), (2, "/dev/sdb"), (3, "")]);
    assert_eq!(armed(&site), ["w3"]);

    let server = site.serve(&[]);
    wait_until("the review", || site.machines("show", &["w2"]).ok().contains("disarmed: its row has changed"));
    write([(1, ""), (2, ""), (3, "")]);
    server.machine_once("w1", "its old MAC", |machine| machine["macs"][0] == *mac(1));
    assert_eq!(armed(&site), ["w3"]);
}

#[test]
fn cancel_works_despite_a_slip_in_a_name_or_a_broken_inventory() {
    let site = Site::of(3);
    site.machines("install", &["--pool=metal"]).ok();
    site.machines("cancel", &["nobody", "w1"]).exits(1, &["Disarmed 1 machine", "no machine nobody"]);
    site.machines("cancel", &["--pool=meta"]).exits(1, &["no pool meta"]);
    let good = site.files.read("fleet/hosts.csv");
    site.files.write("fleet/hosts.csv", format!("{good}w4,no MAC,metal\n"));
    site.machines("cancel", &["w2"]).exits(0, &["Disarmed 1 machine", "the fleet cannot be read"]);
    site.machines("cancel", &["--pool=metal"]).exits(0, &["Disarmed 1 machine"]);
    site.files.write("fleet/hosts.csv", good);
    assert!(armed(&site).is_empty());
}
