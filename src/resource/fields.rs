//! Typed access to an object's fields, with a finding for each one of the wrong type.

use crate::document::{At, Code, Data, Element, Finding, Findings, Severity, Text, nearest};

static ABSENT: std::sync::LazyLock<Element> = std::sync::LazyLock::new(Element::default);

/// Where keys that people misplace belong.
const HOMES: [(&str, &[&str]); 4] = [
    ("under `spec.config`", &["ignition", "storage", "systemd", "passwd", "networkd"]),
    ("under `spec.config.storage`", &["files", "directories", "links"]),
    ("under `metadata`", &["name", "labels", "annotations"]),
    (
        "under `spec`",
        &["config", "kernelArguments", "extensions", "kernelType", "fips", "osImageURL", "match", "pools"],
    ),
];

pub struct Fields<'a> {
    pub node: &'a Element,
    pub at: At<'a>,
    pub findings: &'a mut Findings,
}

impl<'a> Fields<'a> {
    pub fn root(node: &'a Element, findings: &'a mut Findings) -> Self {
        Self { node, at: At::Root, findings }
    }

    pub fn error(&mut self, key: &'static str, message: impl Into<String>) -> &mut Finding {
        self.findings.error(&self.at.key(key), message).code(Code::InvalidValue)
    }

    pub fn object(&mut self, key: &'static str) -> Fields<'_> {
        let node = self.typed(key, "an object", |node| node.is_map().then_some(node));
        Fields { node: node.unwrap_or(&ABSENT), at: self.at.key(key), findings: self.findings }
    }

    pub fn text(&mut self, key: &'static str) -> Text {
        self.typed(key, "a string", |node| node.text().cloned()).unwrap_or_default()
    }

    pub fn flag(&mut self, key: &'static str) -> bool {
        self.typed(key, "true or false", |node| if let Data::Bool(flag) = node.data { Some(flag) } else { None })
            == Some(true)
    }

    /// A list of strings, each made into a `T` or reported with `parse`'s message.
    pub fn list<T>(&mut self, key: &'static str, parse: impl Fn(&Text) -> Result<T, &'static str>) -> Vec<T> {
        let mut parsed = Vec::new();
        // A lone string is reported but still read, so that an invalid object keeps its subjects.
        let items = match self.node.get(key) {
            Some(lone) if lone.text().is_some() => std::slice::from_ref(lone),
            other => other.map_or(&[][..], Element::items),
        };
        self.items(key);
        for (index, item) in items.iter().enumerate().filter(|(_, item)| !item.is_null()) {
            match item.text().ok_or("expected a string; put the value in quotes").and_then(&parse) {
                Ok(value) => parsed.push(value),
                Err(message) => {
                    _ = self.findings.error(&self.at.key(key).item(index, None), message).code(Code::InvalidValue)
                }
            }
        }
        parsed
    }

    pub fn texts(&mut self, key: &'static str) -> Vec<Text> {
        self.list(key, |text| Ok(text.clone()))
    }

    pub fn each_object(&mut self, key: &'static str, mut visit: impl FnMut(Fields<'_>)) {
        for (index, node) in self.items(key).iter().enumerate() {
            visit(Fields { node, at: self.at.key(key).item(index, None), findings: self.findings });
        }
    }

    /// Reports each key that is not among `known`.
    pub fn only(&mut self, known: &[&str], severity: Severity) {
        for entry in self.node.entries().filter(|entry| !known.contains(&&*entry.key)) {
            let home = HOMES.iter().find(|(_, keys)| keys.contains(&&*entry.key));
            let (message, hint) = match (home, nearest(&entry.key, known.iter().copied())) {
                (Some((home, _)), None) => (
                    format!("`{}` is misplaced, so it is ignored", entry.key),
                    format!("it belongs {home}; check the indentation"),
                ),
                (_, meant) => (
                    entry.printable_key().map_or("unknown key".into(), |key| format!("unknown key `{key}`")),
                    meant.map_or_else(
                        || format!("the keys here are {}", known.join(", ")),
                        |meant| format!("did you mean `{meant}`?"),
                    ),
                ),
            };
            self.findings.add(severity, &self.at, message).code(Code::UnknownKey).on_key(entry.key_span).hint(hint);
        }
    }

    fn items(&mut self, key: &'static str) -> &'a [Element] {
        self.typed(key, "a list", |node| matches!(node.data, Data::List(_)).then(|| node.items())).unwrap_or_default()
    }

    fn typed<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl FnOnce(&'a Element) -> Option<T>,
    ) -> Option<T> {
        let node = self.node.get(key)?;
        let value = read(node);
        if value.is_none() {
            self.error(key, format!("expected {expected}, found {}", node.kind_name())).code(Code::WrongType).hint(
                match expected {
                    "a list" => "write each item after a `- `",
                    "an object" => "check the indentation",
                    _ => "check the quotes",
                },
            );
        }
        value
    }
}
