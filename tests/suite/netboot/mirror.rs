//! A web server on loopback for images, which can break off and can ignore ranges.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub struct Mirror {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub files: HashMap<String, Vec<u8>>,
    /// No response gets past this offset of its file.
    pub breaks_at: Option<usize>,
    pub ignores_ranges: bool,
    /// Responses carry this header in place of their true `Content-Length`.
    pub length_header: Option<&'static str>,
    /// Each is a request's target, and the offset that it asked for.
    pub requests: Vec<(String, usize)>,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}

impl Mirror {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = mirror.state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                answer(socket, &state);
            }
        });
        mirror
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Returns the file's URL.
    pub fn put(&self, name: &str, contents: impl Into<Vec<u8>>) -> String {
        self.state().files.insert(name.into(), contents.into());
        format!("http://{}/{name}", self.address)
    }

    /// Publishes a release for both architectures, whose files each hold their own name. Returns the stream's URL.
    pub fn release(&self, version: &str) -> String {
        let of = |architecture: &str| -> Value {
            let file = |kind: &str| {
                let name = format!("{kind}-{version}-{architecture}");
                json!({"location": self.put(&name, &*name), "sha256": sha256(name.as_bytes())})
            };
            let pxe = json!({"kernel": file("kernel"), "initramfs": file("initramfs"), "rootfs": file("rootfs")});
            json!({"artifacts": {"metal": {"release": version, "formats": {"pxe": pxe}}}})
        };
        let stream = json!({"stream": "stable", "architectures": {"x86_64": of("x86_64"), "aarch64": of("aarch64")}});
        self.put("stable.json", stream.to_string())
    }

    /// As `release`, with an ISO for x86_64.
    pub fn release_with_iso(&self, version: &str, iso: &[u8]) -> String {
        self.release(version);
        let mut stream: Value = serde_json::from_slice(&self.state().files["stable.json"]).unwrap();
        let disk = json!({"location": self.put(&format!("live-{version}.iso"), iso), "sha256": sha256(iso)});
        stream["architectures"]["x86_64"]["artifacts"]["metal"]["formats"]["iso"] = json!({"disk": disk});
        self.put("stable.json", stream.to_string())
    }
}

fn answer(mut socket: TcpStream, state: &Mutex<State>) {
    let head: Vec<_> =
        BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let range = |line: &String| line.to_lowercase().strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok();
    let asked = head.iter().find_map(range).unwrap_or(0);
    let mut state = state.lock().unwrap();
    state.requests.push((target.into(), asked));
    let name = target.split('?').next().unwrap().rsplit('/').next().unwrap();
    let (status, file, offset) = match state.files.get(name) {
        None => ("404 Not Found".to_owned(), &[][..], 0),
        Some(file) if asked == 0 || state.ignores_ranges => ("200 OK".to_owned(), &file[..], 0),
        Some(file) if asked >= file.len() => ("416 Range Not Satisfiable".to_owned(), &[][..], 0),
        Some(file) => (
            format!("206 Partial Content\r\nContent-Range: bytes {asked}-{}/{}", file.len() - 1, file.len()),
            &file[..],
            asked,
        ),
    };
    let length = state.length_header.map_or(format!("Content-Length: {}", file.len() - offset), String::from);
    _ = write!(socket, "HTTP/1.1 {status}\r\n{length}\r\nConnection: close\r\n\r\n");
    _ = socket.write_all(&file[offset..state.breaks_at.unwrap_or(file.len()).clamp(offset, file.len())]);
}
