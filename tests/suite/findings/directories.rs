//! Mistakes that show only across the files of a directory.

use serde_json::json;

use super::{config, findings, in_directory, manifest};
use crate::support::objects::*;
use crate::support::process::mcs;
use crate::support::{Folder, assert_has, in_repository};

const NONE: [&str; 0] = [];

fn base() -> (&'static str, String) {
    ("base.yaml", manifest("base", "worker", "{files: [{path: /etc/a}]}"))
}

fn declared_pool(name: &str) -> String {
    let selector = json!({"matchLabels": {format!("{MCO}/role"): name}});
    object("MachineConfigPool", name, json!({"machineConfigSelector": selector})).to_string()
}

/// A HostConfig whose name is on line 3, and whose one path is on line 8.
fn host(name: &str, spec: &str, path: &str) -> String {
    format!(
        "apiVersion: machineconfigserver.dev/v1alpha1\nkind: HostConfig\nmetadata: {{name: {name}}}\nspec:\n  {spec}\n  \
         config:\n    ignition: {{version: 3.2.0}}\n    storage: {{files: [{{path: {path}, contents: {{source: 'data:,'}}}}]}}\n"
    )
}

#[test]
fn the_example_is_quiet() {
    assert_eq!(findings(&[&in_repository("deploy/example")]), NONE);
}

#[test]
fn a_path_beneath_a_file_is_found_across_a_pool_and_its_hosts() {
    let beneath = |role| ("b.yaml", manifest("00-b", role, "{directories: [{path: /etc/a/b}]}"));
    assert_eq!(in_directory(&[base(), beneath("worker")]), ["b.yaml:9 error path-beneath-file"]);
    assert_eq!(in_directory(&[base(), beneath("master")]), NONE);
    let replaced = ("c.yaml", manifest("c", "worker", "{directories: [{path: /etc/a}]}"));
    assert_eq!(in_directory(&[base(), beneath("worker"), replaced]), NONE);
    let overlay = |path| ("h.yaml", host("h", "match: {serials: [s]}", path));
    assert_eq!(in_directory(&[base(), overlay("/etc/a/b")]), ["h.yaml:8 error path-beneath-file"]);
    assert_eq!(in_directory(&[beneath("worker"), overlay("/etc/a")]), ["h.yaml:8 error path-beneath-file"]);
}

#[test]
fn a_mount_unit_may_come_from_another_config_of_the_pool() {
    let disk =
        ("disk.yaml", manifest("disk", "worker", "{filesystems: [{device: /dev/sdb, format: xfs, path: /var}]}"));
    let unit = config(json!({"systemd": {"units": [{"name": "var.mount", "contents": "[Mount]\nWhere=/var\n"}]}}));
    let unit = |role| ("unit.json", machine_config("unit", role, unit.clone()).to_string());
    assert_eq!(in_directory(&[disk.clone(), unit("worker")]), NONE);
    assert_eq!(in_directory(&[disk, unit("master")]), ["disk.yaml:9 warning missing-mount-unit"]);
}

#[test]
fn what_render_refuses_is_an_error() {
    let controller = ("controller.json", controller_config("a CA", "").to_string());
    let at = |storage| ("a.yaml", manifest("a", "worker", storage));
    for (files, pool, expected) in [
        (vec![base(), ("p.json", declared_pool("infra"))], "infra", "p.json:1 error empty-pool"),
        (vec![controller.clone(), at("{files: [{path: /etc/kubernetes}]}")], "worker", "a.yaml:9 error reserved-path"),
        (
            vec![controller, at("{directories: [{path: /etc/kubernetes/kubelet-ca.crt}]}")],
            "worker",
            "a.yaml:9 error reserved-path",
        ),
    ] {
        let folder = Folder::new();
        for (name, text) in files {
            folder.write(name, text);
        }
        mcs(&["render", folder.root(), "--pool", pool]).exits(1, &[]);
        assert_eq!(findings(&[folder.root()]), [expected]);
    }
    let (name, text) = at("{files: [{path: /etc/machine-config-daemon}]}");
    assert_eq!(findings(&[&Folder::new().write(name, text)]), ["a.yaml:9 error reserved-path"]);
}

