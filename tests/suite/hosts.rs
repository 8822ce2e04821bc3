//! HostConfigs.

use machine_config_server::{Config, Spec};
use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::mcs;
use crate::support::server::Server;
use crate::support::workload::stock_config;
use crate::support::{Folder, assert_has};
use crate::tokens::{KeyFile, with_token};

fn named(name: &str) -> Value {
    host_config(name, json!({"hostnames": [name]}), with_file("/etc/hostname", name))
}

fn setting(mut host: Value, key: &str, value: Value) -> Value {
    host["spec"][key] = value;
    host
}

#[test]
fn an_overlay_is_served_in_every_spec_and_is_what_a_merge_gives() {
    let mut overlay = with_files(&[file("/etc/hostname", "one"), file("/etc/workload/20.conf", "replaced")]);
    overlay["systemd"] =
        json!({"units": [{"name": "workload-3.service", "dropins": [{"name": "a.conf", "contents": "[Unit]\n"}]}]});
    let host =
        setting(host_config("one", json!({"macs": ["52:54:00:ab:cd:ef"]}), overlay), "allowOverride", json!(true));
    let (server, manifests) = Server::of(&[machine_config("stock", "worker", stock_config(1, 1)), host], &[]);
    for spec in Spec::served() {
        let (own, plain) =
            (server.https.boot("worker?mac=5254.00AB.CDEF", spec.as_str()), server.https.boot("worker", spec.as_str()));
        assert_eq!(Config::parse("served", &own.body).unwrap().spec(), *spec);
        assert!(
            gunzip(&server.https.boot("worker?mac=52-54-00-ab-cd-ef&compress=gzip", spec.as_str()).body) == own.body
        );
        let (own, plain) = (own.json(), plain.json());
        assert_eq!(
            ["/etc/hostname", "/etc/workload/20.conf"].map(|path| contents(&own, path).unwrap()),
            ["one", "replaced"]
        );
        let differing = |list: &str| {
            own.pointer(list)
                .unwrap()
                .as_array()
                .unwrap()
                .iter()
                .filter(|item| !plain.pointer(list).unwrap().as_array().unwrap().contains(item))
                .count()
        };
        assert_eq!((differing("/storage/files"), differing("/systemd/units")), (2, 1));
        assert_eq!(
            own["storage"]["files"].as_array().unwrap().len(),
            plain["storage"]["files"].as_array().unwrap().len() + 1
        );
    }
    let offline = mcs(&["render", manifests.root(), "--pool=worker", "--spec=3.4", "--mac=52:54:00:ab:cd:ef"]).json();
    assert!(offline == server.https.boot("worker?mac=52:54:00:ab:cd:ef", "3.4.0").json());
    server.https.boot("worker?mac=52:54", "3.4.0").refused(400, "MalformedHost");
}

#[test]
fn one_host_never_gets_anothers_overlay() {
    let names: Vec<_> = (0..16).map(|index| format!("node{index}")).collect();
    let objects: Vec<_> = names.iter().map(|name| named(name)).chain([worker("")]).collect();
    let (server, _manifests) = Server::of(&objects, &[]);
    let hostname =
        |query: &str| contents(&server.https.boot(&format!("worker?{query}"), "3.4.0").json(), "/etc/hostname");
    std::thread::scope(|scope| {
        for name in &names {
            scope.spawn(move || {
                (0..10).for_each(|_| assert_eq!(hostname(&format!("hostname={name}")).as_ref(), Some(name)))
            });
        }
    });
    assert_eq!(["", "hostname=node", "serial=node1"].map(hostname), [None, None, None]);
    assert_eq!(server.metric("mcs_unknown_hosts_total"), 2.0);
}

#[test]
fn matches_merge_in_name_order_within_their_pools() {
    let network = host_config(
        "a-network",
        json!({"addresses": ["127.0.0.0/8"]}),
        with_files(&[file("/etc/hostname", "any"), file("/net", "")]),
    );
    let objects = [worker(""), network, named("node"), setting(named("other"), "pools", json!(["master"]))];
    let (server, _manifests) = Server::of(&objects, &["--require-host"]);
    let config = server.https.boot("worker?hostname=NODE", "3.4.0").json();
    assert!(contents(&config, "/etc/hostname").unwrap() == "node" && entry(&config, "/net").is_some());
    server.https.boot("worker?hostname=other", "3.4.0").refused(503, "UnknownHost");
}

