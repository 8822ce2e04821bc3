//! The row that `machines show` and the page offer for a machine that the inventory lacks.

use super::site::{FLEET, Site, mac};
use crate::support::assert_has;
use crate::support::client::accept;
use crate::support::process::mcs;

/// Returns the instruction, the header and the row, after a request with this one identity.
fn offer(site: &Site, kind: &str, value: &str) -> [String; 3] {
    let server = site.serve(&[]);
    let query = form_urlencoded::Serializer::new(String::new()).append_pair(kind, value).finish();
    server.https.get(&format!("/config?{query}"), &[&accept("3.4.0")]);
    server.reaches(value, "discovered");
    let shown = site.machines("show", &[value]).ok();
    let mut lines = shown.lines().skip_while(|line| !line.starts_with("Add this row")).map(str::to_owned);
    [(); 3].map(|()| lines.next().unwrap_or_else(|| panic!("no row is in:\n{shown}")))
}

#[test]
fn it_is_refused_until_each_mark_is_filled_in() {
    let site = Site::of(0);
    let rows = format!("Pool;Rack;Name;Note;MAC\nmetal;1;w1;;{}\n", mac(1));
    site.files.write("fleet/hosts.csv", &rows);
    let [instruction, header, mut row] = offer(&site, "mac", &mac(9));
    assert_has(&instruction, &["`hosts.csv`"]);
    assert_eq!(
        [header, row.clone()],
        ["Pool;Rack;Name;Note;MAC".to_owned(), format!("<pool>;<rack>;<name>;;{}", mac(9))]
    );

    for (mark, value) in [("<pool>", "live"), ("<rack>", "2"), ("<name>", "new")] {
        site.files.write("fleet/hosts.csv", format!("{rows}{row}\n"));
        mcs(&["validate", &site.files.path("fleet")]).exits(1, &[&format!("still has the mark `{mark}`")]);
        row = row.replace(mark, value);
    }
    site.files.write("fleet/hosts.csv", format!("{rows}{row}\n"));
    assert_eq!(site.serve(&[]).fetch(9).status, 200);
}

#[test]
fn it_always_has_a_place_for_an_identity() {
    for (kind, value, header, row) in [
        ("serial", "TAG, 9", "name,mac,pool,serial", "<name>,,<pool>,\"TAG, 9\""),
        ("serial", "=1+1", "name,mac,pool", "<name>,<mac>,<pool>"),
        ("hostname", "stray", "name,mac,pool", "<name>,<mac>,<pool>"),
    ] {
        let [instruction, lines @ ..] = offer(&Site::of(1), kind, value);
        assert_eq!(lines, [header, row]);
        assert_eq!(instruction.contains("new column `serial`"), header.ends_with("serial"));
    }
}

#[test]
fn it_is_for_the_file_that_has_a_column_for_the_identity() {
    let site = Site::of(1);
    let vendor = "[hosts.csv, {file: vendor.csv, pool: metal, columns: {name: Hostname, serial: Service Tag}}]";
    site.files.write("fleet/fleet.yaml", FLEET.replace("hosts.csv", vendor));
    site.files.write("fleet/vendor.csv", "Hostname,Service Tag\nv1,TAG1\n");
    let [instruction, lines @ ..] = offer(&site, "serial", "TAG2");
    assert_has(&instruction, &["`vendor.csv`"]);
    assert_eq!(lines, ["Hostname,Service Tag", "<name>,TAG2"]);
}
