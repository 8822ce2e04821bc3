//! What ends an arming, what holds one back, and what the operator is told.

use rustix::process::Signal;
use serde_json::json;

use super::rack::{Rack, credential_of, define, site};
use super::site::mac;
use crate::support::client::accept;
use crate::support::{assert_has, wait_until};

const DAY: i64 = 86_400_000;

fn make_the_arming_older(rack: &Rack, millis: i64) {
    let older = |field| format!("'$.arming.{field}', json_extract(record, '$.arming.{field}') - {millis}");
    let update = format!("UPDATE machines SET record = json_set(record, {}, {})", older("time"), older("until"));
    let database = rack.site.database();
    database.busy_timeout(std::time::Duration::from_secs(30)).unwrap();
    database.execute_batch(&update).unwrap();
}

#[test]
fn an_arming_lasts_for_its_time() {
    let rack = Rack::of_one("v1beta1");
    assert_has(&rack.arm("w1"), &["until 20"]);
    assert!(rack.site.show("w1")["armedUntil"].is_string());
    make_the_arming_older(&rack, DAY);
    assert_eq!(rack.site.show("w1")["armed"], false);
    rack.goes_to_its_disk("mac=@1", "its arming ran out");

    rack.site.machines("install", &["w1", "--yes", "--for=3d"]).ok();
    make_the_arming_older(&rack, 2 * DAY);
    assert!(rack.server.metric("mcs_machines_oldest_arming_seconds") >= 2.0 * 86_400.0);
    let credential = rack.installer("mac=@1");
    make_the_arming_older(&rack, DAY);
    rack.last_check(&credential).refused(409, "ReportSuperseded");
}

#[test]
fn armings_are_logged_at_the_start_and_a_backup_has_none() {
    let rack = Rack::of_one("v1alpha1");
    rack.install("w1", "mac=@1");
    rack.arm("w1");
    let backup = rack.site.files.path("backup.db");
    for _ in 0..2 {
        rack.site.machines("backup", &[&backup]).exits(0, &["Copied 1 record"]);
    }
    for precious in ["fleet/hosts.csv", "state/machines.db"] {
        rack.site.machines("backup", &[&rack.site.files.path(precious)]).exits(1, &["choose another file"]);
    }
    let mut rack = rack.restarted();
    let line = rack.server.daemon.logged("a machine is armed, so its next network boot erases its disk");
    assert_eq!((&line["machine"], &line["disk"]), (&json!("w1"), &json!("/dev/sda")));

    std::fs::rename(backup, rack.site.files.path("state/machines.db")).unwrap();
    rack.goes_to_its_disk("mac=@1", "from a backup");
    assert_eq!(rack.names_and_states(), ["w1 ready"]);
}

#[test]
fn a_last_check_that_cannot_be_written_is_no_yes_and_lost_events_are_logged() {
    let mut rack = Rack::of_one("v1beta1");
    rack.arm("w1");
    let credential = rack.installer("mac=@1");
    // SQLite cannot make its journal where a folder is, just as on a full disk. Taking its lock still works.
    wait_until("no journal", || std::fs::create_dir(rack.site.files.path("state/machines.db-journal")).is_ok());
    rack.site.machines("cancel", &["w1"]).exits(1, &["nothing is disarmed"]);
    rack.last_check(&credential).refused(503, "StateUnavailable");
    rack.goes_to_its_disk("mac=@1", "the server cannot");
    rack.server.daemon.signal(Signal::TERM);
    let line = rack.server.daemon.logged(
        "events are lost, since the state cannot be written; check `machines list --armed` before the next start",
    );
    assert_eq!(line["machines"], "w1");
}

#[test]
fn a_state_that_no_server_has_used_is_not_mistaken_for_the_real_one() {
    let rows = "name,mac,pool\nw1,@1,metal\n";
    let clone = site("v1beta1", json!({}), rows);
    clone.machines("install", &["w1", "--yes"]).exits(1, &["nothing is armed", "no server has used"]);
    clone.machines("install", &["w1", "--dry-run"]).exits(0, &["/dev/sda", "nothing is armed"]);
    assert!(!std::fs::exists(clone.files.path("state")).unwrap());
    let rack = Rack::serving(clone, &[]);
    rack.site.machines("install", &["w1"]).exits(1, &["no terminal", "--yes"]);
    rack.goes_to_its_disk("mac=@1", "is not armed");

    let clone = site("v1alpha1", json!({}), rows);
    clone.machines("install", &["w1"]).exits(0, &["Armed", "no server has used", "no terminal"]);
    clone.machines("cancel", &["w1"]).exits(0, &["which no server has used", "--state-dir"]);
}

#[test]
fn a_second_server_installs_nothing_until_the_first_has_gone() {
    let Rack { site, server: first, .. } = Rack::of_one("v1beta1");
    let second = Rack::serving(site, &[]);
    second.arm("w1");
    second.server.complains_of("another server is using this state directory");
    second.goes_to_its_disk("mac=@1", "another server");
    drop(first);
    assert_eq!(second.last_check(&second.installer("mac=@1")).status, 204);
}

