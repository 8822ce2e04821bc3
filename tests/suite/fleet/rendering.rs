//! A fleet renders a host's config again for each request, and must give each host exactly its own.

use serde_json::json;

use super::{Fleet, butane};
use crate::support::objects::{contents, entry};

#[test]
fn each_host_gets_its_own_values_however_its_neighbours_differ() {
    // These are enough for several threads, and for more than one round of them.
    const HOSTS: usize = 1100;
    let pool = |configs: &[&str]| json!({"configs": configs});
    let pools =
        json!({"p0": pool(&["own.tmpl.bu", "rack.tmpl.bu"]), "p1": pool(&["base.bu", "rack.tmpl.bu", "own.tmpl.bu"])});
    let fleet = Fleet::new(json!({"pools": pools}));
    fleet.0.write("base.bu", butane("/etc/own-0", "from the base"));
    fleet.0.write("rack.tmpl.bu", butane("/etc/rack", "{{ rack }}"));
    fleet.0.write("extra.tmpl.bu", butane("/etc/extra", "{{ serial }}"));
    let own = butane("\"/etc/own-{{ slot }}\"", "{{ 'x' * (size | int) }}{{ name if size != '0' else '' }}");
    fleet.0.write("own.tmpl.bu", own + "      mode: \"{{ mode }}\"\n");

    // The largest size is too much to render quickly, or to name in advance.
    let mode = |index: usize| if index % 7 == 3 { 0o600 } else { 0o644 };
    let size = |index: usize| if index % 97 == 5 { 70_000 } else { index % 5 };
    let has_extra = |index: usize| index % 11 == 1;
    let row = |index: usize| {
        let (pool, rack, slot, mode, size) = (index % 2, index / 40, index % 3, mode(index), size(index));
        let extra = if has_extra(index) { "extra.tmpl.bu" } else { "" };
        format!("h{index},s{index},p{pool},r{rack},{slot},0{mode:o},{size},{extra}\n")
    };
    let rows: String = (0..HOSTS).map(row).collect();
    fleet.0.write("hosts.csv", format!("name,serial,pool,rack,slot,mode,size,configs\n{rows}"));

    let server = fleet.serve(&[]);
    for index in 0..HOSTS {
        let config = server.http.get(&format!("/config?serial=s{index}"), &[]).json();
        let path = format!("/etc/own-{}", index % 3);
        let text = if size(index) == 0 { String::new() } else { format!("{}h{index}", "x".repeat(size(index))) };
        assert_eq!(contents(&config, &path), Some(text), "h{index}");
        assert_eq!(entry(&config, &path).unwrap()["mode"], mode(index), "h{index}");
        assert_eq!(contents(&config, "/etc/rack"), Some(format!("r{}", index / 40)));
        assert_eq!(contents(&config, "/etc/extra"), has_extra(index).then(|| format!("s{index}")));
        let keeps_the_bases_file = index % 2 == 1 && index % 3 != 0;
        let count = 2 + usize::from(has_extra(index)) + usize::from(keeps_the_bases_file);
        assert_eq!(config["storage"]["files"].as_array().unwrap().len(), count, "h{index}");
    }
}

#[test]
fn hosts_that_agree_on_a_templates_variables_share_one_expansion() {
    // One expansion for each host would pass the fleet's limit on steps.
    let fleet = Fleet::writing("{% for a in range(500) %}{% for b in range(500) %}{% endfor %}{% endfor %}{{ rack }}");
    let rows: String = (0..400).map(|index| format!("h{index},s{index},worker,r{}\n", index % 2)).collect();
    fleet.0.write("hosts.csv", format!("name,serial,pool,rack\n{rows}"));
    assert_eq!(fleet.file("h399", "/etc/out"), "r1");
}

/// The machines' records hold these names, so another name would show every machine as outdated after an upgrade.
#[test]
fn a_configs_name_is_the_one_that_earlier_releases_gave_it() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["base.bu", "a.tmpl.bu"]}}}));
    fleet.0.write("base.bu", butane("/etc/base", "shared"));
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "{{ name }}"));
    fleet.run("explain", &["--host=one"]).exits(0, &["worker-652091d77ac5a87f8107ab57a0d52eb8"]);
    fleet.run("explain", &["--host=two"]).exits(0, &["worker-c8b6042538ef74b6ee3f67af792bc71a"]);
}

#[test]
fn a_host_is_served_from_what_was_read_while_the_files_are_broken() {
    let fleet = Fleet::writing("");
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("inline: \"\"", "local: \"{{ name }}.j2\""));
    for name in ["one", "two"] {
        fleet.0.write(&format!("{name}.j2"), "{{ ip }}");
    }
    let server = fleet.serve(&[]);
    std::fs::remove_file(fleet.0.path("two.j2")).unwrap();
    let config = server.http.get("/config?hostname=two", &[]).json();
    assert_eq!(contents(&config, "/etc/out").unwrap(), "192.0.2.2");
}
