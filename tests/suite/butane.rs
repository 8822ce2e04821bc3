//! Butane configs through `translate` and `merge`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::objects::{contents, entry, opened, with_file};
use crate::support::process::{PRODUCT, Ran, command, mcs, run};
use crate::support::{Folder, assert_has};

const METADATA: &str = "metadata: {name: a, labels: {machineconfiguration.openshift.io/role: worker}}";

/// The body starts on line 3.
fn config(version: &str, body: &str) -> String {
    let (variant, version) = version.split_once(' ').unwrap();
    let metadata = if variant == "openshift" { METADATA } else { "" };
    format!("variant: {variant}\nversion: {version}.0\n{body}\n{metadata}\n")
}

fn translate_in(folder: &Folder, version: &str, body: &str, flags: &[&str]) -> Ran {
    let file = folder.write("a.bu", config(version, body));
    mcs(&[&["translate", &file, "--files-dir", &folder.path("files")], flags].concat())
}

fn translate(version: &str, body: &str) -> Ran {
    translate_in(&Folder::new(), version, body, &["--output=json"])
}

fn one_file(fields: &str) -> String {
    format!("storage:\n  files:\n    - path: /etc/a\n      {fields}")
}

#[test]
fn each_version_gives_its_own_spec() {
    for (versions, spec) in [
        (&["fcos 1.0"][..], "3.0.0"),
        (&["fcos 1.1"], "3.1.0"),
        (&["fcos 1.2", "fcos 1.3", "openshift 4.8", "openshift 4.13"], "3.2.0"),
        (&["fcos 1.4", "flatcar 1.0", "r4e 1.0"], "3.3.0"),
        (&["fcos 1.5", "flatcar 1.1", "r4e 1.1", "fiot 1.0", "openshift 4.14", "openshift 4.18"], "3.4.0"),
        (&["fcos 1.6", "openshift 4.19", "openshift 4.22"], "3.5.0"),
        (&["fcos 1.7"], "3.6.0"),
    ] {
        for version in versions {
            let result = translate_in(&Folder::new(), version, "", &["--raw"]).json();
            assert_eq!(result, json!({"ignition": {"version": spec}}), "{version}");
        }
    }
    translate("fcos 1.9", "").exits(1, &["a.bu:2:", "1.0.0 to 1.7.0"]);
    translate("rhcos 0.1", "").exits(1, &["a.bu:1:", "`openshift`"]);
}

#[test]
fn the_field_decides_what_a_scalar_means() {
    for text in ["no", "1.10", "0644", "True", "true", "12", "1e3", "0x1F", "+1", "2001-01-01", "99999999999999999999"]
    {
        let result = translate("fcos 1.5", &one_file(&format!("contents: {{inline: {text}}}"))).json();
        assert_eq!(contents(&result, "/etc/a").unwrap(), text);
    }
    for (fields, key, value) in [
        ("mode: 0644", "mode", json!(420)),
        ("mode: 0o600", "mode", json!(384)),
        ("overwrite: No", "overwrite", json!(false)),
        ("overwrite: 'off'", "overwrite", json!(false)),
        ("overwrite: FALSE", "overwrite", json!(false)),
    ] {
        assert_eq!(translate("fcos 1.5", &one_file(fields)).json()["storage"]["files"][0][key], value);
    }
    for fields in ["mode: '0644'", "overwrite: 'false'", "overwrite: 'False'", "overwrite: 0", "contents: text"] {
        translate("fcos 1.5", &one_file(fields)).exits(1, &["a.bu:6:", "expected"]);
    }
    let binary = translate("fcos 1.5", &one_file("contents: {inline: !!binary /wD+}")).json();
    assert_eq!(opened(&binary["storage"]["files"][0]["contents"]), [0xff, 0, 0xfe]);
}

