//! `boot: media`, against simulated BMCs with each vendor's habits.

use serde_json::{Value, json};

use super::{ADDRESS, boot, finish_installing, secret_in, spec_with};
use crate::netboot::{Lab, fleet_of, local_image};
use crate::support::iso::Iso;
use crate::support::process::{Ran, mcs};
use crate::support::redfish::{Answer, Bmc, Machine, PASSWORD, Rack, Request, SYSTEM, USER};
use crate::support::{Folder, assert_has, wait_for, wait_until};

const MANAGER: &str = "/redfish/v1/Managers/1";
const DRIVES: &str = "/redfish/v1/VirtualMedia";
const FLOPPY: &str = "/redfish/v1/VirtualMedia/1";
const CD: &str = "/redfish/v1/VirtualMedia/2";
const INSERT: &str = "/redfish/v1/VirtualMedia/2/Insert";
const EJECT: &str = "/redfish/v1/VirtualMedia/2/Eject";

struct Site {
    lab: Lab,
    bmc: Bmc,
    secrets: Folder,
    _rack: Rack,
}

fn media_spec() -> Value {
    let mut spec = spec_with(&[ADDRESS]);
    spec["checkIn"] = json!(true);
    spec["bmc"] = json!({"user": USER, "passwordSecret": "bmc", "ca": "bmc-ca.crt"});
    spec["pools"]["worker"]["boot"] = json!("media");
    spec
}

/// Returns a machine whose drives are listed at `owner`.
fn with_drives_at(owner: &str) -> Machine {
    let link = |path: &str| json!({"@odata.id": path});
    let actions =
        json!({"#VirtualMedia.InsertMedia": {"target": INSERT}, "#VirtualMedia.EjectMedia": {"target": EJECT}});
    let mut machine = Machine::with_mac("52:54:00:00:00:01");
    machine.system()["Links"]["ManagedBy"] = json!([link(MANAGER)]);
    machine.resources[MANAGER] = json!({});
    machine.resources[owner]["VirtualMedia"] = link(DRIVES);
    machine.resources[DRIVES] = json!({"Members": [link(FLOPPY), link(CD)]});
    machine.resources[FLOPPY] =
        json!({"MediaTypes": ["Floppy", "USBStick"], "Inserted": true, "Image": "nfs://x/tools"});
    machine.resources[CD] = json!({"MediaTypes": ["CD", "DVD"], "Inserted": false, "Image": null, "Actions": actions});
    machine
}

fn load(machine: &mut Machine, image: &Value) -> Answer {
    let drive = &mut machine.resources[CD];
    if drive["Inserted"] == !image.is_null() {
        return Answer::error(400, "Base.1.8.ResourceInUse");
    }
    drive["Image"] = image.clone();
    drive["Inserted"] = json!(!image.is_null());
    Answer::status(204)
}

impl Site {
    /// `habit` sees each request before a well-behaved drive does.
    fn new(machine: Machine, mut habit: impl FnMut(&Request, &mut Machine) -> Option<Answer> + Send + 'static) -> Self {
        let rack = Rack::new();
        let bmc = rack.add(machine);
        bmc.intercept(move |request, machine| match habit(request, machine) {
            None if request.is("POST", INSERT) => Some(load(machine, &request.body["Image"])),
            None if request.is("POST", EJECT) => Some(load(machine, &Value::Null)),
            answer => answer,
        });
        let fleet = fleet_of(media_spec());
        fleet.0.write("os/live.iso", Iso::coreos().bytes());
        fleet.0.write("bmc-ca.crt", &rack.ca.pem);
        fleet.0.write("hosts.csv", format!("name,mac,pool,bmc\none,52:54:00:00:00:01,worker,{}\n", bmc.url()));
        let secrets = Folder::new();
        secrets.write("bmc", PASSWORD);
        let lab = Lab::serving(fleet, Folder::new(), &["--secrets-dir", secrets.root()]);
        wait_until("the server's offer", || lab.machines("iso", &["one"]).stderr.contains("is not armed"));
        Self { lab, bmc, secrets, _rack: rack }
    }

    fn install_now(&self) -> Ran {
        self.lab.machines("install", &["one", "--now", "--yes", "--secrets-dir", self.secrets.root()])
    }

