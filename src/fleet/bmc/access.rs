//! The passwords and the CAs that a fleet's BMCs need.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::cells::{Fault, RowBmc};
use super::settings::TrustSetting;
use super::{BmcAddress, BmcTarget, Trust};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Text};
use crate::fleet::config_cache::in_fleet_terms;
use crate::fleet::definition::{Definition, Reference};
use crate::fleet::files::{FleetFiles, SecretError};
use crate::fleet::grouped_findings::RowFindings;
use crate::fleet::secrets::text_of;
use crate::fleet::{Host, Inventory, Roster};

/// Templates cannot reach these passwords, and one that is missing costs only the power control of its machines.
#[derive(Default)]
pub struct BmcAccess {
    passwords: BTreeMap<String, Result<Text, SecretError>>,
    /// These are by the path of their file.
    authorities: HashMap<String, Arc<[Vec<u8>]>>,
    shared: HashMap<BmcAddress, [Text; 2]>,
}

impl BmcAccess {
    pub fn read(roster: &Roster, files: &mut dyn FleetFiles, findings: &mut Vec<Diagnostic>) -> Self {
        let Roster { definition, inventory, .. } = roster;
        let mut access = Self::default();
        for pool in definition.pools.values() {
            if let Some(TrustSetting::Ca(file)) = pool.bmc.as_ref().and_then(|bmc| bmc.trust.as_ref())
                && !access.authorities.contains_key(&file.path)
            {
                let certificates = read_authorities(definition, file, files).map_err(|fault| findings.push(*fault));
                access.authorities.insert(file.path.clone(), certificates.unwrap_or_default().into());
            }
        }
        let mut row_findings = roster.row_findings();
        for host in &inventory.hosts {
            let Some(Ok(RowBmc { password_secret: name, .. })) = inventory.bmc_of(host, definition) else { continue };
            let password = access.passwords.entry(name.into()).or_insert_with(|| read_password(name, files));
            if let Some(cause) = password.as_ref().err().filter(|cause| !matches!(cause, SecretError::NoDirectory)) {
                let hint = "configs are served without it, but the machine's power cannot be controlled";
                row_findings[host.sheet].add(host.offset, Severity::Warning, Code::Bmc, unusable(name, cause), hint);
            }
        }
        findings.extend(row_findings.into_iter().flat_map(RowFindings::finish));
        let shared = inventory.shared_bmcs(definition).into_iter();
        access.shared = shared.map(|(address, hosts)| (address, hosts.map(|host| host.name.clone()))).collect();
        access
    }

    /// There is none if the row has no BMC. An error says why its BMC cannot be used.
    pub fn target(
        &self,
        definition: &Definition,
        inventory: &Arc<Inventory>,
        host: &Host,
    ) -> Option<Result<BmcTarget, String>> {
        let bmc = match inventory.bmc_of(host, definition)? {
            Ok(bmc) => bmc,
            Err(Fault(message, hint)) => return Some(Err(format!("{message}; {hint}"))),
        };
        let password = match self.passwords.get(bmc.password_secret)? {
            Ok(password) => password.clone(),
            Err(cause) => return Some(Err(unusable(bmc.password_secret, cause))),
        };
        let trust = match (bmc.fingerprint, bmc.settings.and_then(|settings| settings.trust.as_ref())) {
            (Some(fingerprint), _) => Trust::Fingerprint(fingerprint),
            (None, Some(TrustSetting::Ca(file))) => Trust::Authorities(self.authorities.get(&file.path)?.clone()),
            (None, Some(TrustSetting::FirstUse)) => Trust::FirstUse,
            (None, None) => Trust::SystemAuthorities,
        };
        Some(Ok(BmcTarget {
            name: host.name.clone(),
            shared_with: self.shared.get(&bmc.address).into_iter().flatten().find(|name| **name != host.name).cloned(),
            address: bmc.address,
            user: bmc.user.into(),
            password,
            trust,
            ipmi: bmc.settings.map(|settings| settings.ipmi).unwrap_or_default(),
            inventory: inventory.clone(),
        }))
    }

    pub(in crate::fleet) fn secret_names(&self) -> impl Iterator<Item = String> {
        self.passwords.keys().cloned()
    }
}

fn read_authorities(
    definition: &Definition,
    file: &Reference,
    files: &mut dyn FleetFiles,
) -> Result<Vec<Vec<u8>>, Box<Diagnostic>> {
    let bytes = files.read(&file.path).map_err(|cause| in_fleet_terms(&cause));
    bytes.and_then(|bytes| files.certificates_in(&bytes)).map_err(|cause| {
        let message = format!("cannot use the CA of the BMCs: {cause}");
        definition.finding_at(file.offset, Severity::Error, &message).with_code(Code::Bmc).into()
    })
}

/// A wrong password can lock the account, so one that an editor has added lines to is not tried as it is.
fn read_password(name: &str, files: &mut dyn FleetFiles) -> Result<Text, SecretError> {
    match text_of(&files.secret(name)?)?.trim_end_matches(['\r', '\n']) {
        "" => Err(SecretError::Empty),
        text if text.contains(['\r', '\n', '\0']) => Err(SecretError::Unreadable("a password is one line".into())),
        text => Ok(text.into()),
    }
}

fn unusable(name: &str, cause: &SecretError) -> String {
    format!("cannot use the secret `{}` as the BMC's password: {cause}", printable(name))
}
