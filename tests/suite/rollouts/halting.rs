//! What stops a rollout, and what it leaves behind.

use super::rig::Rig;
use crate::machines::site::mac;
use crate::support::assert_has;
use crate::support::redfish::Answer;

#[test]
fn a_bad_config_halts_it_after_the_first_machine() {
    let rig = Rig::of(4);
    rig.start(&["--all", "--batch=3"]);
    rig.awaits_restart(1);
    rig.install(1, "result=failed&detail=etcd.service");
    rig.rollout("wait", &[]).exits(1, &["is halted: w1 failed: failed units: etcd.service"]);
    assert_eq!(rig.rack.server.metric("mcs_rollout_state{state=\"halted\"}"), 1.0);
    let halted = ["0 of 4 done, 1 failed, 3 waiting", "w1 failed: failed units: etcd.service", "rollout resume DIR"];
    assert_has(&rig.rack.server.admin.get("/", &[]).text(), &halted);
    let rig = rig.killed_and_started_again();
    rig.stages_become("failed waiting waiting waiting");
    assert!(rig.armed().is_empty());
    assert_eq!(rig.restarts(), [1, 0, 0, 0]);

    // None has come through yet, so the next goes alone too.
    rig.rollout("resume", &[]).ok();
    rig.stages_become("failed restarting waiting waiting");
    rig.comes_through(2);
    rig.stages_become("failed done restarting restarting");
    assert_has(&rig.rack.server.admin.get("/", &[]).text(), &["1 of 4 done, 2 in flight", ">restarting<"]);
    assert_has(&rig.rack.server.admin.get("/?machine=w3", &[]).text(), &["rollout wait DIR", ", by "]);
}

#[test]
fn a_broken_bmc_costs_only_its_own_machine() {
    let rig = Rig::of(4);
    rig.bmc(2).intercept(|_, _| Some(Answer::text(200, "<html>")));
    rig.start(&["--all", "--batch=2", "--max-failures=1"]);
    for number in [1, 3, 4] {
        rig.comes_through(number);
    }
    rig.becomes("done");
    rig.stages_become("done failed done done");
    assert!(rig.armed().is_empty());
}

#[test]
fn another_machines_bmc_is_left_alone() {
    let rig = Rig::new(&["metal,r1,bmc", "metal,r1,"]);
    rig.replace("hosts.csv", &rig.bmc(1).url(), &rig.bmc(2).url());
    rig.start(&["w1"]);
    assert_has(&rig.becomes("halted"), &["w1 failed"]);
    assert!(rig.bmc(2).changes().is_empty() && rig.armed().is_empty());
}

#[test]
fn a_machine_that_never_boots_or_falls_silent_is_overdue() {
    let rig = Rig::prepared(&["metal,r1,bmc"; 2], |_| vec!["--boot-deadline=3s".into()]);
    rig.start(&["w1"]);
    assert_has(&rig.becomes("halted"), &["did not boot from the network"]);
    assert!(rig.armed().is_empty());

    rig.rack.site.machines("install", &["w2", "--yes"]).ok();
    let credential = rig.load_installer(2);
    assert_eq!(rig.rack.last_check(&credential).status, 204);
    rig.start(&["w2"]);
    assert_has(&rig.becomes("halted"), &["w2 failed"]);
    // An installer that is writing is not cut off by a restart.
    assert_eq!(rig.restarts(), [1, 0]);
}

