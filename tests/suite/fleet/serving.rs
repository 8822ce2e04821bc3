//! What a fleet's server answers, and how it follows the directory.

use serde_json::{Value, json};

use super::{Fleet, HOSTS, butane};
use crate::support::client::{Response, accept};
use crate::support::objects::*;
use crate::support::process::mcs;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, wait_until};
use crate::tokens::KeyFile;

fn ask(server: &Server, rest: &str) -> Response {
    server.https.get(&format!("/config{rest}"), &[&accept("3.4.0")])
}

fn out(server: &Server, rest: &str) -> String {
    contents(&ask(server, rest).json(), "/etc/out").unwrap()
}

fn three_pools(more: Value) -> Fleet {
    let mut spec = more;
    spec["pools"] = json!({"worker": {"configs": ["a.tmpl.bu"]}, "canary": {"configs": ["a.tmpl.bu"]}, "spare": {"configs": ["spare.bu"]}});
    let fleet = Fleet::new(spec);
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "{{ name }} in {{ pool }}"));
    fleet.0.write("spare.bu", butane("/etc/out", "{{ spare }}"));
    fleet
}

#[test]
fn the_inventory_chooses_the_pool_and_whoever_it_cannot_place_waits() {
    let fleet = three_pools(json!({}));
    let server = fleet.serve(&[]);
    for rest in ["?mac=52-54-00-00-00-01", "/?hostname=ONE", "/worker?mac=5254.0000.0001&uuid=unknown"] {
        assert_eq!(out(&server, rest), "one in worker");
    }
    assert_eq!(out(&server, "/spare"), "{{ spare }}");
    assert_has(&ask(&server, "/spare?hostname=one").refused(503, "WrongPool"), &["pool worker"]);
    assert_has(&ask(&server, "/worker").refused(503, "HostRequired"), &["`name` is undefined"]);
    ask(&server, "").refused(503, "HostRequired");
    ask(&server, "?hostname=three").refused(503, "UnknownHost");
    ask(&server, "/spare?hostname=three").refused(503, "UnknownHost");
    ask(&server, "?hostname=one&mac=52:54:00:00:00:02").refused(503, "AmbiguousHost");
    ask(&server, "/absent").refused(503, "PoolNotYetKnown");
    server.https.get("/config/absent", &[]).refused(404, "UnknownPool");
    assert_eq!(server.metric(r#"mcs_requests_total{code="200",pool="worker",spec="3.4.0"}"#), 3.0);
}

#[test]
fn an_unlisted_machine_gets_the_default_pool_and_no_other() {
    let fleet = three_pools(json!({"defaultPool": "spare"}));
    let server = fleet.serve(&[]);
    assert_eq!(out(&server, "?hostname=three"), "{{ spare }}");
    ask(&server, "/worker?hostname=three").refused(503, "WrongPool");
    ask(&fleet.serve(&["--require-host"]), "?hostname=three").refused(503, "UnknownHost");
}

#[test]
fn a_machine_gets_its_configs_and_nothing_else_in_the_oldest_spec_3_that_holds_them() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["a.bu"]}, "control": {"configs": ["b.yaml"]}}}));
    fleet.0.write("a.bu", butane("/etc/out", "a"));
    let mut config = machine_config("b", "worker", with_file("/etc/b", "b"));
    config["spec"]["kernelArguments"] = json!(["nosmt quiet", "nosmt"]);
    fleet.0.put("b.yaml", &config);
    let server = fleet.serve(&[]);
    let worker = server.https.get("/config/worker", &[]).json();
    assert_eq!(worker["ignition"], json!({"version": "3.0.0"}));
    assert_eq!(
        meaning("", &worker),
        json!({"storage": {"files": [{"contents": {"source": "data:YQ=="}, "path": "/etc/out"}]}})
    );
    let control = server.https.get("/config/control", &[]).json();
    assert_eq!(control["ignition"]["version"], "3.3.0");
    assert_eq!(control["kernelArguments"]["shouldExist"], json!(["nosmt", "quiet"]));
    assert_eq!(control["storage"]["files"].as_array().unwrap().len(), 1);
    assert!(control["storage"]["files"][0].get("overwrite").is_none());
    assert_has(&server.https.boot("control", "3.2.0").refused(501, "SpecTooOld"), &["kernelArguments", "3.3.0"]);
    assert_eq!(server.metric(r#"mcs_pool_servable{pool="control",spec="3.2.0"}"#), 0.0);

    config["spec"]["fips"] = json!(true);
    fleet.0.put("b.yaml", &config);
    fleet.run("validate", &[]).exits(1, &["b.yaml:1:", "only OpenShift's daemon applies `fips`"]);
}

#[test]
fn every_file_that_a_config_was_built_from_is_followed() {
    let secrets = Folder::new();
    secrets.write("word", "first\n");
    let fleet = Fleet::new(json!({"vars": {"site": "a"}, "pools": {"worker": {"configs": ["a.tmpl.bu", "more/"]}}}));
    let template = butane("/etc/out", "{{ site }} {{ ip }} {{ secret('word') }}")
        + "    - {path: /etc/local, contents: {local: files/local.j2}}\n  trees:\n    - {local: tree, path: /etc/tree}\n";
    fleet.0.write("a.tmpl.bu", template);
    fleet.0.write("files/local.j2", "{{ name }}");
    fleet.0.write("tree/first", "");
    fleet.0.write("more/10.bu", butane("/etc/more", "10"));
    let server = fleet.serve(&["--secrets-dir", secrets.root()]);
    let becomes = |path: &str, text: &str| {
        wait_until(text, || contents(&ask(&server, "?hostname=one").json(), path).as_deref() == Some(text));
    };
    becomes("/etc/out", "a 192.0.2.1 first");
    secrets.write("word", "second\r\n");
    becomes("/etc/out", "a 192.0.2.1 second");
    fleet.0.write("hosts.csv", HOSTS.replace("192.0.2.1", "192.0.2.9"));
    becomes("/etc/out", "a 192.0.2.9 second");
    fleet.0.write("files/local.j2", "{{ name }}!");
    becomes("/etc/local", "one!");
    fleet.0.write("tree/sub/second", "new");
    becomes("/etc/tree/sub/second", "new");
    fleet.0.write("more/20.bu", butane("/etc/more", "20"));
    becomes("/etc/more", "20");
}

#[test]
fn a_broken_change_keeps_the_whole_last_good_fleet() {
    let fleet = three_pools(json!({}));
    let server = fleet.serve(&[]);
    let readiness = || server.admin.get("/readyz", &[]).text();
    for (name, broken, saying) in [
        ("spare.bu", "variant: fcos\nversion: 9.0.0\n", "spare.bu:2:"),
        ("spare.bu", "", "spare.bu"),
        ("a.tmpl.bu", &butane("/etc/out", "{{ absent }}"), "`absent` is undefined"),
        ("fleet.yaml", "", "no longer holds a Fleet"),
        ("fleet.yaml", "kind: Fleet\nspec: [", "fleet.yaml:2:"),
    ] {
        let good = fleet.0.read(name);
        fleet.0.write(name, broken);
        fleet.0.write("hosts.csv", HOSTS.replace("worker", "canary"));
        wait_until(saying, || readiness().contains(saying));
        assert_eq!(out(&server, "?hostname=one"), "one in worker");
        fleet.0.write("hosts.csv", HOSTS);
        fleet.0.write(name, good);
        wait_until("the recovery", || readiness() == "ready\n");
    }
    fleet.0.write("hosts.csv", HOSTS.replace("worker", "canary"));
    wait_until("the move", || out(&server, "?hostname=one") == "one in canary");
}

#[test]
fn a_hosts_token_follows_its_row_and_a_pools_token_opens_only_that_pool() {
    let (fleet, keys) = (three_pools(json!({})), KeyFile::new());
    let server = fleet.serve(&keys.enforced());
    let (of_host, of_pool) = (keys.run("new", &["--hostname=one"]), keys.token("worker", &[]));
    ask(&server, "?hostname=one").refused(401, "TokenMissing");
    assert_eq!(out(&server, &format!("?token={of_host}")), "one in worker");
    assert_eq!(out(&server, &format!("?hostname=two&token={of_pool}")), "two in worker");
    assert_eq!(out(&server, &format!("?mac=52:54:00:00:00:01&token={of_host}")), "one in worker");
    ask(&server, &format!("?mac=52:54:00:00:00:02&token={of_host}")).refused(403, "TokenForOtherHost");
    ask(&server, &format!("?hostname=two&token={of_host}")).refused(403, "TokenForOtherHost");
    ask(&server, &format!("/spare?token={of_host}")).refused(503, "WrongPool");
    ask(&server, &format!("/spare?token={of_pool}")).refused(403, "TokenForOtherPool");

    fleet.0.write("hosts.csv", HOSTS.replace("worker", "canary"));
    wait_until("the move", || out(&server, &format!("?token={of_host}")) == "one in canary");
    ask(&server, &format!("?hostname=two&token={of_pool}")).refused(403, "TokenForOtherPool");

    let (url, ca) = (server.https.url("/config"), server.files.path("ca.crt"));
    let pointer = mcs(&["pointer", "new", "--url", &url, "--ca", &ca, "--token", &of_host, "--compress"]).ok();
    mcs(&["pointer", "check", &server.files.write("one.ign", pointer)]).exits(0, &["ok"]);
}

#[test]
fn a_secret_reaches_its_machine_and_nothing_that_an_operator_sees() {
    let secrets = Folder::new();
    secrets.write("word", "hunter2hunter2\n");
    let fleet = Fleet::writing("{{ secret('word') }}");
    let revealing = "    - path: \"/etc/{{ secret('word') }}\"\n      mode: 644\nkernel_arguments:\n  should_exist: [\"a={{ secret('word') | upper }}\"]\n";
    fleet.0.write("a.tmpl.bu", fleet.0.read("a.tmpl.bu") + revealing);
    let server = fleet.serve(&["--secrets-dir", secrets.root(), "--v=9"]);
    assert_eq!(out(&server, "?hostname=one"), "hunter2hunter2");
    let mut seen = server.https.boot("worker?hostname=one", "3.0.0").refused(501, "SpecTooOld");
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "{{ secret('word') | int }}"));
    wait_until("the report", || server.admin.get("/readyz", &[]).text().contains("a.tmpl.bu:7:"));
    for path in ["/", "/status", "/readyz", "/metrics", "/debug/config/worker", "/debug/config?hostname=one"] {
        let page = server.admin.get(path, &[]);
        assert_eq!(page.status, 200, "{path}");
        seen += &page.text();
    }
    seen += &server.daemon.log();
    assert_has(&seen, &["mode 644 is decimal", "<secret>"]);
    assert!(!seen.to_lowercase().contains("hunter2"), "{seen}");
}

#[test]
fn a_fleet_yaml_of_another_kind_is_an_ordinary_manifest() {
    let manifests = Folder::new();
    manifests.put("fleet.yaml", &worker("as before"));
    let server = Server::start(&["serve", manifests.root()]);
    assert_eq!(contents(&server.https.boot("worker", "3.4.0").json(), "/etc/motd").unwrap(), "as before");
    server.https.get("/config?hostname=one", &[]).refused(404, "NotFound");
}
