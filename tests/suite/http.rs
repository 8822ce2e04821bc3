//! Routes, negotiation and status codes, and the Go server's faults.

use serde_json::{Value, json};

use crate::support::client::accept;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::workload::stock_config;
use crate::support::{Folder, assert_has};

const CONTENT: &str = "/etc/mcs-machine-config-content.json";
const ENCAPSULATED: &str = "/etc/ignition-machine-config-encapsulated.json";

/// The rendered config is served as it is, with no merge before it.
fn master_of(config: Value) -> (Server, Folder) {
    let tree = Folder::new();
    let arguments = write_tree(&tree, config);
    (Server::start(&arguments.each_ref().map(String::as_str)), tree)
}

#[test]
fn every_spec_is_served_as_asked() {
    let (server, _manifests) = Server::of(&[worker("hello")], &[]);
    let exact = ["2.2.0", "2.3.0", "2.4.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0", "3.6.0"];
    for (asked, served) in exact.map(|spec| (spec, spec)).into_iter().chain([("2.9.0", "2.4.0"), ("3.11.0", "3.6.0")]) {
        for client in [&server.https, &server.http] {
            let config = client.boot("worker", asked).json();
            assert_eq!(config["ignition"]["version"], served);
            assert_eq!(contents(&config, "/etc/motd").unwrap(), "hello");
        }
    }
    for asked in ["2.1.0", "1.0.0", "4.0.0"] {
        server.https.boot("worker", asked).refused(400, "UnsupportedSpec");
    }
    assert_eq!(server.https.get("/config/worker/?x=1", &[]).json()["ignition"]["version"], "2.2.0");
    assert_eq!(server.https.boot("worker?version=3.1", "3.4.0").json()["ignition"]["version"], "3.1.0");
}

#[test]
fn a_config_has_its_headers_and_the_same_bytes_on_every_replica() {
    let objects = [machine_config("stock", "worker", stock_config(1, 1))];
    let (one, other) = (Server::of(&objects, &[]), Server::of(&objects, &[]));
    let (first, second) = (one.0.https.boot("worker", "3.4.0"), other.0.http.boot("worker", "3.4.0"));
    assert!(first.body == second.body && first.header("etag").unwrap() == second.header("etag").unwrap());
    assert_has(&first.head, &["content-type: application/json", "cache-control: no-store", "vary: Accept"]);
    assert_ne!(first.header("etag"), one.0.https.boot("worker", "3.5.0").header("etag"));

    let head = one.0.https.send("HEAD /config/worker HTTP/1.1", &[&accept("3.4.0")], "").unwrap();
    assert!(head.body.is_empty() && head.header("content-length") == first.header("content-length"));
    let in_transit = one.0.https.get("/config/worker", &[&accept("3.4.0"), "Accept-Encoding: gzip"]);
    let as_file = one.0.https.boot("worker?compress=gzip", "3.4.0");
    assert_eq!((in_transit.header("content-encoding"), as_file.header("content-encoding")), (Some("gzip"), None));
    assert!(gunzip(&in_transit.body) == first.body && gunzip(&as_file.body) == first.body);
    assert!(as_file.body.len() * 4 < first.body.len());
}

