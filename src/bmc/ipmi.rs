//! IPMI 2.0, through `ipmitool`. The password goes in its environment, which other users cannot read.

use std::io::ErrorKind;
use std::process::Stdio;

use tokio::process::Command;

use super::controller::{Controller, Device, Reading, Task};
use super::error::quoted;
use super::identity::Evidence;
use super::{BmcError, Power};
use crate::fleet::BmcTarget;
use crate::resource::HostKind;

/// `ipmitool` can ask a BMC for its suites, but loses ten seconds at every command if the BMC ignores the question.
const BEST_SUITE: u8 = 17;
const OLDER_SUITE: u8 = 3;
const WRONG_SUITE: [&str; 2] = ["Error in open session response", "Unsupported cipher suite"];
const WRONG_PASSWORD: [&str; 3] = ["RAKP 2 HMAC is invalid", "unauthorized name", "illegal parameter"];
const SILENCE: &str = "Get Channel Authentication Capabilities";
const STATUS: [&str; 3] = ["chassis", "power", "status"];
const GET_SYSTEM_GUID: [&str; 3] = ["raw", "0x06", "0x37"];
/// Without this, a BMC forgets the network boot if the machine has not restarted within a minute.
const KEEP_BOOT_FLAGS: [&str; 5] = ["raw", "0x00", "0x08", "0x03", "0x08"];

pub struct Ipmi<'a> {
    target: &'a BmcTarget,
    cipher_suite: u8,
    has_touched_power: bool,
}

/// A run gives its output, or else what it complained of.
type Ran = Result<String, String>;

impl<'a> Ipmi<'a> {
    pub fn new(target: &'a BmcTarget) -> Self {
        Self { target, cipher_suite: target.ipmi.cipher_suite.unwrap_or(BEST_SUITE), has_touched_power: false }
    }

    async fn run(&self, words: &[&str]) -> Result<Ran, BmcError> {
        let BmcTarget { address, user, password, .. } = self.target;
        let mut command = Command::new("ipmitool");
        // Only with `-v` does it tell a wrong password from a BMC that is dead.
        command.args(["-v", "-I", "lanplus", "-C", &self.cipher_suite.to_string()]);
        command.args(["-H", &address.host, "-p", &address.port.to_string(), "-U", user, "-E"]).args(words);
        command.env("IPMI_PASSWORD", &**password).env_remove("IPMITOOL_PASSWORD");
        let output =
            command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(|error| match error.kind() {
                ErrorKind::NotFound => BmcError::new("IPMI needs the program ipmitool, which is not on the path"),
                _ => BmcError::new(format!("cannot run ipmitool: {error}")),
            })?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        // It exits with 0 although the BMC has refused a boot device.
        if output.status.success() && !complaints.contains("Set Chassis Boot Parameter 5 failed") {
            return Ok(Ok(String::from_utf8_lossy(&output.stdout).into()));
        }
        if complaints.lines().any(|line| line.contains("RAKP") && mentions(line, &WRONG_PASSWORD)) {
            return Err(BmcError::wrong_password(self.target));
        }
        Ok(Err(complaints.into()))
    }

    async fn require(&self, words: &[&str]) -> Result<String, BmcError> {
        self.run(words).await?.map_err(|complaints| self.failure(words, &complaints))
    }

    fn failure(&self, words: &[&str], complaints: &str) -> BmcError {
        let endpoint = self.target.address.endpoint();
        if complaints.contains(SILENCE) {
            return BmcError::new(format!(
                "{endpoint} does not answer; check the address, and that IPMI over LAN is on"
            ));
        }
        let lines: Vec<_> = complaints.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last_words = quoted(&lines[lines.len().saturating_sub(2)..].join("; "), self.target);
        BmcError::new(format!("`ipmitool {}` failed for {endpoint}: {last_words}", words.join(" ")))
    }

