//! Which secrets a fleet needs, and whether they are there.

use serde_json::json;

use super::Fleet;
use crate::support::process::{PRODUCT, command, mcs, run};
use crate::support::{Folder, assert_has, in_repository};

#[test]
fn validate_lists_the_secrets_and_reports_each_that_is_missing() {
    let fleet = Fleet::writing("{{ secret('shared') }} {{ secret('hosts/' ~ name) }} {{ secret('last') }}");
    assert_eq!(fleet.run("validate", &["--list-secrets"]).ok(), "hosts/one\nhosts/two\nlast\nshared\n");
    let listed = fleet.run("validate", &["--list-secrets", "--output=json"]).json();
    assert_eq!(listed["secrets"], json!(["hosts/one", "hosts/two", "last", "shared"]));

    let secrets = Folder::new();
    secrets.write("shared", "hunter2");
    let flags = ["--secrets-dir", secrets.root()];
    let said = fleet.run("validate", &flags).exits(1, &["`hosts/one`", "`hosts/two`", "`last`", "3 errors"]);
    assert!(!said.contains("hunter2"));

    for name in ["hosts/one", "hosts/two", "last"] {
        secrets.write(name, name);
    }
    assert_eq!(fleet.run("validate", &flags).ok(), "ok\n");
    let config = fleet.run("render", &[&["--host=two"], &flags[..]].concat()).json();
    assert_eq!(crate::support::objects::contents(&config, "/etc/out").unwrap(), "hunter2 hosts/two last");
}

#[test]
fn with_the_secrets_validate_finds_what_only_they_show() {
    let fleet = Fleet::writing("{{ secret('pin') | int }}");
    assert_eq!(fleet.run("validate", &[]).ok(), "ok\n");
    let secrets = Folder::new();
    secrets.write("pin", "hunter2");
    let said = fleet.run("validate", &["--secrets-dir", secrets.root()]).exits(1, &["a.tmpl.bu:7:"]);
    assert!(!said.contains("hunter2"));
}

#[test]
fn the_example_of_a_site_is_valid_and_has_a_secret_for_each_host() {
    let site = in_repository("deploy/site");
    assert_eq!(mcs(&["validate", "--strict", &site]).ok(), "ok\n");
    assert_eq!(mcs(&["validate", "--list-secrets", &site]).ok().lines().count(), 8);

    let secrets = Folder::new();
    for name in mcs(&["validate", "--list-secrets", &site]).ok().lines() {
        secrets.write(name, "hunter2");
    }
    let storage = &mcs(&["render", &site, "--host=cp1", "--secrets-dir", secrets.root()]).json()["storage"];
    assert_eq!(storage["disks"][1]["device"], "/dev/disk/by-id/nvme-eui.0102");
    assert_eq!(storage["luks"][0]["device"], "/dev/md/md-root");
}

#[test]
fn a_secret_is_hidden_in_whatever_butane_makes_of_it() {
    let secrets = Folder::new();
    for (name, text) in [("word", ".hunter-two é"), ("words", "hunter-three\nhunter-four"), ("number", "73519")] {
        secrets.write(name, text);
    }
    let fleet = Fleet::writing("");
    fleet.0.write("tree/leaf", "");
    let config = r#"
variant: fcos
version: 1.4.0
passwd:
  users: [{name: one, uid: "{{ secret('number') }}"}]
storage:
  trees: [{local: tree, path: "/etc//{{ secret('word') | upper }}/"}]
  filesystems:
    - {device: /dev/vdb, path: "/var/{{ secret('word') }}", format: xfs, with_mount_unit: true}
    - {device: /dev/vdc, path: "/var/{{ secret('word') | upper }}/a", format: xfs, with_mount_unit: true}
    - {device: "/dev/disk/by-id/{{ secret('word') | title }}", format: swap, with_mount_unit: true}
    - $for: word in secret('words') | split
      $value: {device: "/dev/disk/by-id/{{ word }}", path: "/var/{{ word }}", format: xfs, with_mount_unit: true}
"#;
    fleet.0.write("a.tmpl.bu", config);
    let server = fleet.serve(&["--secrets-dir", secrets.root()]);
    assert_has(&server.https.boot("worker?hostname=one", "3.4.0").text(), &[r"var-.hunter\\x2dtwo", "73519"]);
    let shown = server.admin.get("/debug/config?hostname=one", &[]).text();
    assert_has(&shown, &["<secret>.mount", "<secret>.swap", "<secret>/leaf", "/dev/vdb"]);
    let seen = shown + &server.admin.get("/status", &[]).text() + &server.daemon.log();
    assert!(!seen.to_lowercase().contains("hunter") && !seen.contains(": 73519"), "{seen}");
}

#[test]
fn a_directory_that_systemd_has_flattened_into_credentials_is_read() {
    let credentials = Folder::new();
    for name in ["secrets_shared", "secrets_luks_one", "secrets_luks_two", "keys"] {
        credentials.write(name, name);
    }
    let render = |template: &str| {
        let fleet = Fleet::writing(template);
        let directory = credentials.path("secrets");
        let mut render = command(PRODUCT, &["render", fleet.0.root(), "--host=two", "--secrets-dir", &directory]);
        render.env("CREDENTIALS_DIRECTORY", credentials.root());
        run(render, b"")
    };
    let config = render("{{ secret('shared') }} {{ secret('luks/' ~ name) }}").json();
    assert_eq!(crate::support::objects::contents(&config, "/etc/out").unwrap(), "secrets_shared secrets_luks_two");
    render("{{ secret('keys') }}").exits(1, &["no such file"]);
    render("{{ secret('luks/one') }} {{ secret('luks_one') }}").exits(1, &["the same credential as `luks/one`"]);
}