#[test]
fn every_disk_is_shown_and_one_that_was_not_voids_the_arming() {
    let mirror = "variant: fcos\nversion: 1.4.0\nboot_device: {mirror: {devices: [/dev/sda, /dev/sdb]}}\n\
        storage: {filesystems: [{device: /dev/sdc, format: xfs, wipe_filesystem: true}]}\n";
    let site = site("v1alpha1", json!({}), "name,mac,pool\nw1,@1,metal\n");
    site.files.write("fleet/mirror.bu", mirror);
    let image = json!({"os": "fcos", "kernel": "os/kernel", "initrd": ["os/initrd"], "rootfs": "os/initrd"});
    let pool = json!({"configs": ["base.ign", "mirror.bu"], "image": "os", "installDisk": "/dev/sda"});
    define(&site, "v1alpha1", json!({"images.os": image, "pools.metal": pool}));
    let rack = Rack::serving(site, &[]);
    let shown = rack.site.machines("install", &["w1", "--dry-run", "--output=json"]).json();
    assert_eq!((&shown[0]["disks"], &shown[0]["armed"]), (&json!(["/dev/sda", "/dev/sdb", "/dev/sdc"]), &json!(false)));
    assert_has(&rack.arm("w1"), &["/dev/sda", "/dev/sdb", "/dev/sdc"]);
    assert_has(&rack.script("mac=@1").0, &["installing w1"]);

    rack.edit(|site| _ = site.files.write("fleet/mirror.bu", mirror.replace("sdc", "sdd")));
    rack.goes_to_its_disk("mac=@1", "its config also writes /dev/sdd");
}

#[test]
fn while_the_server_cannot_install_the_command_the_page_and_the_console_say_why() {
    let site = site("v1beta1", json!({}), "name,mac,pool\nw1,@1,metal\n");
    let template = "variant: flatcar\nversion: 1.0.0\nstorage: {files: [{path: /etc/a, contents: {inline: '{{ secret(\"key\") }}'}}]}\n";
    site.files.write("fleet/a.tmpl.bu", template);
    site.files.write("secrets/key", "hunter2");
    define(
        &site,
        "v1beta1",
        json!({"pools.metal": {"configs": ["a.tmpl.bu"], "image": "os", "installDisk": "/dev/sda"}}),
    );
    let rack = Rack::serving(site, &["--secrets-dir=secrets"]);

    rack.edit(|site| std::fs::remove_file(site.files.path("secrets/key")).unwrap());
    assert_has(&rack.arm("w1"), &["cannot install now", "secret `key`", "nothing can be installed yet"]);
    assert_has(&rack.site.machines("show", &["w1"]).ok(), &["cannot install now"]);
    rack.goes_to_its_disk("mac=@1", "w1 is armed, but boots from its disk");
    let page = rack.server.admin.get("/?machine=w1", &[]).text();
    assert!(page.contains("is not installed for now") && !page.contains("erases"), "{page}");

    rack.edit(|site| _ = site.files.write("secrets/key", "hunter2"));
    rack.installer("mac=@1");
    rack.edit(|site| _ = site.files.write("fleet/a.tmpl.bu", "variant: ["));
    assert_has(&rack.arm("w1"), &["files are broken", "a.tmpl.bu"]);
}

#[test]
fn looking_spends_no_attempt_and_its_installer_can_do_nothing() {
    let rack = Rack::of_one("v1beta1");
    rack.arm("w1");
    let before = rack.site.show("w1");
    let query = format!("?mac={}", mac(1));
    for agent in ["curl/8.0", "Wget/1.21", "Mozilla/5.0"].repeat(2) {
        let agent = format!("User-Agent: {agent}");
        assert_has(&rack.boot.get(&format!("/ipxe{query}"), &[&agent]).text(), &["installing w1"]);
        assert_eq!(rack.boot.get(&format!("/pointer.img{query}"), &[&agent]).status, 200);
        assert_eq!(rack.server.https.get(&format!("/config{query}"), &[&agent, &accept("3.4.0")]).status, 200);
        let credential = credential_of(&rack.boot.get(&format!("/pointer.ign{query}"), &[&agent]).json());
        rack.last_check(&credential).refused(409, "ReportSuperseded");
        rack.server.report(&credential, "result=ok").refused(409, "ReportSuperseded");
    }
    assert_eq!(rack.site.show("w1"), before);
}

#[test]
fn a_cancel_in_time_leaves_a_healthy_machine_ready() {
    let rack = Rack::serving(site("v1beta1", json!({}), "name,mac,pool\nw1,@1,metal\n"), &["--boot-deadline=1ms"]);
    rack.site.machines("adopt", &["w1"]).ok();
    rack.arm("w1");
    let credential = rack.installer("mac=@1");
    rack.server.reaches("w1", "overdue");
    assert!(!rack.site.machines("cancel", &["--armed"]).exits(0, &["Disarmed 1"]).contains("power-off"));
    rack.last_check(&credential).refused(409, "ReportSuperseded");
    rack.goes_to_its_disk("mac=@1", "is not armed");
    assert_eq!(rack.names_and_states(), ["w1 ready"]);
}
