//! Tokens and address rules.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::support::client::Response;
use crate::support::objects::*;
use crate::support::process::mcs;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, wait_until};

pub struct KeyFile {
    pub path: String,
    pub folder: Folder,
}

impl KeyFile {
    pub fn new() -> Self {
        let folder = Folder::new();
        let keys = Self { path: folder.path("keys"), folder };
        keys.run("keygen", &[]);
        keys
    }

    pub fn run(&self, verb: &str, flags: &[&str]) -> String {
        mcs(&[&["token", verb, "--token-key-file", &self.path], flags].concat()).ok().trim().into()
    }

    pub fn token(&self, pool: &str, flags: &[&str]) -> String {
        self.run("new", &[&["--pool", pool], flags].concat())
    }

    pub fn enforced(&self) -> [&str; 3] {
        ["--auth=enforce", "--token-key-file", &self.path]
    }
}

pub fn with_token(server: &Server, pool_and_query: &str, token: &str) -> Response {
    server.https.get(&format!("/config/{pool_and_query}"), &[&format!("Authorization: Bearer {token}")])
}

#[test]
fn under_enforce_no_route_method_port_or_spelling_gives_a_config() {
    let keys = KeyFile::new();
    let (server, _manifests) = Server::of(&[worker("hunter2")], &keys.enforced());
    let marker = crate::support::base64("hunter2");
    assert!(with_token(&server, "worker", &keys.token("worker", &[])).text().contains(&marker));
    let paths = [
        "/config/worker",
        "/config/worker/",
        "//config/worker",
        "/config//worker",
        "/config/./worker",
        "/config/%77orker",
        "/%63onfig/worker",
        "/CONFIG/worker",
        "/config/worker?token=",
        "/config/worker?compress=gzip&version=3.4",
        "/config/worker;a",
        "/healthz/../config/worker",
        "/healthz?/config/worker",
        "http://a/config/worker",
        "/debug/config/worker",
        "/status",
        "/",
        "*",
    ];
    for (name, client) in [("https", &server.https), ("http", &server.http), ("admin", &server.admin)] {
        for (method, path) in ["GET", "HEAD", "POST", "PUT", "OPTIONS", "get"]
            .into_iter()
            .flat_map(|method| paths.map(|path| (method, path)))
        {
            let answer = client.send(&format!("{method} {path} HTTP/1.1"), &[], "").unwrap();
            assert!(!answer.text().contains(&marker) && answer.header("etag").is_none(), "{name} {method} {path}");
            assert!(name == "admin" || answer.status >= 400 || path.starts_with("/healthz?"), "{name} {method} {path}");
        }
    }
}

#[test]
fn each_bad_token_has_its_code_and_none_reaches_a_log() {
    let keys = KeyFile::new();
    let (mut server, _manifests) = Server::of(&[worker("")], &[&keys.enforced()[..], &["--v=9"]].concat());
    let (good, brief) = (keys.token("worker", &[]), keys.token("worker", &["--ttl=1s"]));
    assert_eq!(server.http.get(&format!("/config/worker?token={good}"), &[]).status, 200);
    server.https.get("/config/absent", &[]).refused(401, "TokenMissing");
    with_token(&server, "worker", &format!("{good}a")).refused(401, "TokenInvalid");
    with_token(&server, "master", &good).refused(403, "TokenForOtherPool");
    with_token(&server, "worker", &KeyFile::new().token("worker", &[])).refused(511, "UnknownKey");
    wait_until("the expiry", || with_token(&server, "worker", &brief).reason() == "TokenExpired");
    for slip in
        [format!("/config/worker&token={good}"), format!("/config/worker?serial=a?token={good}"), format!("/{good}")]
    {
        server.https.get(&slip, &[&format!("User-Agent: {good}")]);
    }
    server.daemon.logged("stray request");
    let shown =
        ["/status", "/", "/metrics"].map(|path| server.admin.get(path, &[]).text()).concat() + &server.daemon.log();
    good.split('.').skip(1).for_each(|part| assert!(!shown.to_lowercase().contains(&part[..20].to_lowercase())));
}

