//! Codes, `--allow`, and the forms for a pull request.

use serde_json::{Value, json};

use super::{findings, manifest};
use crate::support::process::{PRODUCT, Ran, command, mcs, run};
use crate::support::{Folder, in_repository};

/// Checks a directory with a warning, an error and a note, from inside it.
fn validate_in_repository(form: &str) -> Ran {
    let folder = Folder::new();
    folder.write("a, b%.yaml", manifest("a", "infra", "{files: [{path: \"/usr/a\\n::error::b\"}]}"));
    folder.write("sub/c.yaml", manifest("c", "master", "{files: [{path: c}]}"));
    let mut validate = command(PRODUCT, &["validate", ".", "--output", form]);
    validate.current_dir(folder.root());
    run(validate, b"")
}

#[test]
fn allow_silences_a_warning_and_never_an_error() {
    let folder = Folder::new();
    let path = folder.write("a.yaml", manifest("a", "worker", "{files: [{path: /usr/a, mode: 0420}]}"));
    mcs(&["validate", "--strict", "--allow=read-only-path", &path])
        .exits(1, &["code: mode-converted-twice", "1 warning"]);
    mcs(&["validate", "--strict", "--allow=read-only-path", "--allow", "mode-converted-twice", &path])
        .exits(0, &["ok"]);
    mcs(&["validate", "--allow=readonly-path", &path]).exits(2, &["did you mean `read-only-path`"]);
    let path = folder.write("a.yaml", manifest("a", "worker", "{files: [{path: a}]}"));
    assert_eq!(findings(&["--allow=invalid-path,other", &path]), ["a.yaml:9 error invalid-path"]);
}

#[test]
fn sarif_has_a_rule_and_a_place_for_each_finding() {
    let ran = validate_in_repository("sarif");
    let log: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &log["version"]), (Some(1), &json!("2.1.0")));
    let (rules, mut results) = (log["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap(), Vec::new());
    for result in log["runs"][0]["results"].as_array().unwrap() {
        assert!(rules.iter().any(|rule| rule["id"] == result["ruleId"]) && result["message"]["text"].is_string());
        let place = &result["locations"][0]["physicalLocation"];
        results.push(json!([
            result["ruleId"],
            result["level"],
            place["artifactLocation"]["uri"],
            place["region"]["startLine"]
        ]));
    }
    let expected = [
        json!(["implied-pool", "note", "a%2C%20b%25.yaml", 5]),
        json!(["read-only-path", "warning", "a%2C%20b%25.yaml", 9]),
        json!(["invalid-path", "error", "sub/c.yaml", 9]),
    ];
    assert_eq!(results, expected);
}

#[test]
fn github_gets_one_command_for_each_finding() {
    let ran = validate_in_repository("github");
    let heads: Vec<_> = ran.stdout.lines().map(|line| line.split("::").nth(1).unwrap_or(line)).collect();
    let expected = [
        "notice file=a%2C b%25.yaml,line=5,col=52,title=implied-pool",
        "warning file=a%2C b%25.yaml,line=9,col=30,title=read-only-path",
        "error file=sub/c.yaml,line=9,col=30,title=invalid-path",
        "1 error, 1 warning",
    ];
    assert_eq!((ran.code, heads), (Some(1), expected.into()));
}

#[test]
fn other_commands_refuse_the_forms_for_findings() {
    for form in ["sarif", "github"] {
        mcs(&["render", &in_repository("deploy/example"), "--pool=worker", "--output", form]).exits(2, &["validate"]);
    }
}
