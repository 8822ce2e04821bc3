//! `init`, `validate`, `render`, `explain` and `diff` on fleets.

use serde_json::json;

use super::{Fleet, HOSTS, butane};
use crate::support::objects::*;
use crate::support::process::{PRODUCT, command, mcs, run};
use crate::support::{Folder, assert_has, in_repository};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f a: #comment";

#[test]
fn init_makes_a_fleet_with_the_users_key_and_overwrites_nothing() {
    let home = Folder::new();
    home.write(".ssh/id_ed25519.pub", format!("{KEY}\n"));
    let init = || {
        let mut init = command(PRODUCT, &["init", &home.path("fleet")]);
        init.env("HOME", home.root());
        run(init, b"")
    };
    init().exits(0, &["id_ed25519.pub", "serve"]);
    for fleet in [home.path("fleet"), in_repository("deploy/fleet")] {
        assert_eq!(mcs(&["validate", "--strict", &fleet]).ok(), "ok\n");
    }
    let config = mcs(&["render", &home.path("fleet"), "--host=w01"]).json();
    assert_eq!(config["passwd"]["users"], json!([{"name": "core", "sshAuthorizedKeys": [KEY]}]));
    home.write("fleet/hosts.csv", "mine");
    init().exits(1, &["exists already"]);
    assert_eq!(home.read("fleet/hosts.csv"), "mine");
}

#[test]
fn each_mistake_in_fleet_yaml_is_named_at_its_line() {
    let head = "apiVersion: machineconfigserver.dev/v1alpha1\nkind: Fleet\nspec:\n  inventory: hosts.csv\n  pools:\n    worker:\n";
    let good = format!("{head}      configs: [a.tmpl.bu]\n");
    for (text, saying) in [
        (format!("{head}      config: [a.tmpl.bu]\n"), &["fleet.yaml:7:", "did you mean `configs`?"][..]),
        (format!("{head}      configs: []\n"), &["fleet.yaml:6:", "no configs"]),
        (format!("{head}      configs: [b.bu]\n"), &["fleet.yaml:7:17", "cannot use `b.bu`"]),
        (format!("{head}      configs: [hosts.csv]\n"), &["hosts.csv", "neither Butane"]),
        (format!("{good}    worker: {{configs: [a.tmpl.bu]}}\n"), &["fleet.yaml:6:", "repeated"]),
        (format!("{good}  defaultPool: workers\n"), &["fleet.yaml:8:", "did you mean `worker`?"]),
        (format!("{good}      image: absent\n"), &["fleet.yaml:8:", "no such image"]),
        (format!("{good}      installDisk: sda\n"), &["fleet.yaml:8:", "/dev/sda"]),
        (format!("{good}      vars: {{name: a}}\n"), &["fleet.yaml:8:", "a meaning of its own"]),
        (good.replace("kind: Fleet", "kind: fleet"), &["fleet.yaml:2:", "kind: Fleet"]),
        (good.replace("hosts.csv", "absent.csv"), &["fleet.yaml:4:", "cannot use the inventory"]),
    ] {
        let fleet = Fleet::writing("");
        fleet.0.write("fleet.yaml", text);
        fleet.run("validate", &[]).exits(1, saying);
    }
}

#[test]
fn what_only_the_merge_shows_is_found_in_the_file_that_caused_it() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["base.bu", "a.tmpl.bu"]}}}));
    fleet.0.write("base.bu", butane("/etc/two", "") + "      user: {id: 7}\n");
    fleet.0.write("a.tmpl.bu", butane("\"/etc/{{ name }}/file\"", ""));
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:5:", "for host two", "beneath /etc/two"]);
    fleet.0.write("a.tmpl.bu", butane("\"/etc/{{ name }}\"", "") + "      user: {name: core}\n");
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:8:", "for host two", "both `id` and `name`"]);
}

#[test]
fn a_config_that_nothing_uses_draws_a_warning_and_an_embedded_file_does_not() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["worker/"]}}}));
    fleet.0.write("worker/a.bu", butane("/etc/out", "").replace("inline: \"\"", "local: worker/settings.yaml"));
    fleet.0.write("worker/settings.yaml", "colour: blue\n");
    fleet.0.write("notes.yaml", "colour: blue\n");
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
    fleet.0.write("old/unused.bu", butane("/etc/out", ""));
    fleet.0.put("unused.json", &with_files(&[]));
    fleet.run("validate", &["--strict"]).exits(1, &["old/unused.bu: warning", "unused.json: warning", "2 warnings"]);
    fleet.0.write("worker/typo.yaml", "varaint: fcos\n");
    fleet.run("validate", &[]).exits(1, &["typo.yaml: error"]);
}

