//! `machines list`, `show` and `wait`.

use serde_json::{Value, json};

use super::site::{Site, mac};
use crate::support::process::{Daemon, PRODUCT, command, mcs};
use crate::support::{in_repository, wait_until};

#[test]
fn the_list_needs_no_server_and_makes_no_state() {
    let site = Site::of(10);
    site.machines("list", &[]).exits(0, &["NAME", "expected", "there is no state in"]);
    let all = site.list();
    assert_eq!([&all[1]["name"], &all[9]["name"]], ["w2", "w10"]);
    let fixed = json!({"name": "w1", "pool": "metal", "macs": [mac(1)], "state": "expected", "armed": false,
        "since": null, "address": null, "detail": null});
    for (field, value) in fixed.as_object().unwrap() {
        assert_eq!(all[0].get(field), Some(value), "{field}");
    }
    assert_eq!(site.machines("list", &["--state=ready", "--output=json"]).json(), json!([]));
    assert_eq!(site.machines("list", &["--pool=live", "--output=json"]).json(), json!([]));
    site.machines("show", &["w11"]).exits(1, &["there is no machine w11"]);
    mcs(&["machines", "list", &in_repository("deploy/example")]).exits(1, &["no fleet"]);
    assert!(!std::fs::exists(site.files.path("state")).unwrap());
}

#[test]
fn wait_ends_when_all_are_ready_even_if_it_began_before_the_server() {
    let site = Site::of(2);
    let mut wait = command(PRODUCT, &["machines", "wait", "fleet"]);
    wait.current_dir(site.files.root());
    let mut wait = Daemon::start(wait);
    wait_until("its first line", || wait.log().contains("2 expected"));
    let server = site.serve(&[]);
    server.fetch(77);
    server.report(&server.boot(1), "result=ok");
    wait_until("its progress", || wait.log().contains("1 expected, 1 ready"));
    server.report(&server.boot(2), "result=ok");
    assert_eq!((wait.exit_code(), &*wait.stdout()), (Some(0), "2 machines ready.\n"));
}

#[test]
fn wait_fails_with_those_that_are_not_ready() {
    let site = Site::of(3);
    let server = site.serve(&[]);
    server.report(&server.boot(1), "result=ok");
    server.report(&server.boot(2), "result=failed&detail=a.service");
    let ran = site.machines("wait", &["--timeout=100ms", "--output=json"]);
    let left: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!([&left[0]["name"], &left[1]["name"]], ["w2", "w3"]);
    ran.exits(1, &["2 of 3 machines not ready"]);
    // Nothing more can come of these two, so it does not wait out its time.
    site.machines("wait", &["w1", "w2"]).exits(1, &["a.service"]);
    site.machines("wait", &["--pool=live"]).exits(1, &["no such machine to wait for"]);

    site.machines("wait", &["w1"]).ok();
    site.machines("install", &["w1"]).ok();
    site.machines("wait", &["w1", "--timeout=100ms"]).exits(1, &["armed"]);
}
