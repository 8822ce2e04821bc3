//! A row's cells about its BMC.

use std::collections::HashMap;

use super::settings::{TrustSetting, check_secret, check_user};
use super::{BmcAddress, BmcSettings, Protocol};
use crate::document::{Code, Severity, Text};
use crate::fleet::definition::{Definition, FleetVersion};
use crate::fleet::grouped_findings::RowFindings;
use crate::fleet::sheet::squashed;
use crate::fleet::{Host, Inventory};

pub const BMC_COLUMNS: [&str; 4] = ["bmc", "bmcUser", "bmcPasswordSecret", "bmcFingerprint"];

/// These are the variables that a sheet has for `BMC_COLUMNS`, whatever its headings' case and spacing.
#[derive(Default)]
pub struct BmcColumns([Option<Text>; 4]);

/// The row's cells are laid over its pool's settings here.
pub(super) struct RowBmc<'a> {
    pub address: BmcAddress,
    pub user: &'a str,
    pub password_secret: &'a str,
    pub fingerprint: Option<String>,
    pub settings: Option<&'a BmcSettings>,
}

/// A fault holds a message and its hint.
pub(super) struct Fault(pub String, pub &'static str);

impl BmcColumns {
    /// Takes the column if it is one of these. Fails if another heading already stands for it.
    pub fn offer(&mut self, variable: &str) -> Result<(), &'static str> {
        let Some(place) = BMC_COLUMNS.iter().position(|name| squashed(name) == squashed(variable)) else {
            return Ok(());
        };
        self.0[place].replace(variable.into()).map_or(Ok(()), |_| Err(BMC_COLUMNS[place]))
    }
}

impl Definition {
    /// In `v1alpha1` the columns were only variables, and so they stay until the fleet has the key `bmc`.
    pub(in crate::fleet) fn reads_bmc_columns(&self) -> bool {
        self.version != FleetVersion::V1alpha1 || self.pools.values().any(|pool| pool.bmc.is_some())
    }
}

impl Inventory {
    /// There is none for a row without a cell under `bmc`.
    pub(super) fn bmc_of<'a>(&'a self, host: &Host, definition: &'a Definition) -> Option<Result<RowBmc<'a>, Fault>> {
        let [address, user, secret, fingerprint] = self.bmc_cells(host);
        let address = address.filter(|_| definition.reads_bmc_columns())?;
        let settings = definition.pools.get(&host.pool)?.bmc.as_ref();
        Some(RowBmc::new(address, user, secret, fingerprint, settings))
    }

    /// Returns one line on where the row's password goes, for comparing two fleets.
    pub fn bmc_text(&self, host: &Host, definition: &Definition) -> Option<String> {
        let RowBmc { address, user, password_secret, fingerprint, settings } = self.bmc_of(host, definition)?.ok()?;
        let trust = match (address.protocol, fingerprint, settings.and_then(|settings| settings.trust.as_ref())) {
            (Protocol::Ipmi, ..) => "over IPMI".into(),
            (_, Some(fingerprint), _) => format!("fingerprint={fingerprint}"),
            (_, _, Some(TrustSetting::Ca(file))) => format!("ca={}", file.path),
            (_, _, Some(TrustSetting::FirstUse)) => "trust=first-use".into(),
            (_, _, None) => "with the system's CAs".into(),
        };
        let system = address.system.as_deref().unwrap_or_default();
        Some(format!("{user} at {}{system} with the secret {password_secret}, {trust}", address.endpoint()))
    }

    /// Returns each address that several rows have, with the first two of them.
    pub(super) fn shared_bmcs(&self, definition: &Definition) -> HashMap<BmcAddress, [&Host; 2]> {
        let mut first_with = HashMap::new();
        let mut shared = HashMap::new();
        for host in &self.hosts {
            let Some(Ok(bmc)) = self.bmc_of(host, definition) else { continue };
            if let Some(first) = first_with.insert(bmc.address.clone(), host) {
                shared.entry(bmc.address).or_insert([first, host]);
            }
        }
        shared
    }

