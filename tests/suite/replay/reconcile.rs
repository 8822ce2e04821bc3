//! Whether OpenShift's controller accepted each change.

use serde_json::{Value, json};

use super::replay;
use crate::support::Folder;
use crate::support::process::mcs;

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn the_verdict_of_diff_agrees() {
    replay("reconcile", |line| {
        let files = Folder::new();
        let overrides = json!({"irreconcilableValidationOverrides": {"storage": line["overrides"]}});
        let policy = files.put("policy.json", &json!({"kind": "MachineConfiguration", "spec": overrides}));
        let (old, new) = (files.put("old.json", &line["old"]), files.put("new.json", &line["new"]));
        let ran = mcs(&["diff", &old, &new, "--policy", &policy, "--output=json"]);
        let Ok(report) = serde_json::from_str::<Value>(&ran.stdout) else { return Some(ran.stderr) };
        let blocked = line["accepted"] == false;
        (report["blocked"] != blocked || ran.code != Some(blocked.into())).then(|| report.to_string())
    });
}
