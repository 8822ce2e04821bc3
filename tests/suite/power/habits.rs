//! What the BMCs of each maker do differently.

use serde_json::{Value, json};

use super::Lab;
use crate::support::redfish::{Answer, Machine, RESET, Request, SESSIONS, SYSTEM};

const SETTINGS: &str = "/redfish/v1/Systems/1/Settings";

/// The machine `w1` must restart once, from the network, and no session may stay open.
#[track_caller]
fn installs(lab: Lab) -> Vec<Request> {
    let lab = lab.once_served();
    lab.install_now(&["w1"]).ok();
    assert_eq!(lab.bmcs[0].boots(), [true]);
    assert!(lab.bmcs[0].machine().open_sessions.is_empty());
    lab.bmcs[0].requests()
}

fn answering(intercept: impl FnMut(&Request, &mut Machine) -> Option<Answer> + Send + 'static) -> Lab {
    let lab = Lab::of(1);
    lab.bmcs[0].intercept(intercept);
    lab
}

fn patches(requests: &[Request]) -> impl Iterator<Item = &Request> {
    requests.iter().filter(|request| request.method == "PATCH")
}

fn resets(requests: &[Request]) -> Vec<&str> {
    requests.iter().filter_map(|request| request.body["ResetType"].as_str()).collect()
}

fn with_settings(machine: &mut Machine, boot: Value) {
    machine.system()["@Redfish.Settings"] = json!({"SettingsObject": {"@odata.id": SETTINGS}});
    machine.resources[SETTINGS] = json!({"Boot": boot, "@odata.etag": "\"pending\""});
}

#[test]
fn every_path_comes_from_a_link() {
    let usual = Machine::with_mac("52:54:00:00:00:01").resources.to_string();
    let moved = usual.replace("Systems/1", "odd/Node.A").replace("v1/Systems", "v1/all").replace("Actions/", "do/");
    let moved = moved.replace("/EthernetInterfaces", "/ports");
    installs(Lab::with([Machine::of(serde_json::from_str(&moved).unwrap(), "/redfish/v1/odd/Node.A")]));
}

#[test]
fn a_redirect_on_the_same_host_keeps_its_method() {
    installs(answering(|request, machine| match request.path.strip_suffix("/moved") {
        Some(path) => Some(machine.answer(&Request { path: path.into(), ..request.clone() })),
        None => Some(Answer::status(301).with("Location", format!("{}/moved", request.path))),
    }));
}

#[test]
fn a_session_is_tried_first_and_closed_even_after_a_failure() {
    assert!(installs(Lab::of(1)).iter().all(|request| request.header("authorization").is_none()));

    let lab = answering(|request, _| request.is("POST", RESET).then(|| Answer::error(400, "Oem.1.0.NoPower")));
    lab.power("off", &["w1"]).exits(1, &["would not do the reset `ForceOff`", "NoPower"]);
    assert!(lab.bmcs[0].machine().open_sessions.is_empty());
}

#[test]
fn without_a_session_to_be_had_the_login_is_basic() {
    let refusals: [fn() -> Answer; 4] = [
        || Answer::status(404),
        || Answer::status(405),
        || Answer::error(503, "Base.1.8.SessionLimitExceeded"),
        || Answer::text(200, "{}"),
    ];
    for refusal in refusals {
        let lab = answering(move |request, _| request.is("POST", SESSIONS).then(refusal));
        lab.power("off", &["w1"]).ok();
        assert!(!lab.bmcs[0].is_on());
    }
}

#[test]
fn a_wrong_password_is_sent_once() {
    let with_sessions = Lab::of(1);
    let as_an_ilo = answering(|request, _| {
        request.is("POST", SESSIONS).then(|| Answer::error(400, "iLO.2.14.UnauthorizedLoginAttempt"))
    });
    let only_basic = Lab::of(1);
    only_basic.bmcs[0].machine().resources["/redfish/v1"]["Links"] = Value::Null;
    for lab in [with_sessions, as_an_ilo, only_basic] {
        lab.bmcs[0].machine().password = "another".into();
        lab.power("cycle", &["w1"]).exits(1, &["refused the user root or its password"]);
        assert_eq!(lab.bmcs[0].times_sent_a_password(), 1);
    }
}

#[test]
fn a_weak_etag_is_tried_as_it_is_then_strong_then_not_at_all() {
    let tried = [Some("W/\"7\""), Some("\"7\""), None];
    for (place, accepted) in tried.into_iter().enumerate() {
        let requests = installs(answering(move |request, machine| match &*request.method {
            "GET" if request.path == SYSTEM => Some(machine.answer(request).with("ETag", "W/\"7\"")),
            "PATCH" if request.header("if-match") != accepted => Some(Answer::status(412)),
            _ => None,
        }));
        assert_eq!(patches(&requests).map(|patch| patch.header("if-match")).collect::<Vec<_>>(), tried[..=place]);
    }
}

