//! The check-in: where it reports to, and what its credential can and cannot do.

use serde_json::{Value, json};

use super::site::{Site, check_in_file, credential, detail, mac};
use crate::support::client::{Response, accept};
use crate::support::pki::Ca;
use crate::support::process::{Daemon, PRODUCT, command, mcs};
use crate::support::server::Server;
use crate::support::{assert_has, base64};

#[test]
fn every_spec_gets_the_unit_the_ca_and_a_private_credential() {
    let site = Site::of(1);
    let server = site.serve(&[]);
    for spec in ["2.2.0", "3.0.0", "3.2.0", "3.5.0"] {
        let config = server.https.get(&format!("/config?mac={}", mac(1)), &[&accept(spec)]).json();
        mcs(&["validate", "--strict", &site.files.put("served.ign", &config)]).ok();
        assert_eq!(check_in_file(&config, "ca.crt"), site.files.read("certs/ca.crt"));
        assert_has(&check_in_file(&config, "credential"), &[&server.https.url("/report")]);
        let files = config["storage"]["files"].as_array().unwrap();
        assert_eq!(files.iter().find(|file| file["path"] == "/etc/mcs-check-in/credential").unwrap()["mode"], 0o600);
        assert_eq!(config["systemd"]["units"][0]["name"], "mcs-check-in.service");
    }
}

#[test]
fn a_failed_unit_is_named_and_a_report_counts_once() {
    let site = Site::of(2);
    let server = site.serve(&[]);
    let credential = server.boot(1);
    assert_eq!(server.report(&credential, "result=failed&detail=a.service%0Ab.mount").status, 204);
    assert_eq!(server.report(&credential, "result=ok").status, 204);
    let machine = server.machine("w1");
    assert_eq!((&machine["state"], detail(&machine)), (&json!("failed"), "failed units: a.service b.mount"));
    assert_eq!(server.machine("w2")["state"], "expected");
}

#[test]
fn a_late_report_from_an_earlier_installation_cannot_end_a_later_one() {
    let site = Site::of(1);
    let server = site.serve(&[]);
    let (earlier, later) = (server.boot(1), server.boot(1));
    server.settle();
    server.report(&earlier, "result=ok").refused(409, "ReportSuperseded");
    assert_eq!(server.machine("w1")["state"], "configured");
    server.report(&later, "result=ok");
    server.report(&earlier, "result=failed").refused(409, "ReportSuperseded");
    assert_eq!(server.machine("w1")["state"], "ready");
}

#[test]
fn a_credential_does_not_pass_to_the_next_machine_of_its_name() {
    let site = Site::of(1);
    let server = site.serve(&[]);
    let credential = server.boot(1);
    site.files.write("fleet/hosts.csv", format!("name,mac,pool\nw1,{},metal\n", mac(9)));
    server.machine_once("w1", "its new MAC", |machine| machine["macs"][0] == *mac(9));
    server.report(&credential, "result=ok");
    assert_eq!(server.machine("w1")["state"], "expected");
}

#[test]
fn a_credential_fetches_no_config_and_a_token_makes_no_report() {
    let site = Site::of(2);
    let keys = site.files.write("keys", mcs(&["token", "keygen"]).ok());
    let token = mcs(&["token", "new", "--mac", &mac(1), "--token-key-file", &keys]).ok();
    for mode in ["off", "audit", "enforce"] {
        let server = site.serve(&["--auth", mode, "--token-key-file", &keys]);
        let fetch = |token: &str| {
            let header = format!("Authorization: Bearer {}", token.trim());
            server.https.get(&format!("/config?mac={}", mac(1)), &[&accept("3.4.0"), &header])
        };
        let credential = credential(&fetch(&token).json());
        server.report(token.trim(), "result=ok").refused(401, "ReportCredentialInvalid");
        assert_eq!(server.report(&credential, "result=ok").status, 204);
        if mode == "enforce" {
            fetch(&credential).refused(401, "TokenInvalid");
        }

        let [prefix, _, signature] = credential.split('.').collect::<Vec<_>>()[..] else { panic!("not three parts") };
        let other = json!({"purpose": "checkIn", "machine": {"kind": "mac", "value": mac(2)}, "serial": 1});
        let altered = format!("{prefix}.{}.{signature}", base64(other.to_string()).trim_end_matches('='));
        server.report(&altered, "result=ok").refused(401, "ReportCredentialInvalid");
        assert_eq!(server.machine("w2")["state"], "expected");
        assert!(!(server.daemon.log() + &server.admin.get("/status", &[]).text()).contains(signature));
    }
}

#[test]
fn a_report_is_bounded_in_size_and_rate() {
    let site = Site::of(2);
    let server = site.serve(&[]);
    let credential = server.boot(1);
    server.report(&credential, "result=fine").refused(400, "MalformedReport");
    let headers = [&*format!("Authorization: Bearer {credential}"), "Content-Length: 1000000"];
    server.https.send("POST /report HTTP/1.1", &headers, "").unwrap().refused(413, "ReportTooLarge");
    server.report(&credential, &format!("result=failed&detail={}", "long.service+".repeat(1000)));
    assert!(detail(&server.machine("w1")).len() < 1100);

    let limited = (0..100).map(|_| server.report(&credential, "result=ok")).find(|answer| answer.status != 204);
    limited.unwrap().refused(429, "TooManyReports");
    assert_eq!(server.report(&server.boot(2), "result=ok").status, 204);
}

