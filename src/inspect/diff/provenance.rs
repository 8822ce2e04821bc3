//! Which of several merged sources each file, unit, key and kernel argument comes from.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use indexmap::IndexMap;
use serde::Serialize;

use crate::document::Text;
use crate::ignition::redact::option;
use crate::ignition::{content, v3};

#[derive(Debug, Default)]
pub struct Provenance(IndexMap<(&'static str, String), Winner>);

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Winner {
    pub kind: &'static str,
    pub name: String,
    /// The source whose contents the node gets.
    pub source: String,
    /// Earlier sources that it replaces.
    pub overrides: Vec<String>,
    /// Sources that only set other fields, such as a mode or `enabled`, or that repeat it.
    pub amended_by: Vec<String>,
    #[serde(skip)]
    has_contents: bool,
}

impl Provenance {
    /// Sources are added in merge order.
    pub fn add(&mut self, source: &str, config: &v3::Config) {
        for file in &config.storage.files {
            self.claim(("path", "file"), &file.path, source, file.contents.source.is_some());
        }
        for directory in &config.storage.directories {
            self.claim(("path", "directory"), &directory.path, source, true);
        }
        for link in &config.storage.links {
            self.claim(("path", "link"), &link.path, source, true);
        }
        for unit in &config.systemd.units {
            self.claim(("unit", "unit"), &unit.name, source, unit.contents.is_some());
            for dropin in &unit.dropins {
                self.claim(
                    ("unit", "drop-in"),
                    &format!("{}.d/{}", unit.name, dropin.name),
                    source,
                    dropin.contents.is_some(),
                );
            }
        }
        for user in &config.passwd.users {
            for key in &user.ssh_authorized_keys {
                self.claim(("key", "ssh key"), &format!("{} {}", user.name, fingerprint(key)), source, false);
            }
        }
        for (kind, list) in [
            ("kernel argument", &config.kernel_arguments.should_exist),
            ("removed argument", &config.kernel_arguments.should_not_exist),
        ] {
            for argument in list {
                self.claim(("ignition argument", kind), &option(argument), source, false);
            }
        }
    }

    pub fn add_kernel_arguments(&mut self, source: &str, arguments: &[Text]) {
        for argument in arguments {
            self.claim(("argument", "kernel argument"), &option(argument), source, false);
        }
    }

    pub fn add_file(&mut self, source: &str, path: &str) {
        self.claim(("path", "file"), path, source, true);
    }

    pub fn winners(self) -> Vec<Winner> {
        let mut winners: Vec<_> = self.0.into_values().collect();
        winners.sort_by(|one, other| (one.kind, &one.name).cmp(&(other.kind, &other.name)));
        winners
    }

    fn claim(&mut self, (space, kind): (&'static str, &'static str), name: &str, source: &str, has_contents: bool) {
        let fresh = Winner {
            kind,
            name: name.into(),
            source: source.into(),
            overrides: Vec::new(),
            amended_by: Vec::new(),
            has_contents,
        };
        let Some(winner) = self.0.get_mut(&(space, name.to_owned())) else {
            self.0.insert((space, name.into()), fresh);
            return;
        };
        if !has_contents && winner.kind == kind {
            return winner.amended_by.push(source.into());
        }
        let earlier = std::mem::replace(winner, fresh);
        (winner.overrides, winner.amended_by) = (earlier.overrides, earlier.amended_by);
        let list =
            if earlier.has_contents || earlier.kind != kind { &mut winner.overrides } else { &mut winner.amended_by };
        list.push(earlier.source);
    }
}

/// As `ssh-keygen -l` prints it, with the key's comment.
fn fingerprint(key: &str) -> String {
    let mut words = key.split_whitespace().skip_while(|word| !word.starts_with("AAAA"));
    let blob = words.next().and_then(|blob| BASE64_STANDARD.decode(blob).ok()).unwrap_or_else(|| key.into());
    let digest = hex::decode(content::sha256_hex(&blob)).unwrap_or_default();
    let comment = words.map(|word| format!(" {word}")).collect::<String>();
    format!("SHA256:{}{comment}", BASE64_STANDARD_NO_PAD.encode(digest))
}
