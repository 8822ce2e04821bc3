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
