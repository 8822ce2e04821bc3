//! Accepting a finding by its code and its file.

use super::findings;
use crate::support::Folder;
use crate::support::process::mcs;

const READ_ONLY: &str = "variant: fcos\nversion: 1.5.0\nstorage: {directories: [{path: /data}]}\n";

#[test]
fn a_flag_accepts_one_code_in_one_file_or_folder() {
    let folder = Folder::new();
    let first = folder.write("a.bu", READ_ONLY);
    let second = folder.write("more/b.bu", READ_ONLY);
    let accept = |code: &str, path: &str| format!("--accept={code}:{path}");
    let in_first = accept("read-only-path", &first);
    assert_eq!(findings(&[&first, &second, &in_first]), ["b.bu:3 warning read-only-path"]);
    assert_eq!(
        findings(&["--strict", &first, &second, &in_first, &accept("read-only-path", &folder.path("more"))]),
        [""; 0]
    );

    let unused = findings(&[&first, &accept("quadlet", &first)]);
    assert_eq!(unused, ["a.bu:3 warning read-only-path", "a.bu:0 note unused-acceptance"]);

    folder.write("a.bu", READ_ONLY.replace("/data", "data"));
    mcs(&["validate", &first, &accept("invalid-path", &first)]).exits(1, &["not absolute", "cannot be accepted"]);
    mcs(&["validate", &first, "--accept=quadlet"]).exits(2, &["CODE:FILE"]);
    mcs(&["validate", &first, "--accept=quadlett:a.bu"]).exits(2, &["did you mean `quadlet`"]);
}
