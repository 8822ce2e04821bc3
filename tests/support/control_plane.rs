//! A real etcd and kube-apiserver on loopback, with RBAC on.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::client::{Client, Response};
use super::objects::{MCO, controller_config};
use super::pki::Ca;
use super::process::{Daemon, Ran, command, free_port, run};
use super::server::Server;
use super::{Folder, in_repository, wait_until};

pub const MCO_NAMESPACE: &str = "openshift-machine-config-operator";
pub const MACHINE_API: &str = "openshift-machine-api";
const ADMIN_TOKEN: &str = "a-token-for-this-loopback-cluster";

pub struct ControlPlane {
    pub api_server: Option<Daemon>,
    store: Daemon,
    etcd: Client,
    api: Client,
    pub files: Folder,
}

impl ControlPlane {
    /// Starts one with OpenShift's namespaces, and no CRDs.
    pub fn bare() -> Self {
        Self::bare_at(([127, 0, 0, 1], free_port()).into())
    }

    /// An address off loopback is for a node, and belongs in a network namespace of the test's own.
    pub fn bare_at(address: SocketAddr) -> Self {
        let (files, ca) = (Folder::new(), Ca::new("API CA"));
        let loopback = || ([127, 0, 0, 1], free_port()).into();
        let (etcd, peer) = (Client::plain(loopback()), Client::plain(loopback()).url(""));
        let mut store = command(&asset("etcd"), &["--data-dir", &files.path("etcd"), "--unsafe-no-fsync"]);
        store.args(["--listen-client-urls", &etcd.url(""), "--advertise-client-urls", &etcd.url("")]);
        store.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        store.arg("--max-request-bytes=4000000");
        store.arg(format!("--initial-cluster=default={peer}"));
        ca.leaf_for(&address.ip().to_string()).install(&files);
        files.write("ca.crt", &ca.pem);
        files.write("accounts.key", ca.rsa_leaf().key);
        files.write("tokens.csv", format!("{ADMIN_TOKEN},admin,admin,system:masters\n"));
        let api = Client::secure(address, &ca.pem);
        let mut plane = Self { api_server: None, store: Daemon::start(store), etcd, api, files };
        plane.write_bootstrap_token();
        plane.start_api_server();
        for name in [MCO_NAMESPACE, MACHINE_API, "openshift-image-registry"] {
            plane.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        }
        plane
    }

    /// Starts one with the CRDs and a ControllerConfig, for a test that stops it. Others take `reused`.
    pub fn start() -> Self {
        let plane = Self::bare();
        plane.install_crds();
        plane.apply(&controller_config("kubelet CA", "root CA"));
        plane
    }

