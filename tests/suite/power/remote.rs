//! Power control through a server's URL.

use regex_lite::Regex;
use rustls::ALL_VERSIONS;
use serde_json::json;

use super::Lab;
use crate::machines::operators::Team;
use crate::support::process::Ran;
use crate::support::redfish::{self, Bmc, USER};

/// Each is an exit code and a command. `@` is the directory or the URL.
const COMMANDS: [(i32, &str); 9] = [
    (0, "machines power status @"),
    (2, "machines power off @"),
    (0, "machines power off @ w1"),
    (1, "machines power cycle @ --all"),
    (1, "machines power on @ w9"),
    (1, "machines install @ w1 --now"),
    (1, "machines install @ --all --now --dry-run"),
    (1, "machines install @ --all --now --yes"),
    (0, "machines show @ --all"),
];

/// `w2` has the BMC of a machine without a row, and `w3` has none.
fn team() -> (Team, Vec<Bmc>, redfish::Rack) {
    let lab = Lab::of(2);
    lab.set_bmc(json!({"user": USER, "passwordSecret": "bmc", "trust": "first-use"}));
    lab.set_inventory("name,mac,pool,bmc\nw1,@1,metal,#1\nw2,@5,metal,#2\nw3,@3,metal,\n");
    (Team::serving(lab.site, &["--secrets-dir=secrets"]), lab.bmcs, lab.rack)
}

/// Two sites differ in their times, their ports and who the operator is.
fn comparable(ran: Ran) -> (Option<i32>, String) {
    let varying = Regex::new(r"\d{4}-\d\d-\d\dT[\d:]+Z|\b\d+s\b|local:[\w.-]+|\badmin\b|127\.0\.0\.1:\d+| +").unwrap();
    (ran.code, varying.replace_all(&(ran.stdout + &ran.stderr), "*").into())
}

#[test]
fn each_command_gives_the_same_through_the_url_as_on_the_state_directory() {
    for form in ["text", "json"] {
        let sites = [team(), team()];
        for (code, command) in COMMANDS {
            let directory = if command.contains("show") { "fleet" } else { "fleet --secrets-dir=secrets" };
            let run = |team: &Team, place| team.run("admin", &format!("{} -o {form}", command.replace('@', place)));
            let expected = comparable(run(&sites[0].0, directory));
            assert_eq!(expected.0, Some(code), "{command}: {expected:?}");
            assert_eq!(comparable(run(&sites[1].0, "URL")), expected, "{command}");
        }
        for (team, bmcs, _) in &sites {
            assert_eq!(team.armed(), ["w1"]);
            assert_eq!(bmcs[0].boots(), [false, true]);
            assert!(bmcs[1].changes().is_empty());
        }
    }
}

#[test]
fn a_viewer_only_looks_and_the_server_shares_its_pins_with_the_commands() {
    let (team, bmcs, rack) = team();
    team.run("viewer", "machines power status URL w1").exits(0, &["w1    on"]);
    bmcs[0].set_certificate(&rack.ca.leaf(), ALL_VERSIONS);
    for command in ["power off URL w1", "power trust URL w1", "install URL w1 --now --yes"] {
        team.run("viewer", &format!("machines {command}")).exits(1, &["this needs operate"]);
    }
    team.run("admin", "machines power off fleet w1 --secrets-dir=secrets").exits(1, &["has changed"]);
    team.run("admin", "machines power off URL w1").exits(1, &["has changed"]);
    assert_eq!(bmcs[0].times_sent_a_password(), 1);

    team.run("admin", "machines power trust URL w1").ok();
    team.run("admin", "machines power off URL w1").ok();
    team.run("viewer", "machines show URL w1").exits(0, &["`machines power trust` (by admin)"]);
    assert!(!bmcs[0].is_on() && !team.rack.server.daemon.log().contains("horse"));
}
