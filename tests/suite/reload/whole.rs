//! What is served is one whole state that the files were in.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::assert_has;

#[test]
fn a_symlink_that_is_swapped_back_and_forth_never_mixes_two_releases() {
    let site = Folder::new();
    for release in ["v1", "v2"] {
        for number in 0..200 {
            site.put(&format!("{release}/{number}.json"), &part(&format!("part{number}"), release));
        }
    }
    point(&site, "current", "v1");
    let server = Server::start(&["serve", &site.path("current")]);
    let release = || {
        let marks = marks(&server);
        assert!(marks.len() == 200 && marks.values().all(|version| *version == marks["part0"]), "{marks:?}");
        marks["part0"].clone()
    };
    let swaps = || {
        let mut random = fastrand::Rng::with_seed(1);
        for last in ["v2", "v1", "v2"] {
            for target in ["v2", "v1"].repeat(20) {
                point(&site, "current", target);
                std::thread::sleep(Duration::from_millis(random.u64(0..40)));
            }
            point(&site, "current", last);
            wait_until(last, || release() == last);
        }
    };
    meanwhile(|| _ = release(), swaps);
}

#[test]
fn a_directory_that_goes_away_is_read_again_when_it_returns() {
    let site = Folder::new();
    site.put("manifests/a.json", &part("a", "1"));
    let server = Server::start(&["serve", &site.path("manifests")]);
    fs::rename(site.path("manifests"), site.path("away")).unwrap();
    wait_for_report(&server, "No such file");
    assert_eq!(served(&server), "a=1");
    site.put("away/b.json", &part("b", "1"));
    fs::rename(site.path("away"), site.path("manifests")).unwrap();
    wait_for_recovery(&server, "a=1 b=1");
}

#[test]
fn a_change_behind_a_symlink_or_a_hard_link_is_served() {
    let (server, manifests) = Server::of(&[part("a", "1")], &[]);
    let elsewhere = Folder::new();
    point(&manifests, "b.json", &elsewhere.put("b.json", &part("b", "1")));
    fs::hard_link(manifests.path("0.json"), elsewhere.path("a.json")).unwrap();
    wait_for_recovery(&server, "a=1 b=1");
    elsewhere.put("b.json", &part("b", "2"));
    wait_for_recovery(&server, "a=1 b=2");
    // No watched folder hears of this write, as with one from another machine to a network filesystem.
    fs::create_dir(elsewhere.path("unwatched")).unwrap();
    fs::rename(elsewhere.path("a.json"), elsewhere.path("unwatched/a.json")).unwrap();
    elsewhere.put("b.json", &part("b", "3"));
    wait_for_recovery(&server, "a=1 b=3");
    fs::write(elsewhere.path("unwatched/a.json"), part("a", "2").to_string()).unwrap();
    wait_for_recovery(&server, "a=2 b=3");
}

#[test]
fn a_slow_rsync_is_waited_for_and_named() {
    let (server, manifests) = Server::of(&[part("a", "1"), part("b", "1")], &[]);
    let (temporary, text) = (manifests.path(".1.json.Xy12Zq"), part("b", "2").to_string());
    let mut transfer = File::create(&temporary).unwrap();
    manifests.put("0.json", &part("a", "2"));
    meanwhile(|| transfer.write_all(b" ").unwrap(), || wait_for_report(&server, ".1.json.Xy12Zq keeps changing"));
    assert_eq!(served(&server), "a=1 b=1");
    transfer.write_all(text.as_bytes()).unwrap();
    drop(transfer);
    fs::rename(temporary, manifests.path("1.json")).unwrap();
    wait_for_recovery(&server, "a=2 b=2");
}

#[test]
fn a_temporary_file_that_was_left_behind_holds_nothing_back() {
    let (server, manifests) = Server::of(&[part("a", "1")], &[]);
    manifests.write(".0.json.Xy12Zq", "{");
    manifests.put("0.json", &part("a", "2"));
    wait_for_recovery(&server, "a=2");
}

#[test]
fn bootstrap_does_not_serve_yaml_that_is_cut_at_a_line_end() {
    let tree = Folder::new();
    let server = Server::start(&write_tree(&tree, with_file("/old", "")).each_ref().map(String::as_str));
    let has = |path: &str| entry(&server.http.boot("master", "3.4.0").json(), path).is_some();
    let mut writer = File::create(tree.path("machine-configs/rendered-master-1.yaml")).unwrap();
    let start = "kind: MachineConfig\nmetadata: {name: rendered-master-1}\nspec:\n  config:\n    \
                 ignition: {version: 3.2.0}\n    storage:\n      files:\n      - path: /first\n";
    writer.write_all(start.as_bytes()).unwrap();
    wait_for_report(&server, "rendered-master-1.yaml keeps changing or is still being written");
    assert!(has("/old"));
    writer.write_all(b"      - path: /last\n").unwrap();
    drop(writer);
    wait_until("the whole file", || has("/first") && has("/last") && readiness(&server) == "ready\n");
}

#[test]
fn a_commit_that_breaks_a_pool_and_edits_a_host_keeps_both() {
    let invalid_source = machine_config("b", "worker", with_file("relative", ""));
    let links = json!({"ignition": {"version": "3.2.0"}, "storage": {"links": [{"path": "/etc", "target": "/x"}]}});
    let site = Folder::new();
    let release = |name: &str, version: &str, b: &Value| {
        site.put(&format!("{name}/a.json"), &part("a", version));
        site.put(&format!("{name}/b.json"), b);
        site.put(&format!("{name}/host.json"), &host(version));
        point(&site, "current", name);
    };
    release("good", "1", &part("b", "1"));
    let server = Server::start(&["serve", &site.path("current")]);
    for broken in [invalid_source, machine_config("b", "worker", links)] {
        release("broken", "2", &broken);
        wait_for_report(&server, "validate");
        assert_eq!(served(&server), "a=1 b=1 host=1");
        point(&site, "current", "good");
        wait_for_recovery(&server, "a=1 b=1 host=1");
    }
    release("mended", "2", &part("b", "2"));
    wait_for_recovery(&server, "a=2 b=2 host=2");
}

#[test]
fn keys_from_a_pipe_outlast_reloads() {
    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl";
    let manifests = Folder::new();
    manifests.put("a.json", &part("a", "1"));
    let piping = command("sh", &["-c", &format!("exec \"$0\" \"$@\" <<END\n{KEY}\nEND"), PRODUCT]);
    let server = Server::launch(piping, &["serve", manifests.root(), "--ssh-key=/dev/stdin"]);
    manifests.put("a.json", &part("a", "2"));
    wait_for_recovery(&server, "a=2");
    assert_has(&server.http.boot("worker", "3.4.0").text(), &[KEY]);
}
