//! Seeded properties of the pointer merge, over arbitrary customised stubs.

use machine_config_server::{Spec, TranslateOptions};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::pointer::{URL, bundles, ca_entry, stub};
use crate::properties::{check, configs, parse};
use crate::support::objects::gzip;
use crate::support::pki::Ca;
use crate::support::process::mcs;
use crate::support::{Folder, base64};

const OLD: usize = 0;
const NEW: usize = 1;
const AUTHORITIES: &str = "/ignition/security/tls/certificateAuthorities";

/// A config in `spec`, if it fits, with a server entry, CAs and unknown keys.
fn customised(config: &Value, spec: Spec, entries: &[(Vec<usize>, bool)], pems: &[String], extra: &str) -> Value {
    let own = parse(config).translate(spec, &TranslateOptions::default());
    let mut pointer = own.map_or(json!({}), |own| serde_json::from_str(&own.to_json()).unwrap());
    pointer["x-note"] = json!({extra: [extra, 1.5, null]});
    pointer["ignition"] = stub(spec.as_str(), &format!("{URL}?site=%41"), &[])["ignition"].take();
    pointer["ignition"]["timeouts"] = json!({"httpTotal": 7, "x": extra});
    let mut authorities = vec![];
    for (held, packed) in entries {
        let text: String = held.iter().map(|index| &*pems[*index]).collect();
        let packed_entry =
            json!({"compression": "gzip", "source": format!("data:;base64,{}", base64(gzip(text.as_bytes())))});
        let entry = if *packed && spec >= Spec::V3_1 { packed_entry } else { ca_entry(&text) };
        authorities.extend((!authorities.contains(&entry)).then_some(entry));
    }
    *pointer.pointer_mut(AUTHORITIES).unwrap() = authorities.into();
    pointer
}

#[test]
fn a_rotation_changes_only_our_certificates_and_a_second_run_changes_nothing() {
    let files = Folder::new();
    let pems = ["old", "new", "foreign", "other"].map(|name| Ca::new(name).pem);
    let (old, new) = (files.write("old.crt", &pems[OLD]), files.write("new.crt", &pems[NEW]));
    let entries = vec((subsequence(vec![0, 1, 2, 3], 1..4).prop_shuffle(), any::<bool>()), 0..4);
    check(
        120,
        (configs(), select(Spec::served()), entries, ".{0,8}", any::<bool>()),
        |(config, spec, entries, extra, pretty)| {
            let write = |pointer: &Value| if pretty { format!("{pointer:#}\n") } else { pointer.to_string() };
            let rotate = |text: &str| {
                mcs(&["pointer", "update", &files.write("stub", text), "--ca", &new, "--retire-ca", &old]).ok()
            };
            let mut before = customised(&config, spec, &entries, &pems, &extra);
            let text = rotate(&write(&before));
            assert_eq!(rotate(&text), text);

            let after: Value = serde_json::from_str(&text).unwrap();
            assert_eq!(parse(&after).spec(), spec);
            let holds = |pointer: &Value, index: usize| bundles(pointer).concat().contains(&pems[index]);
            assert!(holds(&after, NEW) && !holds(&after, OLD));
            assert!((2..4).all(|foreign| holds(&after, foreign) == holds(&before, foreign)));
            let listed = |pointer: &Value| pointer.pointer(AUTHORITIES).unwrap().as_array().unwrap().clone();
            let foreign =
                listed(&before).into_iter().zip(bundles(&before)).filter(|(_, text)| !text.contains(&pems[OLD]));
            let mut kept = listed(&after).into_iter();
            foreign.for_each(|(entry, _)| assert!(kept.any(|kept| kept == entry), "{entry} was lost or moved"));
            *before.pointer_mut(AUTHORITIES).unwrap() = listed(&after).into();
            assert_eq!(text, write(&before));
        },
    );
}

#[test]
fn a_lift_means_what_a_translation_does_and_keeps_unknown_keys() {
    let (files, pems) = (Folder::new(), [Ca::new("CA").pem]);
    check(80, (configs(), select(&Spec::served()[..7]), ".{0,8}"), |(config, spec, extra)| {
        let before = customised(&config, spec, &[(vec![0], false)], &pems, &extra);
        let lift = |text: &str| mcs(&["pointer", "update", &files.write("stub", text), "--spec=3.4", "--token=t"]).ok();
        let text = lift(&before.to_string());
        assert_eq!(lift(&text), text);
        let mut after: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            (&after["x-note"], &after["ignition"]["timeouts"]),
            (&before["x-note"], &before["ignition"]["timeouts"])
        );
        after["ignition"]["config"]["merge"][0].as_object_mut().unwrap().remove("httpHeaders").unwrap();
        let translated = parse(&before).translate(Spec::V3_4, &TranslateOptions::default()).unwrap();
        assert_eq!(parse(&after).to_json(), translated.to_json());
    });
}
