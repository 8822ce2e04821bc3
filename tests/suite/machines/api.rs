//! The operator API, as any HTTP client sees it.

use std::io::Read;
use std::net::TcpStream;

use serde_json::{Value, json};

use super::operators::{Team, add_operator, formatting};
use super::rack::{self, with_macs};
use super::site::{Site, mac};
use crate::support::process::mcs;
use crate::support::{assert_has, wait_for};

const ROWS: &str = "name,mac,pool,installDisk,rack\nw1,@1,metal,,r1\nw2,@2,metal,,r1\nw3,@3,metal,,r2\n";

/// Returns each route of the description, such as `GET /api/v1/machines/w1`.
fn routes(team: &Team) -> Vec<String> {
    let description = team.api.get("/api/v1/openapi.json", &[]).json();
    let mut routes = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        let methods = methods.as_object().unwrap().keys();
        routes.extend(methods.map(|method| format!("{} {}", method.to_uppercase(), path.replace("{name}", "w1"))));
    }
    assert!(["GET /api/v1/machines", "POST /api/v1/install"].iter().all(|known| routes.contains(&known.to_string())));
    routes
}

fn names(page: &Value) -> Vec<&str> {
    page["machines"].as_array().unwrap().iter().map(|machine| machine["name"].as_str().unwrap()).collect()
}

#[test]
fn each_route_opens_only_to_an_operators_token_and_each_change_only_to_operate() {
    let site = rack::site("v1beta1", json!({}), ROWS);
    let keys = site.files.path("keys");
    mcs(&["token", "keygen", "--token-key-file", &keys]).ok();
    let machines_token = mcs(&["token", "new", "--token-key-file", &keys, "--hostname=w1"]).ok().trim().to_owned();
    let team = Team::serving(site, &["--auth=enforce", "--token-key-file=keys"]);
    let fetch = |token: &str| {
        let headers = [&*format!("Authorization: Bearer {token}"), &crate::support::client::accept("3.4.0")];
        team.rack.server.https.get("/config?hostname=w1", &headers)
    };
    let credential = super::site::credential(&fetch(&machines_token).json());
    let removed = add_operator(&team.rack.site, "gone", "operate");
    team.send(&removed, "GET /api/v1/machines", "").json();
    team.run("admin", "operator remove gone --operators-file=operators").ok();
    let hash = team.rack.site.files.read("operators").rsplit(':').next().unwrap().trim().to_owned();

    let before = team.rack.server.reaches("w1", "configured");
    for route in routes(&team) {
        let everything = r#"{"all": true}"#;
        team.api.send(&format!("{route} HTTP/1.1"), &[], everything).unwrap().refused(401, "TokenMissing");
        for token in [&removed, &machines_token, &credential, &hash] {
            team.send(token, &route, everything).refused(401, "TokenInvalid");
        }
        if route.starts_with("GET") {
            assert!(!matches!(team.send(&team.token("viewer"), &route, "").status, 401 | 403), "{route}");
        } else {
            team.send(&team.token("viewer"), &route, everything).refused(403, "RoleTooLow");
        }
        // The other ports have no such route, whoever asks.
        for port in [&team.rack.server.https, &team.rack.server.admin, &team.rack.boot] {
            let header = format!("Authorization: Bearer {}", team.token("admin"));
            assert!(matches!(port.send(&format!("{route} HTTP/1.1"), &[&header], "").unwrap().status, 404 | 405));
        }
    }
    assert_eq!(team.rack.server.machine("w1"), before);

    fetch(&team.token("admin")).refused(401, "TokenInvalid");
    team.rack.server.report(&team.token("admin"), "result=ok").refused(401, "ReportCredentialInvalid");
    team.send(&team.token("admin"), "GET /config?hostname=w1", "").refused(404, "NotFound");
}

#[test]
fn nothing_is_armed_if_a_row_or_a_disk_has_changed_since_the_plan() {
    let team = Team::new(ROWS);
    let files = &team.rack.site.files;
    let plan = || team.get("install?where=rack%3Dr1").json();
    let confirm =
        |plan: &Value| team.post("install", json!({"where": ["rack=r1"], "confirmation": plan["confirmation"]}));
    let rows = |old: &str, new: &str| ("fleet/hosts.csv", with_macs(&ROWS.replace(old, new)));
    let edits = [
        rows("w2,@2", "w2,@7"),
        rows("w2,", "w9,"),
        rows("@2,metal,", "@2,metal,/dev/sdb"),
        rows("r2", "r1"),
        rows("w2,@2,metal,,r1\n", ""),
        ("fleet/base.ign", formatting("/dev/sdc").to_string()),
        ("fleet/base.ign", "{".into()),
    ];
    // The answer follows each edit at once, and so before the server serves it.
    for (file, text) in edits {
        let original = files.read(file);
        let shown = plan();
        files.write(file, &text);
        assert_has(&confirm(&shown).refused(409, "PlanChanged"), &["nothing is armed"]);
        files.write(file, original);
        assert!(team.armed().is_empty(), "{text}");
    }
    let shown = plan();
    let as_unattended = json!({"where": ["rack=r1"], "confirmation": shown["confirmation"], "unattended": true});
    team.post("install", as_unattended.clone()).refused(409, "PlanChanged");
    team.post("adopt", json!({"names": ["w1"]})).json();
    confirm(&shown).refused(409, "PlanChanged");
    team.post("install", as_unattended).refused(409, "PlanChanged");
    team.post("install", json!({"all": true, "confirmation": plan()["confirmation"]})).refused(409, "PlanChanged");
    assert_has(&team.post("install", json!({"names": ["w1"]})).refused(400, "BadRequest"), &["confirmation"]);
    assert!(team.armed().is_empty());

    let shown = plan();
    assert_eq!((names(&shown), &shown["machines"][0]["disks"]), (vec!["w1", "w2"], &json!(["/dev/sda"])));
    team.rack.set_inventory(&ROWS.replace("r2", "r3"));
    assert_eq!(names(&confirm(&shown).json()), ["w1", "w2"]);
    assert_eq!(team.rack.last_check(&team.rack.installer("mac=@2")).status, 204);
}

