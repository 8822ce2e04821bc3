//! Running the product and other programs.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use serde_json::Value;

use super::{Folder, assert_has, wait_for};

/// `MCS_TEST_BINARY` is the absolute path of another build to test, such as the release.
pub const PRODUCT: &str = match option_env!("MCS_TEST_BINARY") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_machine-config-server"),
};

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the product to its end.
pub fn mcs(arguments: &[&str]) -> Ran {
    run(command(PRODUCT, arguments), b"")
}

/// It reaches no cluster and no proxy that the developer has set up.
pub fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    command
}

pub fn run(mut command: Command, stdin: &[u8]) -> Ran {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut input = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.write_all(stdin));
        child.wait_with_output().unwrap()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

fn spawn(command: &mut Command) -> Child {
    let program = command.get_program().to_owned();
    command.spawn().unwrap_or_else(|error| panic!("cannot run {program:?}: {error}; tests/real-parts installs it"))
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Returns both streams.
    #[track_caller]
    pub fn exits(self, code: i32, saying: &[&str]) -> String {
        let said = self.stdout + &self.stderr;
        assert_eq!(self.code, Some(code), "{said}");
        assert_has(&said, saying);
        said
    }
}

/// A program in the background. Dropping it kills it.
pub struct Daemon {
    pub child: Child,
    pub logs: Folder,
}

impl Daemon {
    pub fn start(mut command: Command) -> Self {
        let logs = Folder::new();
        let file = |name| File::create(logs.path(name)).unwrap();
        Self { child: spawn(command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"))), logs }
    }

    /// Its stderr is a pipe that stays in `child`.
    pub fn start_piped(mut command: Command) -> Self {
        let logs = Folder::new();
        logs.write("stderr", "");
        Self { child: spawn(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped())), logs }
    }

    pub fn log(&self) -> String {
        self.logs.read("stderr")
    }

    pub fn stdout(&self) -> String {
        self.logs.read("stdout")
    }

    /// The first JSON log line with this message.
    #[track_caller]
    pub fn logged(&mut self, message: &str) -> Value {
        wait_for(message, || {
            let ended = self.child.try_wait().unwrap();
            let log = self.log();
            let found = log.lines().flat_map(serde_json::from_str::<Value>).find(|line| line["message"] == message);
            assert!(found.is_some() || ended.is_none(), "it ended early:\n{log}");
            found
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().rev().take(12).map(|line| &line[..line.floor_char_boundary(400)]).collect();
            eprintln!("--- the last log lines of process {}, newest first\n{}", self.child.id(), lines.join("\n"));
        }
    }
}

/// For programs that cannot pick their own. It lies below the range that the kernel hands out.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 20) as u16 * 500;
    let mut candidates = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}
