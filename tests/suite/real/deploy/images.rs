//! The Containerfile, built by buildah on base images that need no registry.

use std::path::Path;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

use crate::support::process::{PRODUCT, Ran, command, run};
use crate::support::{Folder, in_repository};

/// Returns the folder that tests/node/prepare has filled.
pub fn prepared() -> &'static str {
    static TOOLS: OnceLock<String> = OnceLock::new();
    TOOLS.get_or_init(|| {
        let tools = std::env::var("MCS_TEST_TOOLS").unwrap_or(in_repository("target/real-parts"));
        run(command(&in_repository("tests/node/prepare"), &[&tools]), b"").ok();
        tools
    })
}

/// One test has the store at a time, since each prunes what an earlier run has left.
pub struct Images {
    _turn: MutexGuard<'static, ()>,
}

impl Images {
    pub fn open() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let images = Self { _turn: TURN.lock() };
        images.buildah(&["rm", "--all"]).ok();
        images.buildah(&["rmi", "--prune"]).ok();
        images
    }

    fn buildah(&self, arguments: &[&str]) -> Ran {
        run(command(&in_repository("tests/node/buildah"), &[&[prepared()], arguments].concat()), b"")
    }

    fn build(&self, tag: &str, flags: &[&str]) {
        let bases = ["--build-arg=BUILD_IMAGE=localhost/empty", "--build-arg=BASE_IMAGE=localhost/base"];
        let own = ["build", "--pull-never", "--file", &in_repository("deploy/Containerfile"), "--tag", tag];
        self.buildah(&[&own, &bases[..], flags, &[&in_repository("")]].concat()).ok();
    }

    /// Writes both images, with the binary under test, and the pause image into an OCI layout.
    pub fn export(&self, layout: &str) {
        let binary = Folder::new();
        run(command("strip", &["-o", &binary.path("machine-config-server"), PRODUCT]), b"").ok();
        let context = format!("--build-context=binary={}", binary.root());
        let (small, of_fleet) = (tag_of("machine-config-server"), tag_of("machine-config-server-fleet"));
        self.build(&small, &[&context]);
        self.build(&of_fleet, &[&context, "--target=fleet", "--layers"]);
        for tag in [&small, &of_fleet, "localhost/pause:latest"] {
            self.buildah(&["push", "--disable-compression", tag, &format!("oci:{layout}:{tag}")]).ok();
        }
    }
}

fn tag_of(name: &str) -> String {
    format!("localhost/{name}:{}", env!("CARGO_PKG_VERSION"))
}

/// Returns the flags that lend the empty build image this machine's toolchain, crates and built dependencies.
fn borrowed_toolchain() -> Vec<String> {
    let sysroot = run(command("rustc", &["--print=sysroot"]), b"").ok();
    let crates = std::env::var("CARGO_HOME").unwrap_or_else(|_| format!("{}/.cargo", std::env::var("HOME").unwrap()));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap().display();
    // With `O`, what the build writes is thrown away.
    let volumes = [
        "/usr:/usr:ro".into(),
        "/etc/alternatives:/etc/alternatives:ro".into(),
        format!("{}:/toolchain:ro", sysroot.trim()),
        format!("{crates}:/root/.cargo:O"),
        format!("{target}:/source/target:O"),
    ];
    volumes.map(|volume| format!("--volume={volume}")).into()
}

#[test]
#[ignore = "needs root, buildah and debootstrap"]
fn long_the_containerfile_compiles_and_adds_only_the_binary_to_its_base() {
    let images = Images::open();
    let toolchain = borrowed_toolchain();
    let flags: Vec<_> = toolchain.iter().map(String::as_str).chain(["--build-arg=PROFILE=dev"]).collect();
    images.build("localhost/compiled", &flags);

    let container = images.buildah(&["from", "--pull-never", "localhost/compiled"]).ok();
    let inside = |words: &[&str]| images.buildah(&[&["run", "--user=65532", container.trim(), "--"], words].concat());
    inside(&["machine-config-server", "init", "/tmp/fleet"]).ok();
    inside(&["machine-config-server", "render", "/tmp/fleet", "--host=w01"]).exits(0, &["/etc/hostname"]);

    let inspect = |name: &str| images.buildah(&["inspect", "--type=image", name]).json()["OCIv1"].take();
    let [base, image] = ["localhost/base", "localhost/compiled"].map(inspect);
    assert_eq!(image["config"]["Entrypoint"][0], "/usr/bin/machine-config-server");
    assert!(image["config"]["User"].is_null());
    let steps = |image: &serde_json::Value| image["history"].as_array().unwrap().clone();
    let added: Vec<_> = steps(&image)[steps(&base).len()..].iter().map(|step| step["created_by"].to_string()).collect();
    assert!(added.iter().all(|step| step.contains("#(nop)")), "{added:?}");
    assert_eq!(added.iter().filter(|step| step.contains("COPY")).count(), 1, "{added:?}");
    images.buildah(&["rm", container.trim()]).ok();
    images.buildah(&["rmi", "localhost/compiled"]).ok();
}
