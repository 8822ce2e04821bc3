//! `diff` gives OpenShift's verdict on a change, and names the rule that decided.

use serde_json::{Value, json};

use crate::support::Folder;
use crate::support::objects::machine_config;
use crate::support::process::{Ran, mcs};

fn diff(old: &Value, new: &Value, format: &str) -> Ran {
    let files = Folder::new();
    let [old, new] = [("old", old), ("new", new)].map(|(name, sections)| {
        let mut config = sections.clone();
        config["ignition"]["version"] = json!("3.5.0");
        files.put(name, &machine_config(name, "worker", config))
    });
    mcs(&["diff", &old, &new, "--output", format])
}

/// Every change must fall under `rule`.
#[track_caller]
fn assert_verdict(old: &Value, new: &Value, class: &str, rule: &str) {
    let ran = diff(old, new, "json");
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    let changes = report["changes"].as_array().unwrap();
    assert!(!changes.is_empty(), "no change from {old} to {new}");
    assert!(changes.iter().all(|change| change["class"] == class && change["rule"] == rule), "{report}");
    assert_eq!((&report["blocked"], ran.code), (&json!(class == "blocked"), Some((class == "blocked").into())));
}

fn users(users: Value) -> Value {
    json!({"passwd": {"users": users}})
}

fn core(keys: &[&str]) -> Value {
    json!({"name": "core", "sshAuthorizedKeys": keys})
}

#[test]
fn a_change_to_any_user_is_judged_by_the_whole_new_list() {
    let ops = json!({"name": "ops"});
    let in_wheel = |key| json!({"name": "core", "sshAuthorizedKeys": [key], "groups": ["wheel"]});
    for (old, new, class, rule) in [
        (json!([core(&["a"])]), json!([core(&["b"])]), "reaches-running-nodes", "applied"),
        (json!([core(&["a"])]), json!([]), "reaches-running-nodes", "applied"),
        (json!([core(&["a"])]), json!([{"name": "core", "passwordHash": "h"}]), "reaches-running-nodes", "applied"),
        (json!([core(&["a"]), ops]), json!([core(&["b"]), ops]), "blocked", "other-user"),
        (json!([core(&["a", "b"]), ops]), json!([core(&["b", "a"]), ops]), "blocked", "other-user"),
        (json!([core(&["a"]), ops]), json!([ops, core(&["a"])]), "blocked", "other-user"),
        (json!([in_wheel("a")]), json!([in_wheel("b")]), "blocked", "core-fields"),
        (json!([core(&["a"])]), json!([core(&[])]), "blocked", "core-credentials"),
        (json!([]), json!([{"name": "core"}]), "blocked", "core-credentials"),
        (json!([core(&["a"]), ops]), json!([core(&["a"])]), "new-nodes-only", "user-removed"),
        (json!([in_wheel("a")]), json!([core(&["a"])]), "new-nodes-only", "user-field-removed"),
    ] {
        assert_verdict(&users(old), &users(new), class, rule);
    }
    let mut unrelated = users(json!([in_wheel("a"), ops]));
    let before = unrelated.clone();
    unrelated["systemd"] = json!({"units": [{"name": "a.service"}]});
    assert_verdict(&before, &unrelated, "reaches-running-nodes", "applied");
}

#[test]
fn order_counts_where_openshift_compares_lists_as_written() {
    let both_ways = |section: &str, list: &str, one: Value, other: Value| {
        [json!({section: {list: [one, other]}}), json!({section: {list: [other, one]}})]
    };
    let link = |path| json!({"path": path, "target": "t"});
    for ([old, new], rule) in [
        (both_ways("storage", "directories", json!({"path": "/a"}), json!({"path": "/b"})), "directories"),
        (both_ways("storage", "links", link("/a"), link("/b")), "links"),
        (both_ways("storage", "disks", json!({"device": "/dev/a"}), json!({"device": "/dev/b"})), "storage"),
        (both_ways("passwd", "groups", json!({"name": "a"}), json!({"name": "b"})), "groups"),
        (both_ways("kernelArguments", "shouldExist", json!("a"), json!("b")), "ignition-kernel-arguments"),
    ] {
        assert_verdict(&old, &new, "blocked", rule);
        diff(&old, &new, "text").exits(1, &["reordered", rule]);
    }
    let [old, new] = both_ways("storage", "files", json!({"path": "/a"}), json!({"path": "/b"}));
    diff(&old, &new, "text").exits(0, &["No changes"]);
}

#[test]
fn links_can_only_be_removed_all_at_once_and_stay_on_running_nodes() {
    let links = |paths: &[&str]| json!({"storage": {"links": paths.iter().map(|path| json!({"path": path, "target": "t"})).collect::<Value>()}});
    assert_verdict(&links(&["/a", "/b"]), &links(&[]), "new-nodes-only", "links-removed");
    assert_verdict(&links(&["/a", "/b"]), &links(&["/a"]), "blocked", "links");
}

#[test]
fn some_files_block_a_config_even_when_they_have_not_changed() {
    for (file, rule) in [
        (json!({"path": "/a", "append": [{"source": "data:,a"}]}), "file-append"),
        (json!({"path": "/run/machine-config-daemon-force"}), "force-file"),
        (json!({"path": "/a", "mode": 0o4755}), "file-mode"),
    ] {
        let holding = json!({"storage": {"files": [file]}});
        assert_verdict(&json!({}), &holding, "blocked", rule);
        assert_verdict(&holding, &holding, "blocked", rule);
        assert_verdict(&holding, &json!({}), "reaches-running-nodes", "applied");
    }
}

#[test]
fn only_butane_for_openshift_can_be_blocked() {
    let files = Folder::new();
    let metadata = "metadata: {name: a, labels: {machineconfiguration.openshift.io/role: worker}}";
    for (header, code, saying) in [
        ("variant: fcos\nversion: 1.5.0".to_owned(), 0, "first-boot"),
        (format!("variant: openshift\nversion: 4.16.0\n{metadata}"), 1, "Blocked"),
    ] {
        let new = files.write("new.bu", format!("{header}\nstorage: {{disks: [{{device: /dev/a}}]}}"));
        mcs(&["diff", &files.write("old.bu", header), &new]).exits(code, &["storage.disks[/dev/a]", saying]);
    }
}

#[test]
fn a_password_in_a_url_is_hidden_whatever_it_holds() {
    for password in ["SECRET", "12/SECRET", "/SECRET", "12?SECRET", "12#SECRET", "a@b/SECRET", "12/SECRET=a,b"] {
        let url = format!("http://user:{password}@host");
        let new = json!({
            "ignition": {"proxy": {"httpProxy": url}, "config": {"merge": [{"source": url}]}},
            "kernelArguments": {"shouldExist": [format!("proxy={url}"), url]},
            "storage": {"luks": [{"name": "a", "device": "/dev/a", "clevis": {"tang": [{"url": url, "thumbprint": "t"}]}}]},
        });
        let old = json!({"storage": {"luks": [{"name": "a", "device": "/dev/a"}]}});
        for format in ["text", "json"] {
            let said = diff(&old, &new, format).exits(1, &["ignition.proxy.httpProxy", "clevis.tang"]);
            assert!(!said.contains("SECRET") && !said.contains("user:"), "{said}");
        }
    }
}
