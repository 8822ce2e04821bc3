//! A cluster's `irreconcilableValidationOverrides`.

use crate::document::{Data, Element};

/// The storage sections that a cluster lets differ between old and new nodes.
#[derive(Debug, Clone, Default)]
pub struct Policy(Vec<&'static str>);

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("the policy must be a MachineConfiguration")]
    WrongKind,
    #[error("spec.irreconcilableValidationOverrides.storage must be a list of Disks, FileSystems and Raid")]
    UnknownSection,
}

impl Policy {
    /// Reads the first MachineConfiguration among `objects`.
    pub fn read(objects: &[Element]) -> Result<Self, PolicyError> {
        let object = objects.iter().find(|object| object.text_at(&["kind"]) == "MachineConfiguration");
        let object = object.ok_or(PolicyError::WrongKind)?;
        let Some(listed) = object.dig(&["spec", "irreconcilableValidationOverrides", "storage"]) else {
            return Ok(Self::default());
        };
        let Data::List(names) = &listed.data else { return Err(PolicyError::UnknownSection) };
        let mut sections = Vec::new();
        for name in names {
            sections.push(match name.text_at(&[]) {
                "Disks" => "disks",
                "FileSystems" => "filesystems",
                "Raid" => "raid",
                _ => return Err(PolicyError::UnknownSection),
            });
        }
        Ok(Self(sections))
    }

    /// `section` is a key of Ignition's `storage`.
    pub fn allows(&self, section: &str) -> bool {
        self.0.contains(&section)
    }
}
