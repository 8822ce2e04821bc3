//! Mistakes within one config, each in several spellings, and their innocent neighbours.

use machine_config_server::{Config, Severity, validate};
use serde_json::{Value, json};

use super::{KEY, config, findings, manifest};
use crate::support::objects::{file, gzip, host_config, machine_config};
use crate::support::process::{PRODUCT, command, mcs, run};
use crate::support::{Folder, assert_has, base64};

const EMPTY: &str = r#"{"ignition": {"version": "3.2.0"}}"#;

pub fn inline(bytes: impl AsRef<[u8]>) -> Value {
    json!({"source": format!("data:;base64,{}", base64(bytes))})
}

pub fn merging(reference: Value) -> Value {
    config(json!({"ignition": {"config": {"merge": [reference]}}}))
}

fn trusting(bundle: &str) -> Value {
    config(json!({"ignition": {"security": {"tls": {"certificateAuthorities": [inline(bundle)]}}}}))
}

fn storage(section: Value) -> Value {
    config(json!({"storage": section}))
}

fn one_file(entry: Value) -> Value {
    storage(json!({"files": [entry]}))
}

fn mount_unit(name: &str, place: &str) -> Value {
    json!({"units": [{"name": name, "contents": format!("[Mount]\nWhat=/dev/sdb\nWhere={place}\n")}]})
}

fn filesystem(path: &str) -> Value {
    json!({"filesystems": [{"device": "/dev/sdb", "format": "xfs", "path": path}]})
}

fn user(fields: Value) -> Value {
    let mut user = fields;
    user["name"] = json!("core");
    config(json!({"passwd": {"users": [user]}}))
}

fn boot_disk(partitions: Value) -> Value {
    storage(json!({"disks": [{"device": "/dev/disk/by-id/coreos-boot-disk", "partitions": partitions}]}))
}

fn certificate() -> String {
    rcgen::generate_simple_self_signed(["ca".into()]).unwrap().cert.pem()
}

fn codes(name: &str, config: &Value) -> Vec<&'static str> {
    validate(name, config.to_string().as_bytes()).iter().map(|found| found.code()).collect()
}

/// Files that Ignition cannot parse, with the code, the line and a word of the cause.
pub fn unparsable_files() -> Vec<(Vec<u8>, &'static str, usize, &'static str)> {
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let with = |rest: &str| format!("{{\"ignition\": {{\"version\": \"3.2.0\"}},\n{rest}}}").into_bytes();
    vec![
        (with("\"storage\": {\"files\": [{\"path\": \"/etc/a\"},\n]}"), "not-json", 2, "trailing comma"),
        (with("/* none */ \"storage\": {}"), "not-json", 2, "comments"),
        (with("\"passwd\": {\"users\": [\n// mine\n]}"), "not-json", 3, "comments"),
        (with("\"storage\": {\"files\": [{\"path\": \"/etc/a\", \"mode\": 0755}]}"), "not-json", 2, "start with 0"),
        (with("\"passwd\": {\"users\": [{\"name\": \"a\nb\"}]}"), "not-json", 2, "line break"),
        (with("'storage': {}"), "not-json", 2, "double quotes"),
        (with("\u{a0}\"storage\": {}"), "odd-space", 2, "no-break space"),
        (format!("```json\n{EMPTY}\n```\n").into(), "not-json", 1, "Markdown"),
        (format!("{EMPTY}\n{EMPTY}").into(), "not-json", 2, "more text"),
        (b"---\nignition: {version: 3.2.0}\n".into(), "not-json", 1, "YAML"),
        (b"variant: fcos\nversion: 1.5.0\n".into(), "not-json", 1, "Butane"),
        (format!("\u{feff}{EMPTY}").into(), "encoding", 1, "byte order mark"),
        (utf16(&format!("\u{feff}{EMPTY}"), u16::to_be_bytes), "encoding", 1, "UTF-16"),
        (utf16(EMPTY, u16::to_le_bytes), "encoding", 1, "UTF-16"),
        (b"#cloud-config\nusers: []\n".into(), "cloud-config", 1, "cloud-init"),
        (b"#!/bin/sh\nreboot\n".into(), "cloud-config", 1, "script"),
    ]
}

