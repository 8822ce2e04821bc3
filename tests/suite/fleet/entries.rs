//! `$for`, `$if`, and lists that a variable fills.

use serde_json::{Value, json};

use super::Fleet;
use crate::support::Folder;
use crate::support::objects::contents;

const HOSTS: &str = "name,serial,pool,disks,gpu\none,s1,worker,vda vdb vdc,yes\ntwo,s2,worker,,no\n";

/// The first line of `body` is line 3.
fn fleet(body: &str) -> Fleet {
    let vlans = json!({"mgmt": {"id": 10, "ports": ["a", "b"]}, "store": {"id": 20, "ports": ["c"]}});
    let vars = json!({"vlans": vlans, "teams": ["wheel", "adm"], "nobody": []});
    let fleet = Fleet::new(json!({"vars": vars, "pools": {"worker": {"configs": ["a.tmpl.bu"]}}}));
    fleet.0.write("hosts.csv", HOSTS);
    fleet.0.write("a.tmpl.bu", format!("variant: fcos\nversion: 1.5.0\n{body}"));
    fleet
}

fn rendered(fleet: &Fleet, host: &str) -> Value {
    fleet.run("render", &["--host", host]).json()
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().into_iter().flatten().map(|entry| entry[key].clone()).collect()
}

#[test]
fn a_for_makes_an_entry_for_each_item_and_an_if_drops_some() {
    let fleet = fleet(
        "storage:
  filesystems:
    - {device: /dev/first, format: xfs}
    - $for: disk in disks | default('') | split
      $if: disk != 'vdb'
      device: /dev/{{ disk }}
      format: xfs
      label: d{{ loop.index }}of{{ loop.length }}
    - $if: gpu == 'yes'
      device: /dev/last
      format: xfs
",
    );
    let filesystems = &rendered(&fleet, "one")["storage"]["filesystems"];
    assert_eq!(column(filesystems, "device"), json!(["/dev/first", "/dev/vda", "/dev/vdc", "/dev/last"]));
    assert_eq!(column(filesystems, "label"), json!([null, "d1of3", "d3of3", null]));
    assert_eq!(column(&rendered(&fleet, "two")["storage"]["filesystems"], "device"), json!(["/dev/first"]));
}

#[test]
fn loops_nest_and_unpack_and_their_variables_reach_local_files() {
    let fleet = fleet(
        "storage:
  files:
    - $for: name, vlan in vlans | items if vlan.id > 5
      path: /etc/{{ name }}
      contents: {local: vlan.j2}
      append:
        - $for: port in vlan.ports
          local: vlan.j2
    - $for: vlan in vlans
      $value:
        $for: port in vlans[vlan].ports
        path: /etc/{{ vlan }}-{{ port }}
    - {path: /etc/after, contents: {inline: '{{ name }}'}}
  trees:
    - {$for: team in teams, local: tree, path: '/opt/{{ team }}'}
",
    );
    fleet.0.write("vlan.j2", "{{ name }}.{{ vlan.id }}.{{ port | default('all') }}.{{ loop.index }}");
    fleet.0.write("tree/a.j2", "{{ team }}");
    let config = rendered(&fleet, "one");
    let files = &config["storage"]["files"];
    assert_eq!(contents(&config, "/etc/store").unwrap(), "store.20.all.2");
    assert_eq!(column(&files[0]["append"], "source"), json!(["data:,mgmt.10.a.1", "data:,mgmt.10.b.2"]));
    assert_eq!(column(files, "path").as_array().unwrap()[2..5], ["/etc/mgmt-a", "/etc/mgmt-b", "/etc/store-c"]);
    assert_eq!(contents(&config, "/etc/after").unwrap(), "one");
    assert_eq!(contents(&config, "/opt/adm/a.j2").unwrap(), "adm");
    fleet.run("validate", &[]).exits(0, &["a.tmpl.bu:17:", "`a.j2` in this tree keeps its `.j2`"]);
}

