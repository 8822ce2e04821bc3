//! Each error of `validate`, confirmed by the real Ignition client.

use machine_config_server::validate;
use serde_json::{Value, json};

use crate::findings::configs::{booting_configs, failing_configs, inline, merging, unparsable_files};
use crate::findings::network::{Verdict, keyfiles, said_of_keyfile};
use crate::findings::{config, findings};
use crate::support::Folder;
use crate::support::ignition::Node;
use crate::support::objects::{MCO, machine_config, with_file, worker};
use crate::support::process::{PRODUCT, command, mcs, run};

#[test]
#[ignore = "needs ignition"]
fn ignition_cannot_parse_what_is_not_strict_json() {
    let folder = Folder::new();
    for (bytes, _, _, cause) in unparsable_files() {
        let ran = run(command("ignition-validate", &[&folder.write("a.ign", &bytes)]), b"");
        assert_eq!(ran.code, Some(1), "{cause}");
        let log = Node::try_boot(&merging(inline(&bytes))).err().unwrap_or_else(|| panic!("it boots: {cause}"));
        assert!(log.contains("config is not valid"), "{cause}: {log}");
    }
}

#[test]
#[ignore = "needs ignition"]
fn each_error_fails_the_boot_for_its_own_cause() {
    for (config, code) in failing_configs() {
        let log = Node::try_boot(&config).err().unwrap_or_else(|| panic!("it boots: {config}"));
        let causes: &[_] = match code {
            "path-beneath-file" => &["not a directory"],
            "invalid-ca" => &["PEM", "x509", "asn1"],
            _ => &["config is not valid", "config version"],
        };
        assert!(causes.iter().any(|cause| log.contains(cause)), "{config}: {log}");
    }
}

#[test]
#[ignore = "needs ignition"]
fn their_nearest_good_neighbours_boot() {
    for config in booting_configs() {
        Node::boot(&config);
    }
}

#[test]
#[ignore = "needs ignition"]
fn a_path_beneath_another_configs_file_fails_the_boot() {
    let folder = Folder::new();
    folder.put("a.json", &worker(""));
    folder.put("b.json", &machine_config("b", "worker", with_file("/etc/motd/b", "")));
    assert_eq!(findings(&[folder.root()]), ["b.json:1 error path-beneath-file"]);
    let rendered = mcs(&["render", folder.root(), "--pool=worker", "--format=machineconfig", "--output=json"]).json();
    let log = Node::try_boot(&config(json!({"storage": rendered["spec"]["config"]["storage"]}))).err().unwrap();
    assert!(log.contains("not a directory"), "{log}");
}

#[test]
#[ignore = "needs systemd"]
fn a_mount_unit_is_told_the_name_that_systemd_wants() {
    for place in ["/var/my-data", "/var/lib/a b", "/var/.a/b.c:d_e", "/var/é@1"] {
        let name = run(command("systemd-escape", &["--path", "--suffix=mount", place]), b"").ok();
        let unit = json!({"name": "a.mount", "contents": format!("[Mount]\nWhere={place}\n")});
        let found = validate("a.ign", config(json!({"systemd": {"units": [unit]}})).to_string().as_bytes());
        assert_eq!(found[0].hint, Some(format!("name it `{}`", name.trim())));
    }
}

#[test]
#[ignore = "needs nmcli"]
fn libnm_refuses_and_ignores_what_the_findings_say() {
    let nmcli = std::env::var("NMCLI").expect("NMCLI must name the program; tests/real-parts sets it");
    for (profile, verdict) in keyfiles() {
        let rewrite = command(&nmcli, &["--offline", "connection", "modify", "connection.zone", "any"]);
        let ran = run(rewrite, profile.as_bytes());
        let said = said_of_keyfile(&profile);
        let is_refused = said.iter().any(|finding| finding.contains("NetworkManager refuses"));
        assert_eq!(ran.code != Some(0), is_refused, "{profile}\n{}\n{said:?}", ran.stderr);
        if let Verdict::Drops(lost, _) = verdict {
            assert!(profile.contains(lost) && !ran.stdout.contains(lost), "{lost} is kept in\n{}", ran.stdout);
        }
    }
}

#[test]
#[ignore = "needs kubectl"]
fn the_build_that_the_hint_names_gives_the_patched_config() {
    let folder = Folder::new();
    folder.put("base/a.json", &worker("base"));
    folder.write("base/kustomization.yaml", "resources: [a.json]");
    let patch = json!({"apiVersion": format!("{MCO}/v1"), "kind": "MachineConfig", "metadata": {"name": "10-motd"}, "spec": {"fips": true}});
    folder.put("my overlay/patch.json", &patch);
    folder.write("my overlay/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.json}]");
    let said = mcs(&["validate", &folder.path("my overlay")]).exits(0, &[]);
    let build = said.split("`kustomize build ").nth(1).unwrap().split(" | ").next().unwrap();
    let built = run(command("sh", &["-c", &format!("kubectl kustomize {build}")]), b"").ok();
    assert_eq!(run(command(PRODUCT, &["validate", "--strict", "-"]), built.as_bytes()).ok(), "ok\n");
    let render = command(PRODUCT, &["render", "-", "--pool=worker", "--format=machineconfig", "--output=json"]);
    let spec: Value = run(render, built.as_bytes()).json()["spec"].take();
    assert_eq!((&spec["fips"], &spec["config"]["storage"]["files"][0]["path"]), (&json!(true), &json!("/etc/motd")));
}
