//! `pointer new`, `update`, `check` and `extract`.

pub mod update;

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{Ran, mcs};
use crate::support::server::Server;
use crate::support::{Folder, assert_has, base64, from_base64};

pub const URL: &str = "https://[fd00::1]:22623/config/worker";

pub fn ca_entry(pem: &str) -> Value {
    json!({"source": format!("data:text/plain;charset=utf-8;base64,{}", base64(pem))})
}

pub fn stub(spec: &str, url: &str, bundles: &[&str]) -> Value {
    let list = if spec.starts_with('2') { "append" } else { "merge" };
    let authorities: Vec<_> = bundles.iter().map(|pem| ca_entry(pem)).collect();
    json!({"ignition": {"config": {list: [{"source": url}]}, "security": {"tls": {"certificateAuthorities": authorities}}, "version": spec}})
}

/// The text of each CA entry.
pub fn bundles(pointer: &Value) -> Vec<String> {
    let entries = pointer["ignition"]["security"]["tls"]["certificateAuthorities"].as_array().into_iter().flatten();
    let inline = entries.filter(|entry| entry["source"].as_str().unwrap().starts_with("data:"));
    inline.map(|entry| String::from_utf8(opened(entry)).unwrap()).collect()
}

fn update(files: &Folder, pointer: &Value, flags: &[&str]) -> Ran {
    mcs(&[&["pointer", "update", &files.put("pointer.ign", pointer)], flags].concat())
}

fn cas<const N: usize>(files: &Folder) -> [(String, String); N] {
    std::array::from_fn(|index| {
        let pem = Ca::new(&format!("CA {index}")).pem;
        (files.write(&format!("{index}.crt"), &pem), pem)
    })
}

#[test]
fn a_new_pointer_suits_its_spec() {
    let files = Folder::new();
    let [(one, first), (two, second)] = cas(&files);
    let new = |flags: &[&str]| mcs(&[&["pointer", "new", "--url", URL, "--ca", &one, "--ca", &two], flags].concat());
    assert_eq!(new(&[]).json(), stub("3.2.0", URL, &[&format!("{first}{second}")]));
    let old = new(&["--spec=2.2", "--token=t", "--mac=52-54-00-AB-CD-EF", "--serial=a&b c"]).json();
    assert_eq!(
        old,
        stub("2.2.0", &format!("{URL}?mac=52:54:00:ab:cd:ef&serial=a%26b%20c&token=t"), &[&first, &second])
    );
    let headers = json!([{"name": "Authorization", "value": "Bearer t"}]);
    let entry = json!({"source": format!("{URL}?compress=gzip"), "compression": "gzip", "httpHeaders": headers});
    assert_eq!(new(&["--spec=3.1", "--token=t", "--compress"]).json()["ignition"]["config"]["merge"], json!([entry]));
    new(&["--spec=3.0", "--compress"]).exits(1, &["3.1"]);
    new(&["--url=https://fd00::1:22623/config/worker"]).exits(2, &["brackets"]);
}

#[test]
fn our_only_entry_stays_one_bundle_and_a_foreign_one_is_never_touched() {
    let files = Folder::new();
    let [(old_file, old), (new_file, new), (_, foreign)] = cas(&files);
    let (both, rotate) = (["--ca", &old_file, "--ca", &new_file], ["--ca", &new_file, "--retire-ca", &old_file]);
    let after = |spec, held: &[&str], flags: &[&str]| bundles(&update(&files, &stub(spec, URL, held), flags).json());
    assert_eq!(after("3.2.0", &[&old], &both), [format!("{old}{new}")]);
    assert_eq!(after("3.1.0", &[&old], &both), [&*old, &new]);
    assert_eq!(after("3.2.0", &[&foreign], &rotate), [&*foreign, &new]);
    assert_eq!(
        after("3.2.0", &[&format!("# ours\n{foreign}# next\n{old}")], &rotate),
        [format!("# ours\n{foreign}"), new]
    );
    update(&files, &stub("3.2.0", URL, &[&old]), &["--retire-ca", &old_file]).exits(1, &["last CA"]);
}