#[test]
fn findings_stand_at_the_butane_line_and_show_no_secret() {
    let mirror = "boot_device:\n  layout: x86_64\n  mirror: {devices: [/dev/a, /dev/b]}";
    let partition =
        "storage:\n  disks:\n    - device: /dev/b\n      partitions:\n        - type_guid: x\n          label: var";
    for (body, code, saying) in [
        (one_file("mode: 644"), 0, ["a.bu:6:", "decimal"]),
        (one_file("path: /etc/b"), 1, ["a.bu:5:", "appears again"]),
        (one_file("content: {inline: hunter2}"), 0, ["a.bu:6:", "did you mean `contents`"]),
        (one_file("contents: {inline: hunter2, source: 'data:,hunter2'}"), 1, ["a.bu:6:", "only one of"]),
        (one_file("contents: {inline: 31337, source: 'data:,'}"), 1, ["a.bu:6:", "only one of"]),
        (one_file("contents: {local: my hunter2}"), 1, ["a.bu:6:", "cannot embed"]),
        (one_file("user: &u {id: 1}\n      group: *u"), 0, ["a.bu:7:", "alias"]),
        ("ignition: {config: {merge: [{inline: hunter2}]}}".into(), 1, ["a.bu:3:", "not JSON"]),
        ("passwd:\n  users:\n    - name: a\n      passwordHash: hunter2".into(), 0, ["a.bu:6:", "`password_hash`"]),
        (
            "boot_device:\n  luks:\n    tang:\n      - url: ftp://a\n        thumbprint: b".into(),
            1,
            ["a.bu:6:", "Tang"],
        ),
        (format!("{mirror}\n{partition}"), 1, ["a.bu:10:", "storage.disks[0].partitions[0].type_guid"]),
        (mirror.replace("/dev/b", "b"), 1, ["a.bu:5:", "boot_device.mirror.devices[1]"]),
        (mirror.replace("/dev/b", "/dev/a"), 1, ["a.bu:5:", "duplicate"]),
        (format!("{mirror}\nstorage: {{files: [{{path: /a}}, {{path: /a}}]}}"), 1, ["storage.files[1]", "duplicate"]),
        ("storage:".into(), 0, ["a.bu:3:", "empty"]),
        ("---\npasswd: hunter2".into(), 0, ["warning", "only the first"]),
    ] {
        let said = translate("fcos 1.5", &body).exits(code, &saying);
        assert!(!said.contains("hunter2") && !said.contains("31337"), "{said}");
    }
}

#[test]
fn each_variant_refuses_what_its_system_cannot_do() {
    let luks = "storage: {luks: [{name: a, device: /dev/a, clevis: {tpm2: true}}]}";
    let mount = "storage: {filesystems: [{device: /dev/a, format: xfs, path: /srv, with_mount_unit: true}]}";
    for (refusing, accepting, body) in [
        ("flatcar 1.1", "fcos 1.5", luks),
        ("r4e 1.1", "flatcar 1.1", mount),
        ("fcos 1.6", "openshift 4.19", mount),
        ("fiot 1.0", "flatcar 1.0", "kernel_arguments: {should_exist: [a]}"),
        ("openshift 4.12", "openshift 4.13", "passwd: {users: [{name: core, password_hash: a}]}"),
        ("openshift 4.22", "fcos 1.6", "passwd: {users: [{name: other}]}"),
        ("openshift 4.22", "fcos 1.6", "storage: {links: [{path: /a, target: b}]}"),
        ("openshift 4.22", "fcos 1.6", "grub: {users: [{name: a, password_hash: b}]}"),
        ("openshift 4.10", "openshift 4.9", "storage: {files: [{path: /a, mode: 04755}]}"),
        ("fcos 1.7", "fcos 1.6", "boot_device: {mirror: {devices: [/dev/a, /dev/b]}}"),
        ("fcos 1.5", "fcos 1.6", "boot_device: {layout: s390x-virt}"),
    ] {
        translate(refusing, body).exits(1, &["a.bu:3:"]);
        translate(accepting, body).ok();
    }
    let ran = translate("fcos 1.1", luks);
    assert_has(&ran.stderr, &["has no `luks`", "came with fcos 1.2.0"]);
    assert_eq!(ran.json()["storage"], Value::Null);
}

