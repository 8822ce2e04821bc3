//! An installation from arming to its end, against a real database.

use std::time::Duration;

use crate::machines::credential::Credential;
use crate::machines::testing::{Rig, fleet, identities};
use crate::machines::{BootPlan, Intent, Machine, Receipt, State};
use crate::refusal::Reason;

const ROW: &str = "w1,52:54:00:00:00:01,S1,metal,";
const OWN: &str = "mac=52:54:00:00:00:01 serial=S1";

fn unarmed() -> Rig {
    Rig::new(fleet("v1alpha1", "", ROW).unwrap())
}

fn armed() -> Rig {
    let rig = unarmed();
    rig.arm("w1", None).unwrap();
    rig
}

impl Rig {
    fn may_install(&self) -> bool {
        matches!(self.plan(&identities(OWN), Intent::Look).0, BootPlan::Install { .. })
    }

    fn begin(&self) -> Option<Credential> {
        self.installer(&identities(OWN)).map(|(_, credential)| credential)
    }

    #[track_caller]
    fn goes_to_its_disk(&self, words: &str) {
        match self.plan(&identities(OWN), Intent::Script).0 {
            BootPlan::Disk(why) => assert!(why.detail.contains(words), "{why}"),
            other => panic!("{other:?}"),
        }
    }

    fn becomes_ready(&self) -> Credential {
        let credential = self.check_in_credential(&identities(OWN)[0]);
        self.see_download(&credential);
        assert_eq!(self.report(&credential, true).unwrap(), Receipt::Recorded);
        credential
    }

    fn stands(&self) -> (State, bool) {
        let Machine { state, armed, .. } = self.machine("w1");
        (state, armed)
    }
}

#[test]
fn either_result_disarms_and_a_boot_from_disk_keeps_it() {
    for (succeeded, state) in [(true, State::Installed), (false, State::Failed)] {
        let rig = armed();
        let credential = rig.begin().unwrap();
        assert_eq!(rig.stands(), (State::Booting, true));
        assert_eq!(rig.report(&credential, succeeded).unwrap(), Receipt::Recorded);
        rig.goes_to_its_disk("is not armed");
        assert_eq!(rig.stands(), (state, false));
        assert!(!rig.may_install() && rig.begin().is_none());

        rig.arm("w1", None).unwrap();
        assert_eq!(rig.report(&credential, succeeded).unwrap(), Receipt::Repeated);
        assert!(rig.may_install());
    }
}

#[test]
fn a_restart_in_mid_installation_supersedes_and_cannot_go_on_for_ever() {
    let rig = armed();
    let first = rig.begin().unwrap();
    for _ in 0..4 {
        rig.begin().unwrap();
    }
    assert_eq!(rig.report(&first, true).unwrap(), Receipt::Superseded);
    assert!(!rig.may_install() && rig.begin().is_none());
    rig.goes_to_its_disk("started 5 times");
    assert_eq!(rig.stands(), (State::Failed, false));
}

#[test]
fn a_cancelled_installation_cannot_use_up_the_next_arming() {
    let rig = armed();
    let cancelled = rig.begin().unwrap();
    rig.last_check(&cancelled).unwrap();
    assert_eq!(rig.cancel("w1").unwrap(), 1);
    assert!(!rig.may_install());
    rig.arm("w1", None).unwrap();
    assert_eq!(rig.report(&cancelled, true).unwrap(), Receipt::Superseded);
    assert_eq!(rig.stands(), (State::Booting, true));
}

#[test]
fn arming_twice_installs_once() {
    let rig = armed();
    let credential = rig.begin().unwrap();
    rig.arm("w1", None).unwrap();
    assert_eq!(rig.report(&credential, true).unwrap(), Receipt::Recorded);
    assert!(!rig.may_install());
}

#[test]
fn a_system_that_runs_is_disarmed_though_its_installers_report_was_lost() {
    let rig = armed();
    rig.begin().unwrap();
    rig.see_download(&rig.check_in_credential(&identities(OWN)[0]));
    assert!(!rig.may_install());
}

#[test]
fn only_the_confirmed_row_and_disks_may_be_installed() {
    let edits = [(":01", ":02"), ("S1", ""), ("metal,", "metal,/dev/sdb"), ("w1", "w2"), ("metal", "wide")];
    for (old, new) in edits {
        let mut rig = armed();
        let credential = rig.begin().unwrap();
        rig.edit(fleet("v1alpha1", "", &ROW.replace(old, new)));
        assert_eq!(rig.last_check(&credential).unwrap_err().reason, Reason::ReportSuperseded, "{new}");
        rig.edit(fleet("v1alpha1", "", ROW));
        assert!(!rig.may_install(), "{new}");
    }
}

#[test]
fn a_locked_or_deleted_database_installs_nothing() {
    let rig = armed();
    let credential = rig.begin().unwrap();
    let lock = rig.lock("IMMEDIATE");
    rig.goes_to_its_disk("is armed, but boots from its disk: the server cannot write");
    assert_eq!(rig.last_check(&credential).unwrap_err().reason, Reason::StateUnavailable);
    drop(lock);
    assert!(rig.may_install());
    std::fs::remove_dir_all(rig.state_dir()).unwrap();
    assert!(!rig.may_install());
    assert_eq!(rig.report(&credential, true).unwrap(), Receipt::Superseded);
}

