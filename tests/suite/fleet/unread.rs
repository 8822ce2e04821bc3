//! Columns and variables that nothing reads.

use serde_json::{Value, json};

use super::{Fleet, butane};

fn with_column(text: &str, heading: &str, cell: &str) -> Fleet {
    let fleet = with_vars(text, json!({}));
    fleet.0.write("hosts.csv", format!("name,serial,pool,{heading}\na,1,worker,{cell}\n"));
    fleet
}

fn with_vars(text: &str, of_pool: Value) -> Fleet {
    let vars = json!({"gateway": "192.0.2.1", "dns_server": "192.0.2.53"});
    let fleet = Fleet::new(json!({"vars": vars, "pools": {"worker": {"configs": ["a.tmpl.bu"], "vars": of_pool}}}));
    fleet.0.write("a.tmpl.bu", butane("/etc/out", text));
    fleet
}

#[test]
fn a_column_that_looks_meant_to_be_read_draws_a_warning() {
    let text = "{{ gateway }} {{ dns_server }} {{ vlan | default(1) }} {% if dataDisk is defined %}x{% endif %}";
    for (heading, cell, saying) in [
        ("Disk", "/dev/sdb", "unread-disk-column"),
        ("Device", "nvme0n1", "unread-disk-column"),
        ("installDisc", "first", "unread-disk-column"),
        ("Install Device", "x", "unread-disk-column"),
        ("gatway", "x", "did you mean `gateway`?"),
        ("DNS-Server", "x", "did you mean `dns_server`?"),
        ("vlans", "7", "did you mean `vlan`?"),
        ("Data Disk", "/dev/sdb", "did you mean `dataDisk`?"),
        ("kargs", "quiet", "reach no kernel"),
        ("kernelArguments", "quiet", "in v1alpha1 is only a variable"),
        ("image", "canary", "in v1alpha1 is only a variable"),
        ("bmc", "https://192.0.2.9", "in v1alpha1 is only a variable"),
    ] {
        let named = format!("nothing reads the column `{heading}`");
        with_column(text, heading, cell).run("validate", &[]).exits(0, &["hosts.csv:1:", &named, saying, "1 warning"]);
    }
}

#[test]
fn a_column_that_is_read_or_is_only_a_note_draws_none() {
    for (text, heading, cell) in [
        ("{{ gateway }}", "Warranty Ends,Disk,Status", "2030,480 GB SSD,active"),
        ("{{ ip }} {{ size }} {{ nic1 | default(1) }}", "ip,id,size,site,nic2", "192.0.2.9,7,1,a,b"),
        ("{% if false %}{{ disk }}{% endif %}", "Disk", "/dev/sdb"),
        ("{{ hosts | map(attribute='image') | join }}", "Image", "app"),
        ("{{ hosts[0]['data-disk'] }}", "data-disk", "/dev/sdb"),
        ("{{ gateway }}", "gatway", ""),
    ] {
        assert_eq!(with_column(text, heading, cell).run("validate", &["--strict"]).ok(), "ok\n", "{heading}");
    }
    let fleet = with_column("out.j2", "Disk", "/dev/sdb");
    fleet.0.write("a.tmpl.bu", fleet.0.read("a.tmpl.bu").replace("inline", "local"));
    fleet.0.write("out.j2", "{{ disk }}");
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
}

#[test]
fn a_variable_that_misses_its_aim_draws_a_warning() {
    for (vars, saying) in [
        (json!({"gatewya": "x"}), "did you mean `gateway`?"),
        (json!({"Gateway": "x"}), "did you mean `gateway`?"),
        (json!({"installDisk": "/dev/sdb"}), "belongs directly under a pool"),
        (json!({"gateway": "{{ ip }}"}), "keeps its placeholder for `ip`"),
        (json!({"gateway": ["{{ secret('a') }}"]}), "keeps its placeholder for `secret`"),
    ] {
        with_vars("{{ gateway }}", vars).run("validate", &[]).exits(0, &["fleet.yaml:", saying, "1 warning"]);
    }
    let of_other_tools = json!({"gateway": "{{ .Name }} {{ $labels.name }} {{ json . }}", "spare": 1});
    assert_eq!(with_vars("{{ gateway }}", of_other_tools).run("validate", &["--strict"]).ok(), "ok\n");
    with_column("{{ note }}", "note", "{{ name }}")
        .run("validate", &[])
        .exits(0, &["hosts.csv:2:", "keeps its braces"]);
}
