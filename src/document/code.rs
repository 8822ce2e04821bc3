//! The stable name of each kind of finding. docs/findings.md gives the cause and cure of each.

use std::fmt;

use serde::{Serialize, Serializer};

use super::nearest;

macro_rules! codes {
    ($($variant:ident $name:literal $summary:literal,)*) => {
        /// A kind of finding. A released name never changes, because users put it after `--allow`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $(#[doc = $summary] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// One sentence that is true of every finding of this kind.
            pub fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => $summary,)*
                }
            }
        }
    };
}

codes! {
    Other "other" "The finding has no more specific code.",

    Unreadable "unreadable" "The file cannot be read, or is past a limit.",
    Empty "empty" "The file or directory holds nothing to check.",
    Encoding "encoding" "The file is not plain UTF-8.",
    Syntax "syntax" "The file is not well-formed YAML or JSON.",
    NotJson "not-json" "A file that a node reads is not strict JSON.",
    CloudConfig "cloud-config" "The file is for cloud-init, not for Ignition.",
    OddSpace "odd-space" "An invisible character stands where a plain space should.",
    Unfilled "unfilled-template" "The file is a template that has not been filled in.",
    RepeatedKey "repeated-key" "An object has the same key twice.",
    UnknownKey "unknown-key" "A key is unknown or misplaced.",
    KeyNotInSpec "key-not-in-spec" "A key belongs to another spec version than the declared one.",
    KeyCase "key-case" "A key is spelt with the wrong case.",
    WrongType "wrong-type" "A value has the wrong type.",

    SpecVersion "spec-version" "The spec version is missing, malformed or unsupported.",
    MissingField "missing-field" "A required field is missing.",
    InvalidValue "invalid-value" "A field has a value that it cannot take.",
    ConflictingFields "conflicting-fields" "Two fields cannot stand together.",
    Duplicate "duplicate-entry" "A list has two entries for the same thing.",
    Deprecated "deprecated" "A field is deprecated.",
    NoEffect "no-effect" "A field has no effect.",
    Untranslatable "untranslatable" "The other spec cannot hold a field.",
    TranslationChange "translation-change" "A field behaves differently after translation.",

    InvalidPath "invalid-path" "A path is not absolute and normalised.",
    PathConflict "path-conflict" "Two entries of a config need the same path.",
    PathBeneathFile "path-beneath-file" "A path lies beneath a file.",
    ReadOnlyPath "read-only-path" "The operating system is read-only at this path.",
    LinkedPath "linked-path" "The operating system has a link at this path.",
    MissingOverwrite "missing-overwrite" "The image has this file already, and `overwrite` is not set.",
    RootOwnedParent "root-owned-parent" "Root will own a directory in a user's home.",
    ModeRange "mode-range" "A mode is out of range.",
    ModeDecimal "mode-decimal" "The digits of an octal mode are read as decimal.",
    ModeConvertedTwice "mode-converted-twice" "The digits of a decimal mode are read as octal.",
    ModeSpecialBits "mode-special-bits" "Setuid, setgid or sticky bits are not applied.",
    ModeMissing "mode-missing" "A spec 2 file or directory has no mode.",
    KeyfileMode "keyfile-mode" "NetworkManager ignores a keyfile that others can read.",
    WrongOs "wrong-os" "The config is written for another operating system than the machine's.",

    KeyfileInvalid "keyfile-invalid" "NetworkManager refuses a profile, or ignores a part of it.",
    NetworkdInvalid "networkd-invalid" "systemd-networkd ignores a setting, or leaves a link unconfigured.",
    InvalidAddress "invalid-address" "A network file has an address that cannot be used.",
    InvalidHostname "invalid-hostname" "/etc/hostname does not hold a hostname.",

    InvalidSource "invalid-source" "Ignition cannot fetch from this source.",
    EmptySource "empty-source" "A source is the empty string.",
    Base64Marker "base64-marker" "A data URL holds base64 but lacks `;base64`.",
    Compression "compression" "Ignition cannot decompress the contents.",
    Hash "hash" "A hash is malformed, or does not match the contents.",
    HttpHeader "http-header" "An HTTP header cannot be sent.",
    PlainProxy "plain-proxy" "The connection to the HTTPS proxy is not encrypted.",
    InvalidCa "invalid-ca" "Ignition cannot decode a certificate authority.",
    EmbeddedConfig "embedded-config" "An embedded config is invalid, or of the other major spec.",

    UnitName "unit-name" "A unit or drop-in has no valid extension.",
    UnitSyntax "unit-syntax" "A unit's contents cannot be parsed.",
    UnitNotInstallable "unit-not-installable" "An enabled unit has no [Install] section.",
    UnitTypo "unit-typo" "A name in a unit is one slip from a real one.",
    NotExecutable "not-executable" "A unit runs a file of the config that cannot be run.",
    Quadlet "quadlet" "A quadlet never starts, or is written as a service.",
    MountUnitName "mount-unit-name" "A mount unit's name does not match its `Where=`.",
    MissingMountUnit "missing-mount-unit" "Nothing mounts a filesystem after the first boot stage.",
    Partition "partition" "The partitions of a disk cannot be laid out as described.",
    FilesystemClash "filesystem-clash" "A filesystem and a partition table destroy each other.",
    FilesystemName "filesystem-name" "A spec 2 filesystem name is undefined, or defined twice.",
    RootTooSmall "root-too-small" "The root partition is too small to update.",
    RootMounted "root-mounted" "The root filesystem is mounted already.",
    DeviceNeverAppears "device-never-appears" "Ignition waits for a device that cannot exist.",
    Unencrypted "unencrypted" "Nothing unlocks the boot disk, so it is not encrypted.",

    SshKey "ssh-key" "An SSH key is not one whole public key.",
    PrivateKey "private-key" "A private key stands where a public one should.",
    PlainPassword "plain-password" "A `passwordHash` is not a hash.",
    UnknownAccount "unknown-account" "Ignition cannot find a user or group.",

    ObjectName "object-name" "An object's name is missing, invalid or taken.",
    ApiVersion "api-version" "An object's `apiVersion` is missing or wrong.",
    OpenShiftRefuses "openshift-refuses" "OpenShift would refuse this value.",
    Unselected "unselected" "No pool selects a MachineConfig.",
    RoleTypo "role-typo" "A role is one typo from another.",
    ImpliedPool "implied-pool" "A custom pool inherits from `worker` only by implication.",
    EmptyPool "empty-pool" "A pool selects no MachineConfig.",
    UnknownPool "unknown-pool" "No pool has this name.",
    Overridden "overridden" "One MachineConfig replaces what another wrote.",
    ReservedPath "reserved-path" "The server adds a file at or under this path.",
    Unrenderable "unrenderable" "A pool cannot be rendered or served.",
    TooLargeForCluster "too-large-for-cluster" "A cluster cannot store the rendered config.",
    HostOverlay "host-overlay" "A HostConfig cannot be laid over its pool.",
    HostClash "host-clash" "Two HostConfigs give one machine the same path.",
    Kustomize "kustomize" "The files are meant for kustomize, which is not run.",
    Helm "helm" "The file is a Helm template, which is not filled in.",
    LeftOut "left-out" "Something that holds node config is not served.",

    ButaneVersion "butane-version" "A Butane variant or version is missing or unsupported.",
    ButaneField "butane-field" "A Butane field has a value that it cannot take.",
    ButaneLocalFile "butane-local-file" "A local file that a Butane config names cannot be used.",
    ButaneUnsupported "butane-unsupported" "The Butane variant does not support a field.",
    ButaneIgnored "butane-ignored" "A Butane field is ignored.",

    InstallDiskOverwritten "install-disk-overwritten" "The config wipes or formats the disk that holds the system.",
    DataDiskErased "data-disk-erased" "The installer erases a disk whose data the config keeps.",
    MirrorOmitsInstallDisk "mirror-omits-install-disk" "The install disk is not in the boot disk's mirror.",
    InstallDiskIsPartition "install-disk-is-partition" "The install disk is a partition.",
    UnstableDiskName "unstable-disk-name" "A disk's name can go to another disk at the next boot.",
    SharedDiskId "shared-disk-id" "Two machines are given the id of one disk.",
    SharedAddress "shared-address" "Two machines get the same static address.",
    SharedHostname "shared-hostname" "Two machines get the same hostname.",
    WrongArchitecture "wrong-architecture" "The config is written for another architecture than the image's.",
    NeedsInstallation "needs-installation" "The config needs an installed system, and the machine runs from memory.",
    DefaultPoolWritesDisk "default-pool-writes-disk" "Any unknown machine that boots would have a disk written.",
    UnusedAcceptance "unused-acceptance" "An accepted finding does not occur.",

    FleetField "fleet-field" "A field of the Fleet is missing or invalid.",
    FleetImageLock "fleet-image-lock" "An entry of images.lock is malformed or stale.",
    FleetUnusedConfig "fleet-unused-config" "No host of the fleet uses a config.",
    Bmc "bmc" "A machine's BMC cannot be used as the fleet describes it.",
    InventoryRow "inventory-row" "A row of the inventory is invalid.",
    InventoryDuplicate "inventory-duplicate" "Two rows of the inventory name the same machine.",
    InventorySharedAddress "inventory-shared-address" "Two rows of the inventory have the same address.",
    InventoryPlaceholder "inventory-placeholder" "A row's identity is a value that many machines share.",
    InventoryShortRow "inventory-short-row" "A row of the inventory has fewer cells than the header.",
    InventoryJunkCell "inventory-junk-cell" "A cell holds a spreadsheet's error, formula or rounded number.",
    NoInstallDisk "no-install-disk" "A machine would run from memory, though its pool does not ask for that.",
    UnreadDiskColumn "unread-disk-column" "Nothing reads a column of disks.",
    UnreadVariable "unread-variable" "Nothing reads a column or variable that looks meant to be read.",
    KernelArguments "kernel-arguments" "A machine's arguments for the network boot are unsafe or cannot be made.",
    HostVars "host-vars" "A file of `hostVars` is invalid, or is for no host.",
    VersionChange "version-change" "Something would change under the next version of the Fleet.",
    Template "template" "A template cannot be filled in for a host.",
    SecretMissing "secret-missing" "A secret that a template names is missing.",
}

/// A name that is no code. `Display` suggests the nearest one.
#[derive(Debug, thiserror::Error)]
pub enum UnknownCode {
    #[error("there is no such code; did you mean `{0}`?")]
    Near(&'static str),
    #[error("there is no such code; each finding prints its own, and docs/findings.md lists them all")]
    Far,
}

impl std::str::FromStr for Code {
    type Err = UnknownCode;

    fn from_str(name: &str) -> Result<Self, UnknownCode> {
        if let Some(code) = Self::ALL.iter().find(|code| code.as_str() == name) {
            return Ok(*code);
        }
        let names = || Self::ALL.iter().map(|code| code.as_str());
        let meant = nearest(name, names()).or_else(|| names().find(|known| name.len() > 2 && known.contains(name)));
        Err(meant.map_or(UnknownCode::Far, UnknownCode::Near))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_have_one_row_for_each_code_and_no_other() {
        let rows = include_str!("../../docs/findings.md").lines().filter_map(|line| line.strip_prefix("| `"));
        let mut documented: Vec<Code> =
            rows.filter_map(|row| row.split_once('`')).map(|(name, _)| name.parse().expect(name)).collect();
        documented.sort();
        assert_eq!(documented, Code::ALL);
    }
}
