//! The commands through a server's URL.

use regex_lite::Regex;
use serde_json::json;

use super::operators::{Team, formatting};
use super::rack::{self, with_macs};
use super::site::{Site, mac};
use crate::support::process::{Daemon, PRODUCT, Ran};
use crate::support::{Folder, assert_has, wait_until};

const ROWS: &str = "name,mac,pool,rack\nw1,@1,metal,r1\nw2,@2,metal,r2\nw3,@3,live,r1\nw10,@4,metal,a&b=é\n";

/// Each is an exit code and a command, which finds what those before it have left. `@` is the directory or the URL.
const COMMANDS: &[(i32, &str)] = &[
    (0, "machines list @"),
    (0, "machines list @ w10 W1 52-54-00-00-00-02"),
    (0, "machines list @ --pool=metal --state=expected,ready --where=rack=a&b=é"),
    (0, "machines list @ --outdated"),
    (1, "machines list @ --pool=meta"),
    (1, "machines list @ --where=row=1"),
    (1, "machines list @ w11"),
    (0, "machines show @ w1"),
    (0, "machines show @ --all"),
    (0, "machines show @ 52:54:00:00:00:09"),
    (2, "machines show @"),
    (0, "machines install @ --pool=metal --dry-run"),
    (1, "machines install @ w2"),
    (1, "machines install @ w2 w3 --yes"),
    (1, "machines install @ 52:54:00:00:00:09 --yes"),
    (1, "machines install @ --outdated --yes"),
    (2, "machines install @ w2 --for=soon"),
    (0, "machines install @ w2 w10 --for=2h --yes"),
    (0, "machines show @ --armed"),
    (0, "machines wait @ w1"),
    (1, "machines wait @ --timeout=1ms"),
    (1, "machines wait @ --outdated"),
    (1, "machines cancel @ nobody w2"),
    (1, "machines cancel @ --pool=meta"),
    (0, "machines inspect @ w3 w10 52:54:00:00:00:09"),
    (2, "machines inspect @"),
    (0, "machines export @"),
    (0, "machines export @ --state=discovered --append"),
    (0, "machines cancel @ --all"),
    (0, "machines adopt @ --where=rack=r2"),
    (1, "machines adopt @ --armed"),
    (0, "machines show @ w2"),
    (0, "machines backup @ copy.db"),
    (1, "machines backup @ fleet/hosts.csv"),
    (1, "machines backup @ state/machines.db"),
    (0, "machines forget @ w2 w3"),
    (2, "machines forget @"),
    (1, "rollout status @"),
    (1, "rollout start @ --all --by=row --yes"),
    (1, "rollout start @ w2"),
    (0, "rollout start @ --all --by=rack --batch=2 --max-failures=1 --dry-run"),
    (0, "rollout start @ w2 w1 --yes"),
    (1, "rollout start @ w10 --yes"),
    (0, "rollout status @"),
    (0, "rollout pause @"),
    (1, "rollout wait @ --timeout=1ms"),
    (0, "rollout resume @"),
    (0, "rollout cancel @"),
    (1, "rollout pause @"),
    (0, "machines install @ w10 --yes"),
];

const WITH_A_BROKEN_INVENTORY: &[(i32, &str)] = &[
    (1, "machines list @"),
    (1, "machines install @ w1 --yes"),
    (1, "machines cancel @ --where=rack=r1"),
    (0, "machines cancel @ w10"),
    (0, "rollout status @"),
    (0, "machines backup @ copy.db"),
];

/// `w1` has been installed, and a stranger has been seen.
fn team_with_a_past() -> Team {
    let site = rack::site("v1beta1", json!({}), ROWS);
    site.files.put("fleet/base.ign", &formatting("/dev/sdb"));
    let team = Team::serving(site, &[]);
    team.rack.install("w1", "mac=@1");
    team.rack.script("mac=@9");
    team.rack.server.machine(&mac(9));
    team
}

/// Two sites differ in their times, and so in the widths of some columns, and in who the operator is.
fn comparable(ran: Ran) -> (Option<i32>, String, String) {
    let varying = Regex::new(r"\d{4}-\d\d-\d\dT[\d:]+Z|\b\d+s\b|local:[\w.-]*\w|\badmin\b").unwrap();
    let plain = |text: &str| Regex::new(" +").unwrap().replace_all(&varying.replace_all(text, "*"), " ").into_owned();
    (ran.code, plain(&ran.stdout), plain(&ran.stderr))
}

#[test]
fn each_command_gives_the_same_through_the_url_as_on_the_state_directory() {
    for form in ["text", "json"] {
        let local = team_with_a_past();
        let remote = team_with_a_past();
        let compare = |commands: &[(i32, &str)]| {
            for (code, command) in commands {
                let run = |team: &Team, place| {
                    // The server answers this only once it has taken a rollout as far as it can.
                    team.rack.server.admin.get("/status", &[]);
                    team.run("admin", &format!("{} -o {form}", command.replace('@', place)))
                };
                let expected = comparable(run(&local, "fleet"));
                assert_eq!(expected.0, Some(*code), "{command}: {expected:?}");
                assert_eq!(comparable(run(&remote, "URL")), expected, "{command}");
            }
        };
        compare(COMMANDS);
        for team in [&local, &remote] {
            team.rack.set_inventory(&format!("{ROWS}w5,no MAC,metal,\n"));
        }
        compare(WITH_A_BROKEN_INVENTORY);
    }
}

