//! Several inventory files, vendors' headings, and `hostVars`.

use serde_json::{Value, json};

use super::Fleet;

const VENDOR: &str =
    "Order 4711;;;;\nName;Host Name;Service Tag;NIC 1;NIC 2\nR650;w1;7XK2QN3;5254000A0201;5254000A0202\n";

fn with_spec(text: &str, mut spec: Value) -> Fleet {
    let fleet = Fleet::writing(text);
    spec["pools"] = json!({"worker": {"configs": ["a.tmpl.bu"]}, "spare": {"configs": ["a.tmpl.bu"]}});
    fleet.define(spec);
    fleet
}

fn with_vendor(text: &str, entry: Value) -> Fleet {
    let fleet = with_spec(text, json!({"inventory": ["hosts.csv", entry]}));
    fleet.0.write("vendor.csv", VENDOR);
    fleet
}

fn vendor_entry() -> Value {
    let columns =
        json!({"name": "Host Name", "serial": "service tag", "mac": ["NIC 1", "NIC 2"], "tag": "Service Tag"});
    json!({"file": "vendor.csv", "pool": "spare", "columns": columns})
}

fn with_host_vars(text: &str) -> Fleet {
    with_spec(text, json!({"inventory": "hosts.csv", "hostVars": "hosts/", "vars": {"disks": [], "ip": "none"}}))
}

#[test]
fn a_vendors_sheet_joins_the_inventory_as_it_is() {
    let text = "{% for h in hosts %}{{ h.name }} {{ h.pool }} {{ h.macs | join('+') }} {{ h.tag | default('-') }};{% endfor %}";
    let fleet = with_vendor(text, vendor_entry());
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
    assert_eq!(
        fleet.file("w1", "/etc/out"),
        "one worker 52:54:00:00:00:01 -;two worker 52:54:00:00:00:02 -;w1 spare 52:54:00:0a:02:01+52:54:00:0a:02:02 7XK2QN3;"
    );
    fleet.0.write("vendor.csv", VENDOR.replace("NIC 1;NIC 2", "NIC 2;NIC 1"));
    assert!(fleet.file("w1", "/etc/out").contains("52:54:00:0a:02:02+52:54:00:0a:02:01"));
    fleet.0.write("vendor.csv", VENDOR.replace("5254000A0202", "525400000002"));
    fleet.run("validate", &[]).exits(1, &["vendor.csv:3:", "also that of two on line 3 of ", "hosts.csv"]);
}

#[test]
fn a_rows_pool_wins_over_its_files() {
    let fleet = with_vendor("{{ pool }}", json!({"file": "vendor.csv", "pool": "spare"}));
    fleet.0.write("vendor.csv", "name,serial,pool\na,s1,worker\nb,s2,\n");
    assert_eq!([fleet.file("a", "/etc/out"), fleet.file("b", "/etc/out")], ["worker", "spare"]);
}

#[test]
fn a_sheet_that_cannot_be_read_says_how_it_could_be() {
    let headings = "the headings are `Name`, `Host Name`, `Service Tag`";
    for (entry, saying) in [
        (json!("vendor.csv"), &["vendor.csv:2:", "no column is `pool`", headings, "columns:"][..]),
        (
            json!({"file": "vendor.csv", "pool": "spare", "columns": {"serial": "Tag"}}),
            &["no column is `Tag`", headings],
        ),
        (json!({"file": "vendor.csv", "pool": "spar"}), &["did you mean `spare`?"]),
        (json!({"file": "vendor.csv", "column": {}}), &["did you mean `columns`?"]),
        (json!({"file": "vendor.csv", "columns": {"name": ["a", "b"]}}), &["only `mac` takes a list"]),
        (json!({"pool": "spare"}), &["needs a file"]),
        (json!("./hosts.csv"), &["in the inventory already"]),
    ] {
        with_vendor("", entry).run("validate", &[]).exits(1, saying);
    }
    let fleet = with_vendor("", vendor_entry());
    for workbook in [&b"PK\x03\x04\x14\0\xff"[..], b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"] {
        fleet.0.write("vendor.csv", workbook);
        fleet.run("validate", &[]).exits(1, &["vendor.csv", "this is a workbook", "CSV UTF-8"]);
    }
}

