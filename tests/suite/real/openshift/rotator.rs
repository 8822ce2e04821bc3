//! `pointer sync` beside OpenShift's own CA rotation and its own Secrets.

use serde_json::{Value, json};

use crate::pointer::{URL, ca_entry, stub};
use crate::real::cluster::add_pool;
use crate::real::sync::{controller, decoded, once, secret};
use crate::support::control_plane::{ControlPlane, ca_bundle, operators_user_data, user_data};
use crate::support::pki::Ca;
use crate::support::process::mcs;
use crate::support::server::metric;
use crate::support::{assert_has, base64, wait_until};
use crate::tokens::KeyFile;

/// Does to one Secret what OpenShift's rotator does, and returns whether it had anything to write.
fn rotate(plane: &ControlPlane, name: &str, bundle: &str) -> bool {
    let mut stored = secret(plane, name);
    let mut pointer = decoded(&stored, "userData");
    let [only] = &mut pointer["ignition"]["security"]["tls"]["certificateAuthorities"].as_array_mut().unwrap()[..]
    else {
        return false;
    };
    only["source"] = format!("data:text/plain;base64,{}", base64(bundle)).into();
    pointer.sort_all_objects();
    let rewritten = Value::from(base64(pointer.to_string()));
    if stored["data"]["userData"] == rewritten {
        return false;
    }
    stored["data"]["userData"] = rewritten;
    plane.replace(&stored);
    true
}

#[test]
#[ignore = "needs kube-apiserver"]
fn beside_the_rotator_each_step_settles_and_every_pointer_passes_its_check() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let server = plane.serve(&plane.admin_kubeconfig(), &[]).ready();
    // The serving CA comes second in the shared bundle, where a client of spec 2 would not look.
    let (serving, other) = (&server.ca.pem, Ca::new("other").pem);
    let stubs = [("spec-2", "2.2.0"), ("spec-3-0", "3.0.0"), ("spec-3-1", "3.1.0"), ("worker-user-data", "3.2.0")];
    for (name, version) in stubs {
        plane.apply(&user_data(name, &stub(version, &server.https.url("/config/worker"), &[&other]).to_string()));
    }
    plane.apply(&ca_bundle(&other));
    once(&plane, &[]).ok();
    let mut running = None;
    for bundle in [format!("{other}{serving}"), serving.clone(), format!("{}{serving}", Ca::new("next").pem)] {
        plane.apply(&ca_bundle(&bundle));
        let rotator_wrote = || stubs.iter().filter(|(name, _)| rotate(&plane, name, &bundle)).count() > 0;
        // The rotator wins the first race, and after that both run at once.
        rotator_wrote();
        running.get_or_insert_with(|| controller(&plane.admin_kubeconfig(), &[]));
        wait_until("both to rest", || !once(&plane, &["--dry-run"]).ok().contains("would be") && !rotator_wrote());

        let versions = || stubs.map(|(name, _)| secret(&plane, name)["metadata"]["resourceVersion"].take());
        let settled = versions();
        assert_eq!(once(&plane, &[]).ok().matches("current").count(), stubs.len());
        for (name, _) in stubs {
            mcs(&["pointer", "check", &plane.files.put("secret.json", &secret(&plane, name))]).ok();
        }
        assert!(!rotator_wrote());
        assert_eq!(versions(), settled);
    }
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_write_that_is_always_undone_is_reported_and_not_repeated() {
    let plane = ControlPlane::reused();
    let ours = Ca::new("ours").pem;
    add_pool(&plane, "worker", "a");
    plane.apply(&ca_bundle(&ours));
    let mut original = stub("3.2.0", URL, &[]);
    original["ignition"]["security"] = json!({"tls": {"certificateAuthorities": [ca_entry(&Ca::new("theirs").pem)]}});
    plane.apply(&user_data("worker-user-data", &original.to_string()));
    let (_daemon, admin) = controller(&plane.admin_kubeconfig(), &[]);
    wait_until("the report", || {
        let mut stored = secret(&plane, "worker-user-data");
        stored["data"]["userData"] = base64(original.to_string()).into();
        plane.replace(&stored);
        admin.get("/readyz", &[]).text().contains("keeps undoing")
    });
    assert_eq!(metric(&admin, r#"mcs_pointer_writes_total{action="updated"}"#), 3.0);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn the_operators_secret_is_warned_of_and_a_copy_with_a_token_boots() {
    let plane = ControlPlane::reused();
    let keys = KeyFile::new();
    add_pool(&plane, "worker", "a");
    let server = plane.serve(&plane.admin_kubeconfig(), &keys.enforced()).ready();
    plane.apply(&ca_bundle(&server.ca.pem));
    let text = server.pointer("worker", &[]).to_string();
    plane.apply(&operators_user_data("worker-user-data-managed", &text));
    let path = plane.files.write("worker.ign", text);
    mcs(&["pointer", "check", &path]).exits(1, &["TokenMissing"]);

    // These are the steps of docs/deployment.md.
    let with_token = mcs(&["pointer", "update", &path, "--token", &keys.token("worker", &[])]).ok();
    plane.apply(&user_data("worker-user-data", &with_token));
    let outcomes = once(&plane, &["--token-key-file", &keys.path, "--output=json"]).json();
    assert_eq!([&outcomes[0]["secret"], &outcomes[0]["warnings"]], [&json!("worker-user-data"), &json!([])]);
    assert_eq!(outcomes[1]["state"], "skipped");
    assert_has(outcomes[1]["warnings"][0].as_str().unwrap(), &["401", "MachineSet"]);
    mcs(&["pointer", "check", &plane.files.put("secret.json", &secret(&plane, "worker-user-data"))]).ok();
}
