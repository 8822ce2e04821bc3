//! `operator`, its file, and the flags of `serve` that open the API.

use serde_json::json;

use super::operators::{Team, add_operator};
use super::site::Site;
use crate::support::process::{PRODUCT, Ran, command, run};
use crate::support::{assert_has, in_repository};

/// The token is `mcs_operator_example`. Every later release must read this.
const FORMAT_1: &str = "# a note\nversion 1\n\nstored view sha256:c9d16bd4fde3316cdd5e62127f555bbf8d133977593079c22b97dd6f3523e609 # another\n";

fn in_site(site: &Site, line: &str) -> Ran {
    let mut command = command(PRODUCT, &line.split(' ').collect::<Vec<_>>());
    command.current_dir(site.files.root());
    run(command, b"")
}

#[test]
fn the_file_holds_only_hashes_and_a_slip_leaves_it_alone() {
    let site = Site::of(1);
    let operator = |line: &str| in_site(&site, &format!("operator {line} --operators-file=operators"));
    operator("list").exits(1, &["cannot read operators"]);
    let token = add_operator(&site, "ci", "view");
    assert_eq!(site.files.mode("operators"), 0o600);
    let before = site.files.read("operators");
    assert!(!before.contains(&token[token.len() - 20..]));
    operator("add CI --role=operate").exits(1, &["has an operator ci already"]);
    operator("add a:b --role=view").exits(2, &["letters"]);
    operator("add other --role=root").exits(2, &["operate"]);
    operator("remove nobody").exits(1, &["no operator nobody"]);
    assert_eq!(site.files.read("operators"), before);
    in_site(&site, "operator add ci --role=view --operators-file=fleet/hosts.csv")
        .exits(1, &["hosts.csv:1", "no operators"]);

    assert_has(operator("add version --role=operate -o json").json()["token"].as_str().unwrap(), &["mcs_operator_"]);
    assert_eq!(
        operator("list -o json").json(),
        json!([{"name": "ci", "role": "view"}, {"name": "version", "role": "operate"}])
    );
    operator("remove version").ok();
    assert_eq!(site.files.read("operators"), before);
}

#[test]
fn operators_that_are_added_at_once_are_all_kept() {
    let site = Site::of(0);
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            scope.spawn(|| add_operator(&site, name, "view"));
        }
    });
    assert_eq!(in_site(&site, "operator list --operators-file=operators").ok().lines().count(), 1 + 6);
}

#[test]
fn the_server_follows_the_file_and_a_fault_in_it_admits_nobody_new() {
    let team = Team::serving(Site::of(1), &[]);
    let status_with = |text: &str| {
        team.rack.site.files.write("operators", text);
        team.send("mcs_operator_example", "GET /api/v1/machines", "").status
    };
    assert_eq!(status_with(FORMAT_1), 200);
    assert_eq!(status_with(&format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n").replace(' ', "\t"))), 200);
    assert_eq!(status_with(&FORMAT_1.replace('\n', "\r")), 200);
    assert_eq!(status_with(&FORMAT_1.replace("version 1", "version 2")), 401);
    team.rack.server.complains_of("operators:2: it has a format that this release cannot read");
    assert_eq!(status_with(&FORMAT_1.replace("view", "root")), 401);
    assert_eq!(status_with(&format!("{FORMAT_1}half a line\n")), 200);
    team.rack.server.complains_of("operators:5");
    team.run("admin", "operator remove stored --operators-file=operators").exits(0, &["Removed", "operators:4"]);
    assert_eq!(team.send("mcs_operator_example", "GET /api/v1/machines", "").status, 401);

    assert_eq!(status_with(FORMAT_1), 200);
    assert_eq!(team.rack.server.admin.get("/readyz", &[]).text(), "ready\n");
    std::fs::remove_file(team.rack.site.files.path("operators")).unwrap();
    assert_eq!(team.send("mcs_operator_example", "GET /api/v1/machines", "").status, 401);
}

#[test]
fn the_port_needs_a_fleet_a_certificate_and_a_good_file() {
    let site = Site::of(1);
    let serve = |rest: &str| in_site(&site, &format!("serve --admin-address=off --secure-port=0 {rest}"));
    let flags = "--operator-port=0 --operators-file=operators";
    serve("fleet --operator-port=0").exits(2, &["--operators-file"]);
    serve("fleet --operators-file=operators").exits(2, &["--operator-port"]);
    serve(&format!("fleet {flags}")).exits(1, &["cannot read operators", "`operator add`"]);
    site.files.write("operators", "version 1\nci view\n");
    serve(&format!("fleet {flags}")).exits(1, &["operators:2"]);
    serve(&format!("fleet {flags} --secure-port=off --insecure-port=0")).exits(2, &["--secure-port"]);
    serve(&format!("{} {flags}", in_repository("deploy/example"))).exits(1, &["is for a fleet"]);
    in_site(&site, "start --apiserver-url=https://127.0.0.1:1 --operator-port=0").exits(2, &["--operator-port"]);
}

#[test]
fn the_port_may_have_an_address_of_its_own_and_the_rules_for_machines_are_not_its() {
    let team = Team::serving(Site::of(1), &["--operator-address=127.0.0.2", "--allow-from=192.0.2.0/24"]);
    assert_eq!(team.api.address.ip().to_string(), "127.0.0.2");
    team.run("viewer", "machines list URL").exits(0, &["w1"]);
}