#[test]
fn each_host_gets_its_own_macs() {
    let fleet = Fleet::writing("{{ macs | last }}");
    fleet.0.write("hosts.csv", "name,pool,mac\na,worker,525400000001 525400000002\nb,worker,525400000003\n");
    assert_eq!([fleet.file("a", "/etc/out"), fleet.file("b", "/etc/out")], ["52:54:00:00:00:02", "52:54:00:00:00:03"]);
}

#[test]
fn host_vars_are_nested_and_stand_between_the_cell_and_the_pool() {
    let fleet = with_host_vars("{% for disk in disks %}{{ disk.id }}={{ disk.mode }};{% endfor %}");
    fleet.0.write("hosts.csv", "name,serial,pool,ip\na,1,worker,cell\nb,2,worker,\nc,3,worker,\nd,4,worker,\n");
    fleet
        .0
        .write("hosts/a.yaml", "ip: file\nvariant: big\ndisks:\n  - {id: x, mode: 0644}\n  - {id: no, mode: 1.10}\n");
    fleet.0.write("hosts/B.yml", "ip: file\ndisks: [{id: true, mode: 1}]\n");
    fleet.0.write("hosts/c.json", r#"{"disks": [{"id": 1, "mode": true}]}"#);
    fleet.0.write("hosts/d.yaml", "# Nothing yet.\n");
    fleet.0.write("hosts/README.md", "One file for each host.\n");
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
    let outputs = ["a", "b", "c", "d"].map(|host| fleet.file(host, "/etc/out").to_lowercase());
    assert_eq!(outputs, ["x=0644;no=1.10;", "true=1;", "1=true;", ""]);
    fleet.0.write("a.tmpl.bu", super::butane("/etc/out", "{{ hosts | map(attribute='ip') | join(' ') }}"));
    assert_eq!(fleet.file("a", "/etc/out"), "cell file none none");
}

#[test]
fn each_mistake_in_host_vars_is_named() {
    for (name, text, status, saying) in [
        ("onr.yaml", "a: 1", 0, "did you mean `one.yaml`?"),
        ("one.yaml.txt", "a: 1", 0, "named for no host"),
        ("one.yaml", "motd: hello {{ name }}", 0, "keeps its placeholder for `name`"),
        ("one.yaml", "diks: [a]", 0, "did you mean `disks`?"),
        ("two.yml", "a: 1", 1, "two has another file"),
        ("one.yaml", "- a", 1, "expected a mapping of variables"),
        ("one.yaml", "a: 1\n---\nb: 2", 1, "one document"),
        ("one.yaml", "a: [{b: 1, b: 2}]", 1, "repeated"),
        ("one.yaml", "pool: spare", 1, "a meaning of its own"),
        ("one.yaml", "installDisk: /dev/sdb", 1, "only from a host's row or its pool"),
        ("one.yaml", "a: [", 1, "invalid YAML"),
    ] {
        let fleet = with_host_vars("{{ disks | length }}");
        fleet.0.write("hosts/two.yaml", "");
        fleet.0.write(&format!("hosts/{name}"), text);
        fleet.run("validate", &[]).exits(status, &[name, saying]);
    }
    let fleet = with_host_vars("{{ disks | length }}");
    fleet.0.write("hosts/one/main.yml", "disks: [a]");
    fleet.run("validate", &[]).exits(0, &["hosts/one", "no host gets its values"]);
    with_host_vars("").run("validate", &[]).exits(1, &["fleet.yaml:", "cannot use `hostVars`"]);
}

#[test]
fn an_edit_to_host_vars_is_served() {
    let fleet = with_host_vars("{{ disks | join }}");
    fleet.0.write("hosts/two.yaml", "");
    let server = fleet.serve(&[]);
    let served = || crate::support::objects::contents(&server.http.get("/config?hostname=one", &[]).json(), "/etc/out");
    for value in ["added", "edited"] {
        fleet.0.write("hosts/one.yaml", format!("disks: [{value}]"));
        crate::support::wait_for("the edit", || served().filter(|text| text == value));
    }
}