    /// `findings` has one entry for each file.
    pub(in crate::fleet) fn check_bmcs(&self, definition: &Definition, findings: &mut [RowFindings<'_>]) {
        let shared = self.shared_bmcs(definition);
        for host in &self.hosts {
            let mut report = |severity, code, message, hint| {
                findings[host.sheet].add(host.offset, severity, code, message, hint);
            };
            match self.bmc_of(host, definition) {
                Some(Err(Fault(message, hint))) => {
                    // A sheet may have the column as a note, in a fleet that has not asked for power control.
                    let [address, _, secret, _] = self.bmc_cells(host);
                    let is_meant = definition.pools[&host.pool].bmc.is_some() || secret.is_some();
                    let may_hold_password = address.is_some_and(|address| address.contains('@'));
                    let severity = if is_meant || may_hold_password { Severity::Error } else { Severity::Warning };
                    report(severity, Code::Bmc, message, hint);
                }
                Some(Ok(bmc)) => {
                    if let Some([first, _]) = shared.get(&bmc.address).filter(|[first, _]| first.name != host.name) {
                        let message = format!("the BMC {} is also that of {}", bmc.address.endpoint(), first.name);
                        let hint = "correct the address, or add the system's path if the BMC has several";
                        report(Severity::Warning, Code::InventorySharedAddress, message, hint);
                    }
                }
                None => {}
            }
        }
    }

    fn bmc_cells(&self, host: &Host) -> [Option<&str>; 4] {
        self.bmc_columns(host).0.each_ref().map(|variable| self.cell(host, variable.as_ref()?))
    }
}

impl<'a> RowBmc<'a> {
    fn new(
        address: &str,
        user: Option<&'a str>,
        secret: Option<&'a str>,
        fingerprint: Option<&str>,
        settings: Option<&'a BmcSettings>,
    ) -> Result<Self, Fault> {
        let invalid = |column: &'static str| {
            move |cause| Fault(format!("the cell under `{column}` is invalid: {cause}"), "correct it, or clear it")
        };
        let address = BmcAddress::parse(address).map_err(invalid("bmc"))?;
        let fingerprint = fingerprint.map(parse_fingerprint).transpose().map_err(invalid("bmcFingerprint"))?;
        if fingerprint.is_some() && address.protocol == Protocol::Ipmi {
            return Err(invalid("bmcFingerprint")("IPMI has no certificate"));
        }
        let Some(user) = user.or(settings.and_then(|settings| settings.user.as_deref())) else {
            let hint = "set `user` under `spec.bmc` in fleet.yaml, or fill in the column `bmcUser`";
            return Err(Fault("the row has a BMC, but no user for it".into(), hint));
        };
        let Some(password_secret) = secret.or(settings.and_then(|settings| settings.password_secret.as_deref())) else {
            let hint = "put the password in a file in --secrets-dir, and name that under `passwordSecret` in \
                        `spec.bmc`, or in the column `bmcPasswordSecret`";
            return Err(Fault("the row has a BMC, but no secret with its password".into(), hint));
        };
        check_user(user).map_err(invalid("bmcUser"))?;
        check_secret(password_secret).map_err(invalid("bmcPasswordSecret"))?;
        Ok(Self { address, user, password_secret, fingerprint, settings })
    }
}

/// Takes what browsers and `openssl x509 -fingerprint -sha256` show, with or without its label.
fn parse_fingerprint(text: &str) -> Result<String, &'static str> {
    let text = text.to_ascii_lowercase();
    let labels = ["sha256 fingerprint=", "sha256:", "sha256-", "sha256="];
    let digits = labels.iter().find_map(|label| text.strip_prefix(label)).unwrap_or(&text).replace([':', ' '], "");
    let is_valid = digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_valid { Ok(digits) } else { Err("expected the certificate's SHA-256, as 64 hex digits") }
}
