use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;

const URL: &str = "https://api-int.example.com:22623/config/worker";
const NOW: i64 = 1_000_000;
const DAY: i64 = 86_400;

fn authority(name: &str) -> Certificate {
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    Certificate::from_der(params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().to_vec()).unwrap()
}

fn keys(fills: &[u8]) -> Arc<Keys> {
    let lines: String = fills.iter().map(|fill| BASE64_STANDARD.encode([*fill; 32]) + "\n").collect();
    Keys::parse(lines.as_bytes()).ok().unwrap().into()
}

fn goal(bundle: &[&Certificate]) -> Goal {
    Goal {
        pools: ["worker".into(), "infra".into()].into(),
        bundle: bundle.iter().copied().cloned().collect(),
        seen: bundle.iter().map(|ours| ours.fingerprint().into()).collect(),
        spec: None,
        keys: None,
        token_seconds: DAY,
        now: NOW,
    }
}

/// Each of `entries` is the text of one CA entry.
fn stub(version: &str, url: &str, entries: &[String]) -> String {
    let source = |text: &String| json!({"source": format!("data:;base64,{}", BASE64_STANDARD.encode(text))});
    let tls = json!({"certificateAuthorities": entries.iter().map(source).collect::<Value>()});
    let list = if version.starts_with('2') { "append" } else { "merge" };
    json!({"ignition": {"version": version, "config": {list: [{"source": url}]}, "security": {"tls": tls}}}).to_string()
}

fn secret_with(text: &str, mut metadata: Value) -> UserDataSecret {
    metadata["name"] = "worker-user-data".into();
    let secret = json!({"metadata": metadata, "data": {"userData": BASE64_STANDARD.encode(text)}});
    UserDataSecret::read(serde_json::from_value(secret).unwrap())
}

fn secret(text: &str, recorded: &[String]) -> UserDataSecret {
    secret_with(text, json!({"annotations": {"machineconfigserver.dev/ca-fingerprints": recorded.join(",")}}))
}

#[track_caller]
fn managed(plan: Plan) -> Managed {
    match plan {
        Plan::Managed(managed) => *managed,
        Plan::Broken(cause) => panic!("{cause}"),
        Plan::NotOurs | Plan::Skipped { .. } => panic!("it is not managed"),
    }
}

fn next_pass(goal: &Goal, earlier: &Managed) -> Managed {
    managed(goal.plan(&secret(earlier.new.text(), &earlier.fingerprints)))
}

#[test]
fn a_rotation_trusts_then_retires_and_keeps_a_users_ca() {
    let [old, new, foreign] = ["old", "new", "foreign"].map(authority);
    for version in ["2.2.0", "3.0.0", "3.1.0", "3.4.0"] {
        let text = stub(version, URL, &[foreign.to_pem(), old.to_pem()]);
        let recorded = managed(goal(&[&old]).plan(&secret(&text, &[])));
        assert_eq!((recorded.new.text(), &recorded.fingerprints[..]), (&*text, &[old.fingerprint().into()][..]));
        let both = next_pass(&goal(&[&old, &new]), &recorded);
        assert_eq!(both.new.trusted_certificates(), [foreign.clone(), old.clone(), new.clone()]);
        assert_eq!(both.changes, [format!("trusted {}", describe(&new))]);
        let retired = next_pass(&goal(&[&new]), &both);
        assert_eq!(retired.new.certificates(), [foreign.clone(), new.clone()]);
        assert_eq!(retired.changes, [format!("retired {}", describe(&old))]);
        assert_eq!(next_pass(&goal(&[&new]), &retired).new.text(), retired.new.text());
    }
}

#[test]
fn the_rotators_bundle_in_one_entry_is_repaired_only_for_clients_that_read_one_certificate() {
    let [old, new] = ["old", "new"].map(authority);
    let goal = goal(&[&old, &new]);
    for (version, entries) in [("2.2.0", 2), ("3.0.0", 2), ("3.1.0", 1), ("3.2.0", 1)] {
        let planned = managed(goal.plan(&secret(&stub(version, URL, &[old.to_pem() + &new.to_pem()]), &[])));
        assert_eq!(planned.new.trusted_certificates(), goal.bundle, "{version}");
        assert_eq!((planned.new.authorities().len(), planned.changes.len()), (entries, entries - 1), "{version}");
        assert!(next_pass(&goal, &planned).changes.is_empty());
    }
}

