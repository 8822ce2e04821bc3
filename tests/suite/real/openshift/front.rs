//! A front for the real API server, for the answers that it cannot be made to give on demand.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::control_plane::ControlPlane;
use crate::support::process::{Daemon, free_port};
use crate::support::wait_until;

/// The next `times` requests whose line holds `path` get `status`.
#[derive(Default)]
struct Fault {
    path: String,
    status: u16,
    times: usize,
}

pub struct Front {
    pub kubeconfig: String,
    fault: Arc<Mutex<Fault>>,
    _proxy: Daemon,
}

impl Front {
    pub fn of(plane: &ControlPlane) -> Self {
        let behind = free_port();
        let proxy =
            Daemon::start(plane.kubectl_command(&["proxy", "--address=127.0.0.1", &format!("--port={behind}")]));
        wait_until("kubectl's proxy", || TcpStream::connect(("127.0.0.1", behind)).is_ok());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "front",
            "clusters": [{"name": "front", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "front", "context": {"cluster": "front"}}],
        });
        let fault = Arc::<Mutex<Fault>>::default();
        let shared = fault.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let fault = shared.clone();
                std::thread::spawn(move || answer(client, behind, &fault));
            }
        });
        Self { kubeconfig: plane.files.put("front.kubeconfig", &config), fault, _proxy: proxy }
    }

    pub fn fail(&self, path: &str, status: u16, times: usize) {
        *self.fault.lock().unwrap() = Fault { path: path.into(), status, times };
    }

    pub fn failures_left(&self) -> usize {
        self.fault.lock().unwrap().times
    }
}

/// Serves one request, and closes the connection.
fn answer(mut client: TcpStream, behind: u16, fault: &Mutex<Fault>) -> std::io::Result<()> {
    let (mut request, mut line) = (BufReader::new(client.try_clone()?), String::new());
    request.read_line(&mut line)?;
    let status = {
        let mut fault = fault.lock().unwrap();
        let applies = fault.times > 0 && line.contains(&fault.path);
        fault.times -= usize::from(applies);
        applies.then_some(fault.status)
    };
    if let Some(code) = status {
        let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code}).to_string();
        let headers = format!("Retry-After: 1\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(client, "HTTP/1.1 {code} Fault\r\n{headers}\r\n\r\n{body}")?;
        return std::io::copy(&mut request, &mut std::io::sink()).map(drop);
    }
    let mut api = TcpStream::connect(("127.0.0.1", behind))?;
    write!(api, "{line}Connection: close\r\n")?;
    let mut to_api = api.try_clone()?;
    std::thread::spawn(move || std::io::copy(&mut request, &mut to_api));
    std::io::copy(&mut api, &mut client)?;
    client.shutdown(Shutdown::Both)
}