    fn image(&self) -> Option<String> {
        self.bmc.machine().resources[CD]["Image"].as_str().map(str::to_owned)
    }

    #[track_caller]
    fn assert_booted_from(&self, target: &str) {
        let mut machine = self.bmc.machine();
        assert_eq!(machine.system()["Boot"]["BootSourceOverrideTarget"], target);
        assert_eq!(machine.system()["Boot"]["BootSourceOverrideEnabled"], "Disabled");
        assert_eq!(machine.boots, [false]);
        assert_eq!(machine.resources[FLOPPY]["Inserted"], true);
    }

    #[track_caller]
    fn run_the_installer(&self) {
        let url = self.image().unwrap();
        let iso = self.lab.server.https.get(&url[url.find("/iso/").unwrap()..], &[]).body;
        finish_installing(&self.lab, &boot(&self.lab.server.https, &iso));
    }

    #[track_caller]
    fn installs_and_ejects(&self, target: &str) {
        self.install_now().ok();
        self.assert_booted_from(target);
        self.run_the_installer();
        wait_until("the ejection", || self.lab.record("one").to_string().contains("its ISO is out of the drive"));
        assert_eq!(self.image(), None);
        assert!(self.bmc.machine().open_sessions.is_empty());
    }
}

#[test]
fn an_idrac_has_its_drives_at_the_system_or_the_manager_and_fails_just_after_an_ejection() {
    Site::new(with_drives_at(SYSTEM), |_, _| None).installs_and_ejects("Cd");

    let mut machine = with_drives_at(MANAGER);
    load(&mut machine, &json!("http://192.0.2.9/other.iso"));
    let mut failures = vec![Answer::error(500, "Base.1.8.GeneralError"), Answer::error(400, "IDRAC.2.8.SYS518")];
    Site::new(machine, move |request, _| request.is("POST", INSERT).then(|| failures.pop())?).installs_and_ejects("Cd");
}

#[test]
fn an_ilo_ejects_only_with_an_empty_object() {
    let site = Site::new(with_drives_at(MANAGER), |request, _| {
        let is_fine = request.body == json!({}) && request.header("content-type") == Some("application/json");
        (request.is("POST", EJECT) && !is_fine).then(|| Answer::status(415))
    });
    site.installs_and_ejects("Cd");
}

#[test]
fn a_supermicro_refuses_inserted_and_boots_its_drive_as_usb() {
    for (model, target) in [("SYS-1029P-WTR", "UsbCd"), ("ARS-111GL-NHR", "Cd")] {
        let mut machine = with_drives_at(MANAGER);
        machine.system()["Manufacturer"] = json!("Supermicro");
        machine.system()["Model"] = json!(model);
        machine.system()["Boot"]["BootSourceOverrideTarget@Redfish.AllowableValues"] = json!(["Pxe", "Cd", "UsbCd"]);
        let site = Site::new(machine, |request, _| {
            request.body.get("Inserted").map(|_| Answer::error(400, "Base.1.4.PropertyUnknown"))
        });
        site.installs_and_ejects(target);
    }
}

#[test]
fn an_xcc_takes_a_patch_with_the_drives_etag() {
    let mut machine = with_drives_at(MANAGER);
    machine.resources[CD]["Actions"].take();
    machine.resources[CD]["@odata.etag"] = json!("\"0\"");
    load(&mut machine, &json!("http://192.0.2.9/other.iso"));
    let mut version = 0;
    let site = Site::new(machine, move |request, machine| {
        if !request.is("PATCH", CD) {
            return None;
        }
        if request.header("if-match") != machine.resources[CD]["@odata.etag"].as_str() {
            return Some(Answer::status(412));
        }
        if request.body["Inserted"] != !request.body["Image"].is_null() {
            return Some(Answer::status(400));
        }
        version += 1;
        machine.resources[CD]["@odata.etag"] = json!(format!("\"{version}\""));
        Some(load(machine, &request.body["Image"]))
    });
    site.installs_and_ejects("Cd");
}

