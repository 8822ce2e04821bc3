//! The database under faults: a kill, a flood, a lock, damage, a full disk and another release.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::site::{Site, credential, detail, mac};
use crate::support::client::{Client, accept};
use crate::support::process::{PRODUCT, command};
use crate::support::{assert_has, in_repository, wait_until};

#[test]
fn a_kill_at_any_moment_loses_no_acknowledged_report_or_arming() {
    const MACHINES: usize = 1500;
    let (site, next) = (Site::of(MACHINES), AtomicUsize::new(1));
    let (reported, armed) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let mut random = fastrand::Rng::with_seed(14);
    let boot = |https: &Client| {
        let number = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number <= MACHINES)?;
        let config = https.send(&format!("GET /config?mac={} HTTP/1.1", mac(number)), &[&accept("3.4.0")], "").ok()?;
        let header = format!("Authorization: Bearer {}", credential(&config.json()));
        let answer = https.send("POST /report HTTP/1.1", &[&header], "result=ok").ok()?;
        reported.lock().unwrap().extend((answer.status == 204).then_some(number));
        Some(())
    };
    for round in 0..8 {
        let mut server = site.serve(&[]);
        let (https, enough) = (server.https.clone(), reported.lock().unwrap().len() + random.usize(1..60));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| while boot(&https).is_some() {});
            }
            scope.spawn(|| {
                let number = next.load(Ordering::Relaxed).min(MACHINES - round);
                site.machines("install", &[&format!("w{number}")]).ok();
                armed.lock().unwrap().push(number);
            });
            wait_until("some reports", || {
                reported.lock().unwrap().len() >= enough || next.load(Ordering::Relaxed) > MACHINES
            });
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
            server.daemon.child.kill().unwrap();
        });
    }
    let (all, reported) = (site.list(), reported.into_inner().unwrap());
    assert!(reported.len() >= 8);
    for number in reported {
        assert_eq!(all[number - 1]["state"], "ready", "w{number}");
    }
    for number in armed.into_inner().unwrap() {
        assert_eq!(all[number - 1]["armed"], true, "w{number}");
    }
}

#[test]
fn unknown_macs_evict_no_listed_machine() {
    flood(3000);
}

/// Asks for the configs of so many machines that the inventory lacks.
pub fn flood(macs: usize) {
    let site = Site::of(3);
    let mut server = site.serve(&["--insecure-port=0"]);
    server.report(&server.boot(1), "result=ok");
    site.machines("install", &["w2"]).ok();
    let mut socket = TcpStream::connect(server.daemon.logged("listening")["http"].as_str().unwrap()).unwrap();
    let mut answers = BufReader::new(socket.try_clone().unwrap());
    for hundred in 10..10 + macs / 100 {
        let request =
            |number| format!("GET /config?mac={} HTTP/1.1\r\nHost: a\r\n{}\r\n\r\n", mac(number), accept("3.4.0"));
        socket.write_all((hundred * 100..hundred * 100 + 100).map(request).collect::<String>().as_bytes()).unwrap();
        let refusals = answers.by_ref().lines().map(Result::unwrap).filter(|line| line.contains("UnknownHost"));
        assert_eq!(refusals.take(100).count(), 100);
        if hundred == 10 + macs / 200 {
            server.boot(3);
        }
    }
    server.reaches("w3", "configured");
    let all = site.list();
    assert_eq!((&all[0]["state"], &all[1]["armed"], all.len()), (&json!("ready"), &json!(true), 1003));
    assert!(
        site.state_url.is_some() || std::fs::metadata(site.files.path("state/machines.db")).unwrap().len() < 8 << 20
    );
}

