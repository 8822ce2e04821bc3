//! A directory of manifests, through `render`.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::{Ran, mcs};
use crate::support::{Folder, assert_has};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn folder_of(objects: &[Value]) -> Folder {
    let folder = Folder::new();
    (0..).zip(objects).for_each(|(index, object)| _ = folder.put(&format!("{index}.json"), object));
    folder
}

fn render(folder: &Folder, pool: &str, flags: &[&str]) -> Ran {
    mcs(&[&["render", folder.root(), "--pool", pool], flags].concat())
}

fn spec_of(folder: &Folder, pool: &str, flags: &[&str]) -> Value {
    render(folder, pool, &[&["--format=machineconfig", "--output=json"], flags].concat()).json()["spec"].take()
}

#[test]
fn a_custom_pool_takes_the_workers_configs_and_then_its_own() {
    let mut own = machine_config("00-early", "infra", with_file("/etc/motd", "infra"));
    own["spec"]["kernelArguments"] = json!(["a", "a"]);
    let folder = folder_of(&[worker("worker"), own, machine_config("m", "master", with_file("/m", ""))]);
    let config = render(&folder, "infra", &[]).json();
    assert_eq!((contents(&config, "/etc/motd").unwrap(), entry(&config, "/m")), ("infra".into(), None));
    let annotations = json_file(&config, "/etc/machine-config-daemon/node-annotations.json");
    assert!(annotations[format!("{MCO}/firstPivotConfig")].as_str().unwrap().starts_with("rendered-infra-"));
    assert_eq!(spec_of(&folder, "infra", &[])["kernelArguments"], json!(["a", "a"]));
    assert!(entry(&render(&folder, "master", &[]).json(), "/etc/motd").is_none());
    render(&folder, "infra", &[]).exits(0, &["00-early overrides /etc/motd of 10-motd"]);
    render(&folder, "absent", &[]).exits(1, &["the pools are infra, master, worker"]);
}

#[test]
fn a_generated_config_does_not_set_the_image() {
    let mut generated = worker("");
    generated["spec"]["osImageURL"] = json!("stale");
    generated["metadata"]["annotations"] = json!({format!("{MCO}/generated-by-controller-version"): "1"});
    assert_eq!(spec_of(&folder_of(&[generated]), "worker", &[])["osImageURL"], "");
}

#[test]
fn ssh_keys_become_machine_configs() {
    let (folder, keys) = (folder_of(&[worker("")]), Folder::new());
    folder.write("install-config.yaml", format!("baseDomain: example.com\nsshKey: |\n  {KEY} installer\n"));
    let given = keys.write("id.pub", format!("# mine\r\n{KEY} laptop\r\n"));
    for pool in ["master", "worker"] {
        let user = &spec_of(&folder, pool, &["--ssh-key", &given])["config"]["passwd"]["users"][0];
        assert_eq!(
            user,
            &json!({"name": "core", "sshAuthorizedKeys": [format!("{KEY} installer"), format!("{KEY} laptop")]})
        );
    }
    let private = keys.write("id", "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n");
    assert!(!render(&folder, "worker", &["--ssh-key", &private]).exits(1, &["private"]).contains("hunter2"));
}

#[test]
fn ssh_keys_reach_the_workers_when_their_usual_name_has_another_role() {
    let folder = folder_of(&[worker(""), machine_config("99-worker-ssh", "infra", with_file("/etc/infra", ""))]);
    let keys = Folder::new();
    let given = keys.write("id.pub", KEY);
    for (pool, files) in [("worker", 1), ("infra", 2)] {
        let config = &spec_of(&folder, pool, &["--ssh-key", &given])["config"];
        assert_eq!(config["passwd"]["users"][0]["sshAuthorizedKeys"], json!([KEY]));
        assert_eq!(config["storage"]["files"].as_array().unwrap().len(), files);
    }
}

#[test]
fn a_key_file_that_would_lock_its_owner_out_is_refused() {
    let (folder, keys) = (folder_of(&[worker("")]), Folder::new());
    for (text, cause) in [
        (format!("{KEY}\n{}", &KEY[..52]), "line 2 is an SSH key that is cut short"),
        (KEY.replace("AAAAI", "AA!AI"), "damaged"),
        (format!("{KEY} one{KEY} two"), "two SSH keys"),
        (format!("{KEY} one\r{KEY} two\r"), "carriage return"),
        ("ssh-ed25519 YOUR_KEY".into(), "not an OpenSSH public key"),
    ] {
        render(&folder, "worker", &["--ssh-key", &keys.write("id.pub", text)]).exits(1, &[cause]);
    }
}

#[test]
fn a_pool_that_cannot_boot_is_rendered_as_in_openshift_but_given_to_no_node() {
    let folder = folder_of(&[worker(""), machine_config("20-b", "worker", with_file("/etc/motd/b", ""))]);
    render(&folder, "worker", &[]).exits(1, &["beneath /etc/motd"]);
    render(&folder, "worker", &["--format=machineconfig"]).exits(0, &["beneath /etc/motd", "/etc/motd/b"]);
}

