//! What each machine is told to boot, and who gets a pointer.

use serde_json::{Value, json};

use super::{AS_IPXE, Lab, ONE, fleet_of, local_image, spec};
use crate::fleet::butane;
use crate::support::client::accept;
use crate::support::objects::contents;
use crate::support::{Folder, assert_has, wait_until};

const POINTERS: [&str; 2] = ["/pointer.ign?mac=52:54:00:00:00:01", "/pointer.img?mac=52:54:00:00:00:01"];

/// Fetches what the pointer refers to, with `suffix` added to its URL.
pub fn follow(lab: &Lab, pointer: &Value, suffix: &str) -> crate::support::client::Response {
    let entry = &pointer["ignition"]["config"]["merge"][0];
    let path = entry["source"].as_str().unwrap().strip_prefix(&lab.server.https.url("")).unwrap();
    let token = format!("Authorization: {}", entry["httpHeaders"][0]["value"].as_str().unwrap());
    lab.server.https.get(&format!("{path}{suffix}"), &[&token, &accept("3.4.0")])
}

/// Returns the header with which the installer reports.
fn credential(installer: &Value) -> String {
    let file = contents(installer, "/etc/mcs-install/credential").unwrap();
    file.split('"').find(|part| part.starts_with("Authorization")).unwrap().to_owned()
}

fn assert_is_left_alone(lab: &Lab) {
    assert!(lab.script(ONE).boots_from_disk());
    for path in POINTERS {
        lab.boot.get(path, &[AS_IPXE]).refused(503, "NotArmed");
    }
}

#[test]
fn coreos_gets_its_files_and_a_pointer_that_opens_only_its_own_config() {
    let lab = Lab::start("fcos", None, &[]);
    let chain = lab.boot.url("/ipxe?mac=${mac:hexhyp}&uuid=${uuid}&arch=${buildarch}&serial=${serial:uristring}");
    assert_has(&lab.boot.get("/boot.ipxe", &[]).text(), &["#!ipxe\n", &chain]);
    let script = lab.script(ONE);
    assert_has(
        &script.0,
        &["initrd=initrd0 initrd=initrd1 ignition.firstboot ignition.platform.id=metal", "console=ttyS0"],
    );
    let files = [script.kernel(), script.initrds()[0], script.argument("coreos.live.rootfs_url").unwrap()];
    assert_eq!(files.map(|url| lab.fetch(url).text()), ["the kernel", "the initramfs", "the rootfs"]);

    let pointer = lab.live_config(ONE);
    wait_until("booting", || lab.record("one")["state"] == "booting");
    assert!(pointer["ignition"]["security"]["tls"]["certificateAuthorities"][0]["source"].is_string());
    assert_eq!(contents(&follow(&lab, &pointer, "").json(), "/etc/hostname").unwrap(), "one");
    let other =
        if pointer.to_string().contains("/config?") { "&mac=52:54:00:00:00:02" } else { "?mac=52:54:00:00:00:02" };
    follow(&lab, &pointer, other).refused(403, "TokenForOtherHost");
    for path in ["/config?mac=52:54:00:00:00:01", "/config/worker", "/report"] {
        lab.boot.get(path, &[]).refused(404, "NotFound");
    }
}

#[test]
fn flatcar_gets_its_pointer_by_url() {
    let lab = Lab::start("flatcar", None, &[]);
    let script = lab.script(ONE);
    assert_eq!((script.argument("flatcar.first_boot"), script.initrds().len()), (Some("1"), 1));
    assert_eq!(follow(&lab, &lab.live_config(ONE), "").status, 200);
}

#[test]
fn only_an_armed_machine_gets_an_installer_and_only_until_it_reports() {
    for (os, result) in [("fcos", "ok"), ("flatcar", "failed")] {
        let lab = Lab::start(os, Some("/dev/sda"), &[]);
        assert_is_left_alone(&lab);
        lab.machines("install", &["one"]).ok();
        assert!(lab.script("mac=52-54-00-00-00-02").boots_from_disk() && lab.script("hostname=one").boots_from_disk());

        let installer = lab.live_config(ONE);
        assert_eq!(contents(&installer, "/etc/hostname"), None);
        let pointer = contents(&installer, "/etc/mcs-install/pointer.ign").unwrap();
        assert_has(&pointer, &[&lab.server.https.url("/config"), "Bearer"]);
        // Neither a HEAD nor an operator's look takes the installation from the machine.
        assert_eq!(lab.boot.send(&format!("HEAD {} HTTP/1.1", POINTERS[1]), &[AS_IPXE], "").unwrap().status, 200);
        assert_eq!(lab.boot.get(POINTERS[0], &["User-Agent: curl/8"]).status, 200);
        let header = credential(&installer);
        assert_eq!(lab.server.https.get("/report", &[&header]).status, 204);
        lab.server.https.get("/report", &[]).refused(401, "ReportCredentialInvalid");

        let report = lab.server.https.send("POST /report HTTP/1.1", &[&header], &format!("result={result}"));
        assert_eq!(report.unwrap().status, 204);
        assert_is_left_alone(&lab);
        lab.server.https.get("/report", &[&header]).refused(409, "ReportSuperseded");
    }
}

