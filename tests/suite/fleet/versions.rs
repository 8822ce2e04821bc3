//! What differs between `v1alpha1` and `v1beta1`.

use super::{Fleet, butane};
use crate::support::process::mcs;

const HEAD: &str = "kind: Fleet
spec:
  inventory: hosts.csv
  images: {old: {stream: stable}, new: {stream: next}}
  pools:
    worker:
      configs: [a.tmpl.bu]
      image: old
";
const DISK: &str = "      installDisk: /dev/sda\n";
const ROWS: &str = "name,serial,pool\na,1,worker\n";

/// `rest` goes on from the pool `worker`, at line 10.
fn fleet(version: &str, rest: &str, rows: &str) -> Fleet {
    let fleet = Fleet::writing("x");
    fleet.0.write("fleet.yaml", format!("apiVersion: machineconfigserver.dev/{version}\n{HEAD}{rest}"));
    fleet.0.write("hosts.csv", rows);
    fleet
}

fn with_cell(heading: &str, cell: &str) -> String {
    format!("name,serial,pool,{heading}\na,1,worker,{cell}\n")
}

fn diff(old: &Fleet, new: &Fleet) -> Vec<String> {
    let text = mcs(&["diff", old.0.root(), new.0.root()]).ok();
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn assert_shows(lines: &[String], expected: &[&str]) {
    for line in expected {
        assert!(lines.iter().any(|shown| shown == line), "no `{line}` in {lines:#?}");
    }
}

#[test]
fn a_machine_runs_from_memory_only_where_that_is_asked_for() {
    let validate = |version, rest, rows: &str| fleet(version, rest, rows).run("validate", &[]);
    let emptied = with_cell("installDisk", "");
    assert_eq!(validate("v1alpha1", "", ROWS).ok(), "ok\n");
    validate("v1alpha1", "", &emptied).exits(0, &["hosts.csv:2:", "no-install-disk", "1 warning"]);
    validate("v1beta1", "", ROWS).exits(1, &["hosts.csv:2:", "would run from memory", "live: true"]);
    validate("v1beta1", "  defaultPool: worker\n", "name,serial,pool\n")
        .exits(1, &["fleet.yaml:10:", "no-install-disk"]);
    for version in ["v1alpha1", "v1beta1"] {
        assert_eq!(validate(version, "      live: true\n", &emptied).ok(), "ok\n");
        assert_eq!(validate(version, "", &with_cell("installDisk", "/dev/vda")).ok(), "ok\n");
        validate(version, "      live: true\n", &with_cell("installDisk", "/dev/vda")).exits(1, &["its pool is live"]);
        validate(version, "      live: true\n      installDisk: /dev/vda\n", ROWS)
            .exits(1, &["cannot have an installDisk"]);
    }
}

#[test]
fn each_version_has_its_defaults_and_takes_the_others() {
    let old = fleet("v1alpha1", DISK, ROWS);
    let changes = ["checkIn false -> true", "armFor forever -> 24h", "strangers wait -> disk"];
    assert_shows(&diff(&old, &fleet("v1beta1", DISK, ROWS)), &changes);
    let as_new = format!("{DISK}  checkIn: true\n  armFor: 1d\n  strangers: disk\n");
    assert_shows(&diff(&old, &fleet("v1alpha1", &as_new, ROWS)), &changes);
    let as_old = format!("{DISK}  checkIn: false\n  armFor: forever\n  strangers: wait\n");
    let lines = diff(&old, &fleet("v1beta1", &as_old, ROWS));
    assert_eq!(lines.iter().filter(|line| line.contains("->")).collect::<Vec<_>>(), ["version v1alpha1 -> v1beta1"]);
    for (setting, saying) in [
        ("armFor: 24", "such as 90m"),
        ("strangers: halt", "`wait`, `disk` or `inspect`"),
        ("showColumns: [BMC Password]", "never shown"),
    ] {
        fleet("v1beta1", &format!("{DISK}  {setting}\n"), ROWS)
            .run("validate", &[])
            .exits(1, &["fleet.yaml:11:", saying]);
    }
    fleet("v1", DISK, ROWS).run("validate", &[]).exits(1, &["fleet.yaml:1:", "v1beta1"]);
}

#[test]
fn a_rows_image_and_arguments_override_the_pools_only_in_v1beta1() {
    let rest = format!("{DISK}      kernelArguments: [quiet]\n");
    let own = with_cell("Image,Kernel Arguments", "new,debug  nosmt");
    let changes = |version| diff(&fleet(version, &rest, ROWS), &fleet(version, &rest, &own));
    assert_eq!(changes("v1alpha1"), ["No changes."]);
    assert_shows(&changes("v1beta1"), &["image old -> new", "kernelArguments quiet -> debug nosmt"]);
    for (heading, cell, saying) in [
        ("image", "nwe", "did you mean `new`?"),
        ("kernelArguments", "a || shell", "iPXE"),
        ("kernelArguments", "ip={{ ip }}", "a cell is no template"),
        ("kernelArguments", "coreos.inst.install_dev=/dev/sda", "erase the disk"),
    ] {
        fleet("v1beta1", DISK, &with_cell(heading, cell)).run("validate", &[]).exits(1, &["hosts.csv:2:", saying]);
    }
}

#[test]
fn diff_names_the_image_of_a_host_that_moves() {
    let rest = format!("{DISK}    canary: {{configs: [a.tmpl.bu], image: new, live: true}}\n");
    let lines = diff(&fleet("v1beta1", &rest, ROWS), &fleet("v1beta1", &rest, &ROWS.replace("worker", "canary")));
    assert_shows(
        &lines,
        &["pool worker -> canary", "installDisk /dev/sda -> none", "live false -> true", "image old -> new"],
    );
}

#[test]
fn bmc_columns_reach_no_template_in_v1beta1() {
    for (version, expected) in [("v1alpha1", "root true"), ("v1beta1", "none false")] {
        let fleet = fleet(version, DISK, &with_cell("bmcUser", "root"));
        fleet
            .0
            .write("a.tmpl.bu", butane("/etc/out", "{{ bmcUser | default('none') }} {{ 'root' in hosts | tojson }}"));
        assert_eq!(fleet.file("a", "/etc/out").to_lowercase(), expected);
    }
}

#[test]
fn a_pools_kernel_arguments_are_filled_in_for_each_host_and_stay_safe() {
    let with = |version, argument: &str, cell: &str| {
        fleet(version, &format!("{DISK}      kernelArguments: [\"{argument}\"]\n"), &with_cell("word", cell))
    };
    let argument = "id={{ word }}:{{ name }}:${net0/mac}";
    let lines = diff(&with("v1beta1", "{{ word | default('') }}", ""), &with("v1beta1", argument, "x"));
    assert_shows(&lines, &["kernelArguments none -> id=x:a:${net0/mac}"]);
    with("v1alpha1", argument, "x").run("validate", &[]).exits(0, &["fleet.yaml:11:", "with its braces"]);
    assert_eq!(with("v1beta1", "{{ word }}", "quiet nosmt").run("validate", &["--strict"]).ok(), "ok\n");
    for (argument, cell, saying) in [
        (argument, "", "`word` is undefined"),
        (argument, "x rd.break", "split the argument"),
        (argument, "${password}", "iPXE would expand"),
        ("{{ word }}", "a || shell", "iPXE would take this"),
        ("{{ word }}", "\"a\nshell\"", "line break"),
        ("{{ word }}=/dev/sda", "coreos.inst.install_dev", "erase the disk"),
        ("a={{ secret('key') }}", "x", "cannot hold a secret"),
    ] {
        with("v1beta1", argument, cell).run("validate", &[]).exits(1, &["fleet.yaml:11:", "for host a", saying]);
    }
}

#[test]
fn upgrade_lists_what_would_change() {
    let upgrade = |fleet: Fleet| fleet.run("validate", &["--upgrade"]);
    let plain = fleet("v1alpha1", &format!("{DISK}  checkIn: true\n"), ROWS);
    assert_eq!(plain.run("validate", &["--upgrade", "--strict"]).ok(), "ok\n");
    let report = plain.run("validate", &["--upgrade", "--output=json"]).json().to_string();
    assert!(report.contains("armFor: forever") && report.contains("strangers: wait") && !report.contains("checkIn"));

    upgrade(fleet("v1alpha1", "", ROWS)).exits(0, &["hosts.csv:2:", "in v1beta1 this is an error", "1 warning"]);
    upgrade(fleet("v1alpha1", DISK, &with_cell("image", "new"))).exits(0, &["for host a", "chooses the image"]);
    let reads_bmc = fleet("v1alpha1", DISK, &with_cell("bmc", "192.0.2.9"));
    reads_bmc.0.write("a.tmpl.bu", butane("/etc/out", "{{ bmc | default('') }}"));
    upgrade(reads_bmc).exits(0, &["for host a", "the config changes"]);
    upgrade(fleet("v1beta1", DISK, ROWS)).exits(0, &["v1beta1 already"]);
}
