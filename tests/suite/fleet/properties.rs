//! Seeded properties: a served config is the merge of the host's configs, and a cell cannot change its structure.

use fastrand::Rng;
use machine_config_server::{Config, Spec, TranslateOptions};
use serde_json::{Value, json};

use super::Fleet;
use crate::support::objects::{contents, gunzip, meaning};

/// Few enough that layers often meet. A host's `own` cell is one of the numbers.
fn slot(random: &mut Rng, templated: bool) -> String {
    if templated && random.bool() { "{{ own }}".into() } else { random.usize(..6).to_string() }
}

/// A Butane config as JSON, which is YAML too.
fn layer(random: &mut Rng, templated: bool) -> Value {
    let text = |random: &mut Rng| format!("{}{}", if templated { "{{ name }}" } else { "shared" }, random.u8(..));
    let (path, other) = (format!("/etc/{}", slot(random, templated)), format!("/var/lib/{}", slot(random, templated)));
    let mut storage = match random.usize(..6) {
        0 => json!({"links": [{"path": path, "target": text(random)}]}),
        1 => json!({"directories": [{"path": path, "mode": 0o700}]}),
        2 => json!({"files": [{"path": path, "mode": 0o600}]}),
        3 => json!({"files": [{"path": path, "append": [{"inline": text(random)}]}]}),
        _ => json!({"files": [{"path": path, "contents": {"inline": text(random)}}]}),
    };
    let mut files = storage["files"].as_array().cloned().unwrap_or_default();
    files.extend(random.bool().then(|| json!({"path": other, "contents": {"inline": text(random)}})));
    storage["files"] = files.into();
    if random.usize(..8) == 0 {
        storage["filesystems"] =
            json!([{"device": "/dev/sdb", "format": "xfs", "path": random.choice(["/var/lib", "/var"])}]);
    }
    let mut unit = json!({"name": format!("u{}.service", slot(random, templated))});
    match random.usize(..3) {
        0 => unit["contents"] = format!("[Unit]\nDescription={}\n", text(random)).into(),
        1 => {
            unit["dropins"] = json!([{"name": "a.conf", "contents": format!("[Unit]\nDescription={}\n", text(random))}])
        }
        _ => unit["enabled"] = random.bool().into(),
    }
    let units: Vec<_> = random.bool().then_some(unit).into_iter().collect();
    let passwd = json!({"users": [{"name": "core", "gecos": text(random)}]});
    let version = random.choice(["1.1.0", "1.4.0", "1.6.0"]);
    json!({"variant": "fcos", "version": version, "storage": storage, "systemd": {"units": units}, "passwd": passwd})
}

/// The same config as Ignition's, written without the product's help.
fn as_ignition(butane: &str) -> Config {
    fn convert(value: &mut Value) {
        if let Some(Value::String(text)) = value.as_object_mut().and_then(|fields| fields.remove("inline")) {
            value["source"] = format!("data:;base64,{}", crate::support::base64(text)).into();
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(convert),
            Value::Object(fields) => fields.values_mut().for_each(convert),
            _ => {}
        }
    }
    let mut config: Value = serde_json::from_str(butane).unwrap();
    convert(&mut config);
    let config = json!({"ignition": {"version": "3.5.0"}, "storage": config["storage"], "systemd": config["systemd"], "passwd": config["passwd"]});
    Config::parse("layer", config.to_string().as_bytes()).unwrap()
}