#[test]
fn a_bad_host_config_fails_only_its_own_hosts() {
    let arguments = json!({"ignition": {"version": "3.3.0"}, "kernelArguments": {"shouldExist": ["a"]}});
    let objects = [
        worker(""),
        named("fine"),
        setting(named("invalid"), "config", with_file("relative", "")),
        setting(named("greedy"), "config", with_file("/etc/motd", "")),
        setting(named("modern"), "config", arguments),
    ];
    let (server, manifests) = Server::of(&objects, &[]);
    assert_eq!(server.https.boot("worker?hostname=fine", "3.4.0").status, 200);
    assert_has(&server.https.boot("worker?hostname=invalid", "3.4.0").refused(500, "InvalidHostConfig"), &["relative"]);
    assert_has(
        &server.https.boot("worker?hostname=greedy", "3.4.0").refused(500, "InvalidHostConfig"),
        &["allowOverride"],
    );
    server.https.boot("worker?hostname=modern", "3.2.0").refused(501, "SpecTooOld");
    mcs(&["validate", manifests.root()]).exits(1, &["2.json:1:", "3.json:1:", "2 errors"]);
}

#[test]
fn a_hosts_token_is_its_identity_and_opens_no_other() {
    let keys = KeyFile::new();
    let objects = [worker(""), named("open"), setting(named("closed"), "hostTokenOnly", json!(true))];
    let (server, _manifests) = Server::of(&objects, &keys.enforced());
    let (of_pool, of_host) = (keys.token("worker", &[]), keys.token("worker", &["--hostname=closed"]));
    assert_eq!(contents(&with_token(&server, "worker", &of_host).json(), "/etc/hostname").unwrap(), "closed");
    with_token(&server, "worker?hostname=open", &of_host).refused(403, "TokenForOtherHost");
    assert_eq!(
        contents(&with_token(&server, "worker?hostname=open", &of_pool).json(), "/etc/hostname").unwrap(),
        "open"
    );
    with_token(&server, "worker?hostname=open&hostname=closed", &of_pool).refused(403, "HostTokenRequired");
}

