//! Which machines are in flight when.

use super::rig::Rig;
use crate::support::assert_has;

#[test]
fn one_goes_alone_and_the_rest_in_batches_one_rack_after_another() {
    let rig = Rig::new(&["metal,r10,bmc", "metal,r2,bmc", "metal,r2,bmc", "metal,r2,bmc", "metal,r2,bmc"]);
    let plan = rig.start(&["--all", "--by=Rack", "--batch=2"]);
    assert_has(&plan, &["ERASES", "/dev/sda", "2 at a time, one rack after another"]);

    rig.awaits_restart(2);
    assert_eq!(rig.armed(), ["w2"]);
    rig.comes_through(2);
    rig.stages_become("done restarting restarting waiting waiting");
    assert_eq!(rig.armed(), ["w3", "w4"]);
    rig.comes_through(4);
    rig.comes_through(3);
    rig.stages_become("done done done restarting waiting");
    assert_eq!(rig.armed(), ["w5"]);
    assert_eq!(rig.rack.server.metric("mcs_rollout_machines{stage=\"done\"}"), 3.0);
    rig.comes_through(5);
    rig.comes_through(1);

    rig.rollout("wait", &[]).exits(0, &["Rollout 1 is done", "5 done"]);
    assert_eq!(rig.restarts(), [1; 5]);
    assert!(rig.armed().is_empty());
    rig.rack.site.machines("show", &["w1"]).exits(0, &["taken up by rollout 1"]);
}

#[test]
fn only_the_outdated_machines_are_reinstalled() {
    let rig = Rig::of(2);
    rig.rack.install("w1", "mac=@1");
    rig.set_motd("new");
    rig.rack.install("w2", "mac=@2");
    assert_has(&rig.start(&["--outdated"]), &["file /etc/motd has changed"]);
    rig.stages_become("restarting");
    rig.comes_through(1);
    rig.becomes("done");
    assert!(rig.bmc(2).requests().is_empty());
    rig.rollout("start", &["--outdated", "--yes"]).exits(1, &["no machine in the inventory meets the selection"]);
}

#[test]
fn a_machine_that_runs_from_memory_is_only_restarted() {
    let rig = Rig::new(&["live,r1,bmc"]);
    rig.check_in(1, "result=ok");
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    assert!(rig.armed().is_empty());
    rig.stages_become("restarting");
    rig.rack.runs_from_memory("mac=@1");
    rig.stages_become("booting");
    rig.check_in(1, "result=ok");
    rig.becomes("done");
}

#[test]
fn a_machine_without_a_bmc_waits_for_a_hand() {
    let rig = Rig::new(&["metal,r1,"]);
    assert_has(&rig.start(&["--all"]), &["hook or hand"]);
    rig.stages_become("restarting");
    rig.rollout("wait", &["--timeout=1s"]).exits(1, &["restart it by hand", "is running, and not done"]);
    rig.install(1, "result=ok");
    rig.becomes("done");
}

#[test]
fn a_pause_lets_those_in_flight_finish() {
    let rig = Rig::of(2);
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    rig.rollout("pause", &[]).exits(0, &["is paused"]);
    rig.comes_through(1);
    rig.stages_become("done waiting");
    let rig = rig.killed_and_started_again();
    assert_eq!(rig.status()["state"], "paused");
    assert_eq!(rig.restarts(), [1, 0]);
    rig.rollout("resume", &[]).exits(0, &["is running"]);
    rig.comes_through(2);
    rig.becomes("done");
}

#[test]
fn it_goes_on_after_a_kill_at_each_step_and_installs_nothing_twice() {
    let mut rig = Rig::of(2);
    rig.start(&["--all"]);
    for number in [1, 2] {
        rig = rig.killed_and_started_again();
        rig.awaits_restart(number);
        let credential = rig.load_installer(number);
        rig = rig.killed_and_started_again();
        let restarts = rig.restarts();
        assert_eq!(rig.rack.last_check(&credential).status, 204);
        rig = rig.killed_and_started_again();
        assert_eq!(rig.rack.server.report(&credential, "result=ok").status, 204);
        rig = rig.killed_and_started_again();
        rig.rack.goes_to_its_disk(&format!("mac=@{number}"), "is not armed");
        rig.check_in(number, "result=ok");
        assert_eq!(rig.restarts()[number - 1], restarts[number - 1]);
    }
    let rig = rig.killed_and_started_again();
    rig.becomes("done");
    assert!(rig.armed().is_empty());
}

#[test]
fn a_machine_that_was_installed_while_it_waited_is_skipped() {
    let rig = Rig::of(2);
    rig.start(&["--all"]);
    rig.rack.install("w2", "mac=@2");
    rig.comes_through(1);
    rig.stages_become("done skipped");
    rig.becomes("done");
    assert_eq!(rig.restarts(), [1, 0]);
}
