//! Templates: their variables, their mistakes and their limits.

use serde_json::json;

use super::{Fleet, butane};
use crate::support::Folder;
use crate::support::objects::{contents, entry};

fn many_hosts(fleet: &Fleet, count: usize) {
    let rows: String = (0..count).map(|index| format!("h{index},s{index},worker\n")).collect();
    fleet.0.write("hosts.csv", format!("name,serial,pool\n{rows}"));
}

#[test]
fn a_mistake_that_hits_500_hosts_is_reported_once_at_its_line() {
    let fleet = Fleet::writing("");
    many_hosts(&fleet, 500);
    let block = "|\n          first {{ name }}\n\n          second {{ name }} {{ serail }}\n";
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("\"\"\n", block));
    let saying =
        ["a.tmpl.bu:10:32:", "h0, h1, h2, h3, h4 and 495 more", "`serail` is undefined", "`serial`?", "1 error"];
    fleet.run("validate", &[]).exits(1, &saying);

    fleet.0.write("a.tmpl.bu", butane("\"etc/{{ name }}\"", ""));
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:5:", "not absolute", "1 error"]);

    fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("inline: \"\"", "local: \"keys/{{ name }}\""));
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "keys/h0", "499 more", "1 error"]);

    fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("inline: \"\"", "local: out.j2"));
    fleet.0.write("out.j2", "fine\n{{ name }} {{ absent }}\n");
    fleet.run("validate", &[]).exits(1, &["out.j2:2:", "`absent` is undefined", "1 error"]);
}

#[test]
fn a_malformed_template_says_how_to_keep_braces() {
    Fleet::writing("${#list[@]}").run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "{% raw %}"]);
    assert_eq!(Fleet::writing("{% raw %}{{.Go}}{% endraw %} <&>\n").file("one", "/etc/out"), "{{.Go}} <&>\n");
    let fleet = Fleet::writing("");
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("\"\"", "{{ name }}"));
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "needs quotes"]);
}

#[test]
fn a_variable_prints_as_it_was_written_and_can_fill_a_number() {
    let fleet = Fleet::writing("{{ a }} {{ b }} {{ c }} {{ d }} {{ e + 1 }} {{ f | join('+') }} {{ g.key }}");
    let vars = "{a: no, b: 0644, c: 1.10, d: true, e: 8999, f: [x, 2], g: {key: v}}";
    let spec =
        format!("spec:\n  inventory: hosts.csv\n  vars: {vars}\n  pools: {{worker: {{configs: [a.tmpl.bu]}}}}\n");
    fleet.0.write("fleet.yaml", format!("apiVersion: machineconfigserver.dev/v1alpha1\nkind: Fleet\n{spec}"));
    fleet.0.write("a.tmpl.bu", fleet.0.read("a.tmpl.bu") + "      mode: \"{{ b }}\"\n");
    let config = fleet.run("render", &["--host=one"]).json();
    assert_eq!(contents(&config, "/etc/out").unwrap(), "no 0644 1.10 true 9000 x+2 v");
    assert_eq!(entry(&config, "/etc/out").unwrap()["mode"], 0o644);
}

#[test]
fn work_and_output_are_limited() {
    for (text, saying) in [
        ("{{ name }}{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "2000000 steps"),
        ("{{ name * 5000000 }}", "8 MiB"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
        ("{% set n = namespace(x=1) %}{% set n.x = n %}{{ n }}", "a.tmpl.bu:7:"),
        ("{{ [1] | tojson(indent=90000000000) }}", "indent is past the limit"),
        ("{% include '/etc/passwd' %}", "a.tmpl.bu:7:"),
    ] {
        let fleet = Fleet::writing(text);
        many_hosts(&fleet, 150);
        fleet.run("validate", &[]).exits(1, &[saying, "1 error"]);
    }
}

#[test]
fn no_path_link_or_secret_name_leaves_its_folder() {
    let (outside, secrets) = (Folder::new(), Folder::new());
    let private = outside.write("private", butane("/etc/out", "hunter2"));
    std::os::unix::fs::symlink(&private, secrets.path("link")).unwrap();
    secrets.write("empty", "\n");
    let upward = format!("..{private}").replace("../tmp", "..");
    for (name, saying) in [
        (&*upward, "directly in"),
        (&private, "directly in"),
        ("link", "leads out"),
        ("absent", "no such file"),
        ("empty", "is empty"),
    ] {
        let fleet = Fleet::writing(&format!("{{{{ secret('{name}') }}}}"));
        let said =
            fleet.run("render", &["--host=one", "--secrets-dir", secrets.root()]).exits(1, &["a.tmpl.bu:7:", saying]);
        assert!(!said.contains("hunter2"));
    }
    let fleet = Fleet::writing("");
    std::os::unix::fs::symlink(&private, fleet.0.path("link.bu")).unwrap();
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("inline: \"\"", "local: \"{{ file }}\""));
    for file in [&*upward, "link.bu"] {
        fleet.0.write("hosts.csv", format!("name,serial,pool,file\na,1,worker,{file}\n"));
        fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "leads outside"]);
    }
    for path in [&*upward, &private, "link.bu"] {
        fleet.define(json!({"pools": {"worker": {"configs": [path]}}}));
        fleet.run("validate", &[]).exits(1, &["fleet.yaml:", "the fleet's directory"]);
    }
}

