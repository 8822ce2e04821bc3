//! A failure of Ignition in the record, and the end of a boot's token.

use serde_json::{Value, json};

use super::scripts::follow;
use super::{Lab, ONE, fleet_of, local_image, spec};
use crate::fleet::butane;
use crate::machines::site::credential;
use crate::support::client::Response;
use crate::support::objects::contents;
use crate::support::{Folder, assert_has, wait_until};

const LINE: &str = "Ignition failed: failed to create files";

fn lab(os: &str, install_disk: Option<&str>) -> Lab {
    let mut spec = spec(local_image(os), install_disk);
    spec["checkIn"] = json!(true);
    let fleet = fleet_of(spec);
    fleet.0.write("name.tmpl.bu", butane("/etc/{{ secret('word') }}", "a"));
    let work = Folder::new();
    work.write("secrets/word", "hunter2");
    let secrets = work.path("secrets");
    Lab::serving(fleet, work, &["--secrets-dir", &secrets])
}

fn bearer_in(curl_config: &str) -> String {
    curl_config.split_once("Bearer ").unwrap().1.trim_end_matches(['"', '\n']).to_owned()
}

/// Boots the machine as far as its initramfs, and returns the credential for a failure of its Ignition.
fn live_credential(lab: &Lab) -> String {
    let files = lab.last_initrd(&lab.script(ONE));
    assert!(files.iter().any(|(name, _)| name.starts_with("etc/systemd/system/ignition-.service.d/")));
    bearer_in(&files.iter().find(|(name, _)| name.ends_with("mcs-failure/credential")).unwrap().1)
}

fn report(lab: &Lab, credential: &str, form: &str) -> Response {
    lab.server.https.send("POST /report HTTP/1.1", &[&format!("Authorization: Bearer {credential}")], form).unwrap()
}

fn fail(lab: &Lab, credential: &str) -> Response {
    let journal =
        format!("GET https://a/PRIVATE\nCRITICAL : {LINE}: /etc/hunter2 from \"https://host/x?PRIVATE\"\nPRIVATE");
    let detail: String = form_urlencoded::byte_serialize(journal.as_bytes()).collect();
    report(lab, credential, &format!("result=failed&detail={detail}"))
}

fn state(lab: &Lab) -> Value {
    let record = lab.record("one");
    json!([record["state"], record["armed"], record["installed"]])
}

#[test]
fn a_live_system_reports_ignitions_line_and_no_secret() {
    for os in ["fcos", "flatcar"] {
        let lab = lab(os, None);
        let earlier = live_credential(&lab);
        let current = live_credential(&lab);
        fail(&lab, &earlier).refused(409, "ReportSuperseded");
        report(&lab, &current, "result=ok").refused(400, "MalformedReport");
        assert_eq!(fail(&lab, &current).status, 204);
        let record = lab.record("one");
        assert_eq!(record["state"], "failed");
        assert_eq!(record["detail"], format!("{LINE}: <secret> from \"https://host/…\""));
        let told = record.to_string() + &lab.server.daemon.log();
        assert!(!told.contains("hunter2") && !told.contains("PRIVATE"), "{told}");
    }
}

#[test]
fn an_installer_whose_ignition_fails_is_disarmed_and_has_written_nothing() {
    let lab = lab("fcos", Some("/dev/sda"));
    lab.machines("install", &["one"]).ok();
    assert_eq!(fail(&lab, &live_credential(&lab)).status, 204);
    assert_eq!(state(&lab), json!(["failed", false, false]));
    assert_has(&lab.script(ONE).0, &["not armed", LINE]);
}

#[test]
fn a_first_boot_can_fail_and_be_mended_and_its_token_ends_with_its_check_in() {
    let lab = lab("fcos", Some("/dev/sda"));
    lab.machines("install", &["one"]).ok();
    let installer = lab.live_config(ONE);
    let file = |name: &str| contents(&installer, &format!("/etc/mcs-install/{name}")).unwrap();
    assert_eq!(report(&lab, &bearer_in(&file("credential")), "result=ok").status, 204);
    let pointer = serde_json::from_str(&file("pointer.ign")).unwrap();
    let first_boot = bearer_in(&file("failure/credential"));
    assert!(file("first-boot.cfg").len() < 600);

    assert_eq!(follow(&lab, &pointer, "").status, 200);
    wait_until("the download", || lab.record("one")["state"] == "configured");
    assert_eq!(fail(&lab, &first_boot).status, 204);
    assert_eq!(state(&lab), json!(["failed", false, true]));

    let config = follow(&lab, &pointer, "").json();
    assert_eq!(report(&lab, &credential(&config), "result=ok").status, 204);
    let Lab { server, fleet, work, .. } = lab;
    drop(server);
    let secrets = work.path("secrets");
    let lab = Lab::serving(fleet, work, &["--secrets-dir", &secrets]);
    let token = pointer["ignition"]["config"]["merge"][0]["httpHeaders"][0]["value"].as_str().unwrap();
    let as_ignition = [&*format!("Authorization: {token}"), &crate::support::client::accept("3.4.0")];
    lab.server.https.get("/config", &as_ignition).refused(401, "TokenEnded");
    fail(&lab, &first_boot).refused(409, "ReportSuperseded");
    assert_eq!(state(&lab), json!(["ready", false, true]));
}

#[test]
fn each_live_boot_gets_a_token_of_its_own() {
    let lab = lab("flatcar", None);
    for _ in 0..2 {
        let pointer = lab.live_config(ONE);
        assert_eq!(report(&lab, &credential(&follow(&lab, &pointer, "").json()), "result=ok").status, 204);
        follow(&lab, &pointer, "").refused(401, "TokenEnded");
    }
}
