//! The inventory, as spreadsheets save it and as people get it wrong.

use serde_json::json;

use super::{Fleet, butane};

fn with_sheet(sheet: impl AsRef<[u8]>) -> Fleet {
    let fleet = Fleet::writing(
        "{% for host in hosts %}{{ host.name }}|{{ host.mac }}|{{ host.rack_note | default('-') }};{% endfor %}",
    );
    fleet.0.write("hosts.csv", sheet);
    fleet
}

#[test]
fn however_it_was_saved_it_means_the_same() {
    let clean = "name,mac,pool,rack note\na,52:54:00:00:00:0a,worker,\"café, 007\"\nb,52:54:00:00:00:0b,worker,\n";
    let with = |separator: &str| clean.replace(", 007", "§").replace(',', separator).replace('§', ", 007");
    let utf16: Vec<_> = format!("\u{feff}{}", with("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let sheets: [Vec<u8>; 11] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").into(),
        format!("sep=;\n{}", with(";")).into(),
        utf16,
        format!("Machines, by name and pool,,\n,,,\n\n{}\n,,,\n", clean.replace("\nb", "\n,,,\nb")).into(),
        clean.replace("name,mac,pool,rack note", " Name , MAC,POOL\u{a0},Rack  Note ").into(),
        clean.replace("52:54:00:00:00:0a", "52-54-00-00-00-0A 52:54:00:00:01:0a").into(),
        clean.lines().map(|line| format!(",{line},,\n")).collect::<String>().into(),
        format!("{clean}# c,52:54:00:00:00:0c,worker\n").into(),
        clean.trim_end().trim_end_matches(',').into(),
    ];
    for sheet in sheets {
        let expected = "a|52:54:00:00:00:0a|café, 007;b|52:54:00:00:00:0b|-;";
        assert_eq!(with_sheet(&sheet).file("b", "/etc/out"), expected, "{}", String::from_utf8_lossy(&sheet));
    }
}

#[test]
fn each_mistake_is_named_with_its_rows() {
    let header = "name,mac,pool,serial,configs,install disk\n";
    let a = "a,52:54:00:00:00:0a,worker";
    for (rows, saying) in [
        (format!("{a}\nA,52:54:00:00:00:0b,worker"), &["hosts.csv:3:", "the name a is also that of a on line 2"][..]),
        (
            format!("{a}\nb,5254.0000.000A,worker"),
            &["hosts.csv:3:", "the mac 52:54:00:00:00:0a is also that of a on line 2"],
        ),
        (
            "a,52:54:00:00:00:0a,wroker\nb,52:54:00:00:00:0b,wroker".into(),
            &["hosts.csv:2:", "(and on line 3)", "did you mean `worker`?", "1 error"],
        ),
        ("a,52:54:00:00:00,worker".into(), &["hosts.csv:2:", "the mac is malformed"]),
        ("a,,worker".into(), &["no mac, uuid or serial"]),
        ("a,,worker,1.23457E+11".into(), &["rounded like a number"]),
        (",52:54:00:00:00:0a,worker".into(), &["no name"]),
        ("a b,52:54:00:00:00:0a,worker".into(), &["a name may hold only"]),
        (format!("{a},\"old\nb,52:54:00:00:00:0b,worker,19\" rack\n"), &["hosts.csv:2:", "takes in the rows after it"]),
        (format!("{a},,,,surplus"), &["more cells than the header"]),
        (format!("{a},,../a.bu"), &["leads out of the fleet's directory"]),
        (format!("{a},,absent.bu"), &["hosts.csv:2:", "cannot use `absent.bu`"]),
        (format!("{a},,,sda; reboot"), &["an install disk is a device"]),
        (format!("{a},\"open\nb,52:54:00:00:00:0b,worker\n"), &["hosts.csv:2:", "never closed"]),
    ] {
        with_sheet(format!("{header}{rows}")).run("validate", &[]).exits(1, saying);
    }
    for (sheet, saying) in [
        (&b""[..], "no row is a header"),
        (b"name,mac address,pool\n", "no column tells the machines apart"),
        (b"name,mac,pool,IP,ip\n", "two columns are named `ip`"),
        (b"name,mac,pool,note\na,52:54:00:00:00:0a,worker,caf\xe9\n", "CSV UTF-8"),
    ] {
        with_sheet(sheet).run("validate", &[]).exits(1, &[saying]);
    }
    let shared = with_sheet(super::HOSTS.replace("192.0.2.2", "192.0.2.1"));
    shared.run("validate", &[]).exits(0, &["hosts.csv:3:", "warning: the ip 192.0.2.1 is also that of one on line 2"]);
}

#[test]
fn a_cell_beats_the_pool_which_beats_the_fleet_and_a_rows_configs_come_last() {
    let worker = json!({"configs": ["a.tmpl.bu", "b.bu"], "vars": {"second": "pool", "third": "pool"}});
    let fleet = Fleet::new(json!({"vars": {"first": "fleet", "second": "fleet"}, "pools": {"worker": worker}}));
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "{{ first }} {{ second }} {{ third }}"));
    fleet.0.write("b.bu", butane("/etc/last", "pool"));
    fleet.0.write("own.tmpl.bu", butane("/etc/last", "{{ name }}"));
    fleet.0.write("hosts.csv", "name,serial,pool,third,configs\na,1,worker,007,b.bu own.tmpl.bu\nb,2,worker,,\n");
    assert_eq!([fleet.file("a", "/etc/out"), fleet.file("a", "/etc/last")], ["fleet pool 007", "a"]);
    assert_eq!([fleet.file("b", "/etc/out"), fleet.file("b", "/etc/last")], ["fleet pool pool", "pool"]);
}