#[test]
fn neither_a_secret_nor_a_credential_reaches_the_state() {
    let site = Site::of(1);
    site.files.write("secrets/password", "hunter2hunter2\n");
    let template = "variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - path: /etc/a\n      mode: 0600\n      contents: {inline: '{{ secret(\"password\") }}'}\n";
    site.files.write("fleet/a.tmpl.bu", template);
    site.files.write("fleet/fleet.yaml", super::site::FLEET.replace("[base.ign]", "[base.ign, a.tmpl.bu]"));
    let server = site.serve(&["--secrets-dir=secrets"]);
    let credential = server.boot(1);
    server.report(&credential, &format!("result=failed&detail=a@hunter2hunter2.service+{credential}+%1B[2J"));
    let keys = site.files.write("keys", mcs(&["token", "keygen"]).ok());
    let token = mcs(&["token", "new", "--pool=live", "--token-key-file", &keys]).ok();
    let token = token.trim().split_once('.').unwrap().1;
    server.https.get(&format!("/config?mac={}&serial=a?token={token}", mac(9)), &[&accept("3.4.0")]);
    server.reaches(&mac(9), "discovered");
    let everything = site.files.read("state/machines.db") + &server.daemon.log() + &site.machines("show", &["w1"]).ok();
    assert_has(&everything, &["failed units: a@"]);
    for forbidden in ["hunter2", token, credential.rsplit('.').next().unwrap(), "\x1b[2J"] {
        assert!(!everything.contains(forbidden), "{forbidden}");
    }
}

/// The support's client always names the address that it connects to.
fn fetch_as(server: &super::site::Running, authority: &str) -> Value {
    let socket = std::net::TcpStream::connect(server.https.address).unwrap();
    let line = format!("GET /config?mac={} HTTP/1.1\r\nHost: {authority}", mac(1));
    Response::read(server.https.open(socket, &line, &[&accept("3.4.0")], "").unwrap(), false).unwrap().json()
}

#[test]
fn the_report_goes_to_the_advertised_name_or_else_to_a_covered_one_that_the_machine_used() {
    let site = Site::of(1);
    let url = |config: &Value| check_in_file(config, "credential").split('"').nth(1).unwrap().to_owned();
    let server = site.serve(&["--advertise=MCS.example.com"]);
    let port = server.https.address.port();
    assert_eq!(url(&fetch_as(&server, "localhost:1")), format!("https://mcs.example.com:{port}/report"));
    assert_has(&server.admin.get("/status", &[]).json()["certificate"]["names"].to_string(), &["mcs.example.com"]);

    let server = site.serve(&["--san=lb.example.com"]);
    assert_eq!(url(&fetch_as(&server, "lb.example.com:8443")), "https://lb.example.com:8443/report");
    for authority in ["other.example.com", "$(reboot)", "lb.example.com\"x"] {
        assert_eq!(url(&fetch_as(&server, authority)), server.https.url("/report"));
    }
}

#[test]
fn with_a_certificate_of_ones_own_machines_trust_its_ca_or_else_the_certificate() {
    let site = Site::of(1);
    let (fleet, state) = (site.files.path("fleet"), site.files.path("state"));
    let trusted = |server: &Server| check_in_file(&server.https.get("/config?hostname=w1", &[]).json(), "ca.crt");
    let server = Server::start(&["serve", &fleet, "--state-dir", &state]).ready();
    assert_eq!(trusted(&server), server.files.read("tls.crt"));

    let (ca, next) = (Ca::new("named"), Ca::new("next"));
    let server = Server::start(&["serve", &fleet, "--state-dir", &state, "--ca", &site.files.write("ca.pem", &ca.pem)]);
    assert_eq!(trusted(&server), ca.pem);
    site.files.write("ca.pem", &next.pem);
    crate::support::wait_until("the next CA", || trusted(&server) == next.pem);

    let [cert, key] = ca.leaf().install(&site.files);
    let uncovered = mcs(&["serve", &fleet, "--state-dir", &state, &cert, &key, "--advertise=mcs.example.com"]);
    uncovered.exits(1, &["--advertise mcs.example.com", "127.0.0.1"]);
}

#[test]
fn without_tls_configs_are_served_and_the_missing_check_in_is_explained() {
    let site = Site::of(1);
    let mut serve = command(PRODUCT, &["serve", "fleet", "--secure-port=off", "--insecure-port=0"]);
    serve.args(["--admin-address=off", "--log-format=json"]).current_dir(site.files.root());
    let mut daemon = Daemon::start(serve);
    let http =
        crate::support::client::Client::plain(daemon.logged("listening")["http"].as_str().unwrap().parse().unwrap());
    daemon.logged("checkIn needs TLS, so no machine will become ready; turn --secure-port on");
    assert!(!http.get("/config?hostname=w1", &[&accept("3.4.0")]).json().to_string().contains("check-in"));
    crate::support::wait_until("the record", || detail(&site.show("w1")).contains("the TLS port is off"));
}