#[test]
fn a_slip_in_a_host_config_never_boots_its_host_on_the_wrong_config() {
    let embedded = json!({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": "data:,%7B%7D"}]}}});
    let objects = [
        worker(""),
        host_config("number", json!({"serials": [12345]}), with_files(&[])),
        host_config("singular", json!({"hostname": "one"}), with_files(&[])),
        setting(named("embedding"), "config", embedded),
    ];
    let (server, _manifests) = Server::of(&objects, &[]);
    for query in ["serial=12345", "hostname=one", "hostname=embedding"] {
        server.https.boot(&format!("worker?{query}"), "3.4.0").refused(500, "InvalidHostConfig");
    }
}

#[test]
fn a_host_that_an_unreadable_match_might_mean_is_refused_from_the_start() {
    let by_mac = |name: &str, mac: &str| host_config(name, json!({"macs": [mac]}), with_file("/etc/hostname", name));
    let objects = [
        worker(""),
        setting(by_mac("short", "52:54:00:ab:cd:e"), "hostTokenOnly", json!(true)),
        by_mac("near", "52:54:00:ab:cd:e1"),
        by_mac("far", "52:54:00:00:00:01"),
    ];
    let (server, _manifests) = Server::of(&objects, &[]);
    for mac in ["52:54:00:ab:cd:ef", "52:54:00:ab:cd:e1", "02:00:00:00:00:00"] {
        let detail = server.https.boot(&format!("worker?mac={mac}"), "3.4.0").refused(500, "InvalidHostConfig");
        assert_has(&detail, &["HostConfig short", "might be meant"]);
    }
    for query in ["mac=52:54:00:00:00:01", "hostname=any", ""] {
        assert_eq!(server.https.boot(&format!("worker?{query}"), "3.4.0").status, 200, "{query}");
    }
}

#[test]
fn a_misspelt_key_holds_back_the_hosts_under_it_and_no_others() {
    let misspelt = |name: &str, right: &str, wrong: &str| -> Value {
        serde_json::from_str(&named(name).to_string().replace(&format!("\"{right}\""), &format!("\"{wrong}\"")))
            .unwrap()
    };
    let slips =
        [("a", "match", "mach"), ("b", "match", "selector"), ("c", "hostnames", "hostnmes"), ("d", "spec", "sepc")];
    let objects: Vec<_> = slips.iter().map(|(name, right, wrong)| misspelt(name, right, wrong)).collect();
    let (server, _manifests) = Server::of(&[objects, vec![worker("")]].concat(), &[]);
    for (name, _, _) in slips {
        server.https.boot(&format!("worker?hostname={name}"), "3.4.0").refused(500, "InvalidHostConfig");
    }
    assert_eq!(server.https.boot("worker?hostname=other", "3.4.0").status, 200);
}

#[test]
fn a_match_that_shows_no_host_holds_back_its_pools_only() {
    // An API server prunes a misspelt key, which leaves the first of these.
    for (matching, query) in [(json!({}), "serial=1"), (json!({"addresses": ["127.0.0.256"]}), "")] {
        let broken = setting(host_config("broken", matching, with_files(&[])), "pools", json!(["worker"]));
        let master = machine_config("master", "master", with_files(&[]));
        let (server, _manifests) = Server::of(&[worker(""), master, broken, named("fine")], &[]);
        server.https.boot(&format!("worker?{query}"), "3.4.0").refused(500, "InvalidHostConfig");
        assert_eq!(server.https.boot(&format!("master?{query}"), "3.4.0").status, 200);
        assert_eq!(server.https.boot("worker?hostname=fine", "3.4.0").status, 200);
    }
}

#[test]
fn an_ipv4_mapped_address_matches_its_ipv4_peer() {
    let addresses = ["::ffff:127.0.0.1", "::ffff:127.0.0.1/128", "::ffff:127.0.0.0/104", "::ffff:10.0.0.0/104"];
    let mut objects = vec![worker("")];
    for (number, address) in addresses.iter().enumerate() {
        let name = format!("n{number}");
        objects.push(host_config(&name, json!({"addresses": [address]}), with_file(&format!("/{name}"), "")));
    }
    let (server, _manifests) = Server::of(&objects, &[]);
    let config = server.https.boot("worker", "3.4.0").json();
    assert_eq!(["/n0", "/n1", "/n2", "/n3"].map(|path| entry(&config, path).is_some()), [true, true, true, false]);
}

#[test]
fn a_name_that_yaml_reads_as_a_boolean_is_taken_as_it_is_spelt() {
    let manifests = Folder::new();
    manifests.put("worker.json", &worker(""));
    for name in ["no", "off", "101"] {
        let text = named(name).to_string().replace(&format!(r#"{{"name":"{name}"}}"#), &format!("{{name: {name}}}"));
        manifests.write(&format!("{name}.yaml"), format!("---\n{text}\n"));
    }
    let server = Server::start(&["serve", manifests.root()]);
    let config = server.https.boot("worker?hostname=off", "3.4.0").json();
    assert_eq!(contents(&config, "/etc/hostname").unwrap(), "off");
    mcs(&["validate", manifests.root()]).exits(0, &["no.yaml:2:", "put it in quotes"]);
}

#[test]
fn an_overlay_that_would_fail_the_boot_is_refused() {
    let objects = [
        machine_config("pool", "worker", with_files(&[file("/etc/file", ""), file("/etc/folder/file", "")])),
        setting(named("beneath"), "config", with_file("/etc/file/more", "")),
        setting(named("above"), "config", with_file("/etc/folder", "")),
    ];
    let (server, _manifests) = Server::of(&objects, &[]);
    for host in ["beneath", "above"] {
        let refusal = server.https.boot(&format!("worker?hostname={host}"), "3.4.0").refused(500, "InvalidHostConfig");
        assert_has(&refusal, &["is beneath /etc/f"]);
    }
}
