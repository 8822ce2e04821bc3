//! What looks like a template and is not filled in.

use serde_json::json;

use super::{Fleet, butane};
use crate::support::base64;
use crate::support::objects::gzip;

fn of_one_file(name: &str, text: &str) -> Fleet {
    let fleet = Fleet::new(json!({"vars": {"site": "lab"}, "pools": {"worker": {"configs": [name]}}}));
    fleet.0.write(name, text);
    fleet
}

#[test]
fn a_placeholder_for_a_variable_of_the_fleet_draws_a_warning_in_any_file_that_is_no_template() {
    for (text, name) in [
        ("a {{ ip }}", "ip"),
        ("{{site|upper}}", "site"),
        ("{% for h in hosts %}", "hosts"),
        ("{{ secret('a') }}", "secret"),
    ] {
        let saying = format!("the placeholder for `{name}` is served as it is");
        of_one_file("a.bu", &butane("/etc/out", text))
            .run("validate", &[])
            .exits(0, &["a.bu:7:", &saying, "1 warning"]);
    }
    let contents = json!({"source": format!("data:;base64,{}", base64(gzip(b"{{ name }}"))), "compression": "gzip"});
    let config =
        json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [{"path": "/etc/a", "contents": contents}]}});
    of_one_file("a.ign", &config.to_string()).run("validate", &[]).exits(0, &["a.ign:1:", "`name`", "1 warning"]);

    let fleet = of_one_file("a.tmpl.bu", &butane("/etc/out", "").replace("inline: \"\"", "local: out.conf"));
    fleet.0.write("out.conf", "first\nhost={{ name }}\n");
    fleet.run("validate", &[]).exits(0, &["out.conf:2:6:", "end its name in .j2", "1 warning"]);
}

#[test]
fn another_programs_template_draws_none() {
    let text = "{{ .Name }} {{ $labels.ip }} {{ range .Items }} {{ ip_address }} ${name} %{http_code} {{\"name\": 1}}";
    let fleet = of_one_file("a.bu", &format!("{}# {{{{ name }}}}\n", butane("/etc/out", text)));
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
}

#[test]
fn a_loop_at_the_level_of_yaml_is_named_with_its_cure() {
    for (opening, closing, what, cure) in [
        ("{% for disk in disks %}", "{% endfor %}", "a Jinja loop", "`$for: "),
        ("    {%- if gpu %}", "    {%- endif %}", "a Jinja condition", "`$if: "),
        ("%{ for disk in disks ~}", "%{ endfor ~}", "a Terraform loop", "`$for: "),
        ("    %{~ for disk in disks ~}", "    %{~ endfor ~}", "a Terraform loop", "`$for: "),
    ] {
        for before in ["", "    - path: /etc/a\n"] {
            let text = format!(
                "variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n{before}{opening}\n    - path: /etc/b\n{closing}\n"
            );
            let place = format!("a.tmpl.bu:{}:", 5 + before.lines().count());
            of_one_file("a.tmpl.bu", &text).run("validate", &[]).exits(1, &[&place, what, cure, opening.trim()]);
        }
    }
    let fleet = Fleet::writing("%{ for a in b }x%{ endfor }");
    fleet.run("validate", &[]).exits(0, &["a.tmpl.bu:7:", "Terraform's syntax"]);
}

#[test]
fn an_excerpt_shows_a_templates_tags_and_nothing_that_could_be_a_secret() {
    let fleet = Fleet::writing("");
    for value in ["inline: {{ name }} hunter2", "source: \"hunter2 {{ name }}{{ '' and 'hunter2' }}\""] {
        fleet.0.write("a.tmpl.bu", butane("/etc/out", "").replace("inline: \"\"", value));
        let said = fleet.run("validate", &[]).exits(1, &["{{ name }}"]);
        assert!(said.lines().any(|line| line.contains("7 |") && line.contains("{{ name }}")), "{said}");
        assert!(!said.contains("hunter2"));
    }
}