    fn reading(&self, output: &str) -> Result<Reading, BmcError> {
        match output.lines().find_map(|line| line.trim().strip_prefix("Chassis Power is ")) {
            Some("on") => Ok(Reading::Steady(Power::On)),
            Some("off") => Ok(Reading::Steady(Power::Off)),
            _ => {
                Err(BmcError::new(format!("{} does not say whether its system is on", self.target.address.endpoint())))
            }
        }
    }
}

impl Controller for Ipmi<'_> {
    fn target(&self) -> &BmcTarget {
        self.target
    }

    /// The suite is agreed before the password is used, so a second try cannot lock the account.
    async fn open(&mut self) -> Result<Reading, BmcError> {
        match self.run(&STATUS).await? {
            Ok(output) => self.reading(&output),
            Err(complaints) if self.target.ipmi.cipher_suite.is_none() && mentions(&complaints, &WRONG_SUITE) => {
                self.cipher_suite = OLDER_SUITE;
                self.read_power().await
            }
            Err(complaints) => Err(self.failure(&STATUS, &complaints)),
        }
    }

    async fn read_power(&mut self) -> Result<Reading, BmcError> {
        self.reading(&self.require(&STATUS).await?)
    }

    /// IPMI shows no MAC of the host, and its serial and GUID often differ from the firmware's. So a system counts as
    /// the row's machine unless something speaks against that.
    async fn check_identity(&mut self) -> Result<(), BmcError> {
        let mut evidence = Evidence::new(self.target);
        let guid = self.run(&GET_SYSTEM_GUID).await?.unwrap_or_default();
        let mut bytes: Vec<_> = guid.split_whitespace().collect();
        evidence.add(HostKind::Uuid, Some(&bytes.concat()));
        // The specification has the bytes backwards, and most makers have them as SMBIOS does.
        bytes.reverse();
        evidence.add(HostKind::Uuid, Some(&bytes.concat()));
        let fru = self.run(&["fru", "print", "0"]).await?.unwrap_or_default();
        let mut fields = fru.lines().filter_map(|line| line.split_once(':'));
        evidence
            .add(HostKind::Serial, fields.find(|(name, _)| name.trim() == "Product Serial").map(|(_, serial)| serial));
        evidence.refuse_another_row()?;
        match self.target.shared_with.as_ref().filter(|_| !evidence.names_the_row()) {
            Some(other) => Err(BmcError::new(format!(
                "{} may be the BMC of another machine: the row of {other} has it too, and IPMI does not tell whose it is",
                self.target.address.endpoint()
            ))),
            None => Ok(()),
        }
    }

    async fn handle_media(&mut self, task: Task<'_>) -> Result<(), BmcError> {
        match task {
            Task::VerifyMedia | Task::BootFromMedia(_) | Task::Eject(_) => {
                Err(BmcError::new("IPMI has no virtual media, so its cell under `bmc` must begin with https://"))
            }
            _ => Ok(()),
        }
    }

    /// No task gets this far with a CD.
    async fn set_boot(&mut self, _: Device) -> Result<bool, BmcError> {
        // Some BMCs refuse this, and a minute is enough for most machines.
        _ = self.run(&KEEP_BOOT_FLAGS).await?;
        let options: &[&str] = if self.target.ipmi.has_bios { &[] } else { &["options=efiboot"] };
        self.require(&[&["chassis", "bootdev", "pxe"], options].concat()).await.map(|_| true)
    }

    async fn switch(&mut self, wanted: Power) -> Result<(), BmcError> {
        self.has_touched_power = true;
        self.require(&["chassis", "power", wanted.as_str()]).await.map(drop)
    }

    /// `power cycle` is optional in the specification, and off and on can each be watched to their end.
    async fn restart(&mut self) -> Result<bool, BmcError> {
        Ok(false)
    }

    fn has_touched_power(&self) -> bool {
        self.has_touched_power
    }

    async fn close(self) {}
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}