/// Valid configs that fail the boot, with the code.
pub fn failing_configs() -> Vec<(Value, &'static str)> {
    let (pem, above) = (certificate(), file("/etc/a", ""));
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let dropin = json!({"units": [{"name": "a.service", "dropins": [{"name": "a.conf", "contents": "# a"}]}]});
    let mut across = merging(inline(one_file(file("/etc/a/b", "")).to_string()));
    across["storage"] = json!({"files": [above]});
    let mut packed = inline(gzip(br#"{"ignition": {"version": "2.3.0"}}"#));
    packed["compression"] = json!("gzip");
    vec![
        (storage(json!({"files": [file("/etc/a/b/c", ""), above]})), "path-beneath-file"),
        (storage(json!({"files": [{"path": "/etc/a"}], "directories": [{"path": "/etc/a/b"}]})), "path-beneath-file"),
        (storage(json!({"files": [above], "links": [{"path": "/etc/a/b", "target": "/etc"}]})), "path-beneath-file"),
        (
            config(json!({"storage": {"files": [file("/etc/systemd/system/a.service.d", "")]}, "systemd": dropin})),
            "path-beneath-file",
        ),
        (across, "path-beneath-file"),
        (trusting("hello\n"), "invalid-ca"),
        (trusting(&format!("{pem}\n")), "invalid-ca"),
        (trusting(&format!("{pem}# the end\n")), "invalid-ca"),
        (trusting(&format!("{pem}{key}")), "invalid-ca"),
        (trusting(&format!("\u{feff}{pem}")), "invalid-ca"),
        (trusting(&pem.replace('\n', "\\n")), "invalid-ca"),
        (trusting(&base64(&pem)), "invalid-ca"),
        (trusting(&pem[..200]), "invalid-ca"),
        (merging(packed), "embedded-config"),
        (merging(inline("{}")), "embedded-config"),
        (merging(inline(one_file(json!({"path": "relative"})).to_string())), "embedded-config"),
        (merging(inline(merging(inline("{,}")).to_string())), "embedded-config"),
        (merging(inline(trusting("hello").to_string())), "invalid-ca"),
        (merging(json!({"source": format!("data:,{}", base64(EMPTY))})), "embedded-config"),
        (config(json!({"ignition": {"config": {"replace": inline(format!("\u{feff}{EMPTY}"))}}})), "embedded-config"),
    ]
}

/// The nearest configs to those that do boot.
pub fn booting_configs() -> Vec<Value> {
    let pem = certificate();
    vec![
        storage(json!({"files": [file("/etc/a", ""), file("/etc/ab/c", ""), file("/etc/a.d/c", "")]})),
        trusting(&format!("# ours\n{pem}\n# theirs\n{}", certificate())),
        trusting(pem.trim_end()),
        trusting(&pem.replace('\n', "\r\n")),
        merging(inline(r#"{"ignition": {"version": "3.3.0"}}"#)),
    ]
}

#[test]
fn a_file_that_a_node_reads_must_be_strict_json() {
    for (bytes, code, line, cause) in unparsable_files() {
        for name in ["a.ign", "A.JSON"] {
            if name == "A.JSON" && cause == "Butane" {
                continue;
            }
            let found = validate(name, &bytes);
            let brief: Vec<_> = found.iter().map(|found| (found.severity, found.code(), found.line)).collect();
            assert_eq!(brief, [(Severity::Error, code, line)], "{name}: {cause}");
            assert!(found[0].message.contains(cause) && found[0].hint.is_some(), "{}", found[0]);
        }
    }
}

#[test]
fn a_tool_that_rewrites_a_file_takes_any_encoding_but_no_broken_json() {
    for (bytes, code, ..) in unparsable_files() {
        assert_eq!(Config::parse("a.ign", &bytes).is_ok(), code == "encoding");
    }
    let commented = user(json!({"sshAuthorizedKeys": [KEY]})).to_string().replace("[\"ssh", "[// mine\n\"ssh");
    run(command(PRODUCT, &["translate", "-", "--to=3.4"]), commented.as_bytes()).exits(1, &["comments"]);
    let files = Folder::new();
    let marked = files.write("a.ign", format!("\u{feff}{EMPTY}"));
    assert!(mcs(&["translate", &marked, "--to=3.4"]).ok().starts_with('{'));
    assert!(findings(&[&files.write("a.yaml", "{ignition: {version: 3.2.0},}")]).is_empty());
}

#[test]
fn a_manifest_stays_as_tolerant_as_kubectl() {
    let json = machine_config("a", "worker", config(json!({}))).to_string();
    for text in [format!("\u{feff}{json}"), format!("{},}}", &json[..json.len() - 1]), manifest("a", "worker", "{}")] {
        for name in ["a.json", "a.yaml"] {
            assert_eq!(validate(name, text.as_bytes()), []);
        }
    }
}

#[test]
fn what_fails_the_boot_is_an_error_wherever_the_config_is_kept() {
    for (config, code) in failing_configs() {
        let secret = json!({"kind": "Secret", "data": {"userData": base64(config.to_string())}});
        let host = host_config("a", json!({"serials": ["1"]}), config.clone());
        for document in [machine_config("a", "worker", config.clone()), host, secret, config] {
            let found = validate("a.json", document.to_string().as_bytes());
            let brief: Vec<_> = found.iter().map(|found| (found.severity, found.code())).collect();
            assert_eq!(brief, [(Severity::Error, code)], "{document}");
        }
    }
}

#[test]
fn what_boots_wrong_is_a_warning() {
    let keyfile = "/etc/NetworkManager/system-connections/eth0";
    let source = |url: String| one_file(json!({"path": "/etc/a", "contents": {"source": url}}));
    let keys = |key: String| user(json!({"sshAuthorizedKeys": [key]}));
    let cases = [
        (one_file(file("/lib/systemd/system/a.service", "")), "read-only-path"),
        (one_file(file("/boot/a", "")), "read-only-path"),
        (storage(json!({"directories": [{"path": "/data"}]})), "read-only-path"),
        (storage(json!({"links": [{"path": "/bin/a", "target": "/etc/a"}]})), "read-only-path"),
        (storage(filesystem("/data")), "read-only-path"),
        (config(json!({"systemd": mount_unit("data.mount", "/data")})), "read-only-path"),
        (storage(json!({"files": [file("/etc/flatcar/a", ""), file("/usr/local/bin/a", "")]})), "read-only-path"),
        (storage(json!({"directories": [{"path": "/opt"}]})), "linked-path"),
        (
            config(json!({"storage": filesystem("/home"), "systemd": mount_unit("var-home.mount", "/var/home")})),
            "linked-path",
        ),
        (config(json!({"systemd": mount_unit("mnt-a.mount", "/mnt/a")})), "linked-path"),
        (one_file(json!({"path": "/etc/chrony.conf", "contents": inline("a")})), "missing-overwrite"),
        (
            one_file(json!({"path": "/home/core/.bashrc", "overwrite": false, "contents": inline("a")})),
            "missing-overwrite",
        ),
        (storage(json!({"links": [{"path": "/etc/resolv.conf", "target": "/run/a"}]})), "missing-overwrite"),
        (one_file(json!({"path": "/etc/a", "mode": 0o256})), "mode-converted-twice"),
        (storage(json!({"directories": [{"path": "/etc/a", "mode": 0o504}]})), "mode-converted-twice"),
        (source(format!("data:,{}", base64("hello\n"))), "base64-marker"),
        (source(format!("data:text/plain,base64,{}", base64("a=1\n").replace('=', "%3D"))), "base64-marker"),
        (source(format!("data:,{}", base64(gzip(b"a")))), "base64-marker"),
        (one_file(json!({"path": keyfile, "contents": inline("a")})), "keyfile-mode"),
        (one_file(json!({"path": keyfile, "mode": 0o640})), "keyfile-mode"),
        (config(json!({"systemd": mount_unit("var-my-data.mount", "/var/my-data")})), "mount-unit-name"),
        (config(json!({"systemd": mount_unit("data.automount", "/var/data")})), "mount-unit-name"),
        (
            one_file(json!({"path": "/etc/systemd/system/a.mount", "contents": inline("[Mount]\nWhere=/var/a")})),
            "mount-unit-name",
        ),
        (
            config(json!({"storage": filesystem("/var/lib/a"), "systemd": mount_unit("var.mount", "/var")})),
            "missing-mount-unit",
        ),
        (boot_disk(json!([{"number": 4, "sizeMiB": 8191, "resize": true}])), "root-too-small"),
        (boot_disk(json!([{"label": "root", "number": 4}, {"label": "var"}])), "root-too-small"),
        (boot_disk(json!([{"label": "var", "startMiB": 5000}])), "root-too-small"),
        (one_file(json!({"path": "/home/core/.config/a/b", "user": {"name": "core"}})), "root-owned-parent"),
        (
            storage(
                json!({"directories": [{"path": "/var/home/me/a"}], "files": [{"path": "/home/me/a/b", "user": {"id": 1001}}]}),
            ),
            "root-owned-parent",
        ),
        (keys(KEY[..60].into()), "ssh-key"),
        (keys("${ssh_key}".into()), "ssh-key"),
        (keys(KEY.replace("ssh-ed25519", "ssh-rsa")), "ssh-key"),
        (keys(KEY.replace("ssh-ed25519 ", "")), "ssh-key"),
        (keys(format!("{KEY} a {KEY} b")), "ssh-key"),
        (keys("-----BEGIN RSA PRIVATE KEY-----\nhunter2".into()), "private-key"),
        (user(json!({"passwordHash": "hunter2hunter"})), "plain-password"),
        (user(json!({"passwordHash": "$PASSWORD"})), "plain-password"),
        (config(json!({"passwd": {"groups": [{"name": "a", "passwordHash": "hunter2"}]}})), "plain-password"),
        (merging(inline("")), "empty-source"),
    ];
    for (config, code) in cases {
        let found = validate("a.ign", config.to_string().as_bytes());
        let brief: Vec<_> = found.iter().map(|found| (found.severity, found.code())).collect();
        assert_eq!(brief, [(Severity::Warning, code)], "{config}");
        assert!(!found[0].to_string().contains("hunter2"));
    }
}

#[test]
fn good_configs_stay_quiet() {
    let owned = |path: &str| json!({"path": path, "user": {"name": "core"}});
    let sha512 = format!("$6$rounds=4096$salt${}", "a./9".repeat(21));
    let mut with_table = filesystem("/var/a");
    with_table["files"] = json!([{"path": "/etc/fstab", "append": [inline("/dev/sdb /var/a xfs defaults 0 0\n")]}]);
    let mut on_boot = filesystem("/boot");
    on_boot["files"] = json!([file("/boot/grub2/user.cfg", "")]);
    let mut quiet = vec![
        storage(
            json!({"files": [file("/usr/local/bin/a", ""), file("/opt/a/b", ""), file("/root/a", ""), file("/srv/a", "")]}),
        ),
        storage(json!({"files": [file("/etc/flatcar/a", ""), file("/data/a", "")]})),
        storage(on_boot),
        storage(with_table),
        one_file(json!({"path": "/etc/hosts", "overwrite": true, "contents": inline("a")})),
        one_file(json!({"path": "/etc/hosts", "append": [inline("a")]})),
        one_file(json!({"path": "/etc/a", "contents": {"source": ""}})),
        storage(
            json!({"files": [file("/etc/a", "kubernetes01"), file("/etc/b", "true"), file("/etc/c", &"0a1b2c3d".repeat(4))]}),
        ),
        one_file(json!({"path": "/etc/key", "contents": {"source": format!("data:,{}", base64([200; 30]))}})),
        one_file(json!({"path": "/etc/NetworkManager/system-connections/a.nmconnection", "mode": 0o600})),
        config(
            json!({"storage": filesystem("/var/my-data"), "systemd": mount_unit(r"var-my\x2ddata.mount", "/var/my-data/")}),
        ),
        config(json!({"systemd": mount_unit("sys-fs-bpf.mount", "/sys/fs/bpf")})),
        boot_disk(json!([{"label": "root", "number": 4, "sizeMiB": 8192, "resize": true}, {"label": "var"}])),
        boot_disk(json!([{"label": "var", "startMiB": 25000}, {"label": "log"}])),
        storage(
            json!({"directories": [owned("/var/home/core/a")], "files": [owned("/home/core/a/b"), owned("/home/core/c")]}),
        ),
        user(
            json!({"sshAuthorizedKeys": [format!("{KEY} my own\n{KEY}\n"), format!("command=\"a ssh-b c\",no-pty {KEY}")]}),
        ),
    ];
    quiet.extend(["", "*", "!", &sha512, &format!("!{sha512}")].map(|hash| user(json!({"passwordHash": hash}))));
    for config in quiet.into_iter().chain(booting_configs()) {
        assert_eq!(codes("a.ign", &config), [""; 0], "{config}");
    }
}

#[test]
fn a_machine_config_overwrites_by_default_but_needs_a_source() {
    let of = |entry| codes("a.json", &machine_config("a", "worker", one_file(entry)));
    assert_eq!(of(json!({"path": "/etc/hosts", "contents": inline("a")})), [""; 0]);
    assert_eq!(of(json!({"path": "/etc/hosts", "overwrite": false, "contents": inline("a")})), ["missing-overwrite"]);
    assert_eq!(of(json!({"path": "/etc/a", "contents": {"source": ""}})), ["empty-source"]);
}

#[test]
fn spec_2_is_checked_by_its_own_clients_rules() {
    let appending = |child: &str| json!({"ignition": {"version": "2.2.0", "config": {"append": [inline(child)]}}});
    assert_eq!(codes("a.ign", &appending(r#"{"ignition": {"version": "2.1.0"}}"#)), [""; 0]);
    assert_eq!(codes("a.ign", &appending(EMPTY)), ["embedded-config"]);
    let mut trailing = trusting(&format!("{}\n", certificate()));
    trailing["ignition"]["version"] = json!("2.2.0");
    assert_eq!(codes("a.ign", &trailing), [""; 0]);
    trailing["storage"] = json!({"files": [{"filesystem": "root", "path": "/usr/bin/a", "mode": 0o755}]});
    assert_eq!(codes("a.ign", &trailing), ["read-only-path"]);
}

#[test]
fn a_butane_file_gets_the_same_lints_at_its_own_lines() {
    let folder = Folder::new();
    folder.write("files/key", &KEY[..60]);
    let text = "variant: fcos\nversion: 1.5.0\npasswd:\n  users:\n    - name: core\n      password_hash: secret\n      \
                ssh_authorized_keys_local: [key]\nstorage:\n  files:\n    - path: /data/a\n";
    let (path, files) = (folder.write("a.bu", text), folder.path("files"));
    let expected = ["a.bu:6 warning plain-password", "a.bu:7 warning ssh-key", "a.bu:10 warning read-only-path"];
    assert_eq!(findings(&[&path, "--files-dir", &files]), expected);
    assert_eq!(findings(&[&path, "--files-dir", &files, "--os=flatcar"]), expected[..2]);
    assert_has(&mcs(&["validate", &path]).exits(1, &[]), &["a.bu:7", "--files-dir"]);
}

#[test]
fn a_slip_is_named_for_its_cause() {
    let good = manifest("a", "worker", "{}");
    let secret = |key: &str, text: &str| format!("kind: Secret\nstringData:\n  {key}: '{text}'\n");
    for (text, expected) in [
        (good.replace("kind: ", "kind:\u{a0}"), "a.yaml:2 error odd-space"),
        (good.replace("name: a", "name: \u{200b}a"), "a.yaml:4 warning odd-space"),
        (good.replace("name: a", "name: {{ .Values.name }}"), "a.yaml:4 error helm"),
        (good.replace("name: a", "name: a-{{ .Release.Name }}"), "a.yaml:4 warning helm"),
        (good.replace("name: a", "name: {{ name }}"), "a.yaml:4 error unfilled-template"),
        (format!("{good}$patch: replace\n"), "a.yaml:10 warning kustomize"),
        ("- op: remove\n  path: /spec\n".into(), "a.yaml:1 warning kustomize"),
        ("#cloud-config\nhostname: a\n".into(), "a.yaml:1 error cloud-config"),
        (secret("value", r#"{"ignition": {"version": "3.2.0"},}"#), "a.yaml:3 error not-json"),
        (secret("userData", "{}"), "a.yaml:3 error spec-version"),
    ] {
        assert_eq!(findings(&[&Folder::new().write("a.yaml", &text)]), [expected], "{text}");
    }
}
