//! Machines under a real systemd, provisioned by the real Ignition; the page in a browser; commands on a terminal.

mod container;

use serde_json::{Value, json};

use self::container::Container;
use super::monitoring::in_a_browser;
use crate::machines::site::{Running, Site, detail, mac};
use crate::support::ignition::Node;
use crate::support::process::{PRODUCT, command, free_port, mcs, run};
use crate::support::{assert_has, wait_until};

fn pointer(site: &Site, server: &Running, flags: &[&str]) -> Value {
    let (url, ca) = (server.https.url("/config"), site.files.path("certs/ca.crt"));
    mcs(&[&["pointer", "new", "--url", &url, "--ca", &ca, "--mac", &mac(1)], flags].concat()).json()
}

/// The boot waits for each of these services.
fn with_services(site: &Site, services: &[(&str, &str)]) {
    let unit = |(name, command): &(&str, &str)| {
        let contents = format!("[Service]\nType=oneshot\nExecStart={command}\n[Install]\nWantedBy=multi-user.target\n");
        json!({"name": name, "enabled": true, "contents": contents})
    };
    let units: Vec<_> = services.iter().map(unit).collect();
    site.files.put("fleet/base.ign", &json!({"ignition": {"version": "3.2.0"}, "systemd": {"units": units}}));
}