#[test]
fn a_ca_entry_that_ignition_dies_on_is_not_called_fine() {
    let ours = authority("ours");
    let plan = goal(&[&ours]).plan(&secret(&stub("3.2.0", URL, &[ours.to_pem() + "\n"]), &[]));
    assert!(matches!(plan, Plan::Broken(PlanError::UnusableAuthority(_))));
}

#[test]
fn only_the_newest_retired_certificates_are_remembered() {
    let ours = authority("ours");
    let mut recorded = vec![ours.fingerprint().to_owned()];
    recorded.extend((0..70).map(|number| format!("{number:064}")));
    let planned = managed(goal(&[&ours]).plan(&secret(&stub("3.2.0", URL, &[ours.to_pem()]), &recorded)));
    assert_eq!(planned.fingerprints, [&recorded[..1], &recorded[7..]].concat());
}

#[test]
fn user_data_that_is_not_ours_is_told_from_a_damaged_pointer() {
    let ours = authority("ours");
    let (goal, text) = (goal(&[&ours]), stub("3.2.0", URL, &[]));
    for other in ["#cloud-config\n", "", "{{ .Value }}", &text.replace("worker", "absent")] {
        assert!(matches!(goal.plan(&secret(other, &[])), Plan::NotOurs), "{other}");
    }
    assert!(matches!(goal.plan(&secret(&text[..50], &[])), Plan::Broken(_)));
}

#[test]
fn a_token_is_renewed_at_half_its_life_or_for_a_new_key_and_never_when_forged() {
    let ours = authority("ours");
    let goal = Goal { keys: Some(keys(&[1, 2])), ..goal(&[&ours]) };
    let plan = |key: u8, age: i64| {
        let claims =
            Claims { pool: Some("worker".into()), host: None, iat: NOW - age, exp: NOW - age + DAY, boot: None };
        let url = format!("{URL}?token={}", keys(&[key]).sign(&claims).ok().unwrap());
        let planned = managed(goal.plan(&secret(&stub("2.2.0", &url, &[ours.to_pem()]), &[])));
        (planned.changes.len(), planned.token_expiry, planned.warnings.len())
    };
    assert_eq!(plan(1, DAY / 2 - 1), (0, Some(NOW + DAY / 2 + 1), 0));
    assert_eq!(plan(1, DAY / 2), (1, Some(NOW + DAY), 0));
    assert_eq!(plan(2, 0), (1, Some(NOW + DAY), 0));
    assert_eq!(plan(3, DAY), (0, None, 1));
}

#[test]
fn each_pointer_that_enforcement_would_refuse_draws_a_warning() {
    let ours = authority("ours");
    let text = stub("3.2.0", URL, &[ours.to_pem()]);
    let with_keys = Goal { keys: Some(keys(&[1])), ..goal(&[&ours]) };
    assert!(managed(goal(&[&ours]).plan(&secret(&text, &[]))).warnings.is_empty());
    assert!(managed(with_keys.plan(&secret(&text, &[]))).warnings[0].contains("401"));
    let label = "machineconfiguration.openshift.io/managed-ca-bundle-derived-from-configmap";
    let Plan::Skipped { why, warnings } = with_keys.plan(&secret_with(&text, json!({"labels": {label: ""}}))) else {
        panic!("the operator's Secret would be written");
    };
    assert_eq!(why, HandsOff::OperatorManaged);
    assert!(warnings[0].contains("401") && warnings[0].contains("MachineSet"));
}

#[test]
fn a_new_pools_stub_follows_its_template_without_the_host() {
    let ours = authority("ours");
    let template = secret(&stub("3.1.0", &format!("{URL}?serial=S1"), &[ours.to_pem()]), &[]);
    let derived = goal(&[&ours]).derived_stub("infra", &template).ok().unwrap();
    assert_eq!(derived.new.text(), stub("3.1.0", &URL.replace("worker", "infra"), &[ours.to_pem()]));
}
