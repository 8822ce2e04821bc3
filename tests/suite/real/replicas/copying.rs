//! `machines copy-state`.

use serde_json::Value;

use super::pair::ROWS;
use crate::machines::hardware::{report, send};
use crate::machines::rack::{Rack, site};
use crate::machines::site::Site;
use crate::support::in_repository;
use crate::support::postgres::{PASSWORD, Postgres};
use crate::support::process::{Ran, mcs};

fn copy(from: &str, to: &str, flags: &[&str]) -> Ran {
    let ran = mcs(&[&["machines", "copy-state", "--from", from, "--to", to], flags].concat());
    assert!(!ran.stdout.contains(PASSWORD) && !ran.stderr.contains(PASSWORD));
    ran
}

fn move_to_the_database(site: &mut Site, postgres: &Postgres) {
    copy(&site.files.path("state"), &postgres.url(), &[]).exits(0, &["Copied"]);
    std::fs::remove_dir_all(site.files.path("state")).unwrap();
    site.state_url = Some(postgres.url());
}

fn move_back(site: &mut Site) {
    copy(&site.state_url.take().unwrap(), &site.files.path("state"), &[]).exits(0, &["Copied"]);
}

fn everything(site: &Site) -> Vec<Value> {
    site.list().iter().map(|machine| site.show(machine["name"].as_str().unwrap())).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_state_of_the_first_release_goes_there_and_back_whole() {
    let postgres = Postgres::start();
    let mut site = Site::of(4);
    site.files.write("state/machines.db", std::fs::read(in_repository("tests/suite/machines/format-1.db")).unwrap());
    let key = "07".repeat(32) + "\n";
    site.files.write("state/report.key", &key);
    let before = everything(&site);
    assert_eq!((before.len(), &before[2]["armed"]), (5, &Value::Bool(true)));
    move_to_the_database(&mut site, &postgres);
    assert_eq!(everything(&site), before);
    move_back(&mut site);
    assert_eq!(everything(&site), before);
    assert_eq!((site.files.read("state/report.key"), site.files.mode("state/report.key")), (key, 0o600));

    let check_in = site.serve(&[]).boot(2);
    copy(&site.files.path("state"), &postgres.url(), &[]).exits(1, &["has records already", "--replace"]);
    copy(&site.files.path("state"), &postgres.url(), &["--replace"]).exits(0, &["5 records", "1 machine is armed"]);
    site.state_url = Some(postgres.url());
    assert_eq!(site.serve(&[]).report(&check_in, "result=ok").status, 204);
    assert_eq!(site.show("w2")["state"], "ready");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_machine_in_mid_installation_goes_on_after_each_move_and_no_note_is_lost() {
    let postgres = Postgres::start();
    let rack = Rack::serving(site("v1beta1", serde_json::json!({}), ROWS), &[]);
    rack.install("w2", "mac=@2");
    rack.site.command(&["rollout", "start"], &["w1", "--yes"]).ok();
    rack.server.machine_once("w1", "its turn", |machine| machine["armed"] == true);
    let installer = rack.installer("mac=@1");
    copy(&rack.site.files.path("state"), &postgres.url(), &[]).exits(1, &["a server is running", "stop it"]);
    copy(&rack.site.files.path("absent"), &postgres.url(), &[]).exits(1, &["there is no state in"]);
    let Rack { mut site, server, .. } = rack;
    drop(server);
    site.database().execute("INSERT INTO notes VALUES ('bmc-pin/192.0.2.9:443', 'ab:cd')", []).unwrap();
    let notes = |site: &Site| -> String {
        let all = "SELECT group_concat(name || text ORDER BY name) FROM notes WHERE name <> 'server'";
        site.database().query_row(all, [], |row| row.get(0)).unwrap()
    };
    let before = notes(&site);
    move_to_the_database(&mut site, &postgres);
    copy(&postgres.url(), &site.files.path("state"), &[]).ok();
    assert_eq!(notes(&site), before);
    std::fs::remove_dir_all(site.files.path("state")).unwrap();

    let rack = Rack::serving(site, &[]);
    assert_eq!(send(&rack, &installer, &report(1).to_string()).status, 200);
    rack.site.machines("backup", &[&rack.site.files.path("backup")]).exits(0, &["2 records"]);
    let backup = rack.site.files.read("backup");
    assert!(backup.contains("SN-1") && !backup.contains("report key"));
    copy(&postgres.url(), &rack.site.files.path("other"), &[]).exits(1, &["a server is running"]);
    let Rack { mut site, server, .. } = rack;
    drop(server);
    crate::support::wait_until("the connection's end", || {
        crate::support::postgres::sql(&postgres.url(), "SELECT * FROM mcs_running_replicas").is_empty()
    });
    move_back(&mut site);

    let server = site.serve(&["--boot-port=0"]);
    assert_eq!(server.report(&installer, "result=ok").status, 204);
    assert_eq!(server.report(&server.boot(1), "result=ok").status, 204);
    site.command(&["rollout", "wait"], &[]).ok();
    assert_eq!(site.show("w1")["hardware"]["serial"], "SN-1");
}
