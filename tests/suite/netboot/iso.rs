//! A machine's own ISO: its bytes, its URL, and what its live system is told.

mod media;

use std::io::Read;
use std::net::TcpStream;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use super::{Lab, ONE, fleet_of, local_image, spec};
use crate::support::client::{Client, Response, accept};
use crate::support::iso::{Iso, OWN_ARGUMENTS};
use crate::support::objects::contents;
use crate::support::pki::Ca;
use crate::support::process::mcs;
use crate::support::{Folder, assert_has, wait_for, wait_until};

pub const ADDRESS: &str = "ip=192.0.2.1::192.0.2.254:24:one::none";

fn spec_with(arguments: &[&str]) -> Value {
    let mut spec = spec(json!({"os": "fcos", "iso": "os/live.iso"}), Some("/dev/vda"));
    spec["pools"]["worker"]["kernelArguments"] = json!(arguments);
    spec
}

/// Returns a lab whose machine `one` is armed.
pub fn lab_of(iso: &[u8]) -> Lab {
    let fleet = fleet_of(spec_with(&[ADDRESS]));
    fleet.0.write("os/live.iso", iso);
    let lab = Lab::serving(fleet, Folder::new(), &[]);
    lab.machines("install", &["one", "--yes"]).ok();
    lab
}

/// Returns the path of the machine's ISO, which is the same on both ports.
#[track_caller]
pub fn path_of(lab: &Lab, name: &str) -> String {
    let made = || Some(lab.machines("iso", &[name, "--output=json"])).filter(|made| made.code == Some(0));
    let links = wait_for("an ISO", made).json();
    let path = lab.path(links["url"].as_str().unwrap());
    assert_eq!(links["secureUrl"], lab.server.https.url(&path));
    path
}

fn secret_in(path: &str) -> &str {
    path.split('/').nth(2).unwrap()
}

fn pointer_in(iso: &[u8]) -> Value {
    let start = iso.windows(3).position(|bytes| bytes == b"\x1f\x8b\x08").unwrap();
    let mut file = cpio::NewcReader::new(flate2::read::GzDecoder::new(&iso[start..])).unwrap();
    assert_eq!(file.entry().name(), "config.ign");
    serde_json::from_reader(&mut file).unwrap()
}

/// Returns what Ignition gets when the ISO is booted.
fn boot(server: &Client, iso: &[u8]) -> Value {
    let entry = &pointer_in(iso)["ignition"]["config"]["merge"][0];
    let path = format!("/{}", entry["source"].as_str().unwrap().splitn(4, '/').last().unwrap());
    let credential = format!("Authorization: {}", entry["httpHeaders"][0]["value"].as_str().unwrap());
    server.get(&path, &[&accept("3.4.0"), "User-Agent: Ignition/2.20.0", &credential]).json()
}

fn installs(config: &Value) -> bool {
    config.to_string().contains("/etc/coreos/installer.d/")
}

#[track_caller]
fn assert_goes_to_its_disk(config: &Value, reason: &str) {
    assert!(!installs(config));
    assert_has(&contents(config, "/etc/mcs-install/reason").unwrap(), &["boots from its disk", reason]);
}

/// Sends a request in the name of the installer with this config.
fn as_installer(lab: &Lab, config: &Value, line: &str, body: &str) -> Response {
    let credential = contents(config, "/etc/mcs-install/credential").unwrap();
    let header = credential.split('"').find(|part| part.starts_with("Authorization")).unwrap();
    lab.server.https.send(&format!("{line} HTTP/1.1"), &[header], body).unwrap()
}

fn finish_installing(lab: &Lab, config: &Value) {
    assert_eq!(as_installer(lab, config, "GET /report", "").status, 204);
    assert_eq!(as_installer(lab, config, "POST /report", "result=ok").status, 204);
}