    /// `MCS_TEST_CRDS` names a directory of OpenShift's own, to use instead of the minimal ones.
    pub fn install_crds(&self) {
        let openshift = std::env::var("MCS_TEST_CRDS").unwrap_or(in_repository("tests/crds/machineconfiguration.yaml"));
        let (others, ours) =
            (in_repository("tests/crds/others.yaml"), in_repository("deploy/base/hostconfig-crd.yaml"));
        self.kubectl(&["create", "-f", &openshift, "-f", &others, "-f", &ours]).ok();
        wait_until("the CRDs", || {
            self.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).code == Some(0)
        });
    }

    /// Called again after `api_server` was taken, it brings the same cluster back.
    pub fn start_api_server(&mut self) {
        let mut api = command(&asset("kube-apiserver"), &["--etcd-servers", &self.etcd.url("")]);
        api.arg(format!("--secure-port={}", self.api.address.port()));
        let address = self.api.address.ip();
        api.args([format!("--bind-address={address}"), format!("--advertise-address={address}")]);
        api.args(["--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=https://kubernetes.default.svc"]);
        api.args(["--authorization-mode=RBAC", "--endpoint-reconciler-type=none"]);
        // Each of these waits for a controller that the tests do not run.
        let unattended = if address.is_loopback() { "ServiceAccount" } else { "TaintNodesByCondition" };
        api.arg(format!("--disable-admission-plugins={unattended}"));
        for (flag, name) in [
            ("tls-cert-file", "tls.crt"),
            ("tls-private-key-file", "tls.key"),
            ("token-auth-file", "tokens.csv"),
            ("service-account-key-file", "accounts.key"),
            ("service-account-signing-key-file", "accounts.key"),
        ] {
            api.arg(format!("--{flag}={}", self.files.path(name)));
        }
        self.api_server = Some(Daemon::start(api));
        wait_until("the API server", || self.try_call("GET /readyz", "", "").is_ok_and(|answer| answer.status == 200));
    }

    pub fn write_bootstrap_token(&self) {
        self.files.write("bootstrap-token/token", "first-node-token");
        self.files.write("bootstrap-token/ca.crt", "the mounted API CA");
    }

    pub fn daemons(&self) -> [&Daemon; 2] {
        [self.api_server.as_ref().unwrap(), &self.store]
    }

    pub fn call_etcd(&self, method: &str, request: &Value) -> Value {
        self.etcd.send(&format!("POST /v3/kv/{method} HTTP/1.0"), &[], &request.to_string()).unwrap().json()
    }

    pub fn admin_kubeconfig(&self) -> String {
        self.kubeconfig("admin", ADMIN_TOKEN)
    }

    pub fn account_kubeconfig(&self, namespace: &str, account: &str) -> String {
        self.kubeconfig(account, self.kubectl(&["create", "token", "-n", namespace, account]).ok().trim())
    }

    /// Returns the kubeconfig of a service account that has these rules, and no others.
    pub fn account_with(&self, name: &str, rules: Value) -> String {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let metadata = json!({"name": name, "namespace": MCO_NAMESPACE});
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        self.apply(&json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}));
        self.apply(&json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": MCO_NAMESPACE}],
        }));
        self.account_kubeconfig(MCO_NAMESPACE, name)
    }

    /// Returns an account with the rules of OpenShift's own server, from 4.21 on.
    pub fn upstream_account(&self) -> String {
        self.account_with("upstream", upstream_rules())
    }

    /// Returns an account with the rules of OpenShift's own server in 4.13 to 4.15.
    pub fn old_upstream_account(&self) -> String {
        let rules = json!([
            {"apiGroups": [MCO], "resources": ["machineconfigs", "machineconfigpools"], "verbs": ["*"]},
            {"apiGroups": [MCO], "resources": ["controllerconfigs"], "verbs": ["get", "list", "watch"]},
        ]);
        self.account_with("old-upstream", rules)
    }

    pub fn serve(&self, kubeconfig: &str, flags: &[&str]) -> Server {
        let tokens = self.files.path("bootstrap-token");
        let own = [
            "start",
            "--apiserver-url=https://api-int.example.com:6443",
            "--kubeconfig",
            kubeconfig,
            "--bootstrap-token-dir",
            &tokens,
        ];
        Server::start(&[&own, flags].concat())
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Ran {
        run(self.kubectl_command(arguments), b"")
    }

    pub fn kubectl_command(&self, arguments: &[&str]) -> std::process::Command {
        let own = ["--kubeconfig", &self.admin_kubeconfig(), "--cache-dir", &self.files.path("cache")];
        command(&asset("kubectl"), &[&own, arguments].concat())
    }

    /// Creates the object, or replaces the one that exists. Its status too.
    #[track_caller]
    pub fn apply(&self, object: &Value) {
        let (path, body) = (path_of(object), object.to_string());
        let mut answer = self.call(&format!("POST {}", path.rsplit_once('/').unwrap().0), &body);
        if answer.status == 409 {
            let mut newer = object.clone();
            newer["metadata"]["resourceVersion"] = self.get(object).json()["metadata"]["resourceVersion"].take();
            answer = self.replace(&newer);
        }
        answer.json();
        if let Some(status) = object.get("status") {
            self.call(&format!("PATCH {path}/status"), &json!({"status": status}).to_string()).json();
        }
    }

    /// Only its kind, name and namespace count.
    pub fn get(&self, object: &Value) -> Response {
        self.call(&format!("GET {}", path_of(object)), "")
    }

    pub fn delete(&self, object: &Value) {
        self.call(&format!("DELETE {}", path_of(object)), "").json();
    }

    pub fn replace(&self, object: &Value) -> Response {
        self.call(&format!("PUT {}", path_of(object)), &object.to_string())
    }

    #[track_caller]
    pub fn call(&self, request: &str, body: &str) -> Response {
        self.try_call(request, if request.starts_with("PATCH") { "merge-patch+" } else { "" }, body).unwrap()
    }

    /// It speaks HTTP/1.0, so that no answer is chunked.
    fn try_call(&self, request: &str, flavour: &str, body: &str) -> std::io::Result<Response> {
        let headers =
            [&*format!("Authorization: Bearer {ADMIN_TOKEN}"), &format!("Content-Type: application/{flavour}json")];
        self.api.send(&format!("{request} HTTP/1.0"), &headers, body)
    }

    fn kubeconfig(&self, name: &str, token: &str) -> String {
        let cluster = json!({"server": self.api.url(""), "certificate-authority": "ca.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}], "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        });
        self.files.put(&format!("{name}.kubeconfig"), &config)
    }
}

