//! Units, the programs that they run, quadlets, and the accounts that a config names.

use serde_json::{Value, json};

use super::{assert_says, said_of, text_file};

fn service(text: &str) -> Value {
    json!({"name": "job.service", "contents": text})
}

#[track_caller]
fn check(files: &[Value], units: &[Value], expected: &str) {
    let sections = json!({"storage": {"files": files}, "systemd": {"units": units}});
    assert_says(&said_of("fcos", sections.clone()), expected, sections);
}

#[test]
fn a_slip_from_a_real_name_is_named() {
    let own = json!({"name": "fetch-keys1.service", "contents": "[Service]\nExecStart=/bin/true"});
    for (text, expected) in [
        ("[Unit]\nAfter=network-online.target fetch-keys1.service fetch-keys2.service sssd.service a@%i.service", ""),
        ("[Service]\nExecStartPre=/bin/true\nRestartSteps=3\n[X-Mine]\nAfter=lunch", ""),
        ("[Install]\nWantedBy=multi_user.target", "unit-typo: `multi-user.target`"),
        ("[Install]\nWantedBy=multi-user", "unit-typo: `multi-user.target`"),
        ("[Unit]\nWants=a.service \\\n  network-online.service", "unit-typo: `network-online.target`"),
        ("[Unit]\nRequires=dokcer.service", "unit-typo: `docker.service`"),
        ("[Unit]\nAfter=fetch-key1.service", "unit-typo: `fetch-keys1.service`"),
        ("[Service]\nExecStrat=/bin/true", "unit-typo: `ExecStart`"),
        ("[Service]\nAfter=network.target", "unit-typo: belongs in `[Unit]`"),
        ("[install]\nWantedBy=multi-user.target", "unit-typo: `[Install]`"),
    ] {
        check(&[], &[service(text), own.clone()], expected);
    }
    check(&[], &[json!({"name": "zincatti.service", "mask": true})], "unit-typo: `zincati.service`");
    let as_file = text_file("/etc/systemd/system/a.timer", 0o644, "[Install]\nWantedBy=timer.target");
    check(&[as_file], &[], "unit-typo: `timers.target`");
}

#[test]
fn a_program_of_the_config_must_be_one_that_can_run() {
    const SCRIPT: &str = "#!/bin/sh\ntrue\n";
    for (mode, script, settings, expected) in [
        (0o755, SCRIPT, "ExecStart=/usr/local/bin/job now", ""),
        (0o644, SCRIPT, "ExecStart=/bin/sh /usr/local/bin/job", ""),
        (0o644, SCRIPT, "ExecStartPre=/bin/chmod +x /usr/local/bin/job\nExecStart=/usr/local/bin/job", ""),
        (0o700, SCRIPT, "User=core\nExecStart=+/usr/local/bin/job", ""),
        (0o700, SCRIPT, "User=core\nExecStart=/usr/local/bin/job", "not-executable: only root"),
        (0o644, SCRIPT, "ExecStartPost=-/var/usrlocal/bin/job", "not-executable: mode 0644"),
        (0o644, SCRIPT, "ExecStart=job", "not-executable: mode 0644"),
        (0o755, "\n#!/bin/sh\n", "ExecStart=/usr/local/bin/job", "not-executable: does not start with"),
        (0o755, "#!/bin/sh\r\n", "ExecStart=/usr/local/bin/job", "not-executable: carriage return"),
    ] {
        check(
            &[text_file("/usr/local/bin/job", mode, script)],
            &[service(&format!("[Service]\n{settings}"))],
            expected,
        );
    }
}

#[test]
fn a_quadlet_must_be_found_and_started() {
    const PATH: &str = "/etc/containers/systemd/db.container";
    const BARE: &str = "[Container]\nImage=example.com/db\n";
    let wanted = format!("{BARE}[Install]\nWantedBy=multi-user.target\n");
    let unit = |name: &str, text: &str| vec![json!({"name": name, "contents": text})];
    for (path, text, units, expected) in [
        (PATH, &*wanted, vec![], ""),
        (PATH, BARE, unit("app.service", "[Unit]\nRequires=db.service"), ""),
        (PATH, BARE, unit("db.timer", "[Timer]\nOnCalendar=daily"), ""),
        ("/etc/containers/systemd/db.volume", "[Volume]\n", vec![], ""),
        (PATH, BARE, vec![], "quadlet: nothing starts"),
        (PATH, BARE, vec![json!({"name": "db.service", "enabled": true})], "quadlet: cannot be enabled"),
        (PATH, &wanted, unit("db.service", "[Service]\nRestart=always"), "quadlet: hides"),
        (PATH, &wanted.replace("Image", "Name"), vec![], "quadlet: no `Image`"),
        ("/etc/systemd/system/db.container", &wanted, vec![], "quadlet: make it /etc/containers/systemd/db.container"),
        ("/etc/containers/systemd/db.service", &wanted, vec![], "quadlet: finds no quadlet"),
        ("/etc/containers/systemd/users/1000/db.container", &wanted, vec![], "quadlet: default.target"),
    ] {
        check(&[text_file(path, 0o644, text)], &units, expected);
    }
    check(&[], &unit("db.service", &wanted), "quadlet: /etc/containers/systemd/db.container");
    check(&[], &unit("db.pod", "[Pod]\n"), "unit-name: /etc/containers/systemd");
}

#[test]
fn an_account_must_be_one_that_ignition_can_see() {
    let member = |group: &str, groups: Value| json!({"passwd": {"users": [{"name": "ada", "groups": [group]}], "groups": groups}});
    let owned = |key: &str, name: &str| json!({"passwd": {"users": [{"name": "deploy"}]}, "storage": {"files": [{"path": "/etc/a", key: {"name": name}}]}});
    let mut merging = owned("user", "app");
    merging["ignition"] = json!({"config": {"merge": [{"source": "https://example.com/users.ign"}]}});
    for (variant, sections, expected) in [
        ("fcos", member("adm", json!([])), ""),
        ("fcos", member("ops", json!([{"name": "ops"}])), ""),
        ("fcos", owned("group", "deploy"), ""),
        ("fcos", owned("user", "chrony"), ""),
        ("fcos", merging, ""),
        ("fcos", member("weel", json!([])), "unknown-account: did you mean `wheel`"),
        ("fcos", member("dialout", json!([{"name": "dialout"}])), "unknown-account: in /usr"),
        ("flatcar", member("kvm", json!([])), "unknown-account: in /usr"),
        ("fcos", owned("user", "deplyo"), "unknown-account: did you mean `deploy`"),
        ("flatcar", owned("group", "postgres"), "unknown-account: passwd.groups"),
    ] {
        assert_says(&said_of(variant, sections.clone()), expected, sections);
    }
}