#[test]
fn macs_are_read_as_labels_and_sheets_write_them() {
    for cell in [
        "5254000A0201 5254000a0202",
        "\"52:54:00:0a:02:01,52:54:00:0a:02:02\"",
        "\"5254000A0201, 5254000A0202\"",
        "5254-000a-0201; 525400-0a0202",
        "\"52 54 00 0A 02 01\n52:54:0:a:2:2\"",
    ] {
        let fleet = with_sheet(format!("name,mac,pool\na,{cell},worker\n"));
        assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
        assert_eq!(fleet.file("a", "/etc/out"), "a|52:54:00:0a:02:01|-;");
        fleet.0.write("hosts.csv", format!("name,mac,pool\na,{cell},worker\nb,52:54:00:0a:02:02,worker\n"));
        fleet.run("validate", &[]).exits(1, &["the mac 52:54:00:0a:02:02 is also that of a"]);
    }
    with_sheet("name,mac,pool\na,1122334455,worker\n").run("validate", &[]).exits(1, &["lost its leading zeros"]);
}

#[test]
fn a_placeholder_identifies_nothing() {
    let alone = with_sheet("name,pool,serial,uuid\na,worker,Default string,03000200-0400-0500-0006-000700080009\n");
    alone.run("validate", &[]).exits(1, &["hosts.csv:2:", "no other identity", "inventory-placeholder"]);
    let with_macs = with_sheet(
        "name,pool,serial,mac\na,worker,Not Specified,52:54:00:00:00:0a\nb,worker,Not Specified,52:54:00:00:00:0b\n",
    );
    with_macs.run("validate", &[]).exits(0, &["`Not Specified`", "so it is ignored (and on line 3)", "1 warning"]);
}

#[test]
fn two_spellings_of_one_identity_are_an_error_unless_macs_tell_the_rows_apart() {
    let uuids = "name,pool,uuid\na,worker,4c4c4544-0042-3510-8054-b4c04f4e3732\nb,worker,44454c4c-4200-1035-8054-b4c04f4e3732\n";
    with_sheet(uuids).run("validate", &[]).exits(1, &["hosts.csv:3:", "also that of a on line 2, in another notation"]);
    let serials = "name,pool,serial,mac\na,worker,ab12,52:54:00:00:00:0a\nb,worker,AB12,";
    with_sheet(serials).run("validate", &[]).exits(1, &["in another case"]);
    with_sheet(format!("{serials}52:54:00:00:00:0b")).run("validate", &[]).exits(0, &["in another case", "1 warning"]);
}

#[test]
fn what_a_spreadsheet_leaves_behind_is_named() {
    for (row, saying) in [
        ("#N/A,52:54:00:00:00:0a,worker,", "left out like a comment"),
        ("#REF!,52:54:00:00:00:0a,worker,", "left out like a comment"),
        ("a,52:54:00:00:00:0a,worker,#DIV/0!", "under `Rack Note` holds a spreadsheet's error"),
        ("a,52:54:00:00:00:0a,worker,Err:502", "a spreadsheet's error"),
        ("a,52:54:00:00:00:0a,worker,=B2&C2", "a formula"),
        ("a,52:54:00:00:00:0a,worker,5.00004E+15", "has rounded"),
        ("a,52:54:00:00:00:0a,worker", "does not reach `Rack Note`"),
    ] {
        let fleet = with_sheet(format!("name,mac,pool,Rack Note\n{row}\n"));
        fleet.run("validate", &[]).exits(0, &["hosts.csv:2:", saying, "1 warning"]);
    }
    for cell in ["#3", "#FF0000", "=", "1E5", "a=b"] {
        let fleet = with_sheet(format!("name,mac,pool,rack note\na,52:54:00:00:00:0a,worker,{cell}\n# b\n"));
        assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n", "{cell}");
    }
}

#[test]
fn a_heading_reaches_its_variable_in_any_case_and_wins_over_defaults() {
    let fleet = Fleet::writing("{{ dataDisk }} {{ datadisk }} {{ bootDisk | default('no') }} {{ Name }}");
    let vars = json!({"dataDisk": "fleet", "Name": "lab"});
    fleet.define(json!({"inventory": "hosts.csv", "vars": vars, "pools": {"worker": {"configs": ["a.tmpl.bu"]}}}));
    fleet.0.write("hosts.csv", "Name,serial,pool,dataDisk,BOOTDISK\na,1,worker,b1,c1\nb,2,worker,b2,\n");
    assert_eq!(fleet.file("a", "/etc/out"), "b1 b1 c1 lab");
    assert_eq!(fleet.file("b", "/etc/out"), "b2 b2 no lab");
}