#[test]
fn paging_misses_and_repeats_no_machine_though_rows_come_and_go() {
    let team = Team::serving(Site::of(250), &[]);
    team.rack.server.fetch(999);
    team.rack.server.machine(&mac(999));
    let mut page = team.get("machines").json();
    assert_eq!((names(&page).len(), &page["total"]), (100, &json!(251)));
    let mut seen: Vec<String> = names(&page).into_iter().map(String::from).collect();
    let rows = team.rack.site.files.read("fleet/hosts.csv");
    team.rack.site.files.write("fleet/hosts.csv", rows.replace("\nw100,", "\na1,").replace("\nw7,", "\na2,"));
    while let Some(next) = page["next"].as_str() {
        page = team.get(&format!("machines?limit=50&after={next}")).json();
        seen.extend(names(&page).into_iter().map(String::from));
    }
    assert_eq!(seen, (1..=250).map(|number| format!("w{number}")).chain([mac(999)]).collect::<Vec<_>>());
    assert_eq!(team.get("machines?state=discovered&limit=1").json()["next"], Value::Null);
    assert_eq!(team.get(&format!("machines/{}", mac(2).replace(':', "%3A"))).json()["name"], "w2");
}

#[test]
fn a_bad_request_gets_a_reason_and_changes_nothing() {
    let team = Team::new(ROWS);
    team.rack.arm("w1");
    for (request, body, status, reason, words) in [
        ("GET /api/v1/machines?limit=0", "", 400, "BadRequest", "1 to 5000"),
        ("GET /api/v1/machines?limit=5001", "", 400, "BadRequest", "1 to 5000"),
        ("GET /api/v1/machines?after=w100", "", 400, "BadRequest", "`next`"),
        ("GET /api/v1/machines?state=gone", "", 400, "BadRequest", "overdue"),
        ("GET /api/v1/machines?where=rack", "", 400, "BadRequest", "COLUMN=VALUE"),
        ("GET /api/v1/machines?pool=gone", "", 404, "UnknownPool", "live, metal"),
        ("GET /api/v1/machines/w11", "", 404, "UnknownMachine", "w11"),
        ("GET /api/v1/machines/%FF", "", 400, "BadRequest", "UTF-8"),
        ("GET /api/v1/cancel?all", "", 405, "MethodNotAllowed", "openapi.json"),
        ("GET /api/v2/machines", "", 404, "NotFound", "openapi.json"),
        ("POST /api/v1/forget", "", 400, "NoSelection", "--all"),
        ("POST /api/v1/forget", r#"{"names": []}"#, 400, "NoSelection", "--all"),
        ("POST /api/v1/forget", r#"{"pool": "metal", "name": ["w2"]}"#, 400, "BadRequest", "`names`"),
        ("POST /api/v1/forget", r#"{"all": true, "names": ["w1"]}"#, 400, "BadRequest", "`all`"),
        ("POST /api/v1/forget", "names=w1", 400, "BadRequest", "JSON"),
        ("POST /api/v1/forget", &"[".repeat(100_000), 400, "BadRequest", "JSON"),
        ("POST /api/v1/cancel?names=w11", "", 404, "UnknownMachine", r#""disarmed":0"#),
        ("POST /api/v1/install", r#"{"all": true, "confirmation": "", "for": "0"}"#, 400, "BadRequest", "`for`"),
    ] {
        assert_has(&team.send(&team.token("admin"), request, body).refused(status, reason), &[words]);
    }
    let headers = [&*format!("Authorization: Bearer {}", team.token("admin")), "Content-Length: 1048577"];
    team.api.send("POST /api/v1/forget HTTP/1.1", &headers, "").unwrap().refused(413, "BodyTooLarge");
    assert_eq!(team.armed(), ["w1"]);
}

#[test]
fn an_operator_past_the_rate_holds_up_no_other() {
    let team = Team::new(ROWS);
    // These share one connection and are refused before any work, so even a busy machine sends them faster than the rate.
    let line = "GET /api/v1/machines?slip HTTP/1.1";
    let header = format!("Authorization: Bearer {}", team.token("viewer"));
    let requests = format!("{line}\r\nHost: a\r\n{header}\r\n\r\n").repeat(300) + line;
    let answers = wait_for("the limit", || {
        let mut answers = String::new();
        let socket = TcpStream::connect(team.api.address).unwrap();
        team.api.open(socket, &requests, &[&header], "").unwrap().read_to_string(&mut answers).unwrap();
        answers.contains("HTTP/1.1 429").then_some(answers)
    });
    assert_has(&answers, &[r#""reason":"TooManyRequests""#, "retry-after: 1\r\n"]);
    team.post("cancel", json!({"all": true})).json();
    team.run("viewer", "machines list URL").ok();
}

#[test]
fn a_damaged_state_is_an_error_and_no_empty_list() {
    let team = Team::new(ROWS);
    team.rack
        .site
        .files
        .write("state/machines.db", "this is no database, though it is long enough to be taken for one");
    for path in ["machines", "machines/w1", "install?all"] {
        assert_has(&team.get(path).refused(503, "StateUnavailable"), &["damaged"]);
    }
}