#[test]
fn any_set_of_ranges_agrees_with_the_whole_on_both_ports_and_with_the_saved_file() {
    let base = Iso::coreos().bytes();
    let lab = lab_of(&base);
    let path = path_of(&lab, "one");
    let whole = lab.boot.get(&path, &[]);
    let text = String::from_utf8_lossy(&whole.body);
    assert_eq!(text.matches(&format!("{OWN_ARGUMENTS} coreos.liveiso.fromram {ADDRESS}\n###")).count(), 2);
    assert_eq!(whole.body.len(), base.len());

    let differs = |at: usize| base[at] != whole.body[at];
    let edges: Vec<_> = (1..base.len()).filter(|at| differs(*at) != differs(at - 1)).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for client in [&lab.boot, &lab.server.https] {
        let head = client.send(&format!("HEAD {path} HTTP/1.1"), &[], "").unwrap();
        assert_eq!((head.header("content-length"), head.body.len()), (Some(&*base.len().to_string()), 0));
        assert_eq!((head.header("accept-ranges"), head.header("etag")), (Some("bytes"), whole.header("etag")));
        assert_eq!(client.get(&path, &[&format!("Range: bytes={}-", base.len())]).status, 416);

        let mut cuts: Vec<_> = (0..20).map(|_| edges[random.usize(..edges.len())] + random.usize(..3) - 1).collect();
        cuts.extend((0..20).map(|_| random.usize(..base.len())).chain([0, base.len()]));
        cuts.sort();
        cuts.dedup();
        for pair in cuts.windows(2) {
            let part = client.get(&path, &[&format!("Range: bytes={}-{}", pair[0], pair[1] - 1)]);
            assert!(part.status == 206 && part.body == whole.body[pair[0]..pair[1]], "{pair:?}");
        }
    }

    lab.machines("iso", &["one", "--out", &lab.work.path("one.iso")]).ok();
    assert!(std::fs::read(lab.work.path("one.iso")).unwrap() == whole.body);
    assert_eq!(lab.work.mode("one.iso"), 0o600);
    assert!(std::fs::read(lab.fleet.0.path("os/live.iso")).unwrap() == base);
    let cached = std::fs::read_dir(lab.work.path("state/images")).unwrap();
    assert!(cached.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 4096);
}

#[test]
fn a_command_without_the_image_downloads_the_iso() {
    let fleet = fleet_of(spec_with(&[ADDRESS]));
    fleet.0.write("os/live.iso", Iso::coreos().bytes());
    let ca = Ca::new("site CA");
    let work = Folder::new();
    let [cert, key] = ca.leaf().install(&work);
    let authority = format!("--ca={}", work.write("ca.crt", &ca.pem));
    let lab = Lab::serving(fleet, work, &[&cert, &key, &authority]);
    lab.machines("install", &["one", "--yes"]).ok();
    let whole = lab.boot.get(&path_of(&lab, "one"), &[]).body;
    let checkout = fleet_of(spec_with(&[ADDRESS]));
    let out = checkout.0.path("one.iso");
    mcs(&["machines", "iso", checkout.0.root(), "one", "--state-dir", &lab.work.path("state"), "--out", &out]).ok();
    assert!(std::fs::read(out).unwrap() == whole);
}

#[test]
fn the_bytes_outlast_a_restart_an_edit_and_a_renewal_until_the_iso_is_made_anew() {
    let lab = lab_of(&Iso::coreos().bytes());
    let path = path_of(&lab, "one");
    let first = lab.boot.get(&path, &[]);
    lab.machines("install", &["one", "--yes"]).ok();
    assert_eq!(path_of(&lab, "one"), path);

    let Lab { server, fleet, work, .. } = lab;
    drop(server);
    fleet.define(spec_with(&["console=ttyS1"]));
    let lab = Lab::serving(fleet, work, &[]);
    let again = wait_for("the ISO", || Some(lab.boot.get(&path, &[])).filter(|answer| answer.status == 200));
    assert!(again.body == first.body && again.header("etag") == first.header("etag"));

    let anew = wait_for("the new port", || {
        let links = lab.machines("iso", &["one"]).ok();
        links.lines().next().unwrap().strip_prefix(&lab.boot.url("")).map(str::to_owned)
    });
    assert_has(&lab.boot.get(&anew, &[]).text(), &["fromram console=ttyS1\n"]);
    lab.boot.get(&path, &[]).refused(404, "NotFound");
    assert_goes_to_its_disk(&boot(&lab.server.https, &first.body), "a later one was made");
}

#[test]
fn the_url_opens_one_machines_iso_for_one_arming_and_is_never_shown() {
    let lab = lab_of(&Iso::coreos().bytes());
    let path = path_of(&lab, "one");
    let secret = secret_in(&path);
    assert!(secret.len() >= 32);
    lab.machines("install", &["two", "--yes"]).ok();
    assert_ne!(secret_in(&path_of(&lab, "two")), secret);
    let iso = lab.boot.get(&path, &[]).body;
    boot(&lab.server.https, &iso);
    for wrong in
        [path.replace("one", "two"), path.replace(secret, &secret[1..]), path.replace(".iso", ""), path.clone() + "/"]
    {
        lab.boot.get(&wrong, &[]).refused(404, "NotFound");
    }
    let shown = lab.machines("show", &["one", "--output=json"]).ok() + &lab.server.admin.get("/", &[]).text();

    lab.machines("cancel", &["one"]).ok();
    lab.server.https.get(&path, &[]).refused(404, "NotFound");
    lab.machines("iso", &["one"]).exits(1, &["one can have no ISO: it is not armed"]);
    lab.machines("install", &["one", "--yes"]).ok();
    lab.boot.get(&path, &[]).refused(404, "NotFound");
    assert_goes_to_its_disk(&boot(&lab.server.https, &iso), "this ISO has ended");

    wait_until("the log", || lab.server.daemon.log().contains("this ISO has ended"));
    assert!(!(shown + &lab.server.daemon.log()).contains(&secret[1..]));
}

