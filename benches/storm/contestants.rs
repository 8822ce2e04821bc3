//! The servers that are compared. All get the same certificate, and the static ones get our bytes.

use rustix::process::Signal;

use crate::support::client::{Client, accept};
use crate::support::pki::Ca;
use crate::support::process::{Daemon, PRODUCT, command, free_port};
use crate::support::{Folder, wait_until};

pub struct Contestant {
    pub name: &'static str,
    pub daemon: Daemon,
    pub client: Client,
    pub path: &'static str,
    /// The size of the body that it serves.
    pub bytes: usize,
}

pub struct Site {
    pub ca: Ca,
    /// Holds the certificate, and the body for the static servers.
    pub files: Folder,
    /// `bootstrap` and its flags, which the Go server takes too.
    pub arguments: Vec<String>,
    pub path: &'static str,
}

impl Site {
    /// With its log and its metrics on.
    pub fn ours(&self) -> Contestant {
        self.release("ours", PRODUCT)
    }

    pub fn release(&self, name: &'static str, program: &str) -> Contestant {
        self.start(name, |port| {
            let mut server = command(program, &[]);
            server.args(&self.arguments).arg(format!("--secure-port={port}"));
            server.args(["--bind-address=127.0.0.1", "--insecure-port=off", "--admin-address=127.0.0.1:0"]);
            server
        })
    }

    pub fn go(&self, program: &str) -> Contestant {
        self.start("Go", |port| {
            let mut server = command(program, &[]);
            server
                .args(&self.arguments)
                .args([format!("--secure-port={port}"), format!("--insecure-port={}", free_port())]);
            server
        })
    }

    pub fn bare(&self) -> Contestant {
        let program = std::env::current_exe().unwrap();
        self.start("bare", |port| command(program.to_str().unwrap(), &["--bare", &port.to_string(), self.files.root()]))
    }

    pub fn nginx(&self) -> Contestant {
        let root = self.files.root();
        self.files.set_mode("", 0o755);
        self.start("nginx", |port| {
            let spill = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {root}/spill;")).concat();
            let config = format!(
                "daemon off; worker_processes auto; pid {root}/pid; error_log stderr; events {{ worker_connections 4096; }}
                 http {{ {spill} access_log {root}/access.log; sendfile on; server {{
                   listen 127.0.0.1:{port} ssl; ssl_certificate {root}/tls.crt; ssl_certificate_key {root}/tls.key;
                   ssl_protocols TLSv1.2 TLSv1.3; ssl_session_tickets off; location = /config/master {{ alias {root}/body; }}
                 }} }}"
            );
            command("nginx", &["-e", "stderr", "-c", &self.files.write("nginx.conf", config)])
        })
    }

    fn start(&self, name: &'static str, launch: impl FnOnce(u16) -> std::process::Command) -> Contestant {
        let port = free_port();
        let (daemon, client) =
            (Daemon::start(launch(port)), Client::secure(([127, 0, 0, 1], port).into(), &self.ca.pem));
        let request = format!("GET {} HTTP/1.1", self.path);
        wait_until(name, || client.send(&request, &[], "").is_ok_and(|answer| answer.status == 200));
        let bytes = client.get(self.path, &[&accept("3.3.0")]).body.len();
        Contestant { name, daemon, client, path: self.path, bytes }
    }
}

impl Drop for Contestant {
    /// A killed nginx would leave its workers behind.
    fn drop(&mut self) {
        self.daemon.signal(Signal::TERM);
        self.daemon.exit_code();
    }
}