#[test]
fn shorthand_lies_under_what_the_author_wrote() {
    let body = "
boot_device: {layout: ppc64le, luks: {tpm2: true}, mirror: {devices: [/dev/a, /dev/b]}}
grub: {users: [{name: root, password_hash: h}]}
storage:
  disks: [{device: /dev/b, partitions: [{label: root-2, size_mib: 9000}, {label: var}]}]
  luks: [{name: d, device: /dev/c, clevis: {tang: [{url: 'http://t', thumbprint: p}]}}]
  filesystems: [{device: /dev/mapper/d, format: xfs, path: /var/my-data, mount_options: [ro], with_mount_unit: true}]
systemd: {units: [{name: 'var-my\\x2ddata.mount', enabled: false}]}";
    let result = translate("fcos 1.6", body).json();
    let (storage, unit) = (&result["storage"], &result["systemd"]["units"][0]);
    let partitions = storage["disks"][1]["partitions"].as_array().unwrap();
    let labels: Vec<_> = partitions.iter().map(|partition| &partition["label"]).collect();
    assert_eq!(labels, ["prep-2", "reserved-2", "boot-2", "root-2", "var"]);
    assert_eq!((&partitions[3]["sizeMiB"], &storage["luks"][0]["device"]), (&json!(9000), &json!("/dev/md/md-root")));
    assert_eq!(unit["enabled"], false);
    assert_has(
        unit["contents"].as_str().unwrap(),
        &["Where=/var/my-data\n", "Options=ro,_netdev\n", "remote-fs.target"],
    );
    assert!(opened(&storage["files"][0]["append"][0]).ends_with(b"superusers=\"root\"\npassword_pbkdf2 root h\n"));
}

#[test]
fn local_files_and_trees_are_embedded() {
    let (folder, long) = (Folder::new(), "a line\n".repeat(100));
    folder.write("files/long", &long);
    folder.write("files/keys", "\u{feff}one\r\n\r\ntwo\r\n");
    folder.write("files/unit", "[Service]\n");
    folder.write("files/tree/bin/run", "x");
    folder.write("files/tree/secret", "y");
    folder.set_mode("files/tree/bin/run", 0o700);
    symlink("/etc/hosts", folder.path("files/tree/link")).unwrap();
    let body = "
passwd: {users: [{name: core, ssh_authorized_keys: [zero], ssh_authorized_keys_local: [keys]}]}
systemd: {units: [{name: a.service, contents_local: ./unit}]}
storage:
  files: [{path: /long, contents: {local: /long}}, {path: /opt/secret, mode: 0600}]
  trees: [{local: tree, path: /opt/, user: {name: core}}]";
    let result = translate_in(&folder, "fcos 1.7", body, &[]).json();
    assert_eq!(result["passwd"]["users"][0]["sshAuthorizedKeys"], json!(["zero", "one", "two"]));
    assert_eq!(result["systemd"]["units"][0]["contents"], "[Service]\n");
    assert_eq!(entry(&result, "/long").unwrap()["contents"]["compression"], "gzip");
    for (path, text, mode) in
        [("/long", &*long, None), ("/opt/bin/run", "x", Some(0o755)), ("/opt/secret", "y", Some(0o600))]
    {
        assert_eq!((&*contents(&result, path).unwrap(), entry(&result, path).unwrap()["mode"].as_i64()), (text, mode));
    }
    assert_eq!(
        result["storage"]["links"],
        json!([{"path": "/opt/link", "target": "/etc/hosts", "user": {"name": "core"}}])
    );
    assert_eq!(
        result["storage"]["directories"][1],
        json!({"path": "/opt/bin", "mode": 0o755, "user": {"name": "core"}})
    );

    let clash = "storage: {files: [{path: /secret, contents: {inline: z}}], trees: [{local: tree}]}";
    translate_in(&folder, "fcos 1.7", clash, &[]).exits(1, &["holds /secret"]);
    mcs(&["translate", &folder.path("a.bu")]).exits(1, &["--files-dir"]);
}

