//! JSON with its secrets replaced by their size and a digest. What is not known to be harmless is
//! taken for a secret, so unknown keys are covered too.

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
    "kernelArguments",
    "kernelType",
    "label",
    "level",
    "name",
    "noProxy",
    "osImageURL",
    "path",
    "pin",
    "primaryGroup",
    "shell",
    "shouldExist",
    "shouldNotExist",
    "target",
    "thumbprint",
    "typeGuid",
    "uuid",
    "version",
];
/// mkfs and mount options can hold a password, but are public when they do not look it.
const OPTION_KEYS: &[&str] = &["mountOptions", "openOptions", "options"];
const URL_KEYS: &[&str] = &["httpProxy", "httpsProxy", "source", "url"];

/// `key` is the name that `value` stands under.
pub fn value(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(object) => object.iter().map(|(key, inner)| (key.clone(), self::value(key, inner))).collect(),
        Value::Array(items) => items.iter().map(|item| self::value(key, item)).collect(),
        Value::String(text) => self::text(key, text).into(),
        other => other.clone(),
    }
}

/// A unified diff of two texts.
pub fn unified(old: &str, new: &str, names: [&str; 2]) -> String {
    let mut config = TextDiff::configure();
    config.timeout(std::time::Duration::from_secs(2));
    config.diff_lines(old, new).unified_diff().header(names[0], names[1]).to_string()
}

fn text(key: &str, text: &str) -> String {
    let suspect = || ["pass", "secret", "key", "cred"].iter().any(|word| text.to_ascii_lowercase().contains(word));
    if PUBLIC_KEYS.contains(&key) || (OPTION_KEYS.contains(&key) && !suspect()) {
        return text.into();
    }
    if !URL_KEYS.contains(&key) {
        return summary(text.as_bytes());
    }
    match (data_url::decode(text), Url::parse(text)) {
        (Ok(bytes), _) => summary(&bytes),
        (_, Ok(url)) if url.authority.is_some() => match url.redacted() {
            bare if bare == text => bare,
            bare => format!("{bare} {}", summary(text.as_bytes())),
        },
        _ => summary(text.as_bytes()),
    }
}

fn summary(bytes: &[u8]) -> String {
    format!("<{} bytes, sha256:{}>", bytes.len(), &content::sha256_hex(bytes)[..16])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