#[test]
fn a_new_url_keeps_the_query_the_credentials_and_the_other_references() {
    let mut pointer = stub("3.4.0", "https://me:pw@old:22623/config/worker?x=%41&mac=aa:aa:aa:aa:aa:aa", &[]);
    pointer["ignition"]["config"]["merge"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"source": "https://other/config/site"}));
    let moved = update(&Folder::new(), &pointer, &["--url", URL, "--token=t"]).json();
    let expected = "https://me:pw@[fd00::1]:22623/config/worker?x=%41&mac=aa:aa:aa:aa:aa:aa&token=t";
    assert_eq!(
        moved["ignition"]["config"]["merge"],
        json!([{"source": "https://other/config/site"}, {"source": expected}])
    );
}

#[test]
fn each_form_comes_back_in_that_form_with_its_mode() {
    let files = Folder::new();
    let [(_, old), (new_file, new)] = cas(&files);
    let (before, after) = (stub("3.1.0", URL, &[&old]), stub("3.1.0", URL, &[&old, &new]));
    let forms: [fn(&Value) -> String; 7] = [
        |pointer| format!("{pointer:#}\n"),
        |pointer| base64(pointer.to_string()) + "\n",
        |pointer| {
            format!(
                "# note\r\nkind: Secret\r\ndata:\r\n  userData: {} # mine\r\n  other: YQ==\r\n",
                base64(pointer.to_string())
            )
        },
        |pointer| {
            format!(
                "kind: Secret\nstringData:\n  userData: |\n    {}\ntype: Opaque\n",
                format!("{pointer:#}").replace('\n', "\n    ")
            )
        },
        |pointer| format!("kind: Other\n---\nkind: Secret\nstringData: {{value: '{pointer}'}}\n"),
        |pointer| {
            json!({"kind": "List", "items": [{"kind": "Secret", "data": {"userData": base64(pointer.to_string())}}]})
                .to_string()
        },
        |pointer| format!("kind: Secret\ndata:\n  userData: >-\n    {}\n", base64(pointer.to_string())),
    ];
    for form in forms {
        let path = files.write("stub", form(&before));
        files.set_mode("stub", 0o640);
        mcs(&["pointer", "update", &path, "--ca", &new_file, "--in-place"]).exits(0, &["updated"]);
        assert_eq!((files.read("stub"), files.mode("stub")), (form(&after), 0o640));
        mcs(&["pointer", "update", &path, "--ca", &new_file, "--in-place"]).exits(0, &["nothing to change"]);
    }
}

#[test]
fn a_lift_keeps_edits_unknown_keys_and_embedded_configs() {
    let files = Folder::new();
    let mut old = stub("2.2.0", URL, &[&Ca::new("CA").pem]);
    let embedded =
        json!({"ignition": {"version": "2.2.0"}, "systemd": {"units": [{"name": "a.service", "enable": true}]}});
    old["ignition"]["config"]["append"]
        .as_array_mut()
        .unwrap()
        .push(json!({"source": format!("data:;base64,{}", base64(embedded.to_string()))}));
    old["x-owner"] = json!({"team": [1.5]});
    old["storage"] = json!({"files": [{"x-why": "ticket", "filesystem": "root", "path": "/a", "mode": 420, "contents": {"source": "data:,a"}}]});
    let new = update(&files, &old, &["--spec=3.4"]).json();
    assert_eq!(new.as_object().unwrap().keys().collect::<Vec<_>>(), ["ignition", "x-owner", "storage"]);
    assert_eq!(
        new["storage"]["files"][0].to_string(),
        r#"{"x-why":"ticket","path":"/a","mode":420,"contents":{"source":"data:,a"},"overwrite":true}"#
    );
    let references = &new["ignition"]["config"]["merge"];
    assert_eq!((&references[0]["source"], bundles(&new)), (&json!(URL), bundles(&old)));
    let inner: Value =
        serde_json::from_slice(&from_base64(references[1]["source"].as_str().unwrap().split_once(',').unwrap().1))
            .unwrap();
    assert_eq!(
        inner,
        json!({"ignition": {"version": "3.4.0"}, "systemd": {"units": [{"name": "a.service", "enabled": true}]}})
    );
}

