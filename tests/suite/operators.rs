//! `explain`, `diff`, the admin address and the manual.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::{Ran, mcs};
use crate::support::server::Server;
use crate::support::{Folder, assert_has, in_repository};

#[test]
fn explain_names_each_winner_and_each_blocking_field() {
    let (manifests, files) = (Folder::new(), Folder::new());
    let mut late = machine_config("20-late", "worker", with_file("/etc/motd", "hunter2"));
    late["spec"]["kernelArguments"] = json!(["nosmt"]);
    late["spec"]["config"]["storage"]["luks"] = json!([{"name": "a", "device": "/dev/sdb"}]);
    manifests.put(
        "all.json",
        &json!([worker(""), late, host_config("one", json!({"serials": ["S1"]}), with_file("/own", ""))]),
    );
    let mut pointer = crate::pointer::stub("3.2.0", "https://mcs:22623/config/worker?serial=S1", &[]);
    pointer["storage"] = with_file("/etc/motd", "mine")["storage"].take();
    let arguments = ["explain", manifests.root(), "--pointer", &files.put("p.ign", &pointer)];
    let report = mcs(&[&arguments[..], &["--output=json"]].concat()).json();
    let winner = |name: &str| report["entries"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap();
    assert_eq!(winner("/etc/motd")["overrides"], json!(["the pointer", "10-motd"]));
    assert_eq!(
        ["/etc/motd", "nosmt", "/own"].map(|name| &winner(name)["source"]),
        ["20-late", "20-late", "HostConfig one"]
    );
    assert_has(report["specs"][4]["blockedBy"].as_str().unwrap(), &["storage.luks"]);
    assert_eq!(report["specs"][5], json!({"spec": "3.2.0", "servable": true, "blockedBy": null}));
    assert!(!mcs(&arguments).exits(0, &["OVERRIDDEN", "rendered-worker-"]).contains("hunter2"));

    manifests.put("bad.json", &machine_config("bad", "worker", with_file("relative", "")));
    mcs(&arguments).exits(1, &["500 InvalidConfig", "bad.json:1:"]);
}

fn diff(change: Value, flags: &[&str]) -> Ran {
    let (files, old) = (Folder::new(), worker("hunter1"));
    let mut new = old.clone();
    lay_over(&mut new["spec"], change);
    mcs(&[&["diff", &files.put("old", &old), &files.put("new", &new)], flags].concat())
}

fn lay_over(base: &mut Value, change: Value) {
    match change {
        Value::Object(fields) => fields.into_iter().for_each(|(key, value)| lay_over(&mut base[key], value)),
        other => *base = other,
    }
}

#[test]
fn diff_puts_each_change_in_its_class() {
    let files = Folder::new();
    let overrides = json!({"irreconcilableValidationOverrides": {"storage": ["Disks"]}});
    let policy = files.put("policy", &json!({"kind": "MachineConfiguration", "spec": overrides}));
    let storage = |section: &str, entry: Value| json!({"config": {"storage": {section: [entry]}}});
    let user = |entry: Value| json!({"config": {"passwd": {"users": [entry]}}});
    for (change, class) in [
        (storage("files", file("/etc/motd", "new")), "reaches-running-nodes"),
        (user(json!({"name": "core", "sshAuthorizedKeys": ["k"]})), "reaches-running-nodes"),
        (json!({"kernelType": "realtime"}), "reaches-running-nodes"),
        (storage("disks", json!({"device": "/dev/sdb"})), "new-nodes-only"),
        (storage("luks", json!({"name": "a", "device": "/dev/sdb"})), "new-nodes-only"),
        (storage("filesystems", json!({"device": "/dev/sdb", "format": "xfs"})), "blocked"),
        (storage("directories", json!({"path": "/d"})), "blocked"),
        (user(json!({"name": "other"})), "blocked"),
        (json!({"fips": true}), "blocked"),
    ] {
        let ran = diff(change.clone(), &["--policy", &policy, "--output=json"]);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(
            (&report["changes"][0]["class"], ran.code),
            (&json!(class), Some((class == "blocked").into())),
            "{change}"
        );
    }
    diff(storage("disks", json!({"device": "/dev/sdb"})), &[]).exits(1, &["Blocked", "storage.disks[/dev/sdb]"]);
}

#[test]
fn diff_compares_meaning_and_shows_contents_only_on_request() {
    let motd = |source: &str| json!({"config": {"storage": {"files": [{"path": "/etc/motd", "mode": 420, "contents": {"source": source}}]}}});
    diff(motd("data:,hunter1"), &[]).exits(0, &["No changes"]);
    for form in ["--output=text", "--output=json"] {
        assert!(!diff(motd("data:,hunter2"), &[form]).exits(0, &["/etc/motd"]).contains("hunter"));
    }
    diff(motd("data:,hunter2"), &["--show-contents"]).exits(0, &["-hunter1", "+hunter2"]);
    let (changed, example) = (Folder::new(), in_repository("deploy/example"));
    changed.put("a.json", &worker(""));
    mcs(&["diff", &example, changed.root()]).exits(0, &["worker: storage.files[/etc/motd]", "master: pool"]);
}

#[test]
fn the_admin_address_shows_no_secret_and_a_bounded_list_of_boots() {
    let mut config = with_files(&[json!({"path": "/a", "contents": {"source": "data:,hunter2"}})]);
    config["passwd"] =
        json!({"users": [{"name": "core", "passwordHash": "hunter2", "sshAuthorizedKeys": ["hunter2"]}]});
    config["systemd"] = json!({"units": [{"name": "a.service", "contents": "# hunter2"}]});
    let (server, _manifests) = Server::of(&[machine_config("a", "worker", config)], &[]);
    (0..210).for_each(|_| _ = server.http.get("/config/worker?hostname=%3Cb%3E", &["User-Agent: Ignition/2.14.0"]));
    let status = server.admin.get("/status", &[]).json();
    assert_eq!(status["recentBoots"].as_array().unwrap().len(), 200);
    assert_eq!(status["certificate"]["names"], json!(["127.0.0.1"]));
    let [page, debug] = ["/", "/debug/config/worker"].map(|path| server.admin.get(path, &[]).text());
    assert_has(&page, &["&lt;b&gt;", "2.14.0"]);
    assert_has(&debug, &["a.service", "<7 bytes, sha256:"]);
    assert!(!format!("{page}{debug}{status}").contains("hunter2"));
}

#[test]
fn no_guess_can_be_confirmed_from_the_digests_of_the_admin_address() {
    let mut config = with_files(&[file("/a", "hunter2"), file("/b", "hunter2"), file("/c", "hunter3")]);
    config["passwd"] = json!({"users": [{"name": "core", "passwordHash": "hunter4"}]});
    config["ignition"]["proxy"] = json!({"httpsProxy": "https://me:hunter5@proxy.example.com"});
    config["storage"]["filesystems"] = json!([{"device": "/dev/vdb", "format": "xfs", "options": ["key=hunter6"]}]);
    let objects = [machine_config("a", "worker", config)];
    let [(first, _files), (second, _other_files)] = [(); 2].map(|()| Server::of(&objects, &[]));
    let shown = |server: &Server| server.admin.get("/debug/config/worker", &[]);
    assert_eq!(shown(&first).text(), shown(&first).text());
    let config = shown(&first).json();
    let [a, b, c] = ["/a", "/b", "/c"].map(|path| &entry(&config, path).unwrap()["contents"]["source"]);
    assert!(a == b && a != c, "{config}");

    // A guess is confirmed by making the same digest elsewhere.
    let [here, elsewhere] = [&first, &second].map(|server| shown(server).text());
    let digests: Vec<_> = here.split("sha256:").skip(1).map(|rest| &rest[..16]).collect();
    assert!(digests.len() >= 6, "{here}");
    assert!(digests.iter().all(|digest| !elsewhere.contains(digest)), "{here}{elsewhere}");
}

#[test]
fn the_manual_and_the_version_are_there() {
    mcs(&["version"]).exits(0, &[concat!("MachineConfigServer ", env!("CARGO_PKG_VERSION"))]);
    mcs(&["--version"]).exits(0, &[env!("CARGO_PKG_VERSION")]);
    mcs(&["completions", "bash"]).exits(0, &["--retire-ca"]);
    mcs(&["man"]).exits(0, &[".TH machine-config-server 1"]);
    let pages = Folder::new();
    mcs(&["man", "--dest-dir", pages.root()]).ok();
    assert_has(&pages.read("machine-config-server-pointer-update.1"), &["retire"]);
}

#[test]
fn diff_misses_no_change_of_meaning() {
    let files = Folder::new();
    let config = |spec: &str, mut rest: Value| {
        rest["ignition"]["version"] = json!(spec);
        rest
    };
    let sticky = json!({"storage": {"directories": [{"path": "/d", "mode": 0o1777}]}});
    let order = |hosts: [&str; 2]| json!({"ignition": {"config": {"merge": hosts.map(|host| json!({"source": format!("https://{host}/")}))}}});
    let label = |size: u32| json!({"storage": {"disks": [{"device": "/dev/a", "partitions": [{"label": "1", "sizeMiB": size}, {"number": 1}]}]}});
    for (old, new, code, saying) in [
        (config("3.5.0", sticky.clone()), config("3.6.0", sticky), 1, "0777 -> 1777"),
        (config("3.5.0", order(["a", "b"])), config("3.5.0", order(["b", "a"])), 0, "ignition.config.merge"),
        (config("3.5.0", label(1)), config("3.5.0", label(5)), 1, "1 -> 5"),
        (config("3.2.0", json!({})), config("3.2.0", json!({"storge": {}})), 0, "did you mean `storage`"),
    ] {
        mcs(&["diff", &files.put("old", &old), &files.put("new", &new)]).exits(code, &[saying]);
    }
    let folders = ["one", "two"].map(|name| {
        let folder = Folder::new();
        folder.put(
            "all.json",
            &json!([worker(""), host_config("a", json!({"serials": ["1"]}), with_file("/etc/hostname", name))]),
        );
        folder
    });
    mcs(&["diff", folders[0].root(), folders[1].root()])
        .exits(0, &["New nodes only", "hostConfigs[a].config.storage.files[/etc/hostname]"]);
}
