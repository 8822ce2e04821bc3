//! `pointer check` against servers that behave as Ignition allows.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::pointer::update::utf16;
use crate::pointer::{check, stub};
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{PRODUCT, command, mcs, run};
use crate::support::server::Server;
use crate::support::{Folder, assert_has, base64};

/// A server on loopback for the answers that ours never gives.
pub struct Scripted {
    address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    /// `answer` gets each request's target and its connection.
    pub fn start(answer: impl Fn(&str, TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), heads: Arc::default() };
        let heads = server.heads.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                heads.lock().unwrap().push(head.to_lowercase());
                answer(head.split(' ').nth(1).unwrap_or_default(), stream);
            }
        });
        server
    }

    /// Redirects a pool's path to `/moved`, which has a config.
    pub fn redirecting(status: u16) -> Self {
        Self::start(move |target, stream| match target {
            "/moved" => respond(stream, "200 OK\r\nContent-Encoding: gzip", &gzip(config().as_bytes())),
            _ => respond(stream, &format!("{status} Moved\r\nLocation: /moved"), b""),
        })
    }

    /// Sends its headers at once, and the config after `delay`.
    pub fn with_late_body(delay: Duration) -> Self {
        Self::start(move |_, mut stream| {
            _ = write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", config().len());
            std::thread::spawn(move || {
                std::thread::sleep(delay);
                _ = stream.write_all(config().as_bytes());
            });
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn pointer(&self) -> Value {
        let mut pointer = stub("3.2.0", &self.url("/config/worker"), &[]);
        pointer["ignition"]["config"]["merge"][0]["httpHeaders"] = json!([{"name": "X-Site", "value": "a"}]);
        pointer
    }

    /// Returns the head of each request so far, in lower case.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn config() -> String {
    with_file("/etc/motd", "served").to_string()
}

fn respond(mut stream: TcpStream, status_and_headers: &str, body: &[u8]) {
    _ = write!(stream, "HTTP/1.1 {status_and_headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    _ = stream.write_all(body);
}

#[test]
fn a_redirect_is_followed_without_the_first_requests_headers() {
    for status in [301, 302, 303, 307, 308] {
        let server = Scripted::redirecting(status);
        assert_eq!(check(&server.pointer())["ok"], true);
        let [first, second] = &server.heads()[..] else { panic!("{:?}", server.heads()) };
        assert_has(first, &["version=3.2.0", "accept-encoding: identity", "x-site: a", "x-mcs-check: 1"]);
        assert_has(second, &["accept-encoding: gzip", "x-mcs-check: 1"]);
        assert!(!second.contains("version=") && !second.contains("x-site"), "{second}");
    }
}

#[test]
fn a_redirect_to_our_server_loses_the_spec_except_for_old_clients() {
    let (server, _manifests) = Server::of(&[worker("")], &[]);
    let moved = format!("302 Found\r\nLocation: {}", server.https.url("/config/worker"));
    let front = Scripted::start(move |_, stream| respond(stream, &moved, b""));
    let report = |spec| check(&stub(spec, &front.url("/config/worker"), &[&server.ca.pem]));
    assert_has(&report("3.2.0").to_string(), &["UnreadableSpec", "after a redirect"]);
    assert_eq!(report("3.0.0")["spec"], "3.0.0");
}

#[test]
fn answers_that_end_a_boot_keep_their_reasons_and_show_no_token() {
    for (answer, reason) in [
        ("HTTP/1.1 302 Found\r\nLocation: /again?token=hunter2\r\nContent-Length: 0\r\n\r\n", "HttpStatus"),
        ("HTTP/1.1 302 Found\r\nContent-Length: 0\r\n\r\n", "HttpStatus"),
        ("HTTP/1.1 302 Found\r\nLocation: ftp://127.0.0.1/\r\nContent-Length: 0\r\n\r\n", "InvalidResponse"),
        ("HTTP/1.1 204 No Content\r\n\r\n", "HttpStatus"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "InvalidResponse"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{", "InvalidResponse"),
        ("not HTTP\r\n", "InvalidResponse"),
        ("", "InvalidResponse"),
    ] {
        let server = Scripted::start(move |_, mut stream| _ = stream.write_all(answer.as_bytes()));
        let report = check(&stub("3.2.0", &server.url("/config?token=hunter2"), &[]));
        assert!(report["reason"] == reason && !report.to_string().contains("hunter2"), "{answer:?}: {report}");
    }
    let (server, _manifests) = Server::of(&[worker("")], &[]);
    let plain_port = server.http.url("/config/worker").replace("http:", "https:");
    assert_eq!(check(&stub("3.2.0", &plain_port, &[]))["reason"], "HandshakeFailed");
}

#[test]
fn the_pointers_timeouts_end_the_wait() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut pointer = stub("3.2.0", &format!("http://{}/config/worker", silent.local_addr().unwrap()), &[]);
    pointer["ignition"]["timeouts"] = json!({"httpResponseHeaders": 1});
    assert_has(&check(&pointer).to_string(), &["Timeout", "within 1 s"]);
    let mut pointer = Scripted::with_late_body(Duration::from_secs(600)).pointer();
    pointer["ignition"]["timeouts"] = json!({"httpTotal": 1});
    assert_has(&check(&pointer).to_string(), &["Timeout", "httpTotal"]);
}

#[test]
fn the_pointers_proxy_carries_both_schemes() {
    let (files, ca) = (Folder::new(), Ca::new("CA"));
    let [cert, key] = ca.issue("mcs.invalid", -1..1, rcgen::KeyPair::generate().unwrap()).install(&files);
    let (server, _manifests) = Server::of(&[worker("")], &[&cert, &key]);
    let behind = server.https.address;
    let proxy = Scripted::start(move |target, mut client| {
        if target.starts_with("http://") {
            return respond(client, "200 OK", config().as_bytes());
        }
        let mut server = TcpStream::connect(behind).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        _ = std::io::copy(&mut server, &mut client);
    });
    for (scheme, setting) in [("http", "httpProxy"), ("https", "httpsProxy")] {
        let mut pointer = stub("3.2.0", &format!("{scheme}://mcs.invalid:22623/config/worker"), &[&ca.pem]);
        pointer["ignition"]["proxy"] = json!({setting: format!("http://me:pw@{}", proxy.address)});
        assert_eq!(check(&pointer)["ok"], true, "{scheme}");
    }
    let credentials = format!("proxy-authorization: basic {}", base64("me:pw").to_lowercase());
    assert_has(&proxy.heads()[0], &["get http://mcs.invalid:22623/config/worker", &credentials]);
    assert_has(&proxy.heads()[1], &["connect mcs.invalid:22623", &credentials]);
}

#[test]
fn a_password_with_a_slash_is_not_shown_as_the_proxys_port() {
    let proxy = Scripted::start(|_, stream| respond(stream, "403 Forbidden", b""));
    let mut pointer = stub("3.2.0", "https://mcs.invalid/config/worker", &[]);
    pointer["ignition"]["proxy"] = json!({"httpsProxy": proxy.url("/hunter2@proxy.invalid")});
    let report = check(&pointer).to_string();
    assert_has(&report, &["Unreachable", "through the proxy"]);
    assert!(!report.contains("hunter2") && !report.contains(&proxy.address.to_string()), "{report}");
}

#[test]
fn no_proxy_is_used_for_loopback_or_taken_from_the_environment() {
    let (files, server, proxy) = (Folder::new(), Scripted::redirecting(302), Scripted::start(|_, _| {}));
    let mut pointer = server.pointer();
    pointer["ignition"]["proxy"] = json!({"httpProxy": proxy.url("")});
    let mut check = command(PRODUCT, &["pointer", "check", &files.put("p.ign", &pointer)]);
    check.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url(""))));
    check.env_remove("no_proxy").env_remove("NO_PROXY");
    run(check, b"").exits(0, &["ok: "]);
    assert_eq!(proxy.heads(), [""; 0]);
}

#[test]
fn a_spec_2_client_reads_only_an_entrys_first_certificate() {
    let (server, _manifests) = Server::of(&[worker("")], &[]);
    let (url, bundle) = (server.https.url("/config/worker"), Ca::new("other").pem + &server.ca.pem);
    assert_eq!(check(&stub("3.2.0", &url, &[&bundle]))["ok"], true);
    let old = stub("2.2.0", &url, &[&bundle]);
    assert_eq!(check(&old)["reason"], "UnknownIssuer");
    let repaired = mcs(&["pointer", "update", &server.files.put("p.ign", &old), "--ca", &server.files.path("ca.crt")]);
    assert_eq!(check(&repaired.json())["ok"], true);
}

#[test]
fn a_pointer_that_a_node_cannot_read_fails_before_any_fetch() {
    let (files, server) = (Folder::new(), Scripted::redirecting(302));
    let text = server.pointer().to_string();
    for (saved, cause) in [
        (utf16(&text), "UTF-16"),
        (format!("\u{feff}{text}").into(), "byte order mark"),
        (format!("{},}}", &text[..text.len() - 1]).into(), "comma"),
        (format!("// mine\n{text}").into(), "comment"),
        ("ignition:\n  version: 3.2.0\n".into(), "YAML"),
    ] {
        let secret = format!("kind: Secret\ndata:\n  userData: {}\n", base64(&saved));
        for form in [base64(&saved).into(), secret.into(), saved] {
            let ran = mcs(&["pointer", "check", &files.write("p.ign", form), "--output=json"]);
            ran.exits(1, &["InvalidPointer", cause, "hint: "]);
        }
    }
    assert_eq!(server.heads(), [""; 0]);
    let manifest = utf16(&format!("kind: Secret\ndata:\n  userData: {}\n", base64(&text)));
    mcs(&["pointer", "check", &files.write("secret.yaml", manifest)]).exits(0, &["ok: "]);
}
