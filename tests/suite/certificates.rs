//! Certificate directories and their rotation.

mod killed;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::pointer::bundles;
use crate::support::client::Client;
use crate::support::objects::worker;
use crate::support::pki::Ca;
use crate::support::process::{Daemon, PRODUCT, Ran, command, mcs, run};
use crate::support::server::{ANY_PORTS, Server};
use crate::support::{Folder, assert_has, wait_until};

const NAME: &str = "mcs.example.com";

/// A manifest directory beside a certificate directory whose certificate is valid for `NAME`.
struct Site(Folder);

impl Site {
    fn new() -> Self {
        let site = Self(Folder::new());
        site.0.put("manifests/worker.json", &worker(""));
        site.serve(&["--san", NAME]);
        site
    }

    fn serve(&self, flags: &[&str]) -> (Daemon, SocketAddr) {
        let mut serve = command(PRODUCT, &[&["serve", "manifests"], &ANY_PORTS[..], flags].concat());
        serve.current_dir(self.0.root());
        let mut daemon = Daemon::start(serve);
        let address = daemon.logged("listening")["https"].as_str().unwrap().parse().unwrap();
        (daemon, address)
    }

    fn ca(&self, step: &str) -> Ran {
        mcs(&["ca", step, "--cert-dir", &self.0.path("certs"), "--output=json"])
    }

    /// Runs the step twice, since the second run must change nothing.
    #[track_caller]
    fn step(&self, step: &str, stage: &str) -> Value {
        let status = self.ca(step).json();
        let files = self.files();
        assert_eq!((&status["stage"], &self.ca(step).json()["changed"]), (&json!(stage), &json!(false)));
        assert_eq!(self.files(), files);
        assert_has(&status["certificate"]["names"].to_string(), &[NAME]);
        status
    }

    fn files(&self) -> Vec<(String, String)> {
        let entries = std::fs::read_dir(self.0.path("certs")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names.into_iter().map(|name| (self.0.read(&format!("certs/{name}")), name)).collect()
    }
}

fn works(address: SocketAddr, ca: &str) -> bool {
    Client::secure(address, ca).send("GET /config/worker HTTP/1.1", &[], "").is_ok_and(|answer| answer.status == 200)
}

/// Ends the fetching even when an assertion fails.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_whole_rotation_with_a_rollback_fails_no_fetch() {
    let site = Site::new();
    let (_daemon, address) = site.serve(&[]);
    let (old, old_key) = (site.0.read("certs/ca.crt"), site.0.read("certs/tls.key"));
    let (pointer, bundle) = (site.0.path("worker.ign"), site.0.path("certs/ca.crt"));
    let url = format!("https://{address}/config/worker");
    mcs(&["pointer", "new", "--url", &url, "--ca", &bundle, "--out", &pointer]).ok();
    let trusted = || bundles(&serde_json::from_str(&site.0.read("worker.ign")).unwrap()).concat();

    site.step("next", "prepared");
    let new = site.0.read("certs/ca.crt").strip_prefix(&old).unwrap().to_owned();
    assert!(works(address, &old) && !works(address, &new));
    mcs(&["pointer", "update", &pointer, "--ca", &bundle, "--in-place"]).ok();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _done = Done(&done);
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                assert!(works(address, &trusted()), "a fetch failed");
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        for (step, stage, signer) in
            [("switch", "switched", &new), ("rollback", "prepared", &old), ("switch", "switched", &new)]
        {
            site.step(step, stage);
            wait_until("the reload", || works(address, signer));
            assert!(site.0.read("certs/ca.crt").starts_with(signer));
        }
        site.step("retire", "steady");
        mcs(&["pointer", "update", &pointer, "--retire-ca", &site.0.path("certs/ca-retired.crt"), "--in-place"]).ok();
        mcs(&["pointer", "check", &pointer]).ok();
    });
    assert_eq!([trusted(), site.0.read("certs/ca.crt"), site.0.read("certs/ca-retired.crt")], [&*new, &new, &old]);
    assert!(!site.0.read("certs/tls.key").contains(&old_key));
    let names: Vec<_> = site.files().into_iter().map(|(_, name)| name).collect();
    assert_eq!(names, [".gitignore", "ca-retired.crt", "ca.crt", "ca.key", "tls.crt", "tls.key"]);
}

#[test]
fn a_step_out_of_order_is_refused_and_changes_nothing() {
    let site = Site::new();
    let refused = |step: &str, saying: &str| {
        let before = site.files();
        site.ca(step).exits(1, &[saying]);
        assert_eq!(site.files(), before);
    };
    refused("switch", "ca next");
    refused("rollback", "no previous CA");
    let first = site.0.read("certs/ca.crt");
    site.step("next", "prepared");
    assert_eq!(site.0.mode("certs/ca-next.key"), 0o600);
    refused("retire", "ca switch");
    site.step("discard", "steady");
    assert_eq!(site.0.read("certs/ca.crt"), first);
    site.step("next", "prepared");
    site.step("switch", "switched");
    refused("next", "ca retire");
    refused("discard", "ca rollback");
    mcs(&["ca", "next", "--cert-dir", &site.0.path("absent")]).exits(1, &["no ca.crt"]);
}

