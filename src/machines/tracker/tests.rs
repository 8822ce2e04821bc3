//! An installation from arming to its end, against a real database.

use std::net::Ipv4Addr;

use prometheus::HistogramOpts;

use super::*;
use crate::fleet::Roster;
use crate::machines::record::Record;
use crate::machines::{Machine, Sighting};
use crate::resource::HostKind;

const PEER: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const ROW: &str = "w1,52:54:00:00:00:01,S1,metal,";

struct Bench {
    folder: tempfile::TempDir,
    tracker: Arc<Tracker>,
    roster: Roster,
}

fn roster(folder: &std::path::Path, row: &str) -> Roster {
    let definition = "{apiVersion: machineconfigserver.dev/v1alpha1, kind: Fleet, metadata: {name: a},
        spec: {inventory: hosts.csv, pools: {metal: {configs: [a.ign], installDisk: /dev/sda}}}}";
    std::fs::write(folder.join("fleet.yaml"), definition).unwrap();
    std::fs::write(folder.join("hosts.csv"), format!("name,mac,serial,pool,installDisk\n{row}\n")).unwrap();
    crate::source::fleet::read_roster(folder).unwrap()
}

impl Bench {
    fn armed() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let histogram = Histogram::with_opts(HistogramOpts::new("a", "b")).unwrap();
        let tracker = Tracker::new(folder.path().join("state"), Duration::from_hours(1), Arc::default(), histogram);
        let bench = Self { roster: roster(folder.path(), ROW), tracker: tracker.unwrap().into(), folder };
        tokio::spawn(bench.tracker.clone().keep_writing());
        bench.arm();
        bench
    }

    fn host(&self) -> &Host {
        &self.roster.inventory.hosts[0]
    }

    /// Changes the record as a command does, through a connection of its own.
    fn change(&self, change: impl FnOnce(&mut Record)) {
        let mut database = Database::create(&self.folder.path().join("state"), LONGEST_WAIT).unwrap();
        let written = database.write(|table| {
            let mut record = table.take_up(&Subject::of_host(self.host()))?;
            change(&mut record);
            table.put(&record)
        });
        written.unwrap();
    }

    fn arm(&self) {
        self.change(|record| record.arm(self.host(), now()));
    }

    fn cancel(&self) {
        self.change(|record| assert!(record.disarm("cancelled", now())));
    }

    async fn may_install(&self) -> bool {
        self.tracker.disk_to_install(self.host(), &self.host().identities).await.is_some()
    }

    async fn begin(&self) -> Option<Credential> {
        let begun = self.tracker.begin_installation(self.host(), &self.host().identities, PEER).await.unwrap();
        begun.map(|(_, text)| self.tracker.signer.verify(&text).unwrap())
    }

    async fn report(&self, credential: &Credential, succeeded: bool) -> Receipt {
        let report = Report { credential: credential.clone(), succeeded, detail: "no such disk".into() };
        self.tracker.receive(Subject::of_host(self.host()), report, PEER).await.unwrap()
    }

    fn see(&self, sighting: Sighting) {
        self.tracker.observe(Observation { subject: Subject::of_host(self.host()), sighting }, PEER);
    }

    async fn stands(&self) -> (State, bool) {
        let Machine { state, armed, .. } =
            self.tracker.call_roll(self.roster.inventory.clone(), |roll| roll.machine(0)).await.unwrap();
        (state, armed)
    }
}

#[tokio::test]
async fn either_result_disarms_and_a_boot_from_disk_keeps_it() {
    for (succeeded, state) in [(true, State::Installed), (false, State::Failed)] {
        let bench = Bench::armed();
        let credential = bench.begin().await.unwrap();
        assert_eq!(bench.stands().await, (State::Booting, true));
        assert_eq!(bench.report(&credential, succeeded).await, Receipt::Recorded);
        bench.see(Sighting::DiskBoot);
        assert_eq!(bench.stands().await, (state, false));
        assert!(!bench.may_install().await && bench.begin().await.is_none());

        bench.arm();
        assert_eq!(bench.report(&credential, succeeded).await, Receipt::Repeated);
        assert!(bench.may_install().await);
    }
}