#[test]
fn each_kind_of_edit_halts_it_until_that_is_undone() {
    let rig = Rig::of(2);
    rig.start(&["--all"]);
    rig.write_disk(&{
        rig.awaits_restart(1);
        rig.load_installer(1)
    });
    let edits = [
        ("base.ign", "hello", "other", "the config of w2"),
        ("fleet.yaml", "/dev/sda", "/dev/sdb", "the install disk of w2"),
        ("fleet.yaml", "flatcar", "fcos", "the image of w2"),
        ("os/kernel", "the kernel", "a newer kernel", "the image of w2"),
        ("fleet.yaml", "\"installDisk\"", "\"kernelArguments\":[\"a=b\"],\"installDisk\"", "the way of booting of w2"),
        ("hosts.csv", &mac(2), &mac(9), "the hardware of w2"),
        ("hosts.csv", "w2", "w9", "the row of w2 has left"),
    ];
    for (file, old, new, reason) in edits {
        rig.replace(file, old, new);
        assert_has(&rig.becomes("halted"), &[reason]);
        if file == "base.ign" {
            rig.rollout("resume", &[]).exits(1, &["stays halted", reason]);
        }
        rig.replace(file, new, old);
        assert_eq!(rig.status()["state"], "halted");
        rig.rollout("resume", &[]).ok();
    }
    rig.replace("hosts.csv", "r1", "r7");
    assert_eq!(rig.status()["state"], "running");
    assert_eq!(rig.restarts(), [1, 0]);
    rig.check_in(1, "result=ok");
    rig.comes_through(2);
    rig.becomes("done");
}

#[test]
fn an_edit_saves_the_disk_of_a_machine_whose_installer_has_yet_to_write() {
    let rig = Rig::of(1);
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    let credential = rig.load_installer(1);
    rig.set_motd("unconfirmed");
    rig.rack.last_check(&credential).refused(409, "ReportSuperseded");
    assert_has(&rig.becomes("halted"), &["the config of w1"]);
    rig.stages_become("waiting");

    // A halted rollout with nothing in flight gives way to a new one.
    rig.start(&["--all"]);
    rig.stages_become("restarting");
    assert_eq!(rig.status()["id"], 2);
}

#[test]
fn broken_files_hold_it_until_they_are_mended() {
    let rig = Rig::of(2);
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    rig.write_disk(&rig.load_installer(1));
    rig.replace("base.ign", "3.2.0", "9.9.9");
    rig.check_in(1, "result=ok");
    rig.stages_become("done waiting");
    assert_has(&rig.becomes("running"), &["the fleet's files cannot be used"]);
    rig.replace("base.ign", "9.9.9", "3.2.0");
    rig.comes_through(2);
    rig.becomes("done");
}

#[test]
fn a_cancel_disarms_even_while_the_files_are_broken() {
    let rig = Rig::of(2);
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    let credential = rig.load_installer(1);
    let inventory = rig.rack.site.files.read("fleet/hosts.csv");
    rig.rack.site.files.write("fleet/hosts.csv", "name\n\"");
    rig.rollout("cancel", &[]).exits(0, &["is cancelled"]);
    rig.rack.edit(|site| _ = site.files.write("fleet/hosts.csv", inventory));
    rig.rack.last_check(&credential).refused(409, "ReportSuperseded");
    rig.rollout("wait", &[]).exits(1, &["is cancelled"]);
    rig.rollout("resume", &[]).exits(1, &["rollout 1 is cancelled"]);
    assert!(rig.armed().is_empty());
    assert_eq!(rig.restarts(), [1, 0]);
}

#[test]
fn a_command_that_disarms_takes_a_waiting_machine_out() {
    for verb in ["cancel", "adopt", "forget"] {
        let rig = Rig::of(2);
        rig.start(&["--all"]);
        rig.awaits_restart(1);
        rig.rack.site.machines(verb, &["w2"]).ok();
        assert_has(&rig.becomes("halted"), &[&format!("`machines {verb}` took w2 out")]);
        rig.comes_through(1);
        rig.rollout("resume", &[]).ok();
        rig.becomes("done");
        assert_eq!(rig.restarts(), [1, 0]);
    }
}

#[test]
fn a_backup_holds_no_rollout() {
    let rig = Rig::of(2);
    rig.start(&["--all"]);
    rig.awaits_restart(1);
    let files = &rig.rack.site.files;
    rig.rack.site.machines("backup", &[&files.path("copy.db")]).ok();
    std::fs::rename(files.path("copy.db"), files.path("state/machines.db")).unwrap();
    let rig = rig.killed_and_started_again();
    rig.rollout("status", &[]).exits(1, &["there is no rollout"]);
    assert!(rig.armed().is_empty());
}