#[test]
fn a_pool_that_no_cluster_can_store_names_its_largest_inputs() {
    let folder = Folder::new();
    // In base64, 768 bytes take 1 KiB.
    for (name, kibibytes) in [("small", 600), ("large", 900)] {
        folder.put(
            &format!("{name}.json"),
            &machine_config(name, "worker", with_file(&format!("/etc/{name}"), &"-".repeat(kibibytes * 768))),
        );
    }
    assert_eq!(findings(&[folder.root()]), NONE);
    folder.put("last.json", &machine_config("last", "worker", with_file("/etc/last", &"-".repeat(40 * 768))));
    assert_eq!(findings(&[folder.root()]), ["large.json:1 warning too-large-for-cluster"]);
    mcs(&["validate", folder.root()]).exits(0, &["large (901 KiB), small (601 KiB), last (41 KiB)"]);
}

#[test]
fn two_hosts_that_give_one_machine_the_same_path_are_named() {
    let clash = ["b.yaml:8 warning host-clash"];
    for (one, other, path, expected) in [
        ("match: {macs: ['52:54:00:ab:cd:ef']}", "match: {macs: [5254.00AB.CDEF]}", "/etc/hostname", &clash[..]),
        ("match: {hostnames: [node]}", "match: {hostnames: [NODE], serials: [s]}", "/etc/hostname", &clash),
        ("match: {addresses: [10.0.0.0/24]}", "match: {addresses: [10.0.0.7]}", "/etc/hostname", &clash),
        ("match: {serials: [s]}", "match: {serials: [s]}", "/etc/other", &NONE),
        ("match: {serials: [s]}", "match: {serials: [t]}", "/etc/hostname", &NONE),
        (
            "<<: {match: {serials: [s]}, pools: [worker]}",
            "<<: {match: {serials: [s]}, pools: [master]}",
            "/etc/hostname",
            &NONE,
        ),
    ] {
        let master = ("m.yaml", manifest("m", "master", "{}"));
        let hosts = [("a.yaml", host("a", one, "/etc/hostname")), ("b.yaml", host("b", other, path))];
        assert_eq!(in_directory(&[&[base(), master][..], &hosts].concat()), expected, "{one}");
    }
}

#[test]
fn a_role_one_typo_from_another_is_a_warning_and_an_implied_pool_a_note() {
    let with_roles = |roles: &[&str]| {
        let configs = (0..).zip(roles).map(|(index, role)| manifest(&format!("c{index}"), role, "{}"));
        let mut found = in_directory(&[("a.yaml", configs.collect::<Vec<_>>().join("---\n"))]);
        found.retain(|found| !found.ends_with("note implied-pool"));
        found
    };
    for typo in ["wroker", "worke", "Master", "masters", "workor"] {
        assert_eq!(with_roles(&[typo]), ["a.yaml:5 warning role-typo"], "{typo}");
    }
    assert_eq!(with_roles(&["stroage", "storage", "storage"]), ["a.yaml:5 warning role-typo"]);
    assert_eq!(with_roles(&["rack1", "rack2", "worker-a", "worker-b", "cpu", "gpu", "worker1"]), NONE);

    let folder = Folder::new();
    folder.write("a.yaml", manifest("a", "infra", "{}"));
    assert_eq!(findings(&[folder.root(), "--strict"]), ["a.yaml:5 note implied-pool"]);
    assert_eq!(mcs(&["validate", "--strict", folder.root()]).ok(), "ok\n");
    folder.write("pool.json", declared_pool("infra"));
    assert_eq!(findings(&[folder.root()]), NONE);
}

