//! The key `bmc` of a fleet or of a pool.

use crate::document::{Code, Data, Severity, Text};
use crate::fleet::definition::Reference;
use crate::fleet::files::within_directory;
use crate::fleet::secrets::check_secret_name;
use crate::resource::Fields;

const KEYS: [&str; 6] = ["user", "passwordSecret", "ca", "trust", "ipmiCipherSuite", "ipmiFirmware"];

#[derive(Default, Clone)]
pub struct BmcSettings {
    pub user: Option<Text>,
    pub password_secret: Option<Text>,
    /// Without one, the system's CAs count.
    pub trust: Option<TrustSetting>,
    pub ipmi: IpmiSettings,
}

#[derive(Clone)]
pub enum TrustSetting {
    Ca(Reference),
    FirstUse,
}

#[derive(Default, Clone, Copy)]
pub struct IpmiSettings {
    pub cipher_suite: Option<u8>,
    /// IPMI has to be told which kind of network boot to ask for.
    pub has_bios: bool,
}

impl BmcSettings {
    /// Reads `bmc` from `parent`. Each key that it lacks is taken from `inherited`.
    pub fn read(parent: &mut Fields<'_>, inherited: Option<&Self>) -> Option<Self> {
        if parent.node.get("bmc").is_none() {
            return inherited.cloned();
        }
        let inherited = inherited.cloned().unwrap_or_default();
        let mut bmc = parent.object("bmc");
        if bmc.node.get("password").is_some() {
            bmc.error("password", "a password does not belong in the fleet's files")
                .code(Code::FleetField)
                .hint("put it in a file in --secrets-dir, and name that under `passwordSecret`");
        } else {
            bmc.only(&KEYS, Severity::Error);
        }
        Some(Self {
            user: checked(&mut bmc, "user", check_user).or(inherited.user),
            password_secret: checked(&mut bmc, "passwordSecret", check_secret).or(inherited.password_secret),
            trust: trust(&mut bmc).or(inherited.trust),
            ipmi: IpmiSettings {
                cipher_suite: cipher_suite(&mut bmc).or(inherited.ipmi.cipher_suite),
                has_bios: has_bios(&mut bmc).unwrap_or(inherited.ipmi.has_bios),
            },
        })
    }
}

/// HTTP's Basic scheme ends a user's name at the first colon.
pub(super) fn check_user(user: &str) -> Result<(), &'static str> {
    let is_plain = !user.contains(|letter: char| letter == ':' || letter.is_control());
    if is_plain { Ok(()) } else { Err("a user's name may hold no colon and no line break") }
}

pub(super) fn check_secret(name: &str) -> Result<(), &'static str> {
    check_secret_name(name).or(Err("expected the name of a file in --secrets-dir, such as bmc or bmc/w01"))
}

fn checked(bmc: &mut Fields<'_>, key: &'static str, check: fn(&str) -> Result<(), &'static str>) -> Option<Text> {
    let text = Some(bmc.text(key)).filter(|text| !text.is_empty())?;
    if let Err(cause) = check(&text) {
        bmc.error(key, cause).code(Code::FleetField);
    }
    Some(text)
}

fn trust(bmc: &mut Fields<'_>) -> Option<TrustSetting> {
    let ca = bmc.text("ca");
    let (key, message) = match (&*ca, &*bmc.text("trust")) {
        ("", "") => return None,
        ("", "first-use") => return Some(TrustSetting::FirstUse),
        (path, "") => match within_directory(path) {
            Ok(path) => {
                return Some(TrustSetting::Ca(Reference { path, offset: bmc.node.get("ca")?.span.range().start }));
            }
            Err(cause) => ("ca", cause),
        },
        (_, "first-use") => ("trust", "with `ca`, certificates are verified and not pinned; keep only one of the two"),
        _ => ("trust", "expected `first-use`; to verify certificates, name their CA's file under `ca`"),
    };
    bmc.error(key, message).code(Code::FleetField);
    None
}

/// Suite 0 has no authentication at all.
fn cipher_suite(bmc: &mut Fields<'_>) -> Option<u8> {
    let suite = match &bmc.node.get("ipmiCipherSuite")?.data {
        Data::Int(number) => u8::try_from(*number).ok().filter(|suite| (1..=17).contains(suite)),
        _ => None,
    };
    if suite.is_none() {
        bmc.error("ipmiCipherSuite", "expected a number from 1 to 17, usually 3 or 17").code(Code::FleetField);
    }
    suite
}

fn has_bios(bmc: &mut Fields<'_>) -> Option<bool> {
    match &*bmc.text("ipmiFirmware") {
        "bios" => return Some(true),
        "uefi" => return Some(false),
        "" => {}
        _ => _ = bmc.error("ipmiFirmware", "expected `uefi` or `bios`").code(Code::FleetField),
    }
    None
}
