//! Pulling, verifying and pruning images.

mod cache;
mod iso;
mod lock;

use std::io::Write;

use serde_json::{Value, json};

use super::mirror::{Mirror, sha256};
use super::{Lab, ONE, fleet_of, local_image, spec};
use crate::fleet::Fleet;
use crate::support::objects::{machine_config, with_file};
use crate::support::process::{PRODUCT, Ran, command, mcs, run};
use crate::support::server::Server;
use crate::support::{Folder, assert_has, wait_until};

fn images(fleet: &Fleet, work: &Folder, arguments: &[&str]) -> Ran {
    mcs(&[&["images", arguments[0], fleet.0.root(), "--state-dir", &work.path("state")], &arguments[1..]].concat())
}

fn with_rootfs(rootfs: Value) -> Fleet {
    let mut image = local_image("fcos");
    image["rootfs"] = rootfs;
    fleet_of(spec(image, None))
}

#[test]
fn a_stream_stays_on_its_release_until_the_next_pull_and_old_ones_are_pruned() {
    let mirror = Mirror::start();
    let image = json!({"stream": mirror.release("1"), "architectures": ["x86_64", "aarch64"]});
    let (fleet, work) = (fleet_of(spec(image, None)), Folder::new());
    assert_has(&images(&fleet, &work, &["list"]).ok(), &["missing"]);
    assert_has(&images(&fleet, &work, &["pull"]).ok(), &["x86_64", "aarch64", "ready"]);
    mirror.release("2");
    mirror.state().requests.clear();

    let lab = Lab::serving(fleet, work, &[]);
    let old = lab.script(ONE);
    assert_eq!(lab.fetch(lab.script("mac=52-54-00-00-00-01&arch=arm64").kernel()).text(), "kernel-1-aarch64");
    assert_eq!(mirror.state().requests, []);

    let new_rootfs = mirror.state().files.remove("rootfs-2-x86_64").unwrap();
    images(&lab.fleet, &lab.work, &["pull"]).exits(1, &["image os for x86_64", "rootfs-2-x86_64", "404"]);
    assert_eq!(images(&lab.fleet, &lab.work, &["list", "--output=json"]).json()[0]["release"], "1");
    mirror.put("rootfs-2-x86_64", new_rootfs);
    images(&lab.fleet, &lab.work, &["pull"]).ok();
    let new = lab.script_with("kernel-2-x86_64");
    assert_eq!(lab.fetch(old.argument("coreos.live.rootfs_url").unwrap()).text(), "rootfs-1-x86_64");

    lab.work.write("state/images/notes.txt", "not ours");
    assert_eq!(images(&lab.fleet, &lab.work, &["prune", "--output=json"]).json()["files"], 6);
    assert_ne!(lab.fetch(old.kernel()).status, 200);
    assert_eq!(
        (lab.fetch(new.kernel()).text(), lab.work.read("state/images/notes.txt")),
        ("kernel-2-x86_64".into(), "not ours".into())
    );
    assert!(!images(&lab.fleet, &lab.work, &["list"]).ok().contains("missing"));
}