#[test]
fn a_switch_that_stopped_after_any_write_still_serves_and_can_be_finished() {
    let site = Site::new();
    site.step("next", "prepared");
    let (prepared, read) = (site.files(), |name: &str| site.0.read(&format!("certs/{name}")));
    let old_key = read("tls.key");
    site.step("switch", "switched");
    let writes = [
        ("ca-previous.key", read("ca-previous.key"), "prepared"),
        ("ca.key", read("ca.key"), "switching"),
        ("tls.key", old_key + &read("tls.key"), "switching"),
        ("tls.crt", read("tls.crt"), "switched"),
    ];
    for count in 1..=writes.len() {
        for (contents, name) in &prepared {
            site.0.write(&format!("certs/{name}"), contents);
        }
        for (name, contents, _) in &writes[..count] {
            site.0.write(&format!("certs/{name}"), contents);
        }
        let stage = writes[count - 1].2;
        assert_eq!(site.ca("status").json()["stage"], stage);
        let (_daemon, address) = site.serve(&["--cert=certs/tls.crt", "--key=certs/tls.key"]);
        assert!(works(address, &read("ca.crt")));
        if stage == "switching" {
            site.ca("retire").exits(1, &["still comes from"]);
        }
        site.step("switch", "switched");
        assert_eq!(read("tls.key").matches("BEGIN").count(), 1);
    }
}

#[test]
fn names_are_recovered_from_a_certificate_whose_key_is_lost() {
    let site = Site::new();
    for lost in [Ca::new("other").leaf().key, String::new()] {
        site.0.write("certs/tls.key", lost);
        let (_daemon, address) = site.serve(&[]);
        assert!(works(address, &site.0.read("certs/ca.crt")));
        assert_has(&site.ca("status").ok(), &[NAME]);
    }
}

#[test]
fn pem_reads_the_same_however_it_was_saved() {
    let (files, first, second) = (Folder::new(), Ca::new("first").pem, Ca::new("second"));
    let clean = format!("{first}{}", second.pem);
    let new = |saved: &[u8]| mcs(&["pointer", "new", "--url", crate::pointer::URL, "--ca", &files.write("ca", saved)]);
    for saved in [
        format!("\u{feff}{first}\u{feff}{}", second.pem).into(),
        crate::pointer::update::utf16(&clean),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        format!("\t{}", clean.replace('\n', " \n\n    ")).into(),
        format!("{}{}", first.trim(), second.pem.trim()).into(),
        format!("subject=first\n{first}{}{clean}", second.leaf().key).into(),
    ] {
        assert_eq!(bundles(&new(&saved).json()), [&*clean]);
    }
    new(format!("{}\n{}", &first[..200], second.pem).as_bytes()).exits(1, &["cut short"]);
    new(format!("{first}{}", second.pem.replacen("MII", "M*I", 1)).as_bytes()).exits(1, &["certificate 2 is damaged"]);
    new(second.leaf().key.as_bytes()).exits(1, &["no PEM certificate"]);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_costs_neither_the_pair_nor_its_names() {
    let site = Site::new();
    site.step("next", "prepared");
    // With two pages free, a key can be replaced, and a certificate with this many names cannot.
    let names: Vec<_> = (0..400).map(|index| format!("--san=host-{index}.{NAME}")).collect();
    site.serve(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let script = r#"set -e; mkdir small; mount -t tmpfs -o size=128k none small; cp certs/* small
        head -c 8192 /dev/zero >small/spare; cat /dev/zero >small/filler || rm small/spare
        timeout 60 "$0" serve manifests --cert-dir small --san new.example.com "$@" && exit 1
        "$0" ca switch --cert-dir small && exit 1
        rm certs/* small/filler; cp small/* certs"#;
    let mut full =
        command("unshare", &[&["--map-root-user", "--mount", "sh", "-c", script, PRODUCT], &ANY_PORTS[..]].concat());
    full.current_dir(site.0.root());
    let pair = || [site.0.read("certs/tls.crt"), site.0.read("certs/tls.key")];
    let before = pair();
    assert_eq!(run(full, b"").exits(0, &[]).matches("tls.crt: No space left").count(), 2);
    assert_eq!(pair(), before);
    assert_has(&site.step("switch", "switched").to_string(), &["host-399."]);
}

#[test]
#[ignore = "needs openssl"]
fn explicit_curve_parameters_are_named_with_a_cure_that_works() {
    let files = Folder::new();
    files.put("manifests/worker.json", &worker(""));
    let openssl = |line: &str| {
        let mut openssl = command("openssl", &line.split(' ').collect::<Vec<_>>());
        openssl.current_dir(files.root());
        run(openssl, b"").ok();
    };
    let certify = |key| openssl(&format!("req -x509 -key {key} -subj /CN=a -addext subjectAltName=DNS:a -out tls.crt"));
    let (manifests, cert) = (files.path("manifests"), files.path("tls.crt"));
    openssl("ecparam -name prime256v1 -param_enc explicit -genkey -out tls.key");
    certify("tls.key");
    mcs(&[&["serve", &manifests, "--cert", &cert, "--key", &files.path("tls.key")], &ANY_PORTS[..]].concat())
        .exits(1, &["explicit curve parameters", "-param_enc named_curve"]);
    openssl("ec -in tls.key -param_enc named_curve -out named.key");
    certify("named.key");
    Server::start(&["serve", &manifests, "--cert", &cert, "--key", &files.path("named.key")]).ready();
}
