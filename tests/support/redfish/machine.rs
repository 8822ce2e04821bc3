//! What a well-behaved BMC answers, and what its machine then does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::base64;

pub const USER: &str = "root";
pub const PASSWORD: &str = "c0rrect \"horse\"";
pub const SYSTEM: &str = "/redfish/v1/Systems/1";
pub const RESET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";
pub const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// This has no slash at its end.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

pub struct Machine {
    /// These are by their paths.
    pub resources: Value,
    /// This is the path of the system that is reset.
    pub system: String,
    pub password: String,
    pub open_sessions: BTreeSet<String>,
    pub boots: Vec<bool>,
    pub(super) on_boot: Option<Box<dyn FnMut(bool) + Send>>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn is(&self, method: &str, path: &str) -> bool {
        self.method == method && self.path == path
    }
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self::text(status, "")
    }

    pub fn text(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    /// `message` is a name from a message registry, such as `IDRAC.2.8.SYS518`.
    pub fn error(status: u16, message: &str) -> Self {
        Self::text(status, json!({"error": {"@Message.ExtendedInfo": [{"MessageId": message}]}}))
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

impl Machine {
    /// The machine is on.
    pub fn with_mac(mac: &str) -> Self {
        let link = |path: &str| json!({"@odata.id": path});
        let ports = format!("{SYSTEM}/EthernetInterfaces");
        let port = format!("{ports}/1");
        let types = ["On", "ForceOff", "GracefulShutdown", "ForceRestart"];
        let resources = json!({
            "/redfish/v1": {"Systems": link("/redfish/v1/Systems"), "Links": {"Sessions": link(SESSIONS)}},
            "/redfish/v1/Systems": {"Members": [link(SYSTEM)]},
            SYSTEM: {
                "PowerState": "On",
                "Boot": {"BootSourceOverrideTarget": "None", "BootSourceOverrideEnabled": "Disabled"},
                "EthernetInterfaces": link(&ports),
                "Actions": {"#ComputerSystem.Reset": {"target": RESET, "ResetType@Redfish.AllowableValues": types}},
            },
            &ports: {"Members": [link(&port)]},
            &port: {"MACAddress": mac.to_uppercase()},
        });
        Self::of(resources, SYSTEM)
    }

    pub fn of(resources: Value, system: &str) -> Self {
        Self {
            resources,
            system: system.into(),
            password: PASSWORD.into(),
            open_sessions: BTreeSet::new(),
            boots: Vec::new(),
            on_boot: None,
        }
    }

    pub fn system(&mut self) -> &mut Value {
        &mut self.resources[&self.system]
    }

    pub fn is_on(&self) -> bool {
        self.resources[&self.system]["PowerState"] == "On"
    }

    pub fn set_power(&mut self, state: &str) {
        self.system()["PowerState"] = json!(state);
    }

    /// Takes the `Boot` of a PATCH, wherever that was sent.
    pub fn set_boot(&mut self, request: &Request) -> Answer {
        for (key, value) in request.body["Boot"].as_object().unwrap() {
            self.system()["Boot"][key] = value.clone();
        }
        Answer::status(204)
    }

    pub fn answer(&mut self, request: &Request) -> Answer {
        if request.is("POST", SESSIONS) {
            return self.open_session(request);
        }
        let basic = format!("Basic {}", base64(format!("{USER}:{}", self.password)));
        let has_session = request.header("x-auth-token").is_some_and(|token| self.open_sessions.contains(token));
        if !has_session && request.header("authorization") != Some(&basic) && !request.is("GET", "/redfish/v1") {
            return Answer::status(401);
        }
        let is_reset = self.system()["Actions"]["#ComputerSystem.Reset"]["target"] == *request.path;
        match (&*request.method, self.resources.get(&request.path)) {
            ("GET", Some(resource)) => Answer::text(200, resource),
            ("PATCH", _) if request.path == self.system => self.set_boot(request),
            ("POST", _) if is_reset => self.reset(request.body["ResetType"].as_str().unwrap()),
            ("DELETE", _) if self.open_sessions.remove(&request.path) => Answer::status(204),
            (_, Some(_)) => Answer::status(405),
            (_, None) => Answer::status(404),
        }
    }

    /// A session's token is its path.
    fn open_session(&mut self, request: &Request) -> Answer {
        if request.body != json!({"UserName": USER, "Password": self.password}) {
            return Answer::status(401);
        }
        let path = format!("{SESSIONS}/{}", fastrand::u64(..));
        self.open_sessions.insert(path.clone());
        Answer::text(201, "{}").with("Location", &path).with("X-Auth-Token", &path)
    }

    fn reset(&mut self, reset_type: &str) -> Answer {
        let action = &self.resources[&self.system]["Actions"]["#ComputerSystem.Reset"];
        let info = &self.resources[action["@Redfish.ActionInfo"].as_str().unwrap_or_default()];
        let types =
            action.get("ResetType@Redfish.AllowableValues").unwrap_or(&info["Parameters"][0]["AllowableValues"]);
        if types.as_array().is_some_and(|types| !types.contains(&json!(reset_type))) {
            return Answer::error(400, "Base.1.8.ActionParameterValueNotInList");
        }
        match (reset_type, self.is_on()) {
            ("ForceOff" | "GracefulShutdown" | "PushPowerButton", true) => self.set_power("Off"),
            ("On" | "ForceOn" | "PushPowerButton", false)
            | ("ForceRestart" | "GracefulRestart" | "PowerCycle", true) => self.boot(),
            _ => return Answer::error(409, "Base.1.8.NoOperation"),
        }
        Answer::status(204)
    }

    fn boot(&mut self) {
        self.set_power("On");
        let boot = &mut self.system()["Boot"];
        let from_network = boot["BootSourceOverrideTarget"] == "Pxe" && boot["BootSourceOverrideEnabled"] != "Disabled";
        if boot["BootSourceOverrideEnabled"] == "Once" {
            boot["BootSourceOverrideEnabled"] = json!("Disabled");
        }
        self.boots.push(from_network);
        if let Some(on_boot) = &mut self.on_boot {
            on_boot(from_network);
        }
    }
}
