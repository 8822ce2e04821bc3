//! `pointer update` for fleets, old clients, other encodings and many files.

use serde_json::json;

use super::{URL, bundles, cas, stub, update};
use crate::support::process::mcs;
use crate::support::{Folder, base64};

const FLEET_URL: &str = "https://mcs.example:22623/config";

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_fleets_url_needs_no_pool() {
    let files = Folder::new();
    for url in [FLEET_URL.to_owned(), format!("{FLEET_URL}/")] {
        let pointer = mcs(&["pointer", "new", "--url", &url, "--mac=52-54-00-00-00-01"]).json();
        assert_eq!(pointer["ignition"]["config"]["merge"], json!([{"source": format!("{url}?mac=52:54:00:00:00:01")}]));
        let moved = update(&files, &pointer, &["--url", URL]).json();
        assert_eq!(moved["ignition"]["config"]["merge"], json!([{"source": format!("{URL}?mac=52:54:00:00:00:01")}]));
        assert_eq!(update(&files, &moved, &["--url", &url]).json(), pointer);
        let extracted = mcs(&["pointer", "extract", &files.put("p.ign", &pointer), "--role=worker"]).ok();
        assert!(!extracted.contains("mcs.example"), "{extracted}");
    }
}

#[test]
fn a_strangers_config_path_is_never_taken_for_a_pools_entry() {
    let (files, foreign) = (Folder::new(), "https://cmdb.example/api/config");
    let added = update(&files, &stub("3.2.0", foreign, &[]), &["--url=https://mcs.example/config/worker"]).json();
    let edited = update(&files, &added, &["--hostname=a"]).json();
    let expected = json!([{"source": foreign}, {"source": "https://mcs.example/config/worker?hostname=a"}]);
    assert_eq!(edited["ignition"]["config"]["merge"], expected);
}

#[test]
fn a_bundle_that_an_old_client_half_reads_is_repaired_once() {
    let files = Folder::new();
    let [(old_file, old), (new_file, new)] = cas(&files);
    let (bundle, both) = (format!("{old}{new}"), ["--ca", &old_file, "--ca", &new_file]);
    for spec in ["2.2.0", "2.4.0", "3.0.0"] {
        let repaired = update(&files, &stub(spec, URL, &[&bundle]), &both).json();
        assert_eq!(bundles(&repaired), [&*bundle, &new]);
        assert_eq!(update(&files, &repaired, &both).json(), repaired);
        for pointer in [repaired, stub(spec, URL, &[&bundle])] {
            let rotated = update(&files, &pointer, &["--ca", &new_file, "--retire-ca", &old_file]).json();
            assert_eq!(bundles(&rotated), [&*new]);
        }
    }
    assert_eq!(bundles(&update(&files, &stub("3.1.0", URL, &[&bundle]), &both).json()), [bundle]);
}

#[test]
fn a_token_moves_to_the_query_when_the_spec_has_no_headers() {
    let files = Folder::new();
    let pointer = mcs(&["pointer", "new", "--url", URL, "--token=a+b"]).json();
    for (spec, list) in [("--spec=2.2", "append"), ("--spec=3.0", "merge")] {
        let lowered = update(&files, &pointer, &[spec]).json();
        assert_eq!(lowered["ignition"]["config"][list], json!([{"source": format!("{URL}?token=a%2Bb")}]));
    }
}

#[test]
fn a_token_file_may_hold_an_opaque_token() {
    let (files, token) = (Folder::new(), "0123456789abcdef".repeat(4));
    let path = files.write("token", format!("{token}\n"));
    mcs(&["pointer", "new", "--url", URL, "--token-file", &path]).exits(0, &[&format!("Bearer {token}")]);
}

#[test]
fn a_rewritten_pointer_is_plain_utf8_even_when_nothing_else_changes() {
    let (files, plain) = (Folder::new(), stub("3.2.0", URL, &[]).to_string());
    let secret = |pointer: &[u8]| format!("kind: Secret\ndata:\n  userData: {}\n", base64(pointer));
    for saved in [utf16(&plain), format!("\u{feff}{plain}").into()] {
        for (before, after) in [
            (saved.clone(), plain.clone().into_bytes()),
            (base64(&saved).into(), base64(&plain).into()),
            (utf16(&secret(&saved)), utf16(&secret(plain.as_bytes()))),
        ] {
            let path = files.write("stub", before);
            mcs(&["pointer", "update", &path, "--in-place"]).exits(0, &["plain UTF-8", "updated"]);
            assert_eq!(std::fs::read(&path).unwrap(), after);
            mcs(&["pointer", "update", &path, "--in-place"]).exits(0, &["nothing to change"]);
        }
    }
}

#[test]
fn many_files_are_all_checked_before_any_is_written() {
    let files = Folder::new();
    let [(_, old), (new_file, new)] = cas(&files);
    let (before, after) = (stub("3.1.0", URL, &[&old]), stub("3.1.0", URL, &[&old, &new]));
    let (stale, fresh) = (files.put("stale.ign", &before), files.put("fresh.ign", &after));
    let run = |more: &[&str]| mcs(&[&["pointer", "update", "--ca", &new_file, &stale], more].concat());
    run(&[&fresh]).exits(2, &["--in-place or --diff"]);
    run(&[&files.write("cut.ign", "{"), &files.path("absent.ign"), "--in-place"])
        .exits(1, &["cut.ign:1:", "absent.ign", "2 of 3 files"]);
    assert!(!run(&[&fresh, "--diff"]).exits(0, &["stale.ign (updated)"]).contains("fresh.ign"));
    assert_eq!(files.read("stale.ign"), before.to_string());

    let each = json!([{"changed": true, "file": stale}, {"changed": false, "file": fresh}]);
    assert_eq!(run(&[&fresh, "--in-place", "--output=json"]).json(), json!({"changed": true, "files": each}));
    assert_eq!(files.read("stale.ign"), after.to_string());
    assert_eq!(run(&["--in-place", "--output=json"]).json(), json!({"changed": false}));
}
