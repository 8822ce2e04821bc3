//! The operator API with a standard validator, with curl as the manual uses it, and with a terminal.

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::json;

use crate::machines::operators::{Team, formatting};
use crate::machines::rack::with_macs;
use crate::support::process::{PRODUCT, command, run};
use crate::support::{assert_has, in_repository};

const ROWS: &str = "name,mac,pool,rack\nw01,@1,metal,r1\nw02,@2,metal,r1\n";

#[test]
#[ignore = "needs openapi-spec-validator"]
fn a_standard_validator_accepts_the_description() {
    let team = Team::new(ROWS);
    let validate = |description: &serde_json::Value| {
        let path = team.rack.site.files.put("openapi.json", description);
        run(command("openapi-spec-validator", &[&path]), b"")
    };
    let mut description = team.api.get("/api/v1/openapi.json", &[]).json();
    validate(&description).exits(0, &["OK"]);
    // The validator does not follow every reference.
    for reference in description.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer}");
    }
    description["paths"]["/api/v1/machines/{name}"]["get"]["parameters"] = json!([]);
    assert_ne!(validate(&description).code, Some(0));
}

#[test]
#[ignore = "needs curl and jq"]
fn the_manuals_curl_commands_work_as_they_are_written() {
    let team = Team::new(ROWS);
    let manual = std::fs::read_to_string(in_repository("docs/api.md")).unwrap();
    let blocks: String = manual.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let script = blocks.replace("https://mcs.example.com:22625", &team.api.url(""));
    let said = run(team.command("admin", "bash", &["-euo", "pipefail", "-c", &script]), b"").ok();
    assert_has(&said, &["/dev/sda"]);
    assert_eq!(team.armed(), ["w01"]);
    assert_eq!(team.rack.site.show("w02")["history"][1]["detail"], "disarmed: `machines cancel`");
}

#[test]
#[ignore = "needs script"]
fn an_edit_between_the_question_and_the_answer_arms_nothing() {
    let team = Team::new(ROWS);
    let files = &team.rack.site.files;
    for place in ["fleet".into(), team.api.url("")] {
        let answer_after = |edit: &dyn Fn()| {
            let line = format!("{PRODUCT} machines install {place} w01");
            let mut script = team.command("admin", "script", &["--quiet", "--return", "--command", &line, "/dev/null"]);
            let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let mut terminal = child.stdout.take().unwrap();
            let mut shown = Vec::new();
            while !shown.ends_with(b"[y/N] ") {
                let mut byte = [0];
                terminal.read_exact(&mut byte).unwrap();
                shown.extend(byte);
            }
            edit();
            child.stdin.as_ref().unwrap().write_all(b"y\n").unwrap();
            terminal.read_to_end(&mut shown).unwrap();
            (child.wait().unwrap().code(), String::from_utf8(shown).unwrap())
        };
        let edits =
            [("hosts.csv", with_macs(&ROWS.replace("@1", "@7"))), ("base.ign", formatting("/dev/sdb").to_string())];
        for (name, text) in edits {
            let name = format!("fleet/{name}");
            let original = files.read(&name);
            let (code, said) = answer_after(&|| _ = files.write(&name, &text));
            assert_has(&said, &["have changed since they were shown", "nothing is armed"]);
            assert_eq!((code, team.armed().len()), (Some(1), 0));
            files.write(&name, original);
        }
        assert_eq!(answer_after(&|| ()).0, Some(0));
        team.run("admin", "machines cancel URL w01").exits(0, &["Disarmed 1 machine"]);
    }
}