#[test]
fn a_download_spends_no_attempt_and_the_same_iso_installs_only_once() {
    let lab = lab_of(&Iso::coreos().bytes());
    let path = path_of(&lab, "one");
    let before = lab.record("one");
    let mut downloads: Vec<_> = (0..8).map(|_| lab.boot.get(&path, &["User-Agent: iDRAC"]).body).collect();
    let iso = downloads.pop().unwrap();
    assert_eq!(lab.record("one"), before);
    assert!(!installs(&pointer_in(&iso)));

    let installer = boot(&lab.server.https, &iso);
    assert!(installs(&installer));
    assert_eq!(lab.record("one")["detail"], "installing to /dev/vda");
    finish_installing(&lab, &installer);
    assert_eq!(lab.record("one")["state"], "installed");

    lab.boot.get(&path, &[]).refused(404, "NotFound");
    assert_goes_to_its_disk(&boot(&lab.server.https, &iso), "this ISO has ended");
    wait_until("the record", || lab.record("one").to_string().contains("this ISO has ended"));
}

#[test]
fn the_plan_decides_for_an_iso_that_has_not_ended() {
    let lab = lab_of(&Iso::coreos().bytes());
    let iso = lab.boot.get(&path_of(&lab, "one"), &[]).body;
    lab.fleet.0.write("name.tmpl.bu", "variant: nonsense");
    wait_until("the problem", || lab.server.admin.get("/readyz", &[]).text().contains("name.tmpl.bu"));
    assert_goes_to_its_disk(&boot(&lab.server.https, &iso), "the fleet's files cannot be used");
}

#[test]
fn a_machine_without_a_mac_in_its_row_must_show_that_the_iso_is_its_own() {
    for (serial, status) in [("OTHER1", 409), ("abc123", 200)] {
        let fleet = fleet_of(spec_with(&[]));
        fleet.0.write("os/live.iso", Iso::coreos().bytes());
        fleet.0.write("hosts.csv", "name,serial,pool\none,ABC123,worker\n");
        let lab = Lab::serving(fleet, Folder::new(), &[]);
        lab.machines("install", &["one", "--yes"]).ok();
        let installer = boot(&lab.server.https, &lab.boot.get(&path_of(&lab, "one"), &[]).body);
        let disk = json!({"name": "vda", "path": "/dev/vda", "type": "disk", "size": 100_u64 << 30});
        let report = json!({"blockdevices": [disk], "aliases": {}, "interfaces": [], "serial": serial});
        let answer = as_installer(&lab, &installer, "POST /hardware", &report.to_string());
        assert_eq!(answer.status, status, "{}", answer.text());
    }
}

#[test]
fn an_image_that_changes_resets_the_download_and_ends_the_iso() {
    let lab = lab_of(&Iso::coreos().with("images/pxeboot/rootfs.img", vec![1; 24 << 20]).bytes());
    let path = path_of(&lab, "one");
    let iso = lab.boot.get(&path, &[]).body;
    let socket = TcpStream::connect(lab.boot.address).unwrap();
    let mut download = lab.boot.open(socket, &format!("GET {path} HTTP/1.1"), &[], "").unwrap();
    download.read_exact(&mut [0]).unwrap();
    let file = std::fs::File::options().write(true).open(lab.fleet.0.path("os/live.iso")).unwrap();
    file.write_all_at(b"another", 20 << 20).unwrap();
    assert_eq!(download.read_to_end(&mut Vec::new()).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);

    wait_until("the new image", || lab.boot.get(&path, &[]).status == 404);
    assert_goes_to_its_disk(&boot(&lab.server.https, &iso), "image has changed since this ISO was made");
}

#[test]
fn what_cannot_go_into_an_iso_is_refused_with_the_reason() {
    let lab = lab_of(&Iso::coreos().bytes());
    path_of(&lab, "one");
    lab.script(ONE).waits("image os has only an ISO");
    lab.machines("iso", &["three"]).exits(1, &["three"]);
    lab.machines("iso", &["one", "--architecture=aarch64"]).exits(1, &["image os is not for aarch64"]);
    lab.machines("iso", &["one", "--out", lab.work.root()]).exits(1, &["is no regular file"]);
    let too_long = "a".repeat(1000);
    for (argument, fault) in [
        ("a=b;reboot", "cannot hold `;`"),
        ("BOOTIF=${mac}", "cannot hold `$`"),
        ("a=\"b", "never closed"),
        (too_long.as_str(), "take 1023 bytes, and the ISO has room for 957"),
    ] {
        lab.fleet.define(spec_with(&[argument]));
        lab.machines("iso", &["one"]).exits(1, &[fault]);
    }
    lab.fleet.define(spec(local_image("fcos"), Some("/dev/vda")));
    lab.machines("iso", &["one"]).exits(1, &["image os has no `iso`"]);
}
