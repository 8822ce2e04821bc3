//! A cluster with a real scheduler and real controllers, whose one node is the guest.

use serde_json::{Value, json};

use super::guest::{Guest, wait_patiently};
use crate::support::control_plane::{ControlPlane, asset};
use crate::support::objects::controller_config;
use crate::support::process::{Daemon, command, run};
use crate::support::{Folder, in_repository};

const CONTROLLERS: &str =
    "--controllers=daemonset,deployment,replicaset,serviceaccount,root-ca-cert-publisher,persistentvolume-binder";

pub struct Cluster<'a> {
    pub guest: &'a Guest,
    pub plane: ControlPlane,
    _daemons: [Daemon; 2],
}

impl<'a> Cluster<'a> {
    /// The API server has the address of the Service `kubernetes`, so pods reach it without kube-proxy.
    pub fn around(guest: &'a Guest) -> Self {
        let plane = ControlPlane::bare_at("10.0.0.1:443".parse().unwrap());
        plane.install_crds();
        plane.apply(&controller_config("kubelet CA", "root CA"));
        plane.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}));
        let kubeconfig = plane.admin_kubeconfig();
        let credentials =
            [("kubeconfig", plane.files.read("admin.kubeconfig")), ("ca.crt", plane.files.read("ca.crt"))];
        guest.write("/etc/kubernetes", &credentials);
        guest.shell("systemctl start --no-block kubelet");
        let start = |program: &str, flags: &[&str]| {
            let own = ["--kubeconfig", &kubeconfig, "--leader-elect=false", "--secure-port=0"];
            Daemon::start(command(&asset(program), &[&own, flags].concat()))
        };
        let controllers =
            start("kube-controller-manager", &[CONTROLLERS, "--root-ca-file", &plane.files.path("ca.crt")]);
        let cluster = Self { guest, _daemons: [controllers, start("kube-scheduler", &[])], plane };
        wait_patiently("the node", || is_ready(&cluster.plane.call("GET /api/v1/nodes/node", "").json()));
        cluster
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        self.plane.kubectl(&arguments.split_whitespace().collect::<Vec<_>>()).ok()
    }

    /// Applies a folder of deploy/, with only the edits that its comments ask for.
    pub fn apply_shipped(&self, folder: &str, image: &str) {
        let copy = Folder::new();
        run(command("cp", &["-rT", &in_repository(&format!("deploy/{folder}")), copy.root()]), b"").ok();
        let named = format!("newName: localhost/{image}\n    newTag:");
        copy.write("kustomization.yaml", copy.read("kustomization.yaml").replace("newTag:", &named));
        copy.write("server.yaml", copy.read("server.yaml").replace("# - --rollout-hook", "- --rollout-hook"));
        self.kubectl(&format!("apply --validate=strict -k {}", copy.root()));
    }

    pub fn pod(&self, component: &str) -> Option<Value> {
        let request = format!("GET /api/v1/pods?labelSelector=app.kubernetes.io/component={component}");
        self.plane.call(&request, "").json()["items"].get(0).cloned()
    }

    /// Returns the pod once `holds` says so. It must not have been restarted on the way.
    #[track_caller]
    pub fn wait_for_pod(&self, component: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_patiently(&format!("the pod of {component}"), || {
            self.pod(component).is_some_and(|pod| {
                let container = &pod["status"]["containerStatuses"][0];
                assert_eq!(container["restartCount"].as_u64().unwrap_or(0), 0, "{container}");
                holds(&pod)
            })
        });
        self.pod(component).unwrap()
    }

    /// Returns /proc/PID/status of each of the product's processes in the guest.
    pub fn processes(&self) -> String {
        self.guest.shell("for pid in $(pidof machine-config-server); do cat /proc/$pid/status; done")
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.plane.kubectl(&["get", "events,pods", "--all-namespaces"]).stdout);
        }
    }
}

pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
