//! What the Go implementations answered, from the folder that `MCS_RECORDINGS` names.

mod bmc;
mod butane;
mod fleet_mistakes;
mod mistakes;
mod reconcile;

use machine_config_server::{Config, Manifests, Severity, Spec, TranslateOptions};
use serde_json::{Value, json};

use crate::support::objects::{MCO, gunzip, meaning, object};
use crate::support::process::mcs;

fn folder() -> String {
    std::env::var("MCS_RECORDINGS").expect("MCS_RECORDINGS must name the folder with recorded/ and corpus/")
}

/// `disagreement` returns our side when it differs.
fn replay(name: &str, disagreement: impl Fn(&Value) -> Option<String>) {
    let bytes = gunzip(&std::fs::read(format!("{}/recorded/{name}.jsonl.gz", folder())).unwrap());
    let lines: Vec<Value> = serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect();
    let wrong =
        (1..).zip(&lines).filter_map(|(number, line)| Some(format!("line {number}: {:.600}", disagreement(line)?)));
    let wrong: Vec<_> = wrong.collect();
    assert!(!lines.is_empty() && wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), lines.len(), wrong.join("\n"));
}

fn parse(config: &Value) -> Result<Config, machine_config_server::Error> {
    Config::parse("recorded", config.to_string().as_bytes())
}

fn compare(ours: Result<Value, machine_config_server::Error>, theirs: &Value) -> Option<String> {
    match ours {
        Ok(_) if theirs.is_null() => Some("we accept it".into()),
        Ok(ours) => first_difference("", &meaning("", &ours), &meaning("", theirs)),
        Err(error) => (!theirs.is_null()).then(|| error.to_string()),
    }
}

fn first_difference(path: &str, ours: &Value, theirs: &Value) -> Option<String> {
    match (ours, theirs) {
        _ if ours == theirs => None,
        (Value::Object(one), Value::Object(other)) => one
            .keys()
            .chain(other.keys())
            .find_map(|key| first_difference(&format!("{path}.{key}"), &ours[key], &theirs[key])),
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            one.iter().zip(other).find_map(|(ours, theirs)| first_difference(path, ours, theirs))
        }
        _ => Some(format!("{path} is {ours}, not {theirs}")),
    }
}

/// The `spec` rendered for a pool that selects all of `configs`.
fn render(pool: &str, configs: &[Value]) -> Result<Value, machine_config_server::Error> {
    let selector = json!({"matchExpressions": [{"key": "never-set", "operator": "DoesNotExist"}]});
    let pool_object = object("MachineConfigPool", pool, json!({"machineConfigSelector": selector}));
    let list = json!([configs, &[pool_object]]).to_string();
    let text = Manifests::parse([("recorded", list.as_bytes())]).machine_config(pool)?;
    Ok(serde_json::from_str::<Value>(&text).unwrap()["spec"].take())
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn validation_agrees() {
    replay("validate", |line| match parse(&line["config"]) {
        Ok(_) => (line["valid"] == false).then(|| format!("we accept {}", line["config"])),
        Err(error) => (line["valid"] == true).then(|| error.to_string()),
    });
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn merging_agrees() {
    replay("merge", |line| {
        let configs: Result<Vec<_>, _> = line["configs"].as_array().unwrap().iter().map(parse).collect();
        let merged = configs.and_then(|configs| Config::merge(&configs, &TranslateOptions::default()));
        compare(merged.map(|merged| serde_json::from_str(&merged.to_json()).unwrap()), &line["result"])
    });
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn the_oldest_spec_agrees() {
    replay("translate", |line| {
        let config = parse(&line["config"]).unwrap();
        let oldest: Spec = line["oldest"].as_str().unwrap().parse().unwrap();
        Spec::served().iter().filter(|spec| **spec >= Spec::V3_0).find_map(|spec| {
            let outcome = config.translate(*spec, &TranslateOptions::default());
            (outcome.is_ok() != (*spec >= oldest))
                .then(|| format!("the oldest is {oldest}, but {spec} gives {outcome:?}"))
        })
    });
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn rendering_agrees() {
    replay("render", |line| {
        compare(render(line["pool"].as_str().unwrap(), line["machineconfigs"].as_array().unwrap()), &line["result"])
    });
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn each_public_machine_config_renders_as_in_openshift() {
    replay("corpus", |line| {
        let path = format!("{}/corpus/{}", folder(), line["file"].as_str().unwrap());
        let (text, results) = (std::fs::read_to_string(&path).unwrap(), line["results"].as_array().unwrap());
        // Another reader takes the file apart, so that each config can be given a name and a pool.
        let options = serde_saphyr::options! { legacy_octal_numbers: true, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
        let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options).unwrap_or_default();
        let objects = documents
            .iter()
            .flat_map(|document| document["items"].as_array().map_or(std::slice::from_ref(document), |items| items));
        let configs: Vec<_> = objects.filter(|object| object["kind"] == "MachineConfig").collect();
        if configs.len() != results.len() && !results.iter().all(Value::is_null) {
            return Some(format!("{path} has {} configs, not {}", configs.len(), results.len()));
        }
        let refused = machine_config_server::validate(&path, text.as_bytes())
            .iter()
            .any(|found| found.severity == Severity::Error);
        if refused != results.contains(&Value::Null) {
            return Some(format!("validate says refused={refused} of {path}"));
        }
        configs.into_iter().zip(results).find_map(|(config, result)| {
            let mut config = config.clone();
            config["metadata"]["name"] = json!("alone");
            config["metadata"]["labels"] = json!({format!("{MCO}/role"): "worker"});
            Some(format!("{path}: {}", compare(render("worker", &[config]), result)?))
        })
    });
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn each_public_file_is_valid_or_has_its_fault_placed() {
    for kind in ["ignition", "machineconfigs", "pointers", "pools"] {
        for entry in std::fs::read_dir(format!("{}/corpus/{kind}", folder())).unwrap() {
            let path = entry.unwrap().path().to_string_lossy().into_owned();
            let findings = machine_config_server::validate(&path, &std::fs::read(&path).unwrap());
            let errors: Vec<_> = findings.iter().filter(|found| found.severity == Severity::Error).collect();
            assert!(errors.iter().all(|error| error.line > 0), "{errors:?}");
            if kind == "pointers" && errors.is_empty() {
                assert_eq!(mcs(&["pointer", "update", &path]).ok(), std::fs::read_to_string(&path).unwrap());
            }
        }
    }
}