#[test]
fn audit_serves_everyone_and_counts() {
    let keys = KeyFile::new();
    let (server, _manifests) = Server::of(&[worker("")], &["--auth=audit", "--token-key-file", &keys.path]);
    assert_eq!(server.http.get("/config/worker", &[]).status, 200);
    assert_eq!(server.metric(r#"mcs_auth_audit_refusals_total{reason="TokenMissing"}"#), 1.0);
}

#[test]
fn keys_rotate_and_a_broken_file_keeps_the_last_good_ones() {
    let keys = KeyFile::new();
    assert_eq!(keys.folder.mode("keys"), 0o600);
    let (server, _manifests) = Server::of(&[worker("")], &keys.enforced());
    let old = keys.token("worker", &[]);
    keys.run("rotate", &[]);
    let new = keys.token("worker", &[]);
    wait_until("the new key", || with_token(&server, "worker", &new).status == 200);
    assert_eq!(with_token(&server, "worker", &old).status, 200);
    keys.run("retire", &[]);
    wait_until("the retirement", || with_token(&server, "worker", &old).status == 511);

    keys.folder.write("keys", "");
    wait_until("the report", || server.admin.get("/readyz", &[]).text().contains("last good token keys"));
    assert_eq!(
        (with_token(&server, "worker", &new).status, server.https.get("/config/worker", &[]).status),
        (200, 401)
    );
    mcs(&["token", "keygen", "--token-key-file", &keys.path]).exits(1, &["exists"]);
}

/// Made by release 0.1.0. Later ones must go on accepting them.
#[test]
fn a_stored_key_and_token_still_open() {
    let keys = Folder::new();
    let key_file = keys.write("keys", "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n");
    let token = concat!(
        "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiIsImtpZCI6IjdmMGUwYzNiNDFhMjcwYzAifQ.",
        "eyJwb29sIjoid29ya2VyIiwiaG9zdCI6eyJraW5kIjoiaG9zdG5hbWUiLCJ2YWx1ZSI6Im",
        "5vZGUxIn0sImlhdCI6MTc5ODE4ODQ2NiwiZXhwIjo0OTUxNzg4NDY2fQ.",
        "7zh77jV1RqN5E7Zx6t3rkvnSLtPwzJAOB5-kHe-6W7c"
    );
    let host = host_config("a", json!({"hostnames": ["node1"]}), with_file("/own", ""));
    let (server, _manifests) = Server::of(&[worker(""), host], &["--auth=enforce", "--token-key-file", &key_file]);
    assert!(entry(&with_token(&server, "worker", token).json(), "/own").is_some());
}

#[test]
fn only_a_listed_load_balancer_may_name_the_peer() {
    let through = |server: &Server, source: &str| {
        let mut socket = TcpStream::connect(server.https.address).unwrap();
        socket.write_all(format!("PROXY TCP4 {source} 127.0.0.1 1 2\r\n").as_bytes()).unwrap();
        Response::read(server.https.open(socket, "GET /config/worker HTTP/1.1", &[], "")?, false)
    };
    let (server, _manifests) =
        Server::of(&[worker("")], &["--allow-from=10.0.0.5,10.0.0.9", "--proxy-protocol-from=127.0.0.0/8"]);
    assert_eq!(through(&server, "10.0.0.9").unwrap().status, 200);
    through(&server, "10.0.0.10").unwrap().refused(403, "AddressNotAllowed");
    server.https.get("/config/worker", &[]).refused(503, "ProxyHeaderMissing");

    let (server, _manifests) =
        Server::of(&[worker("")], &["--allow-from=10.0.0.0/8", "--proxy-protocol-from=192.0.2.1"]);
    assert!(through(&server, "10.0.0.9").is_err());
    server.http.get("/config/worker", &["X-Forwarded-For: 10.0.0.9"]).refused(403, "AddressNotAllowed");
    assert_eq!(server.http.get("/healthz", &[]).status, 200);
}

#[test]
fn nobody_is_served_until_the_provisioning_object_is_read_and_then_it_is_followed() {
    let (server, manifests) = Server::of(&[worker("")], &["--provisioning=metal"]);
    assert_has(&server.https.get("/config/worker", &[]).refused(503, "ProvisioningUnavailable"), &["metal"]);
    for (range, status) in [("127.0.0.1,127.0.0.9", 200), ("172.22.0.10,172.22.0.99", 403)] {
        manifests.put("network.yaml", &provisioning("", range));
        wait_until(range, || server.https.get("/config/worker", &[]).status == status);
    }
}

#[test]
fn rotations_at_the_same_time_lose_no_key() {
    let keys = KeyFile::new();
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| keys.run("rotate", &[]));
        }
    });
    assert_eq!(keys.folder.read("keys").lines().count(), 13);
}

#[test]
fn a_token_without_a_pool_needs_a_host_and_opens_only_a_fleet() {
    let keys = KeyFile::new();
    mcs(&["token", "new", "--token-key-file", &keys.path]).exits(2, &["--pool"]);
    let (server, _manifests) = Server::of(&[worker("")], &keys.enforced());
    with_token(&server, "worker", &keys.run("new", &["--hostname=a"])).refused(403, "TokenForOtherPool");
}