#[test]
fn render_and_explain_show_one_machine() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["base.bu", "a.tmpl.bu"]}}}));
    fleet.0.write("base.bu", butane("/etc/out", "base"));
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "{{ name }}"));
    let served = fleet.serve(&[]).https.get("/config?hostname=two", &[]).text() + "\n";
    for choice in ["--host=two", "--mac=52:54:00:00:00:02"] {
        assert_eq!(fleet.run("render", &[choice]).ok(), served);
    }
    fleet.run("render", &["--host=tow"]).exits(1, &["did you mean two?"]);
    fleet.run("render", &["--pool=worker"]).exits(1, &["only to a host of the inventory"]);
    fleet.run("render", &[]).exits(2, &["--host"]);

    let explanation = fleet.run("explain", &["--host=two", "--output=json"]).json();
    assert_eq!((&explanation["host"], &explanation["sources"]), (&json!("two"), &json!(["base.bu", "a.tmpl.bu"])));
    let entry = &explanation["entries"][0];
    assert_eq!((&entry["source"], &entry["overrides"]), (&json!("a.tmpl.bu"), &json!(["base.bu"])));
}

#[test]
fn diff_groups_the_hosts_that_change_alike_and_blocks_nothing() {
    let [old, new] = ["{{ name }}", "{{ name }} {{ secret('word') }}"].map(Fleet::writing);
    assert_eq!(mcs(&["diff", old.0.root(), old.0.root()]).ok(), "No changes.\n");
    new.0.write("a.tmpl.bu", new.0.read("a.tmpl.bu") + "  directories:\n    - path: /etc/made\n");
    new.0.write("hosts.csv", format!("{HOSTS}three,52:54:00:00:00:03,worker,\n"));
    let text = mcs(&["diff", old.0.root(), new.0.root()]).ok();
    assert_has(
        &text,
        &["2 hosts of pool worker (one, two):", "/etc/out", "/etc/made", "1 host of pool worker (three):", "added"],
    );
    assert_eq!(text.matches("/etc/made").count(), 1);
    let report = mcs(&["diff", old.0.root(), new.0.root(), "--output=json"]).json();
    assert_eq!((&report["blocked"], &report["changes"][0]["hosts"]), (&json!(false), &json!(["one", "two"])));
    mcs(&["diff", old.0.root(), &in_repository("deploy/example")]).exits(2, &["only with a fleet"]);
}

#[test]
fn a_shared_fault_is_found_even_if_the_first_host_hides_it() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["a.bu", "b.bu"]}}}));
    fleet.0.write("a.bu", butane("/etc/x", ""));
    fleet.0.write("b.bu", butane("/etc/x/y", ""));
    fleet.0.write("own.bu", "variant: fcos\nversion: 1.4.0\nstorage: {directories: [{path: /etc/x}]}\n");
    fleet.0.write("hosts.csv", "name,serial,pool,configs\na,1,worker,own.bu\nb,2,worker,\n");
    mcs(&["validate", &fleet.0.path("fleet.yaml")]).exits(1, &["b.bu:5:", "beneath /etc/x"]);
}

#[test]
fn compression_and_hash_follow_the_source_that_wins() {
    let hash = format!("sha512-{}", "0".repeat(128));
    let packed = json!({"source": "https://example.com/a.gz", "compression": "gzip", "verification": {"hash": hash}});
    let config = |contents: &serde_json::Value| {
        let luks = json!([{"name": "data", "device": "/dev/sdb", "keyFile": contents}]);
        json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [{"path": "/etc/a", "contents": contents}], "luks": luks}})
    };
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["a.ign", "b.ign"]}}}));
    fleet.0.put("a.ign", &config(&packed));
    fleet.0.put("b.ign", &config(&json!({"source": "data:,plain"})));
    let rendered = fleet.run("render", &["--pool=worker"]).json();
    assert_eq!(meaning("", &rendered), meaning("", &config(&json!({"source": "data:,plain"}))));
}

#[test]
fn a_fleet_under_another_name_is_pointed_out() {
    let fleet = Fleet::writing("");
    std::fs::rename(fleet.0.path("fleet.yaml"), fleet.0.path("fleet.yml")).unwrap();
    fleet.run("validate", &[]).exits(0, &["fleet.yml:", "fleet.yaml"]);
}