#[test]
fn a_lock_delays_records_and_refuses_reports_but_stops_no_config() {
    let site = Site::of(2);
    let server = site.serve(&[]);
    server.machine("w1");
    let lock = site.database();
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let credential = server.boot(1);
    server.boot(2);
    server.report(&credential, "result=ok").refused(503, "StateUnavailable");
    server.complains_of("locked");
    assert_eq!(server.metric(r#"mcs_problem_info{impact="optional",part="state"}"#), 1.0);
    site.machines("install", &["w1"]).exits(1, &["machines.db", "locked"]);

    drop(lock);
    server.reaches("w2", "configured");
    assert_eq!(server.report(&credential, "result=ok").status, 204);
    wait_until("the recovery", || server.admin.get("/readyz", &[]).text() == "ready\n");
    assert_eq!(server.machine("w1")["armed"], false);
}

#[test]
fn a_damaged_foreign_or_newer_database_is_reported_and_left_untouched() {
    let overwrite = |site: &Site, from: usize| {
        let mut bytes = std::fs::read(site.files.path("state/machines.db")).unwrap();
        bytes[from..].fill(0xa5);
        site.files.write("state/machines.db", bytes);
    };
    for (fault, words) in
        [("header", "damaged"), ("pages", "damaged"), ("newer", "newer release"), ("foreign", "another program")]
    {
        let site = Site::of(1);
        site.machines("install", &["w1"]).ok();
        match fault {
            "header" => overwrite(&site, 0),
            "pages" => overwrite(&site, 4096),
            "newer" => site.database().execute_batch("PRAGMA user_version = 2").unwrap(),
            _ => site.database().execute_batch("PRAGMA application_id = 7").unwrap(),
        }
        let bytes = || std::fs::read(site.files.path("state/machines.db")).unwrap();
        let before = bytes();
        let server = site.serve(&[]);
        let credential = server.boot(1);
        server.report(&credential, "result=ok").refused(503, "StateUnavailable");
        server.complains_of(words);
        assert_has(&server.admin.get("/", &[]).text(), &["Ready, with problems", words]);
        for (verb, arguments) in [("list", &[][..]), ("install", &["w1"]), ("forget", &["w1"])] {
            site.machines(verb, arguments).exits(1, &["machines.db", words]);
        }
        assert!(bytes() == before, "{fault}");

        std::fs::remove_file(site.files.path("state/machines.db")).unwrap();
        assert_eq!(server.reaches("w1", "configured")["armed"], false);
        assert_eq!(server.report(&credential, "result=ok").status, 204);
    }
}

#[test]
fn configs_are_served_when_the_state_cannot_be_written() {
    let site = Site::of(1);
    site.files.write("state", "a file in the directory's place");
    let server = site.serve(&[]);
    let credential = server.boot(1);
    server.complains_of("machines are not recorded");
    server.report(&credential, "result=ok").refused(503, "StateUnavailable");
    site.machines("install", &["w1"]).exits(1, &["machines.db"]);

    std::fs::remove_file(site.files.path("state")).unwrap();
    server.reaches("w1", "configured");
    wait_until("the recovery", || server.admin.get("/readyz", &[]).text() == "ready\n");
    drop(server);
    assert_eq!(site.serve(&[]).report(&credential, "result=ok").status, 204);
}

#[test]
fn a_database_that_cannot_grow_acknowledges_only_what_it_holds() {
    let site = Site::of(400);
    site.serve(&[]).machine("w1");
    // The limit holds for the log's file too, which may lose its lines.
    let limited = command("sh", &["-c", "trap '' XFSZ; ulimit -f 128; exec \"$0\" \"$@\"", PRODUCT]);
    let server = site.serve_through(limited, &[]);
    let refused = (1..=400).find(|number| server.report(&server.boot(*number), "result=ok").status != 204).unwrap();
    server.complains_of("machines are not recorded");
    assert_eq!(server.fetch(400).status, 200);
    let ready = site.list().iter().filter(|machine| machine["state"] == "ready").count();
    assert_eq!(ready, refused - 1);
}

#[test]
fn deleting_the_state_under_a_running_server_disarms() {
    let site = Site::of(1);
    let server = site.serve(&[]);
    site.machines("install", &["w1"]).ok();
    assert_eq!(server.machine("w1")["armed"], true);
    std::fs::remove_dir_all(site.files.path("state")).unwrap();
    assert_eq!(server.machine("w1")["armed"], false);
    site.machines("install", &["w1"]).ok();
    assert_eq!(server.machine("w1")["armed"], true);
}

#[test]
fn a_stored_database_of_format_1_is_read_and_written() {
    let site = Site::of(4);
    site.files.write("state/machines.db", std::fs::read(in_repository("tests/suite/machines/format-1.db")).unwrap());
    assert_eq!(site.database().pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0)).unwrap(), 1);
    let all = site.list();
    let states: Vec<_> = all.iter().map(|machine| &machine["state"]).collect();
    assert_eq!(states, ["ready", "failed", "expected", "overdue", "discovered"]);
    assert_eq!((detail(&all[1]), &all[2]["armed"]), ("failed units: a.service", &json!(true)));
    assert_eq!(site.show("w1")["history"].as_array().unwrap().len(), 2);

    let server = site.serve(&[]);
    server.report(&server.boot(2), "result=ok");
    assert_eq!(site.show("w2")["history"].as_array().unwrap().len(), 4);
    assert_eq!(server.machine("w3")["armed"], true);
}
