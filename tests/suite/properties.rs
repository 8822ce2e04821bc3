//! Seeded properties of translation and merging.

use machine_config_server::{Config, Spec, TranslateOptions};
use proptest::collection::btree_map;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::objects::meaning;

pub fn check<T: Strategy>(cases: u32, strategy: T, property: impl Fn(T::Value)) {
    let settings =
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(22623), failure_persistence: None, ..Default::default() };
    let outcome = TestRunner::new(settings).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

/// Up to three entries, each with its own value of `key`.
fn keyed(key: &'static str, names: &'static str, entry: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let named = move |(name, mut entry): (String, Value)| {
        entry[key] = name.into();
        entry
    };
    btree_map(names, entry, 0..4).prop_map(move |entries| entries.into_iter().map(named).collect())
}

fn rarely(value: Value) -> impl Strategy<Value = Value> {
    prop_oneof![8 => Just(Value::Null), 1 => Just(value)]
}

/// Valid spec 3.5 configs. Spec 2's defaults differ, so the fields concerned are always given.
pub fn configs() -> impl Strategy<Value = Value> {
    let source = prop_oneof![
        any::<Vec<u8>>().prop_map(|bytes| format!("data:;base64,{}", crate::support::base64(bytes))),
        "data:,[a-z+?]{0,9}",
        Just("https://example.com/a".to_owned()),
    ];
    let file = (source, 1..0o777, maybe(1..2000), any::<bool>()).prop_map(|(source, mode, owner, overwrite)| {
        json!({"contents": {"source": source}, "mode": mode, "user": {"id": owner}, "overwrite": overwrite})
    });
    let directory = (1..0o777).prop_map(|mode| json!({"mode": mode}));
    let link = "/t[a-c]".prop_map(|target| json!({"target": target}));
    let text = || "\\[Unit\\]\nDescription=[a-zé]{1,9}\n";
    let dropins = keyed("name", "[a-b]\\.conf", text().prop_map(|text| json!({"contents": text})));
    let unit = (maybe(text()), maybe(any::<bool>()), dropins)
        .prop_map(|(contents, enabled, dropins)| json!({"contents": contents, "enabled": enabled, "dropins": dropins}));
    let user = (maybe("ssh-ed25519 [A-Z]{4}"), maybe(1000..1010), rarely(json!(false))).prop_map(
        |(key, uid, exists)| json!({"sshAuthorizedKeys": key.map(|key| [key]), "uid": uid, "shouldExist": exists}),
    );
    let disk = (maybe(1..900), rarely(json!(true))).prop_map(
        |(size, resize)| json!({"partitions": [{"number": 1, "label": "a", "sizeMiB": size, "resize": resize}]}),
    );
    let luks = rarely(json!([{"name": "a", "device": "/dev/sdz", "clevis": {"tpm2": true}}]));
    let storage =
        (keyed("path", "/etc/f[a-e]", file), keyed("path", "/var/d[a-c]", directory), keyed("path", "/l[a-c]", link));
    let others =
        (keyed("name", "[a-d]\\.service", unit), keyed("name", "u[a-c]", user), keyed("device", "/dev/sd[a-b]", disk));
    (storage, others, luks, rarely(json!(["nosmt"]))).prop_map(
        |((files, directories, links), (units, users, disks), luks, arguments)| {
            json!({
                "ignition": {"version": "3.5.0"}, "kernelArguments": {"shouldExist": arguments},
                "storage": {"files": files, "directories": directories, "links": links, "disks": disks, "luks": luks},
                "systemd": {"units": units}, "passwd": {"users": users},
            })
        },
    )
}

pub fn parse(config: &Value) -> Config {
    Config::parse("generated", config.to_string().as_bytes()).unwrap()
}

/// An `overwrite` of false is spec 3's default.
fn meant(config: &Config) -> Value {
    let text = config.to_json().replace(r#""overwrite":false"#, r#""overwrite":null"#);
    meaning("", &serde_json::from_str(&text).unwrap())
}

#[test]
fn a_translation_is_valid_and_keeps_the_meaning_or_names_a_field() {
    let options = TranslateOptions::default();
    check(400, (configs(), select(Spec::served())), |(config, spec)| {
        let original = parse(&config);
        match original.translate(spec, &options) {
            Err(refusal) => {
                assert!(spec < Spec::V3_3 && refusal.diagnostics().iter().all(|found| !found.field.is_empty()))
            }
            Ok(translated) => {
                let reread = Config::parse("emitted", translated.to_json().as_bytes()).unwrap();
                assert!(
                    reread.spec() == spec && reread.warnings().iter().all(|found| !found.message.contains("ignore"))
                );
                assert_eq!(meant(&reread.translate(Spec::V3_5, &options).unwrap()), meant(&original));
            }
        }
    });
}

#[test]
fn merging_with_an_empty_config_or_with_itself_changes_nothing() {
    check(200, configs(), |config| {
        let (config, empty) = (parse(&config), parse(&json!({"ignition": {"version": "3.0.0"}})));
        for pair in [[&config, &empty], [&empty, &config], [&config, &config]] {
            let merged = Config::merge(&pair.map(Config::clone), &TranslateOptions::default()).unwrap();
            assert_eq!((merged.spec(), meant(&merged)), (Spec::V3_5, meant(&config)));
        }
    });
}

#[test]
fn a_damaged_config_gets_findings_and_no_panic() {
    check(400, (configs(), any::<prop::sample::Index>(), any::<u8>(), any::<bool>()), |(config, place, byte, cut)| {
        let mut bytes = config.to_string().into_bytes();
        let place = place.index(bytes.len());
        bytes[place] = byte;
        bytes.truncate(if cut { place } else { usize::MAX });
        let refused = Config::parse("damaged", &bytes).is_err();
        assert!(!refused || !machine_config_server::validate("damaged", &bytes).is_empty());
    });
}