#[test]
fn a_bmc_may_take_only_https_want_the_protocol_named_and_mount_later() {
    let mut pending = None;
    let site = Site::new(with_drives_at(SYSTEM), move |request, machine| {
        if request.is("GET", CD) {
            let before = Answer::text(200, &machine.resources[CD]);
            return pending.take().map(|image| load(machine, &image)).map(|_| before);
        }
        request.is("POST", INSERT).then(|| {
            if request.body["TransferProtocolType"] != "HTTPS" {
                return Answer::error(400, "Base.1.8.ActionParameterMissing");
            }
            pending = Some(request.body["Image"].clone());
            Answer::status(202)
        })
    });
    site.install_now().ok();
    assert!(site.image().unwrap().starts_with("https://"));
    site.assert_booted_from("Cd");
}

#[test]
fn a_machine_is_not_restarted_without_its_iso_and_no_message_holds_the_url() {
    let site = Site::new(with_drives_at(SYSTEM), |request, _| {
        let words = json!({"error": {"message": format!("cannot fetch {}", request.body["Image"])}});
        request.is("POST", INSERT).then(|| Answer::text(400, words))
    });
    let said = site.install_now().exits(1, &["would not mount the ISO", "cannot fetch", "<secret>"]);
    let offer = site.bmc.requests().into_iter().find(|request| request.is("POST", INSERT)).unwrap();
    let path = site.lab.path(offer.body["Image"].as_str().unwrap());
    assert!(!(said + &site.lab.record("one").to_string()).contains(secret_in(&path)));
    site.lab.boot.get(&path, &[]).refused(404, "NotFound");
    assert!(site.bmc.boots().is_empty() && site.bmc.changes().iter().all(|change| change == "POST"));

    let site = Site::new(Machine::with_mac("52:54:00:00:00:01"), |_, _| None);
    site.install_now().exits(1, &["has no virtual CD drive"]);
    assert!(site.bmc.changes().is_empty());
}

#[test]
fn nothing_is_mounted_in_another_machine() {
    let mut machine = with_drives_at(SYSTEM);
    machine.resources[format!("{SYSTEM}/EthernetInterfaces/1")]["MACAddress"] = json!("52:54:00:00:00:99");
    let site = Site::new(machine, |_, _| None);
    site.install_now().exits(1, &["one"]);
    assert!(site.bmc.changes().is_empty());
}

#[test]
fn a_cancel_ejects_the_iso_but_not_what_was_mounted_since() {
    let site = Site::new(with_drives_at(SYSTEM), |_, _| None);
    site.install_now().ok();
    site.lab.machines("cancel", &["one"]).ok();
    wait_until("the ejection", || site.lab.record("one").to_string().contains("its ISO is out of the drive"));

    site.install_now().ok();
    site.bmc.machine().resources[CD]["Image"] = json!("http://192.0.2.9/rescue.iso");
    let asked = site.bmc.requests().len();
    site.lab.machines("cancel", &["one"]).ok();
    wait_until("a look", || site.bmc.requests()[asked..].iter().any(|request| request.method == "DELETE"));
    assert_eq!(site.image().unwrap(), "http://192.0.2.9/rescue.iso");
}

#[test]
fn a_rollout_mounts_the_iso_and_ejects_it() {
    let site = Site::new(with_drives_at(SYSTEM), |_, _| None);
    let state = site.lab.work.path("state");
    mcs(&["rollout", "start", site.lab.fleet.0.root(), "one", "--yes", "--state-dir", &state]).ok();
    wait_for("the restart", || site.bmc.boots().pop());
    site.assert_booted_from("Cd");
    site.run_the_installer();
    wait_until("the ejection", || site.image().is_none());
    assert_has(&site.lab.record("one").to_string(), &["its ISO was made", "installed"]);
}

#[test]
fn a_pool_that_could_not_boot_from_media_is_an_error() {
    let both = json!({"stream": "stable", "iso": true, "architectures": ["x86_64", "aarch64"]});
    for (place, value, fault) in [
        ("/pools/worker/boot", json!("cd"), "expected `network` or `media`"),
        ("/images/os", local_image("fcos"), "image os needs an ISO"),
        ("/images/os", both, "must be for one architecture"),
        ("/pools/worker/installDisk", Value::Null, "needs an `installDisk`"),
        ("/pools/worker/kernelArguments", json!(["a='b c'"]), "cannot hold `'`"),
    ] {
        let mut spec = media_spec();
        spec["bmc"].take();
        *spec.pointer_mut(place).unwrap() = value;
        fleet_of(spec).run("validate", &[]).exits(1, &["fleet.yaml:", fault]);
    }
}