#[test]
fn a_hosts_config_means_the_same_as_its_expanded_configs_merged_in_order() {
    const POOLS: usize = 60;
    let mut random = Rng::with_seed(13);
    let fleet = Fleet::new(json!({}));
    let write_layer = |name: String, random: &mut Rng| {
        let templated = random.usize(..3) == 0;
        let name = format!("{name}{}.bu", if templated { ".tmpl" } else { "" });
        fleet.0.write(&name, layer(random, templated).to_string());
        name
    };
    let (mut pools, mut sheet, mut hosts) = (json!({}), "name,serial,pool,own,configs\n".to_owned(), Vec::new());
    for pool in 0..POOLS {
        let shared: Vec<_> =
            (0..random.usize(1..9)).map(|index| write_layer(format!("p{pool}-{index}"), &mut random)).collect();
        pools[format!("p{pool}")] = json!({"configs": shared});
        for host in 0..4 {
            let (name, own) = (format!("h{pool}-{host}"), random.usize(..6).to_string());
            let extra: Vec<_> =
                (0..random.usize(..3)).map(|index| write_layer(format!("{name}-{index}"), &mut random)).collect();
            sheet += &format!("{name},{name},p{pool},{own},{}\n", extra.join(" "));
            hosts.push((name, own, [shared.clone(), extra].concat()));
        }
    }
    fleet.define(json!({"inventory": "hosts.csv", "pools": pools}));
    fleet.0.write("hosts.csv", sheet);
    let (server, options) = (fleet.serve(&[]), TranslateOptions::default());
    for (name, own, files) in hosts {
        let expanded =
            |file: &String| as_ignition(&fleet.0.read(file).replace("{{ name }}", &name).replace("{{ own }}", &own));
        let merged = Config::merge(&files.iter().map(expanded).collect::<Vec<_>>(), &options).unwrap();
        for spec in [Spec::V2_4, Spec::V3_0, Spec::V3_5] {
            let expected: Value = serde_json::from_str(&merged.translate(spec, &options).unwrap().to_json()).unwrap();
            let path = format!("/config?hostname={name}&version={spec}");
            let served = server.http.get(&path, &[]);
            assert_eq!(meaning("", &served.json()), meaning("", &expected), "{name} in {spec}");
            assert!(gunzip(&server.http.get(&format!("{path}&compress=gzip"), &[]).body) == served.body);
        }
    }
}

#[test]
fn no_cell_changes_a_configs_structure() {
    const PIECES: [&str; 22] = [
        "\"",
        "'",
        "\n",
        "\n    - path: /etc/shadow\n",
        ": ",
        " #",
        "{{ name }}",
        "{% if x %}",
        "{{ secret('a') }}",
        "\\",
        ",",
        ";",
        "\t",
        "]",
        "}",
        "&a *a",
        "%00",
        "no",
        "null",
        "0644",
        "é🚀",
        "---",
    ];
    let mut random = Rng::with_seed(13);
    let mut cell =
        || format!("<{}>", (0..random.usize(1..8)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>());
    let cells: Vec<_> = ["plain".to_owned()].into_iter().chain((0..200).map(|_| cell())).collect();
    let fleet = Fleet::writing("{{ cell }}");
    let rest = "    - {path: /etc/local, contents: {local: a.j2}}\npasswd:\n  users:\n    - {name: core, gecos: \"{{ cell }}\"}\n";
    fleet.0.write("a.tmpl.bu", fleet.0.read("a.tmpl.bu") + rest);
    fleet.0.write("a.j2", "{{ cell }}");
    let rows = cells
        .iter()
        .enumerate()
        .map(|(index, cell)| format!("h{index},{index},worker,\"{}\"\n", cell.replace('"', "\"\"")));
    fleet.0.write("hosts.csv", format!("name,serial,pool,cell\n{}", rows.collect::<String>()));
    let server = fleet.serve(&[]);
    let shapes = cells.iter().enumerate().map(|(index, cell)| {
        let mut config = server.http.get(&format!("/config?serial={index}"), &[]).json();
        assert_eq!(
            [contents(&config, "/etc/out").unwrap(), contents(&config, "/etc/local").unwrap()],
            [cell.as_str(); 2]
        );
        assert_eq!(config["passwd"]["users"][0]["gecos"].take(), *cell);
        for file in 0..2 {
            config["storage"]["files"][file]["contents"]["source"].take();
        }
        config
    });
    let shapes: Vec<_> = shapes.collect();
    assert!(shapes.iter().all(|shape| *shape == shapes[0]));
}
