//! Any replica answers any step of a boot, and configs are served whatever becomes of the database.

use serde_json::json;

use super::pair::{ROWS, is_well, pair, replica};
use crate::support::postgres::{PASSWORD, Postgres, sql};
use crate::support::{assert_has, wait_for};

#[test]
#[ignore = "needs PostgreSQL"]
fn each_step_of_an_installation_may_go_to_another_replica() {
    let postgres = Postgres::start();
    let [one, other] = pair(&postgres);
    for (first, second, number) in [(&one, &other, 1), (&other, &one, 2)] {
        let name = format!("w{number}");
        let query = format!("mac=@{number}");
        first.arm(&name);
        let superseded = second.installer(&query);
        let installer = first.installer(&query);
        first.last_check(&superseded).refused(409, "ReportSuperseded");
        assert_eq!(second.last_check(&installer).status, 204);
        assert_eq!(first.server.report(&installer, "result=ok").status, 204);
        second.goes_to_its_disk(&query, "is not armed");
        assert_eq!(first.server.report(&second.server.boot(number), "result=ok").status, 204);
        assert_eq!(second.server.machine(&name)["state"], "ready");
    }
    assert!(!std::fs::exists(one.site.files.path("state/machines.db")).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_the_database_configs_are_served_and_nothing_is_installed() {
    let mut postgres = Postgres::start();
    let early = replica(&postgres, ROWS);
    early.arm("w1");
    let installer = early.installer("mac=@1");
    postgres.crash();

    early.goes_to_its_disk("mac=@1", "cannot read its records");
    early.last_check(&installer).refused(503, "StateUnavailable");
    early.site.machines("install", &["w2", "--yes"]).exits(1, &["cannot use postgres://mcs@127.0.0.1"]);
    // This one has never seen the shared key, so it signs with its own.
    let late = replica(&postgres, ROWS);
    let check_in = late.server.boot(2);
    for rack in [&early, &late] {
        rack.server.complains_of("machines are not recorded");
        rack.server.report(&check_in, "result=ok").refused(503, "StateUnavailable");
    }

    postgres.resume();
    is_well(&late);
    is_well(&early);
    let answer = wait_for("the spare key", || {
        Some(early.server.report(&check_in, "result=ok")).filter(|answer| answer.status != 503)
    });
    assert_eq!(answer.status, 204);
    assert_eq!(late.last_check(&installer).status, 204);
    assert_eq!(early.site.show("w2")["state"], "ready");
    assert!(![&early, &late].iter().any(|rack| rack.server.daemon.log().contains(PASSWORD)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_hangs_holds_up_no_config_and_no_call_for_ever() {
    let postgres = Postgres::start();
    let rack = replica(&postgres, ROWS);
    is_well(&rack);
    let frozen = postgres.freeze();
    let credential = rack.server.boot(1);
    std::thread::scope(|scope| {
        scope.spawn(|| rack.site.machines("list", &[]).exits(1, &["did not answer within"]));
        rack.server.report(&credential, "result=ok").refused(503, "StateUnavailable");
    });
    rack.server.boot(2);
    rack.server.complains_of("did not answer within");

    drop(frozen);
    rack.server.reaches("w2", "configured");
    assert_eq!(rack.server.report(&credential, "result=ok").status, 204);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_format_is_left_untouched_and_dropped_tables_disarm() {
    let postgres = Postgres::start();
    let rack = replica(&postgres, ROWS);
    rack.arm("w1");
    let records = || sql(&postgres.url(), "SELECT * FROM mcs_machines");
    let before = records();
    sql(&postgres.url(), "UPDATE mcs_state SET format = 2");
    rack.server.report(&rack.server.boot(2), "result=ok").refused(503, "StateUnavailable");
    rack.server.complains_of("newer release");
    assert!(rack.script("mac=@1").boots_from_disk());
    assert_has(&rack.site.machines("list", &[]).exits(1, &[]), &["format 2", "newer release"]);
    assert_eq!(records(), before);

    sql(&postgres.url(), "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    rack.server.reaches("w2", "configured");
    assert_eq!(rack.server.machine("w1")["armed"], json!(false));
}