#[test]
fn what_cannot_be_edited_without_loss_is_left_byte_for_byte() {
    let files = Folder::new();
    let mut sleeping = stub("3.2.0", URL, &[]);
    sleeping["kernelArguments"] = json!({"shouldExist": ["init=/bin/sh"]});
    let mut sectors = stub("2.2.0", URL, &[]);
    sectors["storage"] = json!({"disks": [{"device": "/dev/sdb", "partitions": [{"number": 1, "size": 2048}]}]});
    for (text, saying) in [
        (r#"{"ignition": {"version": "3.2.0", "#.to_owned(), "stub:1:"),
        (r#"{"ignition": {"version": "3.2.0"}, "ignition": {}}"#.into(), "repeated"),
        (sleeping.to_string(), "take effect"),
        (sectors.to_string(), "partitions[0].size"),
        ("#cloud-config\nusers: []\n".into(), "not a pointer"),
    ] {
        mcs(&["pointer", "update", &files.write("stub", &text), "--spec=3.4", "--in-place"]).exits(1, &[saying]);
        assert_eq!(files.read("stub"), text);
    }
}

#[test]
fn a_diff_shows_no_secret() {
    let files = Folder::new();
    let [(ca, _)] = cas(&files);
    let mut pointer = stub("3.0.0", &format!("{URL}?token=hunter2"), &[]);
    pointer["ignition"]["x"] = json!("hunter2");
    assert!(
        !update(&files, &pointer, &["--ca", &ca, "--token=hunter22", "--diff"])
            .exits(0, &["+ ", "CN=CA 0"])
            .contains("hunter2")
    );
}

#[test]
fn extracted_customisations_hold_nothing_of_the_servers() {
    let files = Folder::new();
    let foreign = Ca::new("root-ca.example.com").pem;
    let mut pointer = stub("3.2.0", &format!("{URL}?token=hunter2"), &[&Ca::new("root-ca").pem, &foreign]);
    pointer["storage"] = with_file("/etc/own", "own")["storage"].take();
    let manifest = mcs(&["pointer", "extract", &files.put("p.ign", &pointer), "--role=worker"]).ok();
    assert!(!manifest.contains("hunter2"));
    let config = mcs(&["render", &files.write("extracted.yaml", manifest), "--pool=worker"]).json();
    assert_eq!((contents(&config, "/etc/own").unwrap(), bundles(&config)), ("own".into(), vec![foreign]));
}

pub fn check(pointer: &Value) -> Value {
    let files = Folder::new();
    let ran = mcs(&["pointer", "check", &files.put("p.ign", pointer), "--output=json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(ran.code, Some(if report["ok"] == true { 0 } else { 1 }));
    report
}

#[test]
fn a_check_lists_what_the_pool_overrides() {
    let (server, _manifests) = Server::of(&[worker("pool")], &[]);
    let mut pointer = server.pointer("worker", &["--compress"]);
    pointer["storage"] = with_files(&[file("/etc/motd", "mine"), file("/etc/own", "")])["storage"].take();
    assert_eq!(check(&pointer)["overridden"], json!(["storage.files[/etc/motd].contents.source"]));
    pointer["storage"]["files"][0]["contents"]["verification"] = json!({"hash": format!("sha256-{}", "0".repeat(64))});
    assert_eq!(check(&pointer)["reason"], "InvalidMerge");
    let entry = pointer["ignition"]["config"]["merge"][0].take();
    pointer["ignition"]["config"] = json!({"replace": entry});
    assert_has(&check(&pointer).to_string(), &["/etc/own", "discards"]);
}

#[test]
fn a_check_tells_the_failures_apart() {
    let (files, ca) = (Folder::new(), Ca::new("CA"));
    for (name, days, trusted, reason) in [
        ("127.0.0.1", -1..1, &Ca::new("CA").pem, "UnknownIssuer"),
        ("elsewhere", -1..1, &ca.pem, "NameMismatch"),
        ("127.0.0.1", 1..2, &ca.pem, "CertificateNotYetValid"),
        ("127.0.0.1", -2..-1, &ca.pem, "CertificateExpired"),
        ("127.0.0.1", -1..1, &format!("{}\n", ca.pem), "InvalidCa"),
    ] {
        let [cert, key] = ca.issue(name, days, rcgen::KeyPair::generate().unwrap()).install(&files);
        let (server, _manifests) = Server::of(&[worker("")], &[&cert, &key]);
        assert_eq!(check(&stub("3.2.0", &server.https.url("/config/worker"), &[trusted]))["reason"], reason);
    }
    let keys = files.write("keys", mcs(&["token", "keygen"]).ok());
    let token = mcs(&["token", "new", "--token-key-file", &keys, "--pool=worker"]).ok();
    let luks = json!({"ignition": {"version": "3.2.0"}, "storage": {"luks": [{"name": "a", "device": "/dev/sdb"}]}});
    let (server, _manifests) =
        Server::of(&[machine_config("a", "worker", luks)], &["--auth=enforce", "--token-key-file", &keys]);
    assert_eq!(check(&server.pointer("worker", &["--token=forged"]))["reason"], "TokenInvalid");
    assert_eq!(check(&server.pointer("worker", &["--token", &token, "--spec=3.0"]))["reason"], "SpecTooOld");
    let pointer = server.pointer("worker", &["--token", &token]);
    assert_eq!(check(&pointer)["ok"], true);
    drop(server);
    assert_eq!(check(&pointer)["reason"], "Unreachable");
}

#[test]
fn a_gateways_bearer_token_stays_and_ours_still_counts() {
    let (files, keys) = (Folder::new(), crate::tokens::KeyFile::new());
    let (server, _manifests) = Server::of(&[worker("")], &keys.enforced());
    let pointer = server.pointer("worker", &["--token=for-the-gateway"]);
    let edited = update(&files, &pointer, &["--token", &keys.token("worker", &[])]).json();
    assert!(edited.to_string().contains("Bearer for-the-gateway") && check(&edited)["ok"] == true);
    update(&files, &edited, &["--url", &server.https.url("/config/master")]).exits(0, &["another pool"]);
    update(&files, &pointer, &["--token-file", &keys.path]).exits(2, &["signing keys"]);
}

#[test]
fn flattening_warns_of_a_lost_reference_unless_the_pool_is_openshifts() {
    let files = Folder::new();
    let pointer = files.put("worker.ign", &stub("3.2.0", &format!("{URL}?token=hunter2"), &[]));
    let flatten =
        |manifest: Value| mcs(&["render", &files.put("pool.json", &manifest), "--pool=worker", "--pointer", &pointer]);
    assert!(!flatten(worker("")).exits(0, &[URL, "is removed", "will not join its cluster"]).contains("hunter2"));
    let unit = json!({"name": "machine-config-daemon-firstboot.service", "enabled": true});
    let openshift = json!({"ignition": {"version": "3.2.0"}, "systemd": {"units": [unit]}});
    assert!(!flatten(machine_config("00-worker", "worker", openshift)).exits(0, &[]).contains("is removed"));
}

#[test]
fn extract_does_not_guess_between_two_servers() {
    let (files, mut pointer) = (Folder::new(), stub("3.2.0", "https://one/config/site", &[]));
    pointer["ignition"]["config"]["merge"].as_array_mut().unwrap().push(json!({"source": "https://two/config/worker"}));
    mcs(&["pointer", "extract", &files.put("p.ign", &pointer), "--role=infra"]).exits(1, &["several references"]);
}
