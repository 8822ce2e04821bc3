//! `validate`, `translate` and `merge`.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::{PRODUCT, Ran, command, mcs, run};
use crate::support::{Folder, assert_has, base64};

fn piped(arguments: &[&str], text: impl ToString) -> Ran {
    run(command(PRODUCT, arguments), text.to_string().as_bytes())
}

#[test]
fn one_pass_places_every_classic_slip_and_shows_no_secret() {
    let manifest = "apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: slips}
spec:
  config:
    ignition: {version: 3.2.0}
    kernelArguments: {shouldExist: [a]}
    files: []
    storage:
      directories:
        - {path: /d, mode: 755}
      files:
        - path: relative
          filesystem: root
          overwirte: true
          contents: {source: 'data:,hunter2 hunter2'}
";
    let said = piped(&["validate", "-"], manifest).exits(1, &["2 errors"]);
    let placed =
        [":7:5: warning", ":8:5: warning", ":11:28: warning", ":13:17: error", ":14:11: warning", ":16:30: error"];
    assert_has(&said, &placed);
    assert_has(&said, &["no role label", "newer than", "misplaced", "0755", "spec 2 key", "did you mean `overwrite`"]);
    assert!(!said.contains("hunter2") && !said.contains('\x1b'));
    let report: Value = serde_json::from_str(&piped(&["validate", "-", "--output", "json"], manifest).stdout).unwrap();
    assert_eq!((&report["valid"], report["diagnostics"].as_array().unwrap().len()), (&json!(false), 8));
}

#[test]
fn warnings_fail_only_when_asked_to() {
    let config = json!({"ignition": {"version": "3.2.0"}, "extra": 1});
    piped(&["validate", "-"], &config).exits(0, &["1 warning"]);
    piped(&["validate", "--strict", "-"], &config).exits(1, &[]);
    mcs(&["validate", "/nonexistent"]).exits(1, &["No such file"]);
    mcs(&["validate"]).exits(2, &[]);
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let laughs = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let source = format!("data:;base64,{}", base64(gzip(&vec![0; 1 << 20]).repeat(70)));
    let bomb = with_files(&[json!({"path": "/a", "contents": {"source": source, "compression": "gzip"}})]);
    for text in
        ["[".repeat(5000), format!("a0: &a0 x\n{}", laughs.collect::<String>()), " ".repeat(33 << 20), bomb.to_string()]
    {
        piped(&["validate", "--strict", "-"], &text).exits(1, &["limit"]);
        piped(&["translate", "--to=2.2", "-"], &text).exits(1, &["limit"]);
    }
}

#[test]
fn contents_that_would_fail_on_the_machine_draw_a_warning() {
    let hash = json!({"hash": format!("sha256-{}", "0".repeat(64))});
    let config = with_files(&[
        json!({"path": "/etc/a", "contents": {"source": "data:,plain", "compression": "gzip"}}),
        json!({"path": "/etc/b", "append": [{"source": "data:,text", "verification": hash}]}),
    ]);
    for document in [
        machine_config("a", "worker", config.clone()),
        host_config("a", json!({"serials": ["1"]}), config.clone()),
        config,
    ] {
        piped(&["validate", "-"], document).exits(0, &["not a whole gzip file", "do not match", "2 warnings"]);
    }
}

#[test]
fn spec_2_is_lifted_with_its_networkd_units_create_blocks_and_duplicates() {
    let old_file = |text: &str| json!({"filesystem": "root", "path": "/a", "mode": 420, "contents": {"source": format!("data:,{text}")}});
    let old = json!({
        "ignition": {"version": "2.2.0"},
        "networkd": {"units": [{"name": "a.network", "contents": "[Match]\n"}]},
        "passwd": {"users": [{"name": "core", "create": {"uid": 1000}}]},
        "storage": {
            "filesystems": [{"name": "data", "mount": {"device": "/dev/sdb", "format": "xfs", "create": {"force": true}}}],
            "files": [old_file("first"), old_file("last"), {"filesystem": "data", "path": "/b", "mode": 420}],
        },
    });
    piped(&["translate", "-", "--to=3.4"], &old).exits(1, &["data", "--filesystem"]);
    let new = piped(&["translate", "-", "--to=3.4", "--filesystem=data=/var/data"], &old).json();
    assert_eq!(contents(&new, "/a").unwrap(), "last");
    assert_eq!(contents(&new, "/etc/systemd/network/a.network").unwrap(), "[Match]\n");
    assert!(entry(&new, "/var/data/b").is_some());
    assert_eq!(
        (&new["passwd"]["users"][0]["uid"], &new["storage"]["filesystems"][0]["wipeFilesystem"]),
        (&json!(1000), &json!(true))
    );
}

#[test]
fn a_refused_translation_names_the_field_and_writes_nothing() {
    let files = Folder::new();
    let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"luks": [{"name": "a", "device": "/dev/sdb"}]}});
    piped(&["translate", "-", "--to=3.1", "--out", &files.write("out", "before")], config)
        .exits(1, &["storage.luks", "3.2"]);
    assert_eq!(files.read("out"), "before");
}

#[test]
fn a_merge_answers_in_its_newest_inputs_spec() {
    let files = Folder::new();
    let newer = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [{"path": "/a", "mode": 0o600}]}});
    let merged = mcs(&["merge", &files.put("a", &with_file("/a", "text")), &files.put("b", &newer)]).json();
    assert_eq!(
        (&merged["ignition"]["version"], &merged["storage"]["files"][0]["mode"]),
        (&json!("3.4.0"), &json!(0o600))
    );
    assert_eq!(contents(&merged, "/a").unwrap(), "text");
    let old = files.put("old", &json!({"ignition": {"version": "2.3.0"}}));
    assert_eq!(mcs(&["merge", &old, &old]).json()["ignition"]["version"], "2.3.0");
}

#[test]
fn repeated_spec_2_devices_and_units_are_replayed_in_order() {
    let disk =
        |wipe: bool, number: u32| json!({"device": "/dev/sdb", "wipeTable": wipe, "partitions": [{"number": number}]});
    let filesystem = |format: &str| json!({"name": "data", "mount": {"device": "/dev/sdb2", "format": format, "wipeFilesystem": true}});
    let old = json!({
        "ignition": {"version": "2.3.0"},
        "storage": {"disks": [disk(false, 1), disk(true, 2), disk(false, 3)], "filesystems": [filesystem("ext4"), filesystem("xfs")]},
        "systemd": {"units": [{"name": "a.service", "enable": true}, {"name": "a.service", "enabled": false}]},
    });
    let ran = piped(&["translate", "-", "--to=3.4", "--filesystem=dta=/var/data"], old);
    assert_has(&ran.stderr, &["the other way", "`dta`"]);
    let storage = &ran.json()["storage"];
    assert_eq!(
        storage["disks"],
        json!([{"device": "/dev/sdb", "wipeTable": true, "partitions": [{"number": 2}, {"number": 3}]}])
    );
    assert_eq!(storage["filesystems"], json!([{"device": "/dev/sdb2", "format": "xfs", "wipeFilesystem": true}]));
}
