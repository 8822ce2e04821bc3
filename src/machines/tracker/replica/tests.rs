//! Replicas whose clocks, queues and files differ.

use std::sync::Arc;

use crate::fleet::Fleet;
use crate::machines::testing::{Rig, fleet, identities};
use crate::machines::{BootPlan, Intent, Receipt, State};

const ROW: &str = "w1,52:54:00:00:00:01,,metal,";
const OWN: &str = "mac=52:54:00:00:00:01";

fn files(row: &str) -> Arc<Fleet> {
    fleet("v1alpha1", "", row).unwrap()
}

impl Rig {
    fn after(&self, seconds: i64) -> BootPlan {
        self.move_clock(seconds);
        self.plan(&identities(OWN), Intent::Look).0
    }

    fn installs_after(&self, seconds: i64) -> bool {
        matches!(self.after(seconds), BootPlan::Install { .. })
    }
}

#[test]
fn a_check_in_counts_though_the_installer_came_from_a_faster_clock() {
    let slow = Rig::first_replica(files(ROW));
    let fast = slow.another_replica(files(ROW), 300);
    slow.arm("w1", None).unwrap();
    let (_, installer) = fast.installer(&identities(OWN)).unwrap();
    assert_eq!(fast.report(&installer, true).unwrap(), Receipt::Recorded);
    slow.after(1);
    slow.move_clock(1);
    let check_in = slow.check_in_credential(&identities(OWN)[0]);
    assert_eq!(fast.report(&check_in, true).unwrap(), Receipt::Recorded);
    assert_eq!(fast.tracker.signer.verify(&slow.tracker.signer.sign(&check_in)), Some(check_in));
}

#[test]
fn an_event_that_one_replica_writes_late_undoes_nothing() {
    let late = Rig::first_replica(files(ROW));
    let prompt = late.another_replica(files(ROW), 0);
    late.see_download(&late.check_in_credential(&identities(OWN)[0]));
    prompt.move_clock(1);
    prompt.arm("w1", None).unwrap();
    let (_, installer) = prompt.installer(&identities(OWN)).unwrap();
    assert_eq!(late.machine("w1").state, State::Booting);
    late.last_check(&installer).unwrap();
}

#[test]
fn confirmed_files_are_waited_for_and_old_ones_never_take_over() {
    let mut old = Rig::first_replica(files(ROW));
    let confirmed = files(&format!("{ROW}/dev/sdb"));
    let stale = std::mem::replace(&mut old.files, confirmed.clone());
    old.arm("w1", None).unwrap();
    assert!(matches!(old.after(0), BootPlan::Wait(_)));
    assert!(matches!(old.after(30), BootPlan::Disk(_)));
    assert!(!old.another_replica(files(&format!("{ROW}/dev/sdb\nw2,,S2,metal,")), 0).installs_after(30));

    assert!(old.another_replica(confirmed.clone(), 0).installs_after(0));
    assert!(!old.another_replica(stale, 0).installs_after(30));
    assert!(old.another_replica(confirmed, 0).installs_after(0));
}

#[test]
fn new_replicas_with_new_files_take_over_once_the_last_old_one_is_gone() {
    let old = Rig::first_replica(files(ROW));
    old.arm("w1", None).unwrap();
    let new = old.another_replica(files(&format!("{ROW}\nw2,,S2,metal,")), 0);
    assert!(!new.installs_after(30));
    drop(old);
    assert!(!new.installs_after(2));
    assert!(new.installs_after(30));
}

#[test]
fn a_replica_that_starts_on_another_name_neither_uses_an_arming_nor_voids_it() {
    let mut rig = Rig::first_replica(files(ROW));
    rig.arm("w1", None).unwrap();
    for (row, installs) in [(ROW.replace("w1", "w2"), false), (ROW.into(), true)] {
        rig.files = files(&row);
        rig.restart();
        assert_eq!(matches!(rig.plan(&identities(OWN), Intent::Script).0, BootPlan::Install { .. }), installs);
    }
}
