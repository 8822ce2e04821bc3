//! `serve --rollout-hook`.

use std::os::unix::fs::PermissionsExt;

use super::rig::Rig;
use crate::support::process::mcs;
use crate::support::redfish::Answer;
use crate::support::{assert_has, wait_for, wait_until};

/// The hook notes each call in the file `calls`, and then runs `body`.
fn with_hook(rows: &[&str], body: &str, flags: &[&str]) -> Rig {
    Rig::prepared(rows, |site| {
        let note = r#"echo "$* $MCS_POOL $MCS_COLUMN_RACK $MCS_RESTART" >>calls"#;
        site.files.write("calls", "");
        site.files.write("hook", format!("#!/bin/sh\n{note}\n{body}\n"));
        std::fs::set_permissions(site.files.path("hook"), PermissionsExt::from_mode(0o755)).unwrap();
        ["--rollout-hook=hook"].iter().chain(flags).map(|flag| (*flag).to_owned()).collect()
    })
}

fn calls(rig: &Rig) -> String {
    rig.rack.site.files.read("calls")
}

#[test]
fn it_drains_before_the_arming_and_checks_before_the_next_machine() {
    let rig = with_hook(&["metal,r 1;x,bmc", "metal,r2,"], r#"until [ -e "$1-$2" ]; do sleep 0.05; done"#, &[]);
    let let_end = |call: &str| rig.rack.site.files.write(call, "");
    rig.start(&["--all"]);
    wait_until("the hook", || !calls(&rig).is_empty());
    rig.stages_become("draining waiting");
    assert!(rig.armed().is_empty() && rig.bmc(1).changes().is_empty());
    let_end("before-w1");
    rig.comes_through(1);
    rig.stages_become("checking waiting");
    let_end("after-w1");

    // This one has no BMC, so it is armed by the time that the hook restarts it.
    wait_until("the hook", || calls(&rig).contains("before w2"));
    rig.install(2, "result=ok");
    let_end("after-w2");
    let_end("before-w2");
    rig.becomes("done");
    let expected = "before w1 metal r 1;x no\nafter w1 metal r 1;x no\nbefore w2 metal r2 yes\nafter w2 metal r2 no\n";
    assert_eq!(calls(&rig), expected);
}

#[test]
fn its_failure_is_the_machines_and_leaves_nothing_armed() {
    for row in ["metal,r1,bmc", "metal,r1,"] {
        let rig = with_hook(&[row, row], r"yes | head -c 1000000 >&2; printf 'no \033[1mquorum\n\n' >&2; exit 3", &[]);
        rig.start(&["--all"]);
        assert_has(&rig.becomes("halted"), &[r"the hook's `before` failed (exit status: 3): no \u{1b}[1mquorum"]);
        assert!(rig.armed().is_empty());
        assert_eq!(rig.restarts(), [0, 0]);
    }
    let rig = with_hook(&["metal,r1,bmc"; 2], r#"[ "$1" = before ]"#, &[]);
    rig.start(&["--all"]);
    rig.comes_through(1);
    assert_has(&rig.becomes("halted"), &["the hook's `after` failed"]);
}

#[test]
fn a_machine_whose_bmc_is_broken_is_not_drained() {
    let rig = with_hook(&["metal,r1,bmc"], "", &[]);
    rig.bmc(1).intercept(|_, _| Some(Answer::status(404)));
    rig.start(&["--all"]);
    rig.becomes("halted");
    assert_eq!(calls(&rig), "");
}

#[test]
fn one_that_hangs_is_ended_with_its_children() {
    let rig =
        with_hook(&["metal,r1,bmc"], "sleep 100 & echo $! >pid; mv pid child; wait", &["--rollout-hook-timeout=2s"]);
    rig.start(&["--all"]);
    let child = wait_for("the hook", || std::fs::read_to_string(rig.rack.site.files.path("child")).ok());
    assert_has(&rig.becomes("halted"), &["did not end within --rollout-hook-timeout"]);
    let command_line = || std::fs::read(format!("/proc/{}/cmdline", child.trim())).unwrap_or_default();
    wait_until("the child's end", || command_line().is_empty());
}

#[test]
fn one_that_cannot_be_run_stops_the_start() {
    mcs(&["serve", "deploy/fleet", "--rollout-hook=Cargo.toml"]).exits(2, &["not the path of an executable file"]);
}