#[test]
fn an_installer_may_not_erase_a_disk_that_the_fleet_no_longer_names() {
    let lab = Lab::start("fcos", Some("/dev/sda"), &[]);
    lab.machines("install", &["one"]).ok();
    let header = credential(&lab.live_config(ONE));
    lab.fleet.define(spec(local_image("fcos"), Some("/dev/sdb")));
    wait_until("the change", || lab.script(ONE).boots_from_disk());
    lab.machines("install", &["one"]).ok();
    lab.server.https.get("/report", &[&header]).refused(409, "ReportSuperseded");
}

#[test]
fn nothing_is_installed_once_the_state_directory_is_deleted() {
    let lab = Lab::start("fcos", Some("/dev/sda"), &[]);
    lab.machines("install", &["one"]).ok();
    assert!(!lab.script(ONE).boots_from_disk());
    // Deleting file by file would race with the server's own writes.
    std::fs::rename(lab.work.path("state"), lab.work.path("deleted")).unwrap();
    assert_is_left_alone(&lab);
    let Lab { server, fleet, work, .. } = lab;
    drop(server);
    assert_is_left_alone(&Lab::serving(fleet, work, &[]));
}

#[test]
fn a_machine_that_cannot_boot_is_told_why_and_asks_again() {
    let lab = Lab::start("fcos", None, &[]);
    lab.script("mac=52-54-00-00-00-09").waits("no machine with mac=52:54:00:00:00:09");
    lab.boot.get("/pointer.ign?mac=52-54-00-00-00-09", &[]).refused(503, "UnknownHost");
    lab.script("mac=52-54-00-00-00-01&arch=arm64").waits("not for aarch64");
    lab.script("mac=52-54-00-00-00-01&mac=52-54-00-00-00-02").waits("both one and two");
    lab.script("").waits("names no machine");
    // Matchbox's first script adds the hostname that DHCP gave.
    lab.script("uuid=&mac=52-54-00-00-00-01&domain=&hostname=two&serial=").kernel();
    lab.fleet.define(json!({"inventory": "hosts.csv", "pools": {"worker": {"configs": ["name.tmpl.bu"]}}}));
    lab.script_with("has no").waits("pool worker has no 'image'");
}

#[test]
fn an_unlisted_machine_runs_the_default_pool_but_is_never_installed() {
    for disk in [None, Some("/dev/sda")] {
        let mut spec = spec(local_image("fcos"), disk);
        spec["defaultPool"] = json!("worker");
        let fleet = fleet_of(spec);
        fleet.0.write("name.tmpl.bu", butane("/etc/hostname", "any"));
        let lab = Lab::serving(fleet, Folder::new(), &[]);
        match disk {
            Some(_) => assert!(lab.script("mac=52-54-00-00-00-09").boots_from_disk()),
            None => assert_eq!(follow(&lab, &lab.live_config("mac=52-54-00-00-00-09"), "").status, 200),
        }
    }
}

#[test]
fn no_text_of_a_client_or_an_inventory_adds_a_command() {
    let odd = "a || shell ; && ${x} # \\";
    let fleet = fleet_of(spec(local_image("flatcar"), None));
    fleet.0.write("hosts.csv", format!("name,serial,pool\none,{odd},worker\n"));
    let lab = Lab::serving(fleet, Folder::new(), &[]);
    let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let listed = format!("serial={}", encoded(odd));
    assert_eq!(follow(&lab, &lab.live_config(&listed), "").status, 200);

    let mut queries = vec![listed.clone(), format!("{listed}&arch={}", encoded(odd))];
    for name in ["mac", "uuid", "serial", "hostname"] {
        queries.push(format!("{name}={}", encoded(&format!("x\nshell\r\n{odd}"))));
    }
    for query in queries {
        let script = lab.script(&query).0.replace(" || goto retry\n", "\n").replace("#!ipxe\n", "");
        assert!(!script.contains(['$', '|', ';', '#', '\\', '\r']) && !script.contains("&&"), "{script}");
        assert!(script.lines().all(|line| !line.starts_with("shell")), "{script}");
    }
}

#[test]
fn the_address_rules_guard_every_path() {
    let lab = Lab::start("fcos", None, &["--allow-from=192.0.2.0/24"]);
    for path in ["/boot.ipxe", &format!("/ipxe?{ONE}"), POINTERS[0], POINTERS[1], "/assets/os/0/kernel"] {
        lab.boot.get(path, &[]).refused(403, "AddressNotAllowed");
    }
}