pub fn upstream_rules() -> Value {
    let (watch, list) = (["get", "list", "watch"], ["get", "list"]);
    json!([
        {"apiGroups": [MCO], "resources": ["machineconfigs", "machineconfigpools"], "verbs": ["*"]},
        {"apiGroups": [MCO], "resources": ["controllerconfigs", "machineosconfigs", "machineosbuilds"], "verbs": watch},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": watch},
        {"apiGroups": ["", "route.openshift.io"], "resources": ["services", "routes"], "verbs": list},
    ])
}

/// One of the cluster's own settings, such as its APIServer. `fields` holds its `spec` or `status`.
pub fn cluster_setting(kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = "config.openshift.io/v1".into();
    fields["kind"] = kind.into();
    fields["metadata"] = json!({"name": name});
    fields
}

pub fn cluster_version(version: &str) -> Value {
    let history = json!([{"state": "Completed", "version": version}]);
    cluster_setting(
        "ClusterVersion",
        "version",
        json!({"status": {"desired": {"version": version}, "history": history}}),
    )
}

/// A Secret as OpenShift's operator writes it for each pool.
pub fn operators_user_data(name: &str, text: &str) -> Value {
    let mut secret = user_data(name, text);
    secret["metadata"]["labels"] = json!({format!("{MCO}/managed-ca-bundle-derived-from-configmap"): ""});
    secret
}

pub fn ca_bundle(pem: &str) -> Value {
    let metadata = json!({"name": "machine-config-server-ca", "namespace": MCO_NAMESPACE});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca-bundle.crt": pem}})
}

pub fn user_data(name: &str, text: &str) -> Value {
    let metadata = json!({"name": name, "namespace": MACHINE_API});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"userData": super::base64(text)}})
}

fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let version = text("/apiVersion").unwrap();
    let namespace = text("/metadata/namespace").map_or(String::new(), |name| format!("/namespaces/{name}"));
    let (root, kind) = (if version == "v1" { "api" } else { "apis" }, text("/kind").unwrap().to_lowercase());
    format!("/{root}/{version}{namespace}/{kind}s/{}", text("/metadata/name").unwrap())
}

/// Finds a program in `KUBEBUILDER_ASSETS` if it is there, and else on the path.
pub fn asset(name: &str) -> String {
    let given = std::env::var("KUBEBUILDER_ASSETS").map(|folder| format!("{folder}/{name}"));
    given.ok().filter(|path| std::path::Path::new(path).exists()).unwrap_or(name.into())
}
