//! A replica whose files are older than the others'.

use serde_json::{Value, json};

use super::pair::{BEHIND, ROWS, is_well, pair, replica};
use crate::machines::rack::Rack;
use crate::machines::site::motd;
use crate::support::postgres::Postgres;
use crate::support::{assert_has, wait_until};

const NEW_ROWS: &str = "name,mac,pool,installDisk\nw1,@1,metal,/dev/sdb\nw2,@5,metal,\nw3,@3,metal,\nw4,@2,metal,\n";
const ARMED: [(&str, &str); 4] = [("w1", "mac=@1"), ("w2", "mac=@5"), ("w3", "mac=@3"), ("w4", "mac=@2")];

#[track_caller]
fn leaves_the_armings_alone(stale: &Rack, fresh: &Rack) {
    stale.server.complains_of(BEHIND);
    for (_, query) in ARMED {
        stale.script(query).waits(BEHIND);
    }
    assert!(fresh.site.list().iter().all(|machine| machine["armed"] == true));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_voids_no_arming_and_installs_nothing_until_it_has_caught_up() {
    let postgres = Postgres::start();
    // Neither the order in which they start nor their files' times say which is the older.
    let stale = replica(&postgres, ROWS);
    let fresh = replica(&postgres, NEW_ROWS);
    for (name, _) in ARMED {
        fresh.arm(name);
    }
    leaves_the_armings_alone(&stale, &fresh);
    let stale = stale.restarted();
    leaves_the_armings_alone(&stale, &fresh);
    leaves_the_armings_alone(&replica(&postgres, "name,mac,pool\nnever-seen,@1,metal\n"), &fresh);

    let installers = ARMED.map(|(_, query)| fresh.installer(query));
    for installer in &installers {
        assert_has(&stale.last_check(installer).refused(503, "StateUnavailable"), &[BEHIND]);
    }
    // Reports need no current files.
    for (installer, (name, _)) in installers.iter().zip(ARMED).skip(1) {
        assert_eq!(fresh.last_check(installer).status, 204);
        assert_eq!(stale.server.report(installer, "result=ok").status, 204);
        assert_eq!(fresh.site.show(name)["state"], "installed");
    }
    stale.site.files.write("fleet/hosts.csv", fresh.site.files.read("fleet/hosts.csv"));
    is_well(&stale);
    assert_eq!(stale.last_check(&installers[0]).status, 204);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_edit_that_one_replica_sees_voids_and_outdates_for_good() {
    let postgres = Postgres::start();
    let [fresh, stale] = pair(&postgres);
    fresh.install("w2", "mac=@2");
    fresh.arm("w1");
    fresh.edit(|site| {
        site.files.put("fleet/base.ign", &motd("news"));
        site.files.write("fleet/hosts.csv", site.files.read("fleet/hosts.csv").replacen("metal,", "metal,/dev/sdb", 1));
    });
    fresh.server.machine_once("w2", "to be outdated", |machine| machine["outdated"] == true);
    stale.goes_to_its_disk("mac=@1", "its row has changed");

    // Alone and restarted, it still knows that its files are the old ones.
    let Rack { site, server, .. } = fresh;
    drop(server);
    let stale = stale.restarted();
    stale.server.complains_of(BEHIND);
    stale.goes_to_its_disk("mac=@2", "is not armed");
    assert_eq!(site.show("w2")["outdatedBecause"], json!(["file /etc/motd has changed"]));

    // An operator who goes back to those files says so by confirming them.
    stale.arm("w1");
    stale.installer("mac=@1");
    stale.server.machine_once("w2", "to be up to date", |machine| machine["outdated"] == false);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_one_that_has_the_confirmed_files_drives_a_rollout_and_another_takes_over() {
    let postgres = Postgres::start();
    let stale = replica(&postgres, NEW_ROWS);
    let [driver, spare] = pair(&postgres);
    rollout(&spare, "start", &["--all", "--yes"]);
    let install = |rack: &Rack, number: usize| {
        rack.server.machine_once(&format!("w{number}"), "its turn", |machine| machine["armed"] == true);
        let installer = rack.installer(&format!("mac=@{number}"));
        stale.last_check(&installer).refused(503, "StateUnavailable");
        assert_eq!(rack.last_check(&installer).status, 204);
        assert_eq!(rack.server.report(&installer, "result=ok").status, 204);
        assert_eq!(rack.server.report(&rack.server.boot(number), "result=ok").status, 204);
    };
    let drives = |rack: &Rack| rack.server.daemon.log().contains("a rollout goes on");
    wait_until("a driver", || drives(&driver) || drives(&spare));
    let (driver, spare) = if drives(&driver) { (driver, spare) } else { (spare, driver) };
    assert!(!drives(&spare));
    drop(driver);
    install(&spare, 1);
    install(&spare, 2);
    wait_until("the end", || rollout(&spare, "status", &[])["state"] == "done");
    assert!(!drives(&stale));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_edit_that_only_a_spare_replica_sees_halts_a_rollout_before_the_last_check() {
    let postgres = Postgres::start();
    let [driver, spare] = pair(&postgres);
    rollout(&driver, "start", &["--all", "--yes"]);
    driver.server.machine_once("w1", "its turn", |machine| machine["armed"] == true);
    let installer = driver.installer("mac=@1");
    spare.edit(|site| _ = site.files.put("fleet/base.ign", &motd("unconfirmed")));
    assert!(matches!(spare.last_check(&installer).status, 409 | 503));
    driver.last_check(&installer).refused(503, "StateUnavailable");
    wait_until("the halt", || rollout(&driver, "status", &[])["state"] == "halted");
    spare.last_check(&installer).refused(409, "ReportSuperseded");
}

#[track_caller]
fn rollout(rack: &Rack, verb: &str, arguments: &[&str]) -> Value {
    rack.site.command(&["rollout", verb], &[arguments, &["--output=json"]].concat()).json()
}
