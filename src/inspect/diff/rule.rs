//! The rules that decide whom a change reaches. The refusals are those of OpenShift's controller.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    ReachesRunningNodes,
    NewNodesOnly,
    Blocked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rule {
    /// Scripts match on it, so it never changes.
    pub name: &'static str,
    pub class: Class,
    pub why: &'static str,
}

impl Rule {
    pub const APPLIED: Self =
        Self { name: "applied", class: Class::ReachesRunningNodes, why: "the node's daemon applies it" };

    pub const FIRST_BOOT: Self = Self::new_nodes("first-boot", "Ignition applies it only at first boot");
    pub const IGNITION_SECTION: Self = Self::new_nodes("ignition-section", "it only steers Ignition at first boot");
    pub const LUKS: Self = Self::new_nodes("luks", "OpenShift lets it through unchecked, and only Ignition applies it");
    pub const STORAGE_OVERRIDE: Self =
        Self::new_nodes("storage-override", "irreconcilableValidationOverrides allows it");
    pub const LINKS_REMOVED: Self =
        Self::new_nodes("links-removed", "OpenShift accepts removing every link, but running nodes keep theirs");
    pub const USER_REMOVED: Self =
        Self::new_nodes("user-removed", "running nodes keep the account, and the daemon only clears its password");
    pub const USER_FIELD_REMOVED: Self =
        Self::new_nodes("user-field-removed", "OpenShift accepts it, but running nodes keep the account as it is");
    pub const HOST_CONFIG: Self = Self::new_nodes("host-config", "an overlay is applied only at first boot");
    pub const POOL: Self = Self::new_nodes("pool", "the pool is only on one side");

    pub const GROUPS: Self = Self::blocked("groups", "the daemon cannot change groups");
    pub const OTHER_USER: Self =
        Self::blocked("other-user", "no user can change while the new config has a user other than core");
    pub const CORE_CREDENTIALS: Self =
        Self::blocked("core-credentials", "core must be left with an SSH key or a password hash");
    pub const CORE_FIELDS: Self =
        Self::blocked("core-fields", "no user can change while core has more than SSH keys and a password hash");
    pub const KERNEL_ARGUMENTS: Self =
        Self::blocked("ignition-kernel-arguments", "use the MachineConfig's spec.kernelArguments instead");
    pub const STORAGE: Self = Self::blocked("storage", "irreconcilableValidationOverrides does not list this section");
    pub const DIRECTORIES: Self = Self::blocked("directories", "the daemon cannot change directories");
    pub const LINKS: Self = Self::blocked("links", "the daemon cannot change links");
    pub const FILE_APPEND: Self =
        Self::blocked("file-append", "the daemon cannot apply a config in which any file has `append`");
    pub const FILE_MODE: Self = Self::blocked("file-mode", "no file may have a mode above 0777");
    pub const FORCE_FILE: Self = Self::blocked("force-file", "no config may hold the daemon's force file");
    pub const FIPS: Self = Self::blocked("fips", "FIPS mode is fixed at installation");

    const fn new_nodes(name: &'static str, why: &'static str) -> Self {
        Self { name, class: Class::NewNodesOnly, why }
    }

    const fn blocked(name: &'static str, why: &'static str) -> Self {
        Self { name, class: Class::Blocked, why }
    }
}
