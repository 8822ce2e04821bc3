//! Butane files as people keep them: in a folder, merging each other, and pasted from a web page.

use super::findings;
use crate::support::Folder;
use crate::support::process::mcs;

const HEAD: &str = "variant: fcos\nversion: 1.5.0\n";

#[test]
fn a_folder_without_a_pool_has_each_config_checked() {
    let folder = Folder::new();
    folder.write("motd", "hello");
    folder.write("good.bu", format!("{HEAD}storage: {{files: [{{path: /etc/motd, contents: {{local: motd}}}}]}}"));
    assert_eq!(mcs(&["validate", "--strict", folder.root()]).ok(), "ok\n");

    folder.write("more/bad.yaml", format!("{HEAD}storage: {{files: [{{path: motd}}]}}"));
    folder.write("old.ign", "{\"ignition\": {}}");
    assert_eq!(findings(&[folder.root()]), ["bad.yaml:3 error invalid-path", "old.ign:1 error spec-version"]);
}

#[test]
fn a_merge_of_butane_is_told_how_to_do_it() {
    let folder = Folder::new();
    folder.write("users.bu", HEAD);
    for (reference, status) in [
        ("local: users.ign", 1),
        ("local: users.bu", 1),
        ("inline: 'variant: fcos'", 1),
        ("source: 'https://a/b.bu'", 0),
    ] {
        let config = folder.write("a.bu", format!("{HEAD}ignition: {{config: {{merge: [{{{reference}}}]}}}}"));
        mcs(&["validate", &config, "--files-dir", folder.root()]).exits(status, &["the pool's `configs`"]);
    }
}

#[test]
fn a_no_break_space_beside_a_key_is_the_first_thing_that_is_said() {
    let good =
        format!("{HEAD}storage:\n  files:\n    - path: /etc/a\n      contents:\n        inline: |\n          a\n");
    let folder = Folder::new();
    for (plain, odd, line) in [
        ("variant: ", "variant:\u{a0}", 1),
        ("path: ", "path:\u{a0}", 5),
        ("path: ", "path: \u{a0}", 5),
        ("path:", "path\u{a0}:", 5),
        ("inline: ", "inline:\u{a0}", 7),
    ] {
        let found = findings(&[&folder.write("a.bu", good.replace(plain, odd))]);
        assert!(found.contains(&format!("a.bu:{line} error odd-space")), "{odd}: {found:?}");
        assert!(found.iter().all(|finding| finding.ends_with("odd-space")), "{odd}: {found:?}");
    }
}
