//! A pretend node: the real Ignition client, writing into a scratch root.

use serde_json::Value;

use super::Folder;
use super::process::{command, run};

pub struct Node(Folder);

impl Node {
    #[track_caller]
    pub fn boot(pointer: &Value) -> Self {
        Self::try_boot(pointer).unwrap_or_else(|log| panic!("Ignition failed:\n{log}"))
    }

    /// Only the stages that stay inside the root. The error is Ignition's log.
    pub fn try_boot(pointer: &Value) -> Result<Self, String> {
        let folder = Folder::new();
        // Ignition always relabels, so it needs a policy's name and a setfiles to call.
        folder.write("root/etc/selinux/config", "SELINUXTYPE=test\n");
        folder.write("bin/setfiles", "#!/bin/sh\ncat >/dev/null\n");
        folder.set_mode("bin/setfiles", 0o755);
        let program = std::env::var("IGNITION").unwrap_or("/usr/lib/dracut/modules.d/30ignition/ignition".into());
        // It gives every file to root, which anyone may be in a user namespace.
        let as_root = if rustix::process::geteuid().is_root() { &[][..] } else { &["unshare", "--map-root-user"] };
        for stage in ["fetch", "files"] {
            let mut ignition = command("timeout", &[&["60"], as_root, &[&program]].concat());
            ignition.args(["--platform=file", "--log-to-stdout", "--stage", stage]);
            for name in ["root", "config-cache", "state-file", "neednet"] {
                ignition.arg(format!("--{name}={}", folder.path(name)));
            }
            ignition.env("IGNITION_CONFIG_FILE", folder.put("pointer.ign", pointer));
            ignition.env("IGNITION_SYSTEM_CONFIG_DIR", folder.path("none"));
            ignition.env("PATH", format!("{}:{}", folder.path("bin"), std::env::var("PATH").unwrap()));
            let ran = run(ignition, b"");
            if ran.code != Some(0) {
                return Err(ran.stdout + &ran.stderr);
            }
        }
        Ok(Self(folder))
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.0.read(&format!("root{path}"))
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.0.mode(&format!("root{path}"))
    }
}