#[test]
fn every_failure_says_why() {
    let (server, _manifests) = Server::of(&[worker("hello")], &[]);
    server.https.get("/config/absent", &[]).refused(404, "UnknownPool");
    server.https.boot("absent", "3.4.0").refused(503, "PoolNotYetKnown");
    for path in ["/", "/config", "/config/", "/config/worker/x", "/metrics", "/x/config/worker"] {
        server.https.get(path, &[]).refused(404, "NotFound");
    }
    for line in ["POST /config/worker HTTP/1.1", "DELETE /healthz HTTP/1.1"] {
        server.https.send(line, &[], "").unwrap().refused(405, "MethodNotAllowed");
    }
    let health = server.https.get("/healthz", &[]);
    assert_eq!((health.status, health.body.len()), (200, 0));
    assert_eq!(server.metric(r#"mcs_requests_total{code="404",pool="_other",spec="none"}"#), 1.0);
    assert_eq!(server.metric(r#"mcs_refusals_total{reason="PoolNotYetKnown"}"#), 1.0);
}

#[test]
fn kernel_arguments_move_once_however_often_they_are_asked_for() {
    let (server, _tree) =
        master_of(json!({"ignition": {"version": "3.4.0"}, "kernelArguments": {"shouldExist": ["nosmt"]}}));
    for _ in 0..3 {
        let old = server.https.boot("master", "3.2.0").json();
        assert!(old.get("kernelArguments").is_none());
        for path in [CONTENT, ENCAPSULATED] {
            assert_eq!(json_file(&old, path)["spec"]["kernelArguments"], json!(["nosmt"]));
        }
    }
    let new = server.https.boot("master", "3.3.0").json();
    assert_eq!(new["kernelArguments"]["shouldExist"], json!(["nosmt"]));
    assert!(json_file(&new, ENCAPSULATED)["spec"].get("kernelArguments").is_none());
}

#[test]
fn an_argument_to_remove_has_no_place_in_an_old_spec() {
    let (server, _tree) =
        master_of(json!({"ignition": {"version": "3.4.0"}, "kernelArguments": {"shouldNotExist": ["quiet"]}}));
    assert_has(&server.https.boot("master", "3.2.0").refused(501, "SpecTooOld"), &["kernelArguments", "3.3"]);
}

#[test]
fn spec_2_keeps_a_file_with_no_source_and_gives_a_file_its_default_mode() {
    let (server, _tree) =
        master_of(with_files(&[json!({"path": "/empty"}), json!({"path": "/a", "contents": {"source": "data:,a"}})]));
    let config = server.https.boot("master", "2.2.0").json();
    assert!(entry(&config, "/empty").is_some());
    assert_eq!(entry(&config, "/a").unwrap()["mode"], 0o644);
}

#[test]
fn a_replaced_ca_keeps_its_mode_and_owner_but_not_its_compression() {
    const PATH: &str = "/etc/kubernetes/kubelet-ca.crt";
    let source = format!("data:;base64,{}", crate::support::base64(gzip(b"old")));
    let old =
        json!({"path": PATH, "mode": 0o600, "user": {"id": 7}, "contents": {"source": source, "compression": "gzip"}});
    let (server, _tree) = master_of(with_files(&[old]));
    let config = server.https.boot("master", "3.4.0").json();
    assert_eq!(contents(&config, PATH).unwrap(), "kubelet CA");
    let served = entry(&config, PATH).unwrap();
    assert_eq!((&served["mode"], &served["user"]["id"]), (&json!(0o600), &json!(7)));
}

#[test]
fn curl_gets_the_oldest_spec_that_holds_the_config() {
    let sized = json!({"disks": [{"device": "/dev/sdb", "partitions": [{"number": 1, "sizeMiB": 100}]}]});
    let encrypted = json!({"luks": [{"name": "data", "device": "/dev/sdb"}]});
    for (storage, field, oldest) in [(sized, "sizeMiB", "2.3.0"), (encrypted, "luks", "3.2.0")] {
        let (server, _tree) = master_of(json!({"ignition": {"version": "3.2.0"}, "storage": storage}));
        assert_eq!(server.https.get("/config/master", &[]).json()["ignition"]["version"], oldest);
        assert_has(&server.https.boot("master", "2.2.0").refused(501, "SpecTooOld"), &[field, oldest]);
        assert_eq!(server.metric(r#"mcs_pool_servable{pool="master",spec="2.2.0"}"#), 0.0);
    }
}

#[test]
fn an_invalid_config_and_a_clash_name_the_place_and_no_contents() {
    for (path, reason) in [("relative", "InvalidConfig"), ("/etc/kubernetes/kubeconfig", "PathClash")] {
        let (server, _tree) = master_of(with_files(&[json!({"path": path, "contents": {"source": "data:,hunter2"}})]));
        let detail = server.https.boot("master", "3.4.0").refused(500, reason);
        assert!(detail.contains(path) && !(detail + &server.daemon.log()).contains("hunter2"));
    }
}

#[test]
fn each_request_is_one_log_line_that_a_client_cannot_forge() {
    let (mut server, _manifests) = Server::of(&[worker("hello")], &[]);
    server.https.get("/config/a%0Ab", &["User-Agent: Ignition/2.14.0"]);
    let line = server.daemon.logged("config refused");
    assert_eq!((&line["pool"], &line["code"], &line["reason"]), (&json!("a\\nb"), &json!(404), &json!("UnknownPool")));
    server.https.boot("worker", "3.4.0");
    let line = server.daemon.logged("config served");
    assert_eq!((&line["peer"], &line["spec"]), (&json!("127.0.0.1"), &json!("3.4.0")));
}

#[test]
fn a_client_that_has_the_config_is_told_so() {
    let (server, _manifests) = Server::of(&[worker("hello")], &[]);
    let etag = server.https.boot("worker", "3.4.0").header("etag").unwrap().to_owned();
    let ask =
        |spec, tags: &str| server.https.get("/config/worker", &[&accept(spec), &format!("If-None-Match: {tags}")]);
    for tags in [etag.clone(), format!("\"other\", W/{etag}"), "*".into()] {
        let answer = ask("3.4.0", &tags);
        assert_eq!((answer.status, answer.header("etag"), answer.body.len()), (304, Some(&*etag), 0));
    }
    assert_eq!((ask("3.4.0", "\"other\"").status, ask("3.3.0", &etag).status), (200, 200));
    assert_eq!(server.metric(r#"mcs_requests_total{code="304",pool="worker",spec="3.4.0"}"#), 3.0);
}

#[test]
fn a_server_with_no_servable_pool_is_not_ready() {
    let selector = json!({"machineConfigSelector": {"matchLabels": {"nobody": "has-this"}}});
    let (server, manifests) = Server::of(&[object("MachineConfigPool", "empty", selector)], &[]);
    let readiness = server.admin.get("/readyz", &[]);
    assert_eq!((readiness.status, server.metric("mcs_ready")), (503, 0.0));
    assert_has(&readiness.text(), &["no pool can be served", "pool empty is not served"]);
    manifests.put("worker.json", &worker("hello"));
    server.ready();
}

#[test]
fn verbosity_4_adds_debug_lines_in_spans() {
    let (mut server, _manifests) = Server::of(&[worker("hunter2")], &["--v=4"]);
    server.https.boot("worker", "3.4.0").json();
    assert_eq!(server.daemon.logged("built the pool")["span"]["pool"], "worker");
    assert_eq!(server.daemon.logged("the TLS handshake is done")["span"]["name"], "connection");
    assert_eq!(server.daemon.logged("the whole body is written")["level"], "DEBUG");
    let log = server.daemon.log();
    assert!(!log.contains("hunter2") && !log.contains(&crate::support::base64("hunter2")));
    assert_eq!(server.metric(r#"mcs_task_restarts_total{task="source"}"#), 0.0);
}

#[test]
fn require_host_says_whom_it_serves_and_tells_a_host_its_pool() {
    let mut host = host_config("one", json!({"macs": ["52:54:00:00:00:01"]}), with_files(&[]));
    host["spec"]["pools"] = json!(["master"]);
    let objects = [worker(""), machine_config("m", "master", with_files(&[])), host];
    let (mut server, _manifests) = Server::of(&objects, &["--require-host"]);
    let refusal = server.https.boot("worker?mac=52:54:00:00:00:01", "3.4.0").refused(503, "UnknownHost");
    assert_has(&refusal, &["is for pool master"]);
    assert_eq!(server.https.boot("worker", "3.4.0").status, 200);
    server.daemon.logged("config served to a request that names no host, which --require-host does not refuse");
    assert_has(&server.daemon.log(), &["one that names no host is served"]);
}

#[test]
fn contents_that_old_specs_cannot_expand_are_known_before_anyone_asks() {
    let packed = |bytes: &[u8]| {
        let source = format!("data:;base64,{}", crate::support::base64(bytes));
        with_files(&[json!({"path": "/packed", "contents": {"source": source, "compression": "gzip"}})])
    };
    let (server, _tree) = master_of(packed(b"not gzip"));
    for (spec, servable) in [("2.2.0", 0.0), ("3.0.0", 0.0), ("3.1.0", 1.0)] {
        assert_eq!(server.metric(&format!(r#"mcs_pool_servable{{pool="master",spec="{spec}"}}"#)), servable);
    }
    assert_has(&server.https.boot("master", "3.0.0").refused(501, "SpecTooOld"), &["/packed", "3.1.0"]);
    let (server, _tree) = master_of(packed(&gzip(b"hello")));
    assert_eq!(server.metric(r#"mcs_pool_servable{pool="master",spec="2.2.0"}"#), 1.0);
    assert_eq!(
        entry(&server.https.boot("master", "2.2.0").json(), "/packed").unwrap()["contents"]["source"],
        "data:,hello"
    );
}

#[test]
fn only_root_can_read_the_added_secrets_of_a_directory() {
    let files = Folder::new();
    let (server, manifests) = Server::of(&[worker("")], &["--node-kubeconfig", &files.write("kubeconfig", "secret")]);
    let flags = ["--pool=worker", "--node-kubeconfig", &files.path("kubeconfig")];
    let rendered = crate::support::process::mcs(&[&["render", manifests.root()], &flags[..]].concat()).json();
    let of_openshift = master_of(with_files(&[])).0.https.boot("master", "3.4.0").json();
    for (config, mode) in
        [(server.https.boot("worker", "3.4.0").json(), 0o600), (rendered, 0o600), (of_openshift, 0o644)]
    {
        for path in [CONTENT, "/etc/kubernetes/kubeconfig"] {
            assert_eq!(entry(&config, path).unwrap()["mode"], mode, "{path}");
        }
    }
}