#[test]
fn a_change_of_power_is_waited_for() {
    let mut looks_left = 0;
    let lab = answering(move |request, machine| {
        if request.body["ResetType"] == "ForceOff" {
            looks_left = 3;
            return Some(Answer::status(202));
        }
        if request.is("GET", SYSTEM) && looks_left > 0 {
            looks_left -= 1;
            machine.set_power(["Off", "PoweringOff", "On"][looks_left]);
        }
        None
    });
    let types = json!(["On", "ForceOff", "GracefulRestart"]);
    lab.bmcs[0].machine().system()["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] = types;
    assert_eq!(resets(&installs(lab)), ["ForceOff", "On"]);
}

#[test]
fn an_idrac_10_takes_the_override_at_its_settings() {
    for listed in [json!({"BootSourceOverrideTarget": "None"}), json!({})] {
        let lab = answering(|request, machine| match (&*request.method, &*request.path) {
            ("PATCH", SYSTEM) => Some(Answer::error(400, "Base.1.18.PropertyNotWritable")),
            ("PATCH", SETTINGS) => Some(machine.set_boot(request)),
            _ => None,
        });
        with_settings(&mut lab.bmcs[0].machine(), listed);
        assert_eq!(patches(&installs(lab)).last().unwrap().header("if-match"), Some("\"pending\""));
    }
}

#[test]
fn an_idrac_that_is_not_ready_is_asked_again() {
    let mut refused = Vec::new();
    let requests = installs(answering(move |request, _| {
        let is_first = (request.method == "PATCH" || request.path == RESET) && !refused.contains(&request.path);
        refused.extend(is_first.then(|| request.path.clone()));
        is_first.then(|| Answer::error(if request.path == RESET { 500 } else { 400 }, "IDRAC.2.8.SYS518"))
    }));
    assert_eq!((patches(&requests).count(), resets(&requests).len()), (2, 2));
}

#[test]
fn an_ilo_whose_machine_is_in_its_firmware_is_switched_off_first() {
    let requests = installs(answering(|request, machine| {
        (request.method == "PATCH" && machine.is_on())
            .then(|| Answer::error(400, "iLO.2.25.UnableToModifyDuringSystemPOST"))
    }));
    assert_eq!(resets(&requests), ["ForceOff", "On"]);
}

#[test]
fn a_supermicro_has_its_reset_types_behind_action_info() {
    let lab = Lab::of(1);
    let info = format!("{SYSTEM}/ResetActionInfo");
    let parameters = json!([{"Name": "ResetType", "AllowableValues": ["ForceOn", "ForceOff", "PowerCycle"]}]);
    lab.bmcs[0].machine().resources[&info] = json!({"Parameters": parameters});
    lab.bmcs[0].machine().system()["Actions"]["#ComputerSystem.Reset"] =
        json!({"target": RESET, "@Redfish.ActionInfo": info});
    assert_eq!(resets(&installs(lab)), ["PowerCycle"]);
}

#[test]
fn an_xcc_takes_the_override_at_its_system_and_only_with_if_match() {
    let lab = answering(|request, _| {
        (request.method == "PATCH" && request.header("if-match") != Some("\"3\"")).then(|| Answer::status(428))
    });
    lab.bmcs[0].machine().system()["@odata.etag"] = json!("\"3\"");
    with_settings(&mut lab.bmcs[0].machine(), json!({"BootOrder": []}));
    assert_eq!(patches(&installs(lab)).map(|patch| &patch.path).collect::<Vec<_>>(), [SYSTEM]);
}

#[test]
fn an_ami_that_wants_the_mode_gets_the_one_that_it_has() {
    let lab = answering(|request, _| {
        let lacks_mode = request.method == "PATCH" && request.body["Boot"]["BootSourceOverrideMode"] != "Legacy";
        lacks_mode.then(|| Answer::error(400, "Base.1.8.PropertyMissing"))
    });
    lab.bmcs[0].machine().system()["Boot"]["BootSourceOverrideMode"] = json!("Legacy");
    installs(lab);
}

#[test]
fn a_board_of_gpus_is_passed_over_but_a_second_machine_is_not() {
    let lab = Lab::of(1);
    let other = "/redfish/v1/Systems/HGX";
    lab.bmcs[0].machine().resources["/redfish/v1/Systems"] =
        json!({"Members": [{"@odata.id": other}, {"@odata.id": SYSTEM}]});
    lab.bmcs[0].machine().resources[other] = json!({"PowerState": "Off"});
    lab.power("status", &[]).exits(0, &["w1    on"]);

    lab.bmcs[0].machine().resources[other]["Actions"] = json!({"#ComputerSystem.Reset": {"target": "/reset"}});
    lab.power("off", &["w1"]).exits(1, &["several systems", other, SYSTEM]);
    lab.set_inventory(&format!("name,mac,pool,bmc\nw1,@1,metal,#1{SYSTEM}\n"));
    installs(lab);
}