#[test]
fn the_history_and_the_log_say_who_did_what() {
    let mut team = Team::new(ROWS);
    team.run("admin", "machines install URL w1 --yes").ok();
    let mut cancel = team.command("admin", PRODUCT, &["machines", "cancel", "fleet", "w1"]);
    assert!(cancel.env("SUDO_USER", "deploy").output().unwrap().status.success());
    team.run("admin", "machines adopt URL w1").ok();
    let history = team.rack.site.show("w1")["history"].clone();
    let names: Vec<_> = history.as_array().unwrap().iter().map(|event| &event["by"]).collect();
    assert_eq!(names, ["admin", "local:deploy", "admin"]);
    assert_has(&team.run("viewer", "machines show URL w1").ok(), &["`machines cancel` (by local:deploy)"]);

    team.run("viewer", "machines forget URL w1").exits(1, &["viewer has the role view"]);
    team.run("admin", "machines forget URL --pool=metal").ok();
    team.run("admin", &format!("machines adopt URL {}", team.token("admin"))).exits(1, &["no machine <token>"]);
    let daemon = &mut team.rack.server.daemon;
    assert_eq!(daemon.logged("an operator's action has failed")["reason"], "UnknownMachine");
    assert_eq!(daemon.logged("refused a request to the operator API")["operator"], "viewer");
    let log = daemon.log();
    let lines = log.lines().flat_map(serde_json::from_str::<serde_json::Value>);
    let acts = lines.filter(|line| line["message"] == "an operator has acted");
    let acts: Vec<_> = acts.map(|line| json!([line["operator"], line["action"], line["machines"]])).collect();
    assert_eq!(acts, ["install", "adopt", "forget"].map(|action| json!(["admin", action, "w1"])));
    assert!(!log.contains(&team.token("admin")));
}

#[test]
fn a_url_needs_yes_even_for_a_v1alpha1_fleet() {
    let team = Team::serving(rack::site("v1alpha1", json!({}), ROWS), &[]);
    team.run("admin", "machines install URL w1").exits(1, &["nothing is armed", "--yes"]);
    team.run("viewer", "machines install URL w1 --dry-run").exits(0, &["/dev/sda"]);
    team.run("viewer", "machines install URL w1 --yes").exits(1, &["this needs operate"]);
    assert!(team.armed().is_empty());
}

#[test]
fn a_slip_in_reaching_the_server_is_named() {
    let team = Team::new(ROWS);
    let files = &team.rack.site.files;
    let list = |rest: &str| team.run("viewer", &format!("machines list {rest}"));
    files.write("saved.token", format!("\u{feff}{}\r\n", team.token("viewer")));
    list("URL/api/v1/ --token-file=saved.token").exits(0, &["w10"]);
    files.write("other.crt", crate::support::pki::Ca::new("another").pem);
    list("URL --ca=other.crt").exits(1, &["certificate", "--ca"]);
    list("URL --token-file=fleet/hosts.csv").exits(1, &["must hold the token"]);
    let said = list(&format!("URL --token-file={}", team.token("viewer"))).exits(1, &["cannot read the token file"]);
    assert!(!said.contains(&team.token("viewer")));
    list(&team.rack.server.https.url("")).exits(1, &["--operator-port"]);
    list(&team.rack.server.admin.url("")).exits(2, &["https://"]);
    list(&format!("{} --ca=certs/ca.crt", team.api.address)).exits(2, &["https://"]);
    let mut without_token = team.command("viewer", PRODUCT, &["machines", "list", &team.api.url("")]);
    without_token.env_remove("MCS_TOKEN_FILE");
    crate::support::process::run(without_token, b"").exits(2, &["--token-file"]);
}

#[test]
fn wait_follows_machines_through_broken_files_and_ends_with_its_token() {
    let team = Team::new(ROWS);
    let wait = |name: &str| {
        let wait = Daemon::start(team.command("viewer", PRODUCT, &["machines", "wait", &team.api.url(""), name]));
        wait_until("its first line", || wait.log().contains("1 expected"));
        wait
    };
    let mut for_w3 = wait("w3");
    let mut for_w2 = wait("w2");
    team.rack.site.files.write("fleet/hosts.csv", with_macs(&format!("{ROWS}w5,no MAC,metal,\n")));
    team.rack.server.report(&team.rack.server.boot(3), "result=ok");
    assert_eq!((for_w3.exit_code(), &*for_w3.stdout()), (Some(0), "1 machine ready.\n"));
    team.run("admin", "operator remove viewer --operators-file=operators").ok();
    assert_eq!(for_w2.exit_code(), Some(1));
    assert_has(&for_w2.log(), &["no operator's token"]);
}

#[test]
fn a_backup_through_the_url_holds_the_records_and_no_arming() {
    let team = team_with_a_past();
    team.run("admin", "machines install URL w2 --yes").ok();
    team.run("viewer", "machines backup URL copy.db").exits(1, &["this needs operate"]);
    let restored = Folder::new();
    team.run("admin", &format!("machines backup URL {}", restored.path("machines.db"))).exits(0, &["3 records"]);
    let machines =
        team.run("admin", &format!("machines list fleet w1 w2 -o json --state-dir={}", restored.root())).json();
    assert_eq!((&machines[0]["state"], &machines[1]["armed"]), (&json!("ready"), &json!(false)));
    let left = std::fs::read_dir(team.rack.site.files.path("state")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.filter(|name| name.to_string_lossy().starts_with(".tmp")).count(), 0);
}

#[test]
fn a_list_of_several_pages_and_one_of_many_names_come_whole() {
    let team = Team::serving(Site::of(5003), &[]);
    let all = team.run("viewer", "machines list URL").ok();
    assert_eq!(all, team.run("viewer", "machines list fleet").ok());
    assert_eq!(all.lines().count(), 1 + 5003);
    let names: Vec<_> = (1..=5003).map(mac).collect();
    assert_eq!(team.run("viewer", &format!("machines list URL {}", names.join(" "))).ok(), all);
}
