//! A fault keeps the last good state or stops the start, and is named either way.

use std::fs;

use super::*;
use crate::support::process::{mcs, run};
use crate::support::server::ANY_PORTS;

/// Checks that no command that reads the directory afresh passes over the fault.
#[track_caller]
fn assert_refused_by_all(root: &str, saying: &str) {
    let serve = [&["serve", root], &ANY_PORTS[..], &["--secure-port=off"]].concat();
    for arguments in [&["validate", root][..], &["render", root, "--pool=worker"], &serve] {
        run(unprivileged(arguments), b"").exits(1, &[saying]);
    }
}

#[test]
fn a_subfolder_that_cannot_be_examined_is_never_dropped() {
    let (manifests, share) = (Folder::new(), Folder::new());
    manifests.put("a.json", &part("a", "1"));
    manifests.put("outer/inner/b.json", &part("b", "1"));
    share.put("mounted/c.json", &part("c", "1"));
    point(&manifests, "site", &share.path("mounted"));
    point(&manifests, "README.md", "gone");
    let server = Server::launch(unprivileged(&[]), &["serve", manifests.root()]);
    let check = |saying: &str, mend: &dyn Fn()| {
        wait_for_report(&server, saying);
        assert_eq!(served(&server), "a=1 b=1 c=1");
        assert_refused_by_all(manifests.root(), saying);
        mend();
        wait_for_recovery(&server, "a=1 b=1 c=1");
    };
    fs::rename(share.path("mounted"), share.path("away")).unwrap();
    check("site: No such file", &|| fs::rename(share.path("away"), share.path("mounted")).unwrap());
    manifests.set_mode("outer", 0o444);
    check("inner: Permission denied", &|| manifests.set_mode("outer", 0o755));
    manifests.set_mode("outer", 0o111);
    check("outer: Permission denied", &|| manifests.set_mode("outer", 0o755));
}

#[test]
fn a_lasting_io_error_is_named() {
    let site = Folder::new();
    site.put("v1/a.json", &part("a", "1"));
    point(&site, "current", "v1");
    let server = Server::start(&["serve", &site.path("current")]);
    let check = |link: &str, target: &str, saying: &str| {
        point(&site, link, target);
        wait_for_report(&server, saying);
        assert_eq!(served(&server), "a=1");
        fs::remove_file(site.path(link)).unwrap();
        point(&site, "current", "v1");
        wait_for_recovery(&server, "a=1");
    };
    check("current", "current", "Too many levels of symbolic links");
    check("v1/b.json", "b.json", "Too many levels of symbolic links");
    // This regular file opens, and then fails every read at its start.
    check("v1/b.json", "/proc/self/mem", "Input/output error");
}

#[test]
fn a_manifest_that_loses_its_contents_keeps_its_objects() {
    let (server, manifests) = Server::of(&[part("a", "1"), part("b", "1")], &[]);
    for (text, saying) in [
        ("\n", "has been emptied"),
        ("{\"kind\": ", "1.json:1:"),
        ("", "has been emptied"),
        ("404: Not Found\n", "no longer holds anything"),
        ("\u{feff}---\r\n", "has been emptied"),
    ] {
        manifests.write("1.json", text);
        wait_for_report(&server, saying);
        assert_eq!(served(&server), "a=1 b=1");
    }
    assert_refused_by_all(manifests.root(), "the file is empty");
    fs::remove_file(manifests.path("1.json")).unwrap();
    wait_for_recovery(&server, "a=1");
}

#[test]
fn objects_that_are_commented_out_are_removed() {
    let (server, manifests) = Server::of(&[part("a", "1")], &[]);
    manifests.put("b.yaml", &part("b", "1"));
    wait_for_recovery(&server, "a=1 b=1");
    manifests.write("b.yaml", format!("# {}\n", part("b", "1")));
    wait_for_recovery(&server, "a=1");
    mcs(&["validate", manifests.root()]).ok();
}

#[test]
fn a_host_config_that_loses_its_match_keeps_the_last_good_state() {
    let (server, manifests) = Server::of(&[part("a", "1"), host("1")], &[]);
    let text = host("2").to_string();
    for (right, wrong) in [(MAC, &MAC[..16]), ("\"match\"", "\"mtach\""), ("\"macs\"", "\"nics\"")] {
        manifests.write("1.json", text.replace(right, wrong));
        wait_for_report(&server, "HostConfig host is invalid");
        assert_eq!(served(&server), "a=1 host=1");
        manifests.put("1.json", &host("1"));
        wait_for_recovery(&server, "a=1 host=1");
    }
}

#[test]
fn a_host_config_that_was_unreadable_at_the_start_holds_no_change_back() {
    let unreadable = host_config("other", json!({"addresses": ["10.0.0.256"]}), with_files(&[]));
    let (server, manifests) = Server::of(&[part("a", "1"), host("1"), unreadable], &[]);
    manifests.put("0.json", &part("a", "2"));
    wait_until("the change", || served(&server) == "a=2 host=1");
}