#[tokio::test]
async fn a_restart_in_mid_installation_supersedes_and_cannot_go_on_for_ever() {
    let bench = Bench::armed();
    let first = bench.begin().await.unwrap();
    for _ in 0..4 {
        bench.begin().await.unwrap();
    }
    assert_eq!(bench.report(&first, true).await, Receipt::Superseded);
    assert!(!bench.may_install().await && bench.begin().await.is_none());
    bench.see(Sighting::DiskBoot);
    assert_eq!(bench.stands().await, (State::Failed, false));
}

#[tokio::test]
async fn a_cancelled_installation_cannot_use_up_the_next_arming() {
    let bench = Bench::armed();
    let cancelled = bench.begin().await.unwrap();
    bench.cancel();
    assert!(!bench.may_install().await);
    bench.arm();
    assert_eq!(bench.report(&cancelled, true).await, Receipt::Superseded);
    assert_eq!(bench.stands().await, (State::Booting, true));
}

#[tokio::test]
async fn arming_twice_installs_once() {
    let bench = Bench::armed();
    let credential = bench.begin().await.unwrap();
    bench.arm();
    assert_eq!(bench.report(&credential, true).await, Receipt::Recorded);
    assert!(!bench.may_install().await);
}

#[tokio::test]
async fn a_system_that_runs_is_disarmed_though_its_installers_report_was_lost() {
    let bench = Bench::armed();
    bench.begin().await.unwrap();
    bench.see(Sighting::Configured { config: "a".into(), serial: next_serial(), checks_in: true, remark: None });
    assert!(!bench.may_install().await);
}

#[tokio::test]
async fn only_the_confirmed_machine_and_disk_may_be_installed() {
    let bench = Bench::armed();
    let id = |kind, text| HostId::new(kind, text).unwrap();
    let (mac, serial) = (id(HostKind::Mac, "52:54:00:00:00:01"), id(HostKind::Serial, "S1"));
    let (other_mac, uuid) = (id(HostKind::Mac, "52:54:00:00:00:02"), id(HostKind::Uuid, "u"));
    for (named, allowed) in [
        (vec![mac.clone(), uuid], true),
        (vec![serial.clone()], true),
        (vec![other_mac, serial], false),
        (vec![mac, id(HostKind::Serial, "S2")], false),
        (vec![id(HostKind::Hostname, "w1")], false),
    ] {
        assert_eq!(bench.tracker.disk_to_install(bench.host(), &named).await.is_some(), allowed, "{named:?}");
    }
    for row in [ROW.replace(":01", ":02"), ROW.replace("S1", ""), format!("{ROW}/dev/sdb"), ROW.replace("w1", "w2")] {
        let changed = roster(bench.folder.path(), &row);
        let host = &changed.inventory.hosts[0];
        assert_eq!(bench.tracker.disk_to_install(host, &host.identities).await, None, "{row}");
    }
}

#[tokio::test]
async fn a_locked_or_deleted_database_installs_nothing() {
    let bench = Bench::armed();
    let credential = bench.begin().await.unwrap();
    let lock = rusqlite::Connection::open(bench.folder.path().join("state/machines.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(!bench.may_install().await);
    drop(lock);
    assert!(bench.may_install().await);
    std::fs::remove_dir_all(bench.folder.path().join("state")).unwrap();
    assert!(!bench.may_install().await);
    assert_eq!(bench.report(&credential, true).await, Receipt::Superseded);
}

#[tokio::test]
async fn a_download_that_is_observed_after_its_check_in_does_not_undo_it() {
    let bench = Bench::armed();
    let (script, serial, machine) = (next_serial(), next_serial(), bench.host().identities[0].clone());
    bench.report(&Credential { purpose: Purpose::CheckIn, machine, serial, config: None }, true).await;
    bench.see(Sighting::Configured { config: "a".into(), serial, checks_in: true, remark: None });
    bench.see(Sighting::NetworkBoot(script));
    assert_eq!(bench.stands().await.0, State::Ready);
}

#[tokio::test]
async fn nothing_is_installed_while_the_fleets_files_are_broken() {
    let bench = Bench::armed();
    bench.tracker.set_fleet_stale(true);
    assert!(!bench.may_install().await && bench.begin().await.is_none());
    bench.tracker.set_fleet_stale(false);
    assert!(bench.may_install().await);
}
