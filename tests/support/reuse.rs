//! Control planes that outlive a test. Starting an API server takes seconds of CPU, and resetting its etcd takes none.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::process::{Child, Stdio};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::objects::controller_config;
use super::process::command;
use super::{base64, from_base64};

static IDLE: Mutex<Vec<Reusable>> = Mutex::new(Vec::new());

/// One test has this control plane to itself, as if from `ControlPlane::start`. It must leave the API server running.
pub struct ReusedPlane(Option<Reusable>);

struct Reusable {
    plane: ControlPlane,
    /// This is what etcd held once the CRDs were installed.
    baseline: BTreeMap<String, Value>,
    _janitor: Janitor,
}

/// A static is never dropped, so this process cleans up after a plane when the tests end, and with them its input.
struct Janitor(Child);

impl ControlPlane {
    pub fn reused() -> ReusedPlane {
        let idle = IDLE.lock().pop();
        let reusable = idle.inspect(Reusable::reset).unwrap_or_else(Reusable::start);
        reusable.plane.apply(&controller_config("kubelet CA", "root CA"));
        ReusedPlane(Some(reusable))
    }
}

impl Reusable {
    fn start() -> Self {
        let plane = ControlPlane::bare();
        plane.install_crds();
        Self { baseline: stored(&plane), _janitor: Janitor::of(&plane), plane }
    }

    /// The API server follows etcd, so it forgets along with it.
    fn reset(&self) {
        let now = stored(&self.plane);
        for key in now.keys().filter(|key| !self.baseline.contains_key(*key)) {
            self.plane.call_etcd("deleterange", &json!({"key": key}));
        }
        for (key, value) in self.baseline.iter().filter(|(key, value)| now.get(*key) != Some(value)) {
            self.plane.call_etcd("put", &json!({"key": key, "value": value}));
        }
        self.plane.write_bootstrap_token();
    }
}

/// Returns every object but the API server's own leases. Keys and values are in base64.
fn stored(plane: &ControlPlane) -> BTreeMap<String, Value> {
    let mut all = plane.call_etcd("range", &json!({"key": base64("/registry/"), "range_end": base64("/registry0")}));
    let pairs = all["kvs"].as_array_mut().unwrap().iter_mut();
    let objects = pairs.map(|pair| (pair["key"].as_str().unwrap().to_owned(), pair["value"].take()));
    objects.filter(|(key, _)| !from_base64(key).starts_with(b"/registry/leases/kube-system/")).collect()
}

impl Janitor {
    fn of(plane: &ControlPlane) -> Self {
        let script = r#"read -r _; kill -KILL "$1" "$2"; shift 2; rm -rf "$@""#;
        let mut janitor = command("sh", &["-c", script, "janitor"]);
        janitor.args(plane.daemons().map(|daemon| daemon.child.id().to_string()));
        janitor.args(plane.daemons().map(|daemon| daemon.logs.root())).arg(plane.files.root());
        Self(janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Deref for ReusedPlane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0.as_ref().unwrap().plane
    }
}

impl Drop for ReusedPlane {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            IDLE.lock().extend(self.0.take());
        }
    }
}