#[test]
fn a_kustomization_is_named_only_where_its_build_would_differ() {
    let other = |name| (name, manifest("other", "worker", "{}"));
    let listing = |name, text: &str| (name, text.to_owned());
    assert_eq!(in_directory(&[base(), listing("kustomization.yaml", "resources: [./base.yaml]")]), NONE);
    assert_eq!(
        in_directory(&[base(), other("old/b.yaml"), listing("Kustomization", "resources: [base.yaml]")]),
        ["b.yaml:4 warning kustomize"]
    );
    let nested = |top| {
        [
            base(),
            other("sub/b.yaml"),
            listing("sub/kustomization.yml", "resources: [b.yaml]"),
            listing("kustomization.yaml", top),
        ]
    };
    assert_eq!(in_directory(&nested("resources: [base.yaml, sub/]")), NONE);
    assert_eq!(in_directory(&nested("resources: [base.yaml]")), ["b.yaml:4 warning kustomize"]);
    let patching = listing("kustomization.yaml", "resources: [base.yaml]\npatchesStrategicMerge: [p.yaml]");
    assert_eq!(
        in_directory(&[base(), other("p.yaml"), patching]),
        ["kustomization.yaml:2 warning kustomize", "p.yaml:4 warning kustomize"]
    );
    let chart = [
        base(),
        listing("c/Chart.yaml", "name: c"),
        listing("c/templates/a.yaml", "kind: MachineConfig\nname: {{ .name }}"),
    ];
    assert_eq!(in_directory(&chart), ["a.yaml:2 error helm"]);
}

#[test]
fn what_is_left_out_is_named_unless_its_built_twin_is_there() {
    let butane = "variant: openshift\nversion: 4.14.0\nmetadata: {name: twin}\n".to_owned();
    let twin = machine_config("twin", "worker", config(json!({})));
    let policy = json!({"kind": "Policy", "spec": {"object-templates": [{"objectDefinition": twin}]}});
    let config_map = json!({"kind": "ConfigMap", "data": {"config": twin.to_string()}});
    let runtime = object("ContainerRuntimeConfig", "a", json!({"containerRuntimeConfig": {}}));
    for (name, text, (twin_file, twin_name)) in [
        ("src/a.BU", butane.clone(), ("built.yaml", "twin")),
        ("a.yml", butane, ("built.yaml", "twin")),
        ("a.bu", "{ not even YAML".into(), ("a.yaml", "any")),
        ("a.ign", String::new(), ("a.yaml", "any")),
        ("a.json", config(json!({})).to_string(), ("a.yaml", "any")),
        ("a.json", policy.to_string(), ("built.yaml", "twin")),
        ("a.json", config_map.to_string(), ("built.yaml", "twin")),
        ("a.json", runtime.to_string(), ("built.yaml", "99-worker-generated-containerruntime")),
    ] {
        let found = in_directory(&[base(), (name, text.clone())]);
        assert!(matches!(&found[..], [only] if only.contains(" warning ")), "{name}: {found:?}");
        if !text.is_empty() {
            assert!(found[0].ends_with(":1 warning left-out"), "{name}: {found:?}");
            assert_eq!(in_directory(&[base(), (name, text), (twin_file, manifest(twin_name, "worker", "{}"))]), NONE);
        }
    }
    let reference = json!({"kind": "Event", "involvedObject": {"kind": "MachineConfig", "name": "a"}});
    assert_eq!(in_directory(&[base(), ("a.json", reference.to_string())]), NONE);
}

#[test]
fn render_warns_of_the_same_and_gives_what_it_gave_without_them() {
    let (folder, (name, text)) = (Folder::new(), base());
    folder.write(name, text);
    let render = || mcs(&["render", folder.root(), "--pool=worker"]);
    let before = render().ok();
    folder.write("a.bu", [0xff, 0, 0xc0]);
    folder.write("b.ign", "{,");
    folder.write("Kustomization", "resources: []");
    std::os::unix::fs::symlink("gone", folder.path("c.ign")).unwrap();
    let ran = render();
    assert_has(&ran.stderr, &["a.bu", "b.ign", &format!("kustomize build {}", folder.root())]);
    assert_eq!(ran.ok(), before);
}
