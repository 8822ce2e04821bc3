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
        Self::boot_in(Folder::new(), pointer)
    }

    /// The root has the user `core` already, `usermod` does nothing, and `cryptsetup` knows any volume's UUID.
    #[track_caller]
    pub fn boot_with_stand_in_accounts(pointer: &Value) -> Self {
        let folder = Folder::new();
        folder.write("root/etc/passwd", "core:x:0:0::/var/home/core:/bin/sh\n");
        std::fs::create_dir_all(folder.path("root/var/home/core")).unwrap();
        folder.write("bin/usermod", "#!/bin/sh\n");
        folder.set_mode("bin/usermod", 0o755);
        folder.write("bin/cryptsetup", "#!/bin/sh\necho 00000000-0000-4000-8000-000000000001\n");
        folder.set_mode("bin/cryptsetup", 0o755);
        Self::boot_in(folder, pointer).unwrap_or_else(|log| panic!("Ignition failed:\n{log}"))
    }

    /// Lists the files that the config wrote, in order.
    pub fn written(&self) -> Vec<String> {
        let mut find = command("find", &[".", "-type", "f"]);
        find.current_dir(self.0.path("root"));
        let mut paths: Vec<_> = run(find, b"").ok().lines().map(|line| line[1..].to_owned()).collect();
        paths.retain(|path| !["/etc/selinux/config", "/etc/passwd", "/etc/.ignition-result.json"].contains(&&**path));
        paths.sort();
        paths
    }

    fn boot_in(folder: Folder, pointer: &Value) -> Result<Self, String> {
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
