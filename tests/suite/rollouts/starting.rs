//! What it takes to start a rollout.

use serde_json::json;

use super::rig::Rig;
use crate::machines::rack;
use crate::support::assert_has;
use crate::support::process::mcs;

#[test]
fn a_slip_starts_nothing() {
    let rig = Rig::of(2);
    let cases: [(&[&str], i32, &str); 6] = [
        (&["--yes"], 2, "no machines are selected"),
        (&["--all", "--yes", "--batch=0"], 2, "--batch"),
        (&["--all", "--yes", "--by=room"], 1, "the inventory has no column room"),
        (&["w1", "w3", "--yes"], 1, "there is no machine w3"),
        (&["--all"], 1, "pass --yes"),
        (&["--all", "--dry-run"], 0, "nothing is started"),
    ];
    for (arguments, status, words) in cases {
        rig.rollout("start", arguments).exits(status, &[words]);
    }
    for verb in ["status", "wait", "pause", "resume", "cancel"] {
        rig.rollout(verb, &[]).exits(1, &["there is no rollout"]);
    }
    rig.start(&["w1"]);
    rig.rollout("start", &["w2", "--yes"]).exits(1, &["rollout 1 is running, and only one goes at a time"]);
}

#[test]
fn it_needs_check_ins_and_the_servers_state() {
    for (settings, words) in [(json!({"checkIn": false}), "no `checkIn: true`"), (json!({}), "no server has used")] {
        let site = rack::site("v1alpha1", settings, "name,mac,pool\nw1,@1,metal\n");
        let state = site.files.path("state");
        mcs(&["rollout", "start", &site.files.path("fleet"), "--state-dir", &state, "--all", "--yes"])
            .exits(1, &[words]);
        assert!(!std::fs::exists(state).unwrap());
    }
}

#[test]
fn the_command_needs_no_secret_and_a_new_one_halts_the_rollout() {
    let rig = Rig::prepared(&["metal,r1,bmc"; 2], |site| {
        let config = "variant: flatcar\nversion: 1.0.0\nstorage:\n  files:\n    - path: /etc/token\n      contents: {inline: \"{{ secret('token') }}\"}\n";
        site.files.write("fleet/token.tmpl.bu", config);
        site.files.write("fleet/fleet.yaml", site.files.read("fleet/fleet.yaml").replace("base.ign", "token.tmpl.bu"));
        site.files.write("secrets/token", "the first");
        Vec::new()
    });
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    rig.rack.site.files.write("secrets/token", "the second");
    assert_has(&rig.becomes("halted"), &["the config of w1 has changed"]);
    assert!(rig.armed().is_empty());
}

#[test]
fn nothing_is_armed_from_other_files_than_the_servers() {
    let rig = Rig::of(1);
    let files = &rig.rack.site.files;
    for name in ["fleet.yaml", "hosts.csv", "base.ign", "bmc-ca.crt", "os/kernel", "os/initrd"] {
        files.write(&format!("clone/{name}"), files.read(&format!("fleet/{name}")).replace("hello", "unpushed"));
    }
    mcs(&["rollout", "start", &files.path("clone"), "--state-dir", &files.path("state"), "--all", "--yes"]).ok();
    assert_has(&rig.becomes("running"), &["has yet to read the files that were confirmed"]);
    assert!(rig.armed().is_empty());
    files.write("fleet/base.ign", files.read("clone/base.ign"));
    rig.comes_through(1);
}
