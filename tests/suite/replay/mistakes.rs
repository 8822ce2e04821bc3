//! Inputs that each deserve a finding.

use std::collections::BTreeMap;

use super::folder;
use crate::findings::findings;

const EXPECTED: &[(&str, &[&str])] = &[
    ("bad-ca/not-pem.ign", &["not-pem.ign:15 error invalid-ca"]),
    ("boots-but-wrong/base64-marker", &["mc.yaml:16 warning base64-marker"]),
    ("boots-but-wrong/nm-0644", &["mc.yaml:14 warning keyfile-mode"]),
    ("boots-but-wrong/root-small.ign", &["root-small.ign:13 warning root-too-small"]),
    ("boots-but-wrong/var-no-mount.ign", &["var-no-mount.ign:21 warning missing-mount-unit"]),
    ("embedded-spec2/config.ign", &["config.ign:7 error embedded-config"]),
    ("empty-source/dir", &["mc.yaml:16 warning empty-source"]),
    ("file-under-file/dir", &["20-b.yaml:13 error path-beneath-file"]),
    ("ign-bom-utf16/bom.ign", &["bom.ign:1 error encoding"]),
    ("ign-bom-utf16/utf16.ign", &["utf16.ign:1 error encoding"]),
    ("ign-not-json/comment-json.ign", &["comment-json.ign:1 error not-json"]),
    ("ign-not-json/newline-in-string.ign", &["newline-in-string.ign:1 error not-json"]),
    ("ign-not-json/octal-json.ign", &["octal-json.ign:1 error not-json"]),
    ("ign-not-json/trailing-comma.ign", &["trailing-comma.ign:1 error not-json"]),
    ("ign-not-json/yaml-ign.ign", &["yaml-ign.ign:1 error not-json"]),
    ("kustomize-overlay/base", &[]),
    (
        "kustomize-overlay/overlay",
        &[
            "kustomization.yaml:3 warning kustomize",
            "kustomization.yaml:4 warning kustomize",
            "role.yaml:4 warning kustomize",
            "role.yaml:6 note implied-pool",
        ],
    ),
    ("kustomize-unlisted/dir", &["20-retired.yaml:4 warning kustomize", "kustomization.yaml:3 warning kustomize"]),
    ("messages/cloud-config.ign", &["cloud-config.ign:1 error cloud-config"]),
    ("messages/comment.json", &["comment.json:1 error not-json"]),
    ("messages/helm", &["pool.yaml:1 error helm", "helm:0 warning empty"]),
    ("messages/nbsp.yaml", &["nbsp.yaml:1 error odd-space"]),
    ("messages/patch.yaml", &["patch.yaml:1 warning kustomize"]),
    // Its pointer is sound. The mistake was ours, in not reading it.
    ("messages/secret.yaml", &[]),
    ("mode-0420/dir", &["mc.yaml:14 warning mode-converted-twice"]),
    ("no-overwrite/config.ign", &["config.ign:8 warning missing-overwrite"]),
    ("read-only-path/dir", &["mc.yaml:13 warning read-only-path", "mc2.yaml:13 warning read-only-path"]),
    (
        "skipped-silently/dir",
        &[
            "20-motd.bu:1 warning left-out",
            "30-kubelet.yaml:2 warning left-out",
            "extra.ign:1 warning left-out",
            "wrapped.yaml:7 warning left-out",
        ],
    ),
    ("ssh-key-file/cr.pub", &["cr.pub:1 error ssh-key"]),
    ("ssh-key-file/cut.pub", &["cut.pub:1 error ssh-key"]),
    ("ssh-keys-in-config/password.ign", &["password.ign:9 warning plain-password"]),
    ("ssh-keys-in-config/placeholder", &["mc.yaml:15 warning ssh-key", "mc.yaml:16 warning ssh-key"]),
];

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn each_mistake_draws_its_finding_at_its_line() {
    for (input, expected) in EXPECTED {
        assert_eq!(findings(&[&format!("{}/mistakes/{input}", folder())]), *expected, "{input}");
    }
    for kind in std::fs::read_dir(format!("{}/mistakes", folder())).unwrap() {
        let kind = format!("{}/", kind.unwrap().file_name().display());
        assert!(EXPECTED.iter().any(|(input, _)| input.starts_with(&kind)), "nothing is expected of {kind}");
    }
}

/// Each of these warnings has been read and found true. A new one needs the same.
#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn public_files_draw_only_the_boot_warnings_that_are_true() {
    const BOOT_WARNINGS: [(&str, usize); 13] = [
        ("base64-marker", 0),
        ("empty-source", 0),
        ("keyfile-mode", 0),
        ("linked-path", 0),
        ("missing-mount-unit", 1),
        ("missing-overwrite", 2),
        ("mode-converted-twice", 0),
        ("mount-unit-name", 0),
        ("plain-password", 0),
        ("read-only-path", 0),
        ("root-owned-parent", 0),
        ("root-too-small", 0),
        ("ssh-key", 7),
    ];
    let mut counts = BTreeMap::new();
    for kind in ["ignition", "machineconfigs", "pointers", "pools"] {
        for entry in std::fs::read_dir(format!("{}/corpus/{kind}", folder())).unwrap() {
            let path = entry.unwrap().path();
            for found in machine_config_server::validate(&path.to_string_lossy(), &std::fs::read(&path).unwrap()) {
                *counts.entry(found.code()).or_default() += 1;
            }
        }
    }
    assert_eq!(BOOT_WARNINGS.map(|(code, _)| (code, counts.get(code).copied().unwrap_or(0))), BOOT_WARNINGS);
    assert_eq!(counts.get("other"), None);
}