#[test]
fn only_a_machine_that_holds_a_secret_needs_it_to_be_rendered() {
    let fleet = Fleet::writing("{% if name == 'one' %}{{ secret('word') }}{% endif %}");
    let account = "passwd:\n  users:\n    - name: core\n      password_hash: \"{{ secret('hash') if name == 'one' else '*' }}\"\n";
    let fetched = "    - path: /etc/fetched\n      contents:\n        source: \"{{ secret('url') if name == 'one' else 'data:,' }}\"\n";
    fleet.0.write("a.tmpl.bu", fleet.0.read("a.tmpl.bu") + fetched + account);
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
    fleet.run("explain", &["--host=one"]).exits(0, &["a.tmpl.bu"]);
    assert_eq!(fleet.file("two", "/etc/out"), "");
    fleet.run("render", &["--host=one"]).exits(1, &["for host one", "the secret `word`", "--secrets-dir"]);
}

#[test]
fn an_undefined_value_inside_a_list_is_an_error_too() {
    let with_gap = |text: &str| {
        let fleet = Fleet::writing(text);
        fleet.0.write("hosts.csv", super::HOSTS.replace("192.0.2.2", ""));
        fleet
    };
    for text in [
        "{{ hosts | map(attribute='ip') | join(',') }}",
        "{{ hosts | join(',', attribute='ip') }}",
        "{{ [name, typo] | join(';') }}",
        "{{ {'a': typo} | tojson }}",
        "{{ [typo] }}",
        "{{ hosts | selectattr('pol', 'eq', 'worker') | list | length }}",
    ] {
        with_gap(text).run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "is undefined"]);
    }
    let guarded =
        "{{ hosts | selectattr('ip', 'defined') | map(attribute='ip') | join(',') }} {{ {'a': [name]} | tojson }}";
    assert_eq!(with_gap(guarded).file("two", "/etc/out").replace(' ', ""), r#"192.0.2.1{"a":["two"]}"#);
}

#[test]
fn pools_that_share_a_template_keep_their_own_values() {
    let pool = |value| json!({"configs": ["a.tmpl.bu"], "vars": {"x": value}});
    let fleet = Fleet::writing("{{ x }}");
    fleet.define(json!({"inventory": "hosts.csv", "pools": {"worker": pool(json!(true)), "other": pool(json!(1))}}));
    fleet.0.write("hosts.csv", "name,serial,pool\na,1,worker\nb,2,other\n");
    assert_eq!([fleet.file("a", "/etc/out"), fleet.file("b", "/etc/out")], ["true", "1"]);
}

#[test]
fn a_filter_that_refuses_a_stand_in_hides_neither_a_mistake_nor_a_change() {
    Fleet::writing("{{ secret('pin') | int }} {{ typo }}").run("validate", &[]).exits(1, &["`typo` is undefined"]);
    let [old, new] =
        ["old", "new"].map(|word| Fleet::writing(&format!("{{{{ (secret('pair') | split(':'))[1] }}}} {word}")));
    assert_eq!(old.run("validate", &[]).ok(), "ok\n");
    old.run("diff", &[new.0.root()]).exits(0, &["/etc/out"]);
}

#[test]
fn a_template_that_nothing_fills_in_draws_a_warning() {
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["worker/"]}}}));
    fleet.0.write("worker/a.bu", butane("/etc/out", "").replace("inline: \"\"", "local: out.j2"));
    fleet.0.write("out.j2", "{{ name }}");
    fleet.0.write("worker/b.bu.j2", "");
    fleet.run("validate", &[]).exits(0, &["a.bu:7:", "embedded as it is", "b.bu.j2: warning", "2 warnings"]);
}

#[test]
fn a_machine_without_a_row_sees_its_pools_disk() {
    let pool = |disk| json!({"configs": ["a.tmpl.bu"], "image": "fcos", "installDisk": disk});
    let fleet = Fleet::writing("{{ install_disk }}");
    let pools = json!({"worker": pool("/dev/sda"), "spare": pool("/dev/vda")});
    fleet.define(json!({"inventory": "hosts.csv", "images": {"fcos": {"stream": "stable"}}, "pools": pools}));
    assert_eq!(fleet.file("one", "/etc/out"), "/dev/sda");
    assert_eq!(contents(&fleet.run("render", &["--pool=spare"]).json(), "/etc/out").unwrap(), "/dev/vda");
}

#[test]
fn a_data_url_that_one_hosts_cell_spoils_is_an_error() {
    let fleet = Fleet::writing("");
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "data:,{{ word }}").replace("inline", "source"));
    fleet.0.write("hosts.csv", "name,serial,pool,word\na,1,worker,one\nb,2,worker,two words\n");
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "for host b:", "must be percent-encoded", "1 error"]);
}