#[test]
fn nothing_outside_the_files_directory_is_read() {
    let folder = Folder::new();
    folder.write("files/inside", "fine");
    let outside = folder.write("files-private/key", "hunter2");
    symlink(&outside, folder.path("files/file-link")).unwrap();
    symlink("../files-private", folder.path("files/dir-link")).unwrap();
    symlink("inside", folder.path("files/good-link")).unwrap();
    for body in [
        one_file("contents: {local: ../files-private/key}"),
        one_file("contents: {local: file-link}"),
        one_file("contents: {local: dir-link/key}"),
        "storage: {trees: [{local: dir-link}]}".into(),
        "storage: {trees: [{local: a/../..}]}".into(),
        "systemd: {units: [{name: a.service, contents_local: file-link}]}".into(),
        "passwd: {users: [{name: a, ssh_authorized_keys_local: [file-link]}]}".into(),
    ] {
        assert!(!translate_in(&folder, "fcos 1.5", &body, &[]).exits(1, &["outside the files"]).contains("hunter2"));
    }
    translate_in(&folder, "fcos 1.5", &one_file(&format!("contents: {{local: {outside}}}")), &[])
        .exits(1, &["does not exist"]);
    let linked = translate_in(&folder, "fcos 1.5", &one_file("contents: {local: good-link}"), &[]).json();
    assert_eq!(contents(&linked, "/etc/a").unwrap(), "fine");
}

#[test]
fn the_openshift_variant_gives_a_machine_config() {
    let (folder, body) =
        (Folder::new(), "openshift: {fips: true, kernel_arguments: [nosmt]}\nboot_device: {luks: {tpm2: true}}");
    let yaml = translate_in(&folder, "openshift 4.19", body, &[]).ok();
    let object = translate("openshift 4.19", body).json();
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), object);
    assert_has(&yaml, &["kind: MachineConfig\n", "nosmt", "aes-cbc-essiv:sha256"]);
    mcs(&["validate", &folder.write("a.yaml", yaml)]).ok();
    assert!(!translate("openshift 4.20", body).ok().contains("--cipher"));
    translate_in(&folder, "openshift 4.19", body, &["--raw"]).exits(0, &["openshift.kernel_arguments", "left out"]);
}

#[test]
fn a_file_gives_the_same_result_however_it_was_saved() {
    let text = config("fcos 1.5", &one_file("contents:\n        inline: |\n          é\n          b"));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
        let result = run(command(PRODUCT, &["translate", "-"]), bytes).json();
        assert_eq!(contents(&result, "/etc/a").unwrap(), "é\nb\n");
    }
}

#[test]
fn butane_and_ignition_go_through_the_same_commands() {
    let folder = Folder::new();
    let ignition = with_file("/etc/b", "b");
    let plain = folder.put("b.ign", &ignition);
    assert_eq!(mcs(&["translate", &plain]).json()["ignition"], ignition["ignition"]);
    translate_in(&folder, "fcos 1.5", "kernel_arguments: {should_exist: [a]}", &["--to=3.2"]).exits(1, &["a.bu:3:"]);

    folder.write("files/a", "a");
    let body = one_file("contents: {local: a}");
    assert_eq!(translate_in(&folder, "fcos 1.5", &body, &["--to=3.1"]).json()["ignition"]["version"], "3.1.0");
    let merged = mcs(&["merge", &folder.path("a.bu"), &plain, "--files-dir", &folder.path("files")]).json();
    assert_eq!(["/etc/a", "/etc/b"].map(|path| contents(&merged, path).unwrap()), ["a", "b"]);
}
