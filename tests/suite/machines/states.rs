//! Which requests move a machine from one state to the next.

use serde_json::json;

use super::site::{FLEET, Site, detail, mac, motd};
use crate::support::assert_has;
use crate::support::client::accept;
use crate::support::process::mcs;

#[test]
fn a_machine_goes_from_expected_to_ready_and_the_state_outlasts_the_server() {
    let site = Site::of(2);
    let server = site.serve(&[]);
    assert_eq!(server.machine("w1")["state"], "expected");
    let credential = server.boot(1);
    let configured = server.reaches("w1", "configured");
    assert_eq!((&configured["address"], &configured["macs"]), (&json!("127.0.0.1"), &json!([mac(1)])));

    drop(server);
    let server = site.serve(&[]);
    assert_eq!(server.report(&credential, "result=ok").status, 204);
    let shown = site.show("w1");
    let states: Vec<_> = shown["history"].as_array().unwrap().iter().map(|entry| &entry["state"]).collect();
    assert_eq!(json!(states), json!(["configured", "ready"]));
    assert_eq!(server.metric(r#"mcs_machines{pool="metal",state="ready"}"#), 1.0);
    assert_eq!(server.metric(r#"mcs_machines{pool="metal",state="expected"}"#), 1.0);
    assert_eq!(server.metric(r#"mcs_machines{pool="live",state="failed"}"#), 0.0);
    assert_eq!(server.metric("mcs_machine_ready_seconds_count"), 1.0);
    assert_eq!(server.admin.get("/status", &[]).json()["fleet"]["machines"], json!({"expected": 1, "ready": 1}));
}

#[test]
fn looking_at_a_config_changes_nothing() {
    let site = Site::of(2);
    let server = site.serve(&[]);
    let ignition = accept("3.4.0");
    for path in [1, 99].map(|number| format!("/config?mac={}", mac(number))) {
        server.https.get(&path, &["User-Agent: curl/8.0", "Accept: */*"]);
        server.https.send(&format!("HEAD {path} HTTP/1.1"), &[&ignition], "").unwrap();
        server.https.get(&path, &[&ignition, "X-Mcs-Check: 1"]);
    }
    let path = format!("/config?mac={}", mac(1));
    let tag = server.https.get(&format!("{path}&version=3.4.0"), &[]).header("etag").unwrap().to_owned();
    assert_eq!(server.https.get(&path, &[&ignition, &format!("If-None-Match: {tag}")]).status, 304);
    let pointer = mcs(&["pointer", "new", "--url", &server.https.url(&path), "--ca", &site.files.path("certs/ca.crt")]);
    mcs(&["pointer", "check", &site.files.write("pointer.ign", pointer.ok())]).ok();

    server.boot(2);
    server.reaches("w2", "configured");
    let all = site.list();
    assert_eq!((all.len(), &all[0]["state"], &all[0]["since"]), (2, &json!("expected"), &json!(null)));
}

#[test]
fn a_download_that_is_cut_short_configures_nothing() {
    let site = Site::of(2);
    site.files.put("fleet/base.ign", &motd(&"a".repeat(12 << 20)));
    let server = site.serve(&[]);
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.connect(&server.https.address.into()).unwrap();
    let line = format!("GET /config?mac={} HTTP/1.1", mac(1));
    let mut stream = server.https.open(socket.into(), &line, &[&accept("3.4.0")], "").unwrap();
    stream.read_exact(&mut [0; 1000]).unwrap();
    drop(stream);
    server.settle();
    assert_eq!(server.machine("w1")["state"], "expected");
}

#[test]
fn silence_after_a_step_is_overdue_and_a_late_report_still_counts() {
    let site = Site::of(1);
    let server = site.serve(&["--boot-deadline=1s"]);
    let credential = server.boot(1);
    assert_has(detail(&server.reaches("w1", "overdue")), &["configured"]);
    assert_eq!(site.show("w1")["state"], "overdue");
    server.report(&credential, "result=ok");
    assert_eq!(server.machine("w1")["state"], "ready");
}

#[test]
fn without_a_check_in_configured_is_the_end_and_nothing_is_added() {
    let site = Site::of(1);
    site.files.write("fleet/fleet.yaml", FLEET.replace("checkIn: true", "checkIn: false"));
    let server = site.serve(&["--boot-deadline=1ms"]);
    assert!(!server.fetch(1).text().contains("check-in"));
    server.reaches("w1", "configured");
    site.machines("wait", &[]).exits(0, &["1 machine configured", "checkIn"]);
}

#[test]
fn a_refusal_fails_a_boot_but_a_stranger_cannot_fail_a_machine_that_is_done() {
    let site = Site::of(3);
    let keys = site.files.write("keys", mcs(&["token", "keygen"]).ok());
    let token = mcs(&["token", "new", "--pool=metal", "--token-key-file", &keys]).ok();
    let server = site.serve(&["--auth=enforce", "--token-key-file", &keys]);
    let with_token = |path: String| server.https.get(&format!("{path}&token={}", token.trim()), &[&accept("3.4.0")]);

    server.fetch(1).refused(401, "TokenMissing");
    assert_has(detail(&server.reaches("w1", "failed")), &["TokenMissing"]);

    let config = with_token(format!("/config?mac={}", mac(2))).json();
    server.report(&super::site::credential(&config), "result=ok");
    server.fetch(2).refused(401, "TokenMissing");
    assert_eq!(server.machine("w2")["state"], "ready");
    assert_has(&site.machines("show", &["w2"]).ok(), &["a request in its name"]);
}

#[test]
fn a_machine_that_keeps_retrying_is_booting_and_its_history_folds() {
    let site = Site::of(1);
    let server = site.serve(&[]);
    for _ in 0..50 {
        server.https.boot(&format!("live?mac={}", mac(1)), "3.4.0").refused(503, "WrongPool");
    }
    assert_has(detail(&server.reaches("w1", "booting")), &["WrongPool"]);
    let history = &site.show("w1")["history"];
    assert_eq!((history.as_array().unwrap().len(), &history[0]["count"]), (1, &json!(50)));
}

#[test]
fn a_discovered_machine_keeps_its_past_when_it_gets_a_row() {
    let site = Site::of(1);
    site.files.write("fleet/fleet.yaml", format!("{FLEET}  defaultPool: live\n"));
    let server = site.serve(&[]);
    assert_eq!(server.report(&server.boot(7), "result=ok").status, 204);
    assert_eq!(server.reaches(&mac(7), "discovered")["pool"], "live");
    site.machines("show", &["52-54-00-00-00-07"]).exits(0, &[&format!("<name>,{},live", mac(7))]);
    site.machines("install", &[&mac(7)]).exits(1, &["not in the inventory"]);

    site.files.write("fleet/hosts.csv", format!("name,mac,pool\nw1,{},metal\nnew,{},live\n", mac(1), mac(7)));
    assert_eq!(site.show("new")["state"], "ready");
    server.reaches("new", "ready");
    assert_eq!(site.list().len(), 2);
}

#[test]
fn the_list_shows_who_was_provisioned_from_an_older_config() {
    let site = Site::of(2);
    let server = site.serve(&[]);
    server.report(&server.boot(1), "result=ok");
    assert_eq!(server.machine("w1")["outdated"], false);

    site.files.put("fleet/base.ign", &motd("changed"));
    server.machine_once("w1", "outdated", |machine| machine["outdated"] == true);
    server.report(&server.boot(2), "result=ok");
    let table = site.machines("list", &[]).ok();
    let row = |name: &str| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(row("w1").contains("outdated") && row("w2").contains("current"), "{table}");
    assert_eq!(server.metric(r#"mcs_machines_outdated{pool="metal"}"#), 1.0);

    site.files.put("fleet/base.ign", &motd("hello"));
    server.machine_once("w1", "current again", |machine| machine["outdated"] == false);
}

#[test]
fn only_a_fleet_has_state_and_a_directory_can_become_one() {
    let site = Site::of(1);
    for name in ["fleet.yaml", "base.ign"] {
        std::fs::remove_file(site.files.path(&format!("fleet/{name}"))).unwrap();
    }
    let manifest = site.files.put("fleet/a.json", &crate::support::objects::machine_config("a", "worker", motd("hi")));
    let server = site.serve(&[]);
    assert_eq!(server.https.boot(&format!("worker?mac={}", mac(1)), "3.4.0").status, 200);
    server.report("none", "result=ok").refused(405, "MethodNotAllowed");
    server.admin.get("/machines", &[]).refused(404, "NotFound");
    assert!(!server.admin.get("/metrics", &[]).text().contains("mcs_machine"));
    assert!(!std::fs::exists(site.files.path("state")).unwrap());

    site.files.put("fleet/base.ign", &motd("hello"));
    site.files.write("fleet/fleet.yaml", FLEET);
    std::fs::remove_file(manifest).unwrap();
    server.reaches("w1", "expected");
    assert_eq!(server.report(&server.boot(1), "result=ok").status, 204);
    assert_eq!((site.files.mode("state"), site.files.mode("state/report.key")), (0o700, 0o600));
}