#[test]
fn a_download_that_is_observed_after_its_check_in_does_not_undo_it() {
    let rig = armed();
    let earlier = rig.check_in_credential(&identities(OWN)[0]);
    let credential = rig.check_in_credential(&identities(OWN)[0]);
    rig.report(&credential, true).unwrap();
    rig.see_download(&credential);
    rig.see_download(&earlier);
    assert_eq!(rig.stands().0, State::Ready);
}

#[test]
fn nothing_is_installed_while_the_fleets_files_are_broken() {
    let rig = armed();
    rig.served.lock().stale_because = Some("a secret is missing".into());
    assert!(!rig.may_install() && rig.begin().is_none());
    rig.goes_to_its_disk("a secret is missing");
    rig.reload();
    assert!(rig.may_install());
}

#[test]
fn an_arming_runs_out_and_setting_the_clock_back_does_not_revive_it() {
    for (version, span, seconds) in [("v1beta1", None, 24 * 3600), ("v1alpha1", Some(Duration::from_secs(90)), 90)] {
        let rig = Rig::new(fleet(version, "", ROW).unwrap());
        rig.arm("w1", span).unwrap();
        rig.move_clock(seconds - 31);
        assert!(rig.may_install());
        rig.move_clock(31);
        rig.tracker.work_off();
        rig.move_clock(-60);
        rig.goes_to_its_disk("its arming ran out");
    }
    let rig = armed();
    rig.move_clock(200 * 24 * 3600);
    assert!(rig.may_install(), "in v1alpha1 an arming lasts for ever");
}

#[test]
fn after_the_last_check_a_restart_is_installed_again_only_within_the_deadline() {
    let rig = armed();
    rig.last_check(&rig.begin().unwrap()).unwrap();
    rig.move_clock(29 * 60);
    let second = rig.begin().unwrap();
    rig.last_check(&second).unwrap();
    rig.move_clock(30 * 60);
    rig.goes_to_its_disk("did not report within --boot-deadline");
    assert_eq!(rig.report(&second, true).unwrap(), Receipt::Recorded, "a slow installer still counts");
}

#[test]
fn a_cancel_in_time_leaves_the_machine_as_it_was() {
    let rig = unarmed();
    rig.becomes_ready();
    let before = rig.machine("w1");
    rig.move_clock(60);
    rig.arm("w1", None).unwrap();
    rig.plan(&identities(OWN), Intent::Script);
    let credential = rig.begin().unwrap();
    rig.cancel("w1").unwrap();
    assert!(rig.last_check(&credential).is_err());
    rig.goes_to_its_disk("is not armed");
    rig.move_clock(3600);
    let after = rig.machine("w1");
    assert_eq!((after.state, after.since, after.detail), (State::Ready, before.since, before.detail));
}

#[test]
fn a_clock_that_is_set_back_rejects_no_check_in() {
    for is_locked_at_the_start in [false, true] {
        let mut rig = unarmed();
        let earlier = rig.becomes_ready();
        rig.move_clock(-30);
        let lock = is_locked_at_the_start.then(|| rig.lock("EXCLUSIVE"));
        rig.restart();
        let credential = rig.check_in_credential(&identities(OWN)[0]);
        rig.see_download(&credential);
        drop(lock);
        assert_eq!(rig.report(&credential, true).unwrap(), Receipt::Recorded);
        assert_eq!(credential.serial > earlier.serial, !is_locked_at_the_start);
    }
}

#[test]
fn a_config_that_is_fetched_in_a_storm_is_outlined_afterwards() {
    let mut rig = unarmed();
    for _ in 0..20 {
        rig.see_download(&rig.check_in_credential(&identities(OWN)[0]));
    }
    rig.tracker.work_off();
    rig.move_clock(10);
    while rig.tracker.work_off().1 {}
    rig.edit(fleet("v1alpha1", "", &ROW.replace("metal", "wide")));
    assert_eq!(rig.machine("w1").outdated_because, ["disk /dev/sdc is new"]);
}

#[test]
fn a_row_that_goes_while_its_machines_boot_waits_to_be_written_leaves_every_port_installed() {
    const UUID: &str = "uuid=4c4c4544-0042-3510-8054-b4c04f4e3732";
    let mut rig = armed();
    rig.cancel("w1").unwrap();
    let fault = rig.lock("EXCLUSIVE");
    rig.plan(&identities(&format!("mac=52:54:00:00:00:01 {UUID}")), Intent::Script);
    rig.edit(fleet("v1alpha1", "defaultPool: bare", "w2,52:54:00:00:00:02,,metal,"));
    drop(fault);
    let (plan, _) = rig.plan(&identities(&format!("mac=52:54:00:00:00:77 {UUID}")), Intent::Script);
    assert!(matches!(&plan, BootPlan::Disk(why) if why.detail.contains("it is installed")), "{plan:?}");
}