#[test]
fn a_spec_2_config_that_embeds_another_is_still_rendered_for_its_old_clients() {
    let child = format!("data:;base64,{}", crate::support::base64(r#"{"ignition": {"version": "2.2.0"}}"#));
    let old = json!({"ignition": {"version": "2.2.0", "config": {"append": [{"source": child}]}}});
    let served = render(&folder_of(&[machine_config("a", "worker", old)]), "worker", &["--spec=2.2"]).json();
    assert_eq!(served["ignition"]["config"]["append"][0]["source"], child);
}

#[test]
fn a_file_gives_the_same_result_however_it_was_saved() {
    let clean = format!(
        "apiVersion: {MCO}/v1\nkind: MachineConfig\nmetadata:\n  name: a\n  labels: {{{MCO}/role: worker}}\nspec:\n  config:\n    \
         ignition: {{version: 3.2.0}}\n    storage:\n      files:\n      - {{path: /é, mode: 420, overwrite: true}}\n"
    ).replace("overwrite: true}", "overwrite: true, contents: {source: 'data:,a'}}");
    let result = |bytes: &[u8]| {
        let folder = Folder::new();
        folder.write("deep/er/a.Yml", bytes);
        render(&folder, "worker", &[]).ok()
    };
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("---\n# nothing\n---\nkind: Other\n---\n{clean}...\n"),
        format!("kind: List\nitems:\n- {}", clean.replace('\n', "\n  ")),
        clean.replace("420", "0644").replace("true", "yes"),
        clean.replace("spec:\n", "spec:\n  kernelArguments: null\n"),
    ];
    for saved in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        assert_eq!(result(&saved), result(clean.as_bytes()), "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn two_objects_of_one_name_are_an_error_that_names_both_files() {
    render(&folder_of(&[worker("a"), worker("b")]), "worker", &[]).exits(1, &["0.json", "1.json"]);
}

#[test]
fn a_pointer_is_flattened_into_one_config_that_needs_no_server() {
    let (folder, files) = (folder_of(&[worker("pool")]), Folder::new());
    let packed = format!("data:;base64,{}", crate::support::base64(gzip(b"mine")));
    let mine = json!({"path": "/etc/motd", "contents": {"source": packed, "compression": "gzip"}});
    let mut pointer = with_files(&[mine, file("/etc/own", "own")]);
    let embedded = format!("data:;base64,{}", crate::support::base64(with_file("/etc/late", "late").to_string()));
    pointer["ignition"]["config"] =
        json!({"merge": [{"source": "https://mcs:22623/config/worker"}, {"source": embedded}]});
    let ran = render(
        &folder,
        "worker",
        &["--pointer", &files.put("p.ign", &pointer), "--out", &files.write("flat.ign", "was public")],
    );
    assert_has(&ran.exits(0, &[]), &["overrides the pointer's storage.files[/etc/motd]"]);
    let flat: Value = serde_json::from_str(&files.read("flat.ign")).unwrap();
    assert_eq!((&flat["ignition"], files.mode("flat.ign")), (&json!({"version": "3.2.0"}), 0o600));
    assert_eq!(
        ["/etc/motd", "/etc/own", "/etc/late"].map(|path| contents(&flat, path).unwrap()),
        ["pool", "own", "late"]
    );
}

#[test]
fn validate_finds_what_would_be_refused_skipped_or_overridden() {
    let config = |name: &str, storage: Value, text: &str| {
        let units = json!([{"name": "a.service", "dropins": [{"name": "a.conf", "contents": text}]}]);
        machine_config(
            name,
            "worker",
            json!({"ignition": {"version": "3.2.0"}, "storage": storage, "systemd": {"units": units}}),
        )
    };
    let folder = folder_of(&[
        config("a", json!({"files": [file("/one", "")], "links": [{"path": "/two", "target": "/x"}]}), "# a"),
        config(
            "b",
            json!({"directories": [{"path": "/one"}], "files": [file("/two", ""), file("/etc/machine-config-daemon", "")]}),
            "# b",
        ),
        machine_config("c", "Workers", with_files(&[])),
        json!({"variant": "openshift"}),
        json!({"apiVersion": format!("{MCO}/v1"), "Kind": "MachineConfigPool"}),
    ]);
    folder.write("empty.yaml", "");
    let said = mcs(&["validate", folder.root()])
        .exits(1, &["b overrides /one", "b overrides /two", "b overrides a.service.d/a.conf"]);
    assert_has(&said, &["at or under", "did you mean `worker`", "Butane", "no `kind`", "is empty"]);
}

#[test]
fn a_tree_that_is_rendered_into_the_directory_is_not_read_back() {
    let folder = folder_of(&[worker("")]);
    let write_tree = || mcs(&["render", folder.root(), "--dest-dir", &folder.path("tree")]).ok();
    assert_eq!(write_tree(), write_tree());
}