#[test]
#[ignore = "needs Ignition, systemd, curl and a cgroup to make"]
fn a_machine_becomes_ready_under_enforced_tokens_and_gives_up_its_credential() {
    let site = Site::of(1);
    with_services(&site, &[("good.service", "/bin/touch /etc/ran")]);
    let keys = site.files.write("keys", mcs(&["token", "keygen"]).ok());
    let token = mcs(&["token", "new", "--mac", &mac(1), "--token-key-file", &keys]).ok();
    let server = site.serve(&["--auth=enforce", "--token-key-file", &keys]);
    let node = Node::boot(&pointer(&site, &server, &["--token", token.trim()]));
    assert_eq!(node.mode("/etc/mcs-check-in/credential"), 0o600);
    server.reaches("w1", "configured");

    let machine = Container::boot(&node);
    server.reaches("w1", "ready");
    assert!(machine.has("/etc/ran"));
    wait_until("the credential's removal", || !machine.has("/etc/mcs-check-in/credential"));
    assert_eq!(server.metric(r#"mcs_boot_requests_total{code="204",step="report"}"#), 1.0);
}

#[test]
#[ignore = "needs Ignition, systemd, curl and a cgroup to make"]
fn a_unit_that_fails_late_in_the_boot_is_named() {
    let site = Site::of(1);
    with_services(&site, &[("late.service", "/bin/sh -c 'sleep 5; false'"), ("early.service", "/bin/false")]);
    let server = site.serve(&[]);
    let _machine = Container::boot(&Node::boot(&pointer(&site, &server, &[])));
    assert_eq!(detail(&server.reaches("w1", "failed")), "failed units: early.service late.service");
}

#[test]
#[ignore = "needs Ignition, systemd, curl and a cgroup to make"]
fn a_machine_that_boots_while_the_server_is_down_is_not_held_up_and_reports_later() {
    let site = Site::of(1);
    site.files
        .write("fleet/fleet.yaml", site.files.read("fleet/fleet.yaml").replace("[base.ign]", "[base.ign, look.ign]"));
    // This looks at the system once the check-in has tried and failed.
    let look = "until grep -q 'not reported yet' /etc/check-in.log; do sleep 1; done; \
        { systemctl is-system-running; systemctl list-jobs; systemctl is-active mcs-check-in; } >/etc/a; mv /etc/a /etc/seen";
    let unit = format!("[Service]\nExecStart=/bin/sh -c \"{look}\"\n[Install]\nWantedBy=multi-user.target\n");
    let logged = json!({"name": "log.conf", "contents": "[Service]\nStandardOutput=append:/etc/check-in.log\n"});
    let units = json!([{"name": "look.service", "enabled": true, "contents": unit}, {"name": "mcs-.service", "dropins": [logged]}]);
    site.files.put("fleet/look.ign", &json!({"ignition": {"version": "3.2.0"}, "systemd": {"units": units}}));
    let port = format!("--secure-port={}", free_port());
    let server = site.serve(&[&port]);
    let node = Node::boot(&pointer(&site, &server, &[]));
    drop(server);

    let machine = Container::boot(&node);
    wait_until("a failed attempt", || machine.has("/etc/seen"));
    assert_eq!(machine.read("/etc/seen"), "running\nNo jobs running.\nactive\n");
    site.serve(&[&port]).reaches("w1", "ready");
}

#[test]
#[ignore = "needs Ignition"]
fn a_machine_whose_ignition_fails_becomes_overdue() {
    let site = Site::of(1);
    let file = json!({"path": "/etc/a", "user": {"name": "nobody-of-that-name"}, "contents": {"source": "data:,a"}});
    site.files.put("fleet/base.ign", &json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}));
    let server = site.serve(&["--boot-deadline=2s"]);
    assert_has(&Node::try_boot(&pointer(&site, &server, &[])).err().unwrap(), &["nobody-of-that-name"]);
    assert_has(detail(&server.reaches("w1", "overdue")), &["Ignition downloaded its config"]);
    assert_eq!(server.metric(r#"mcs_machines{pool="metal",state="overdue"}"#), 1.0);
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_the_page_leads_with_ten_thousand_machines_and_their_text_stays_text() {
    let site = Site::of(10_000);
    let server = site.serve(&[]);
    server.report(&server.boot(9999), "result=failed&detail=%3Cimg+id%3Dforged%3E%3Cscript%3Ea%3C/script%3E");
    server.https.get("/config?serial=%22%3E%3Ci+id%3Dforged%3E", &[&crate::support::client::accept("3.4.0")]);
    server.settle();
    for (query, expected) in [
        ("sort=state&q=forged", &["w9999", "&lt;img id=forged&gt;", "Add its row"][..]),
        ("page=100", &["9,901–10,000 of 10,001", "w10000"]),
        ("machine=w9999", &["Timeline", "&lt;script&gt;"]),
    ] {
        let page = in_a_browser(&server.admin.url(&format!("/?{query}")));
        assert_has(&page, expected);
        assert!(page.len() < 120_000 && page.find("id=\"machine") < page.find("id=\"pools").or(Some(usize::MAX)));
    }
}

#[test]
#[ignore = "needs script"]
fn on_a_terminal_install_asks_and_wait_draws_a_bar() {
    let site = Site::of(2);
    let on_a_terminal = |arguments: &str, typed: &[u8]| {
        let line = format!("stty cols 100; '{PRODUCT}' machines {arguments}");
        let mut script = command("script", &["--quiet", "--return", "--command", &line, "/dev/null"]);
        script.current_dir(site.files.root()).env("TERM", "xterm");
        run(script, typed)
    };
    on_a_terminal("install fleet w1", b"\n").exits(1, &["/dev/sda", "Erase 1 disk?", "nothing is armed"]);
    assert_eq!(site.show("w1")["armed"], false);
    on_a_terminal("install fleet w1", b"y\n").exits(0, &["Armed 1 machine"]);
    assert!(!on_a_terminal("install fleet w2 --yes", b"").ok().contains("Erase"));
    on_a_terminal("wait fleet --timeout=1s", b"").exits(1, &["] 0/2", "2 expected"]);
}

#[test]
#[ignore = "needs unshare, and a user namespace to mount in"]
fn a_full_disk_stops_no_config_and_arms_nothing() {
    let site = Site::of(1);
    let fill =
        "mkdir state && mount -t tmpfs -o size=64k state state && { cat /dev/zero >state/filler; exec \"$0\" \"$@\"; }";
    let server =
        site.serve_through(command("unshare", &["--map-root-user", "--mount", "sh", "-c", fill, PRODUCT]), &[]);
    let credential = server.boot(1);
    server.complains_of("the disk is full");
    server.report(&credential, "result=ok").refused(503, "StateUnavailable");
    let process = server.daemon.child.id().to_string();
    let inside = |words: &[&str]| {
        let enter = ["--target", &process, "--user", "--mount", "--preserve-credentials", "--wd"];
        run(command("nsenter", &[&enter, words].concat()), b"")
    };
    inside(&[PRODUCT, "machines", "install", "fleet", "w1"]).exits(1, &["the disk is full"]);

    inside(&["rm", "state/filler"]).ok();
    assert_eq!(server.reaches("w1", "configured")["armed"], false);
    assert_eq!(server.report(&credential, "result=ok").status, 204);
}

#[test]
#[ignore = "takes a minute in a debug build"]
fn long_a_hundred_thousand_unknown_macs_evict_no_listed_machine() {
    crate::machines::store::flood(100_000);
}