#[test]
fn a_list_of_texts_fills_a_list_and_is_printed_anywhere_else() {
    let fleet = fleet(
        "kernel_arguments:
  should_exist:
    - quiet
    - {$for: team in teams, $value: 'team={{ team }}'}
    - {$if: gpu == 'no', $value: nomodeset}
passwd:
  users:
    - {name: a, groups: '{{ teams + [name] }}', gecos: '{{ teams | length }}'}
    - {name: b, groups: '{{ nobody }}'}
storage:
  files: [{path: /etc/out, contents: {inline: '{{ [1, 2] }}'}}]
",
    );
    let config = rendered(&fleet, "one");
    assert_eq!(config["kernelArguments"]["shouldExist"], json!(["quiet", "team=wheel", "team=adm"]));
    assert_eq!(column(&config["passwd"]["users"], "groups"), json!([["wheel", "adm", "one"], null]));
    assert_eq!(contents(&config, "/etc/out").unwrap(), "[1, 2]");
}

#[test]
fn each_mistake_is_named_at_the_templates_line() {
    let file = |keys: &str| format!("storage:\n  files:\n    - path: /etc/a{{{{ x | default('') }}}}\n      {keys}\n");
    let groups = |value: &str| format!("passwd:\n  users:\n    - name: a\n      groups: {value}\n");
    for (body, saying) in [
        (file("$for: x in disks | split"), "for host two: `disks` is undefined"),
        (file("$for: x in name"), "use `| split`"),
        (file("$for: teams"), "as in `$for: disk in"),
        (file("$for:"), "needs an expression"),
        (file("$for: x, y in [[1, 2, 3]]"), "wrong length"),
        (file("$if: '{{ gpu }}'"), "without `{{ }}`"),
        (file("$if: not gpu"), "the text `no` would count as true"),
        (file("$value: b"), "no key beside it"),
        (file("contents: {$if: true, inline: a}"), "only on an entry of a list"),
        (file("$for: x in range(100000)"), "past the limit of 2000000 steps"),
        (file(&format!("$for: x in range(9000)\n      contents: {{inline: {}}}", "a".repeat(9000))), "8 MiB"),
        (groups("['{{ teams }}']"), "`$value"),
        (groups("'{{ [teams] }}'"), "only a list of texts"),
        (groups("'{{ [name, typo] }}'"), "is undefined"),
        (groups("'{{ name }}'"), "expected a list"),
    ] {
        fleet(&body).run("validate", &[]).exits(1, &["a.tmpl.bu:6:", saying, "1 error"]);
    }
}

#[test]
fn a_finding_about_an_entry_stands_at_the_entry_that_made_it() {
    let fleet = fleet(
        "storage:
  files:
    - {$if: false, path: /etc/dropped}
    - $for: team in teams
      path: /etc/{{ team }}
      mode: \"{{ '0644' if loop.first else 'rw' }}\"
    - {path: /etc/last, mode: 0644}
",
    );
    fleet.run("validate", &[]).exits(1, &["a.tmpl.bu:8:", "expected an integer", "/etc/adm", "1 error"]);
}

#[test]
fn a_config_that_is_no_template_cannot_have_them() {
    let fleet = fleet("storage:\n  disks:\n    - {$if: false, device: /dev/vdb, wipe_table: true}\n");
    std::fs::rename(fleet.0.path("a.tmpl.bu"), fleet.0.path("a.bu")).unwrap();
    fleet.define(json!({"inventory": "hosts.csv", "pools": {"worker": {"configs": ["a.bu"]}}}));
    fleet.run("validate", &[]).exits(1, &["a.bu:5:", "`$if` works only in a template"]);
}

#[test]
fn a_loop_over_a_secret_needs_the_secret_and_shows_none() {
    let fleet = fleet(
        "passwd:
  users:
    - $for: user, hash in secret('site/users') | lines | map('split', ':')
      name: '{{ user }}'
      password_hash: '{{ hash }}'
",
    );
    assert_eq!(fleet.run("validate", &["--strict"]).ok(), "ok\n");
    fleet.run("render", &["--host=one"]).exits(1, &["the secret `site/users`"]);
    let secrets = Folder::new();
    secrets.write("site/users", "ann:*\nbob:!\n");
    let config = fleet.run("render", &["--host=one", "--secrets-dir", secrets.root()]).json();
    assert_eq!(column(&config["passwd"]["users"], "name"), json!(["ann", "bob"]));
}
