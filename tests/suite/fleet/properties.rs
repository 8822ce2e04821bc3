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

/// Text that would mean something to YAML, to a template or to a spreadsheet.
fn hostile_text(random: &mut Rng) -> String {
    const PIECES: [&str; 25] = [
        "$for: x in hosts",
        "\n      $if: false\n",
        " ",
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
    format!("<{}>", (0..random.usize(1..8)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>())
}

#[test]
fn no_cell_changes_a_configs_structure() {
    let mut random = Rng::with_seed(13);
    let cells: Vec<_> = ["plain".to_owned()].into_iter().chain((0..200).map(|_| hostile_text(&mut random))).collect();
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

/// A text, or lists and mappings whose keys are those of Butane and of templates.
fn hostile_value(random: &mut Rng, depth: usize) -> Value {
    const KEYS: [&str; 7] = ["path", "mode", "contents", "$for", "$if", "$value", "<<"];
    match random.usize(..if depth == 0 { 1 } else { 4 }) {
        0 | 1 => hostile_text(random).into(),
        2 => (0..random.usize(..3)).map(|_| hostile_value(random, depth - 1)).collect(),
        _ => (0..random.usize(..3))
            .map(|_| (KEYS[random.usize(..KEYS.len())], hostile_value(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn no_cell_or_host_variable_adds_a_key_or_changes_an_entry_that_nothing_governs() {
    const TEMPLATE: &str = "variant: fcos
version: 1.4.0
storage:
  files:
    - {path: /etc/before, contents: {inline: fixed}}
    - {$for: item in items, path: '/etc/item{{ loop.index }}', contents: {inline: '{{ item }}'}}
    - {path: /etc/value, contents: {inline: '{{ value }}'}}
    - {$for: word in cell | split, $if: loop.index is odd, path: '/etc/word{{ loop.index }}', contents: {local: a.j2}}
    - {$if: value is string, path: /etc/text, contents: {inline: '{{ cell }}'}}
    - {path: /etc/after, contents: {inline: fixed}}
";
    let mut random = Rng::with_seed(24);
    let fleet = Fleet::new(json!({"hostVars": "hosts", "pools": {"worker": {"configs": ["a.tmpl.bu"]}}}));
    fleet.0.write("a.tmpl.bu", TEMPLATE);
    fleet.0.write("a.j2", "{{ word }}");
    let mut sheet = "name,serial,pool,cell\n".to_owned();
    let mut expected = Vec::new();
    for index in 0..150 {
        let cell = hostile_text(&mut random);
        let value = hostile_value(&mut random, 2);
        let items: Vec<_> = (0..random.usize(..4)).map(|_| hostile_value(&mut random, 2)).collect();
        fleet.0.put(&format!("hosts/h{index}.json"), &json!({"value": value, "items": items}));
        sheet += &format!("h{index},s{index},worker,\"{}\"\n", cell.replace('"', "\"\""));

        // Each file has its path, and its text unless it prints a list or a mapping.
        let file = |path: String, text: Option<&str>| (path, text.map(str::to_owned));
        let mut files = vec![file("/etc/before".into(), Some("fixed"))];
        files.extend((1..).zip(&items).map(|(number, item)| file(format!("/etc/item{number}"), item.as_str())));
        files.push(file("/etc/value".into(), value.as_str()));
        let words = (1..).zip(cell.split_whitespace()).step_by(2);
        files.extend(words.map(|(number, word)| file(format!("/etc/word{number}"), Some(word))));
        files.extend(value.is_string().then(|| file("/etc/text".into(), Some(&cell))));
        files.push(file("/etc/after".into(), Some("fixed")));
        expected.push(files);
    }
    fleet.0.write("hosts.csv", sheet);
    let server = fleet.serve(&[]);
    for (index, files) in expected.iter().enumerate() {
        let mut config = server.http.get(&format!("/config?serial=s{index}"), &[]).json();
        for (position, (path, text)) in files.iter().enumerate() {
            assert!(text.is_none() || contents(&config, path) == *text, "h{index} {path}");
            config["storage"]["files"][position]["contents"]["source"].take();
        }
        let entry = |(path, _): &(String, _)| json!({"path": path, "contents": {"compression": "", "source": null}});
        let entries: Vec<_> = files.iter().map(entry).collect();
        assert_eq!(config, json!({"ignition": {"version": "3.0.0"}, "storage": {"files": entries}}), "h{index}");
    }
}