#[test]
fn the_server_pulls_what_is_missing_and_mends_a_damaged_file() {
    let mirror = Mirror::start();
    mirror.release("1");
    let fleet = fleet_of(spec(json!({"stream": "stream.json"}), None));
    // PowerShell's `>` writes UTF-16.
    let text = format!("\u{feff}{}", String::from_utf8_lossy(&mirror.state().files["stable.json"]));
    fleet.0.write("stream.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    fleet.run("validate", &["--strict"]).ok();
    let lab = Lab::serving(fleet, Folder::new(), &[]);
    let script = lab.script_with("kernel-1-x86_64");

    std::fs::write(lab.work.path(&format!("state/images/{}", sha256(b"kernel-1-x86_64"))), "kernel-X-x86_64").unwrap();
    wait_until("the repair", || {
        let response = lab.fetch(script.kernel());
        assert!(response.status != 200 || response.text() == "kernel-1-x86_64");
        response.status == 200
    });
}

#[test]
fn a_broken_download_is_never_served_and_goes_on_from_where_it_stopped() {
    let contents = "0123456789".repeat(10_000);
    for (ignores_ranges, is_spoilt) in [(false, false), (true, false), (false, true)] {
        let (mirror, work) = (Mirror::start(), Folder::new());
        let checksum = sha256(contents.as_bytes());
        let fleet = with_rootfs(json!({"url": mirror.put("rootfs", &*contents), "sha256": checksum.to_uppercase()}));
        mirror.state().breaks_at = Some(40_000);
        images(&fleet, &work, &["pull"]).exits(1, &["cannot download http://127.0.0.1"]);
        assert_eq!(images(&fleet, &work, &["list", "--output=json"]).json()[0]["state"], "missing");
        if is_spoilt {
            work.write(&format!("state/images/{checksum}.part"), "x".repeat(40_000));
        }
        *mirror.state() = super::mirror::State { ignores_ranges, ..Default::default() };
        mirror.put("rootfs", &*contents);
        images(&fleet, &work, &["pull"]).ok();
        assert_eq!(mirror.state().requests[0].1, 40_000);
        assert!(work.read(&format!("state/images/{checksum}")) == contents);
    }
}

#[test]
fn a_file_that_fails_its_checksum_is_never_served() {
    let (mirror, checksum) = (Mirror::start(), sha256(b"right"));
    let url = mirror.put("rootfs", "wrong").replace("//", "//user:SECRET@") + "?key=SECRET";
    for rootfs in [json!({"url": url, "sha256": checksum}), json!({"path": "os/rootfs", "sha256": checksum})] {
        let lab = Lab::serving(with_rootfs(rootfs), Folder::new(), &[]);
        let said = images(&lab.fleet, &lab.work, &["pull"]).exits(1, &["fails its checksum", &checksum]);
        let script = lab.script_with("fails its checksum");
        script.waits("image os for x86_64 is not ready");
        wait_until("the problem", || lab.server.admin.get("/readyz", &[]).text().contains("fails its checksum"));
        for path in ["/assets/os/0/kernel", &format!("/assets/os/{}/rootfs", &checksum[..12])] {
            lab.boot.get(path, &[]).refused(404, "NotFound");
        }
        let diff = mcs(&["diff", lab.fleet.0.root(), fleet_of(spec(local_image("flatcar"), None)).0.root()]).stdout;
        assert!(
            diff.contains("images.os") && !(said + &script.0 + &lab.server.daemon.log() + &diff).contains("SECRET")
        );
    }
}

#[test]
fn the_proxy_variables_are_followed() {
    let (proxy, origin) = (Mirror::start(), Mirror::start());
    proxy.put("rootfs", "contents");
    let url = origin.put("rootfs", "contents");
    let fleet = with_rootfs(json!({"url": url, "sha256": sha256(b"contents")}));
    for (exempt, expected) in [("", (1, 0)), ("127.0.0.1", (1, 1))] {
        let work = Folder::new();
        let mut pull = command(PRODUCT, &["images", "pull", fleet.0.root(), "--state-dir", work.root()]);
        pull.env("http_proxy", format!("http://{}", proxy.address)).env("no_proxy", exempt).env_remove("NO_PROXY");
        run(pull, b"").ok();
        assert_eq!((proxy.state().requests.len(), origin.state().requests.len()), expected);
    }
}

#[test]
fn a_download_over_tls_needs_a_trusted_certificate() {
    let (origin, _manifests) = Server::of(&[machine_config("a", "worker", with_file("/a", "a"))], &[]);
    let checksum = sha256(&origin.https.get("/config/worker", &[]).body);
    let fleet = with_rootfs(json!({"url": origin.https.url("/config/worker"), "sha256": checksum}));
    let work = Folder::new();
    images(&fleet, &work, &["pull"]).exits(1, &["cannot download https://127.0.0.1", "certificate"]);
    let mut pull = command(PRODUCT, &["images", "pull", fleet.0.root(), "--state-dir", work.root()]);
    pull.env("SSL_CERT_FILE", origin.files.path("ca.crt"));
    assert_has(&run(pull, b"").ok(), &["ready"]);
}

/// `packed` unpacks to the text `the disk`.
pub fn check_provisioning_download(name: &str, packed: &[u8]) {
    let mirror = Mirror::start();
    let url = mirror.put(name, packed);
    let with_checksum = |query: String| {
        let fleet = fleet_of(spec(local_image("fcos"), None));
        let spec = json!({"provisioningNetwork": "Disabled", "provisioningOSDownloadURL": url.clone() + &query});
        let object = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "Provisioning", "metadata": {"name": "metal"}, "spec": spec});
        fleet.0.write("fleet.yaml", format!("---\n{}\n---\n{object}\n", fleet.0.read("fleet.yaml")));
        fleet
    };
    with_checksum(String::new()).run("validate", &[]).exits(1, &["provisioningOSDownloadURL", "?sha256="]);
    let wrong = with_checksum(format!("?sha256={}", sha256(b"another")));
    images(&wrong, &Folder::new(), &["pull"]).exits(1, &["fails its checksum"]);

    let lab = Lab::serving(
        with_checksum(format!("?sha256={}", sha256(b"the disk"))),
        Folder::new(),
        &["--provisioning=metal"],
    );
    let path = format!("/assets/{name}");
    wait_until("the download", || lab.boot.get(&path, &[]).body == packed);
    assert_has(&images(&lab.fleet, &lab.work, &["list"]).ok(), &["Provisioning/metal", &path]);
}

#[test]
fn a_provisioning_objects_checksum_covers_the_unpacked_image() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(b"the disk").unwrap();
    check_provisioning_download("rhcos.qcow2.gz", &packed.finish().unwrap());
}

#[test]
fn what_is_no_usable_stream_is_named() {
    let mirror = Mirror::start();
    let pxe = |kernel: Value| json!({"architectures": {"x86_64": {"artifacts": {"metal": {"formats": {"pxe": {"kernel": kernel}}}}}}});
    for (metadata, fault) in [
        ("<html>".to_owned(), "it is not JSON"),
        ("[]".to_owned(), "no `architectures`"),
        (json!({"architectures": {}}).to_string(), "no network boot files for x86_64"),
        (pxe(json!({"location": "/etc/passwd", "sha256": sha256(b"")})).to_string(), "`location` for its kernel"),
        (pxe(json!({"location": mirror.put("k", ""), "sha256": "../../x"})).to_string(), "`sha256` for its kernel"),
    ] {
        let fleet = fleet_of(spec(json!({"stream": mirror.put("stream.json", metadata)}), None));
        images(&fleet, &Folder::new(), &["pull"]).exits(1, &["stream.json", fault]);
    }
}
