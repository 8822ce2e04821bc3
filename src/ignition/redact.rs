//! JSON with its secrets replaced by their size and a digest. What is not known to be harmless is
//! taken for a secret, so unknown keys are covered too.

use aws_lc_rs::hmac;
use serde_json::Value;
use similar::TextDiff;

use crate::ignition::url::Url;
use crate::ignition::{content, data_url};

const PUBLIC_KEYS: &[&str] = &[
    "baseOSExtensionsContainerImage",
    "compression",
    "device",
    "devices",
    "extensions",
    "filesystem",
    "format",
    "gecos",
    "groups",
    "guid",
    "homeDir",
    "kernelType",
    "label",
    "level",
    "match",
    "name",
    "noProxy",
    "osImageURL",
    "path",
    "pin",
    "pools",
    "primaryGroup",
    "shell",
    "target",
    "thumbprint",
    "typeGuid",
    "uuid",
    "version",
];
const OPTION_KEYS: &[&str] =
    &["kernelArguments", "mountOptions", "openOptions", "options", "shouldExist", "shouldNotExist"];
const URL_KEYS: &[&str] = &["httpProxy", "httpsProxy", "source", "url"];

/// How the digest that stands for a secret is made.
#[derive(Clone, Copy)]
pub enum Digest<'a> {
    /// Anyone can confirm a guess against it, so it is only for someone who holds the secrets.
    Plain,
    /// It shows which values are equal, and nothing else to whoever lacks the key.
    Keyed(&'a hmac::Key),
}

/// `key` is the name that `value` stands under.
pub fn value(key: &str, value: &Value) -> Value {
    Digest::Plain.value(key, value)
}

/// A kernel argument, or an option of mkfs or mount. It is public unless it looks as if it held a password.
pub fn option(text: &str) -> String {
    Digest::Plain.option(text)
}

/// Shows a URL without its credentials, and with a digest if anything was left out.
pub fn url(text: &str) -> String {
    Digest::Plain.url(text)
}

/// A unified diff of two texts.
pub fn unified(old: &str, new: &str, names: [&str; 2]) -> String {
    let mut config = TextDiff::configure();
    config.timeout(std::time::Duration::from_secs(2));
    config.diff_lines(old, new).unified_diff().header(names[0], names[1]).to_string()
}

impl Digest<'_> {
    /// As [`value`], with digests of this kind.
    pub fn value(self, key: &str, value: &Value) -> Value {
        match value {
            Value::Object(object) => object.iter().map(|(key, inner)| (key.clone(), self.value(key, inner))).collect(),
            Value::Array(items) => items.iter().map(|item| self.value(key, item)).collect(),
            Value::String(text) => self.text(key, text).into(),
            other => other.clone(),
        }
    }

    fn text(self, key: &str, text: &str) -> String {
        if PUBLIC_KEYS.contains(&key) {
            text.into()
        } else if OPTION_KEYS.contains(&key) {
            self.option(text)
        } else if URL_KEYS.contains(&key) {
            self.url(text)
        } else {
            self.summary(text.as_bytes())
        }
    }

    fn option(self, text: &str) -> String {
        let names_secret = |part: &str| {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            (!value.is_empty() || text.starts_with('-'))
                && ["pass", "secret", "key", "cred", "token"].iter().any(|word| name.contains(word))
        };
        // The password in `user:password@host` can hold any character, so the text is not split for this.
        let has_userinfo = text.rsplit_once('@').is_some_and(|(before, _)| before.contains(':'));
        if !has_userinfo && !text.to_ascii_lowercase().split([' ', ',', '?', '&']).any(names_secret) {
            return text.into();
        }
        match text.split_once('=') {
            Some((name, _)) if !name.contains(':') => format!("{name}={}", self.summary(text.as_bytes())),
            _ => self.summary(text.as_bytes()),
        }
    }

    fn url(self, text: &str) -> String {
        if let Ok(bytes) = data_url::decode(text) {
            return self.summary(&bytes);
        }
        match Url::parse(text).ok().filter(|url| url.authority.is_some()).map(|url| url.redacted()) {
            Some(bare) if bare == text => bare,
            Some(bare) => format!("{bare} {}", self.summary(text.as_bytes())),
            None => self.summary(text.as_bytes()),
        }
    }

    fn summary(self, bytes: &[u8]) -> String {
        let digest = match self {
            Self::Plain => content::sha256_hex(bytes),
            Self::Keyed(key) => hex::encode(hmac::sign(key, bytes)),
        };
        format!("<{} bytes, sha256:{}>", bytes.len(), &digest[..16])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kernel_argument_is_public_unless_it_holds_a_password() {
        for plain in ["nosmt", "iommu=pt", "iommu.passthrough", "console=ttyS0,115200", "--keep"] {
            assert_eq!(option(plain), plain);
        }
        for secret in ["rd.iscsi.password=SECRET", "netroot=iscsi:me:SECRET@10.0.0.1::::a", "quiet a=b,token=SECRET"] {
            assert!(!option(secret).contains("SECRET"), "{secret}");
        }
    }

    #[test]
    fn only_known_harmless_strings_survive() {
        let shown = value(
            "",
            &json!({
                "path": "/etc/a", "mode": 420, "mine": ["SECRET"], "passwordHash": "SECRET", "options": ["-f", "password=SECRET"],
                "contents": {"source": "data:,SECRET", "httpHeaders": [{"name": "A", "value": "SECRET"}]},
                "merge": [{"source": "https://u:SECRET@h/config/a?token=SECRET"}, {"source": "data:,SECRET SECRET"}],
            }),
        );
        assert!(!shown.to_string().contains("SECRET"), "{shown}");
        assert_eq!(
            (&shown["path"], &shown["mode"], &shown["options"][0]),
            (&json!("/etc/a"), &json!(420), &json!("-f"))
        );
        assert!(shown["contents"]["source"].as_str().unwrap().starts_with("<6 bytes, sha256:"));
        assert!(shown["merge"][0]["source"].as_str().unwrap().starts_with("https://h/config/a?… <"));
    }
}
