//! Writers of keys that are killed.

use super::Site;
use crate::support::process::{PRODUCT, command, mcs, run};

/// Each replaces a key or makes one.
const WRITERS: [&[&str]; 2] = [&["token", "rotate", "--token-key-file=certs/keys"], &["ca", "next"]];

fn site_with_token_keys() -> Site {
    let site = Site::new();
    site.0.write("certs/keys", mcs(&["token", "keygen"]).ok());
    site
}

/// Returns whether the writer was killed.
fn run_under(site: &Site, killer: &[&str], writer: &[&str]) -> bool {
    let mut command = command(killer[0], &[&killer[1..], &[PRODUCT], writer].concat());
    command.current_dir(site.0.root());
    let ran = run(command, b"");
    assert!(matches!(ran.code, None | Some(0)), "{}", ran.stderr);
    ran.code.is_none()
}

fn hidden_files(site: &Site) -> Vec<String> {
    site.files()
        .into_iter()
        .map(|(_, name)| name)
        .filter(|name| name.starts_with('.') && name != ".gitignore")
        .collect()
}

#[test]
fn a_kill_in_the_middle_of_a_write_leaves_every_file_as_it_was_and_no_other() {
    let site = site_with_token_keys();
    let before = site.files();
    for writer in WRITERS {
        // The kernel kills a process that writes past this limit.
        assert!(run_under(&site, &["prlimit", "--fsize=50", "--core=0"], writer));
        assert_eq!(site.files(), before);
    }
}

#[test]
#[ignore = "needs strace"]
fn only_a_kill_just_before_a_rename_leaves_a_file_and_the_next_command_removes_it() {
    for writer in WRITERS {
        for call in ["fchmod", "fsync", "linkat", "/^rename"] {
            for nth in 1.. {
                let site = site_with_token_keys();
                let inject = format!("--inject={call}:error=EIO:signal=KILL:when={nth}");
                if !run_under(&site, &["strace", "--follow-forks", &format!("--trace={call}"), &inject], writer) {
                    assert!(nth > 1, "{writer:?} never calls {call}");
                    break;
                }
                assert_eq!(hidden_files(&site).len(), usize::from(call == "/^rename"), "{writer:?} at {call} {nth}");
                assert!(!run_under(&site, &["env"], writer));
                assert_eq!(hidden_files(&site), [""; 0]);
            }
        }
    }
}
