//! Reading an object's fields as Go's YAML decoder does: the field's type decides what a scalar means.

use super::origins::Origins;
use super::version::Version;
use super::{LocalFiles, Options};
use crate::document::{At, Code, Data, Element, Entry, Finding, Findings, Text, nearest, yaml};

/// What one translation works with.
pub struct Context<'a> {
    pub version: Version,
    pub options: Options,
    pub files: &'a mut dyn LocalFiles,
    pub findings: Findings,
    pub origins: Origins,
    /// How many bytes of local files have been read.
    pub embedded: usize,
}

/// One object that is being read. The keys that nobody asks for are reported afterwards.
pub struct Fields<'a, 'c> {
    pub node: &'a Element,
    pub at: &'a At<'a>,
    pub context: &'a mut Context<'c>,
    asked: Vec<&'static str>,
}

impl<'c> Context<'c> {
    /// Takes over findings about the Ignition config.
    pub fn report(&mut self, findings: Findings) {
        self.findings.0.extend(findings.0.into_iter().map(|finding| self.origins.relocate(finding)));
    }

    pub fn object<T: Default>(
        &mut self,
        node: &Element,
        at: &At<'_>,
        read: impl FnOnce(&mut Fields<'_, 'c>) -> T,
    ) -> T {
        if !node.is_map() {
            self.mismatch("a mapping", node, at);
            return T::default();
        }
        let mut fields = Fields { node, at, context: self, asked: Vec::with_capacity(16) };
        let value = read(&mut fields);
        for entry in node.all_entries() {
            fields.check_key(entry);
        }
        value
    }

    pub fn text(&mut self, node: &Element, at: &At<'_>) -> Option<Text> {
        match &node.data {
            Data::Text(text) => Some(text.clone()),
            Data::Number(spelling) => Some((**spelling).into()),
            Data::Int(number) => Some(number.to_string().into()),
            Data::Bool(flag) => Some(flag.to_string().into()),
            Data::Null => None,
            Data::List(_) | Data::Map(_) => {
                self.mismatch("a string", node, at);
                None
            }
        }
    }

    pub fn refuse_repeat(&mut self, entry: &Entry, at: &At<'_>) {
        self.findings
            .error(at, "this key appears again further down")
            .code(Code::RepeatedKey)
            .on_key(entry.key_span)
            .hint("join the two, or remove one");
    }

    pub fn mismatch(&mut self, expected: &str, node: &Element, at: &At<'_>) {
        let found = match node.data {
            Data::Number(_) => "a number",
            Data::Map(_) => "a mapping",
            _ => node.kind_name(),
        };
        let finding = self.findings.error(at, format!("expected {expected}, found {found}")).code(Code::WrongType);
        let hint = match (expected, at) {
            ("a list", _) => "write each item after a `- `",
            ("a mapping", At::Key(_, "contents")) => "put the text under `contents.inline`",
            ("a mapping", At::Key(_, "user" | "group")) => "write `{name: core}` or `{id: 1000}`",
            ("a string", _) => "put the value in quotes, or after a `|`",
            ("an integer" | "true or false", _) if node.text().is_some_and(|text| yaml::resolve(text).is_some()) => {
                "remove the quotes"
            }
            _ => return,
        };
        finding.hint(hint);
    }
}

impl<'a, 'c> Fields<'a, 'c> {
    /// Returns the field's value, unless it is null or the declared version lacks the field.
    pub fn value(&mut self, key: &'static str) -> Option<&'a Element> {
        self.value_or_null(key).filter(|node| !node.is_null())
    }

    pub fn text(&mut self, key: &'static str) -> Option<Text> {
        let node = self.value(key)?;
        self.context.text(node, &self.at.key(key))
    }

    /// Reads a string for which empty and absent mean the same.
    pub fn name(&mut self, key: &'static str) -> Text {
        self.text(key).unwrap_or_default()
    }

    pub fn integer(&mut self, key: &'static str) -> Option<i64> {
        let node = self.value(key)?;
        let meaning = match &node.data {
            Data::Int(number) => return Some(*number),
            Data::Number(spelling) => yaml::resolve(spelling),
            Data::Text(text) if self.context.options.templated => yaml::resolve(text.trim()),
            _ => None,
        };
        match meaning {
            Some(Data::Int(number)) => return Some(number),
            Some(Data::Number(digits)) => {
                if let Some(whole) = digits.split_once('.').and_then(|(whole, _)| whole.parse().ok()) {
                    self.warn(key, "the fraction is dropped").code(Code::ButaneField).hint("write a whole number");
                    return Some(whole);
                }
            }
            _ => {}
        }
        self.context.mismatch("an integer", node, &self.at.key(key));
        None
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        let node = self.value(key)?;
        let meaning = match &node.data {
            Data::Bool(flag) => return Some(*flag),
            Data::Text(text) if self.context.options.templated => yaml::resolve(text.trim()),
            Data::Text(text) => {
                // Go takes `yes` and its kin even in quotes, but `true` and `false` only without them.
                let quoted = node.span.range().len() != text.len();
                let canonical = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
                yaml::resolve(text).filter(|_| !(quoted && canonical))
            }
            _ => None,
        };
        if let Some(Data::Bool(flag)) = meaning {
            return Some(flag);
        }
        self.context.mismatch("true or false", node, &self.at.key(key));
        None
    }

    pub fn object<T: Default>(&mut self, key: &'static str, read: impl FnOnce(&mut Fields<'_, 'c>) -> T) -> T {
        let Some(node) = self.value_or_null(key) else { return T::default() };
        if node.is_null() {
            self.warn(key, "this section is empty")
                .code(Code::ButaneIgnored)
                .hint("remove it, or indent what belongs to it");
            return T::default();
        }
        self.context.object(node, &self.at.key(key), read)
    }

    pub fn objects<T: Default>(&mut self, key: &'static str, mut read: impl FnMut(&mut Fields<'_, 'c>) -> T) -> Vec<T> {
        self.list(key, |context, node, at| Some(context.object(node, at, &mut read)))
    }

    pub fn texts(&mut self, key: &'static str) -> Vec<Text> {
        self.list(key, |context, node, at| context.text(node, at))
    }

    pub fn list<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&mut Context<'c>, &Element, &At<'_>) -> Option<T>,
    ) -> Vec<T> {
        let Some(node) = self.value(key) else { return Vec::new() };
        let at = self.at.key(key);
        if !matches!(node.data, Data::List(_)) {
            self.context.mismatch("a list", node, &at);
        }
        let name_key = match key {
            "files" | "directories" | "links" => "path",
            "disks" | "filesystems" => "device",
            "trees" => "local",
            _ => "name",
        };
        let mut values = Vec::with_capacity(node.items().len());
        for (index, item) in node.items().iter().enumerate() {
            let at = at.item(index, item.get(name_key).and_then(Element::text));
            if item.is_null() {
                self.context
                    .findings
                    .warn(&at, "this empty item is ignored")
                    .code(Code::ButaneIgnored)
                    .hint("remove it");
            } else {
                values.extend(read(self.context, item, &at));
            }
        }
        values
    }

    /// Returns this object's position in its list.
    pub fn index(&self) -> usize {
        if let At::Item(_, index, _) = self.at { *index } else { 0 }
    }

    /// Reports a breach of one of Butane's own rules.
    pub fn error(&mut self, key: &'static str, message: impl Into<String>) -> &mut Finding {
        self.context.findings.error(&self.at.key(key), message).code(Code::ButaneField)
    }

    pub fn warn(&mut self, key: &'static str, message: impl Into<String>) -> &mut Finding {
        self.context.findings.warn(&self.at.key(key), message).code(Code::ButaneField)
    }

    fn value_or_null(&mut self, key: &'static str) -> Option<&'a Element> {
        self.asked.push(key);
        let entry = self.node.entries().find(|entry| &*entry.key == key)?;
        let version = self.context.version;
        if version.has(self.at, key) {
            return Some(&entry.node);
        }
        let hint = match version.first_with(self.at, key) {
            Some(first) => format!("it came with {first}"),
            None => "it belongs to another variant".into(),
        };
        let message = format!("{version} has no `{key}` here, so it is ignored");
        self.context.findings.warn(self.at, message).code(Code::KeyNotInSpec).on_key(entry.key_span).hint(hint);
        None
    }

    fn check_key(&mut self, entry: &Entry) {
        let findings = &mut self.context.findings;
        if entry.shadowed {
            self.context.refuse_repeat(entry, self.at);
        } else if &*entry.key == yaml::MERGE_KEY {
            findings
                .warn(self.at, "keys come from an alias here, which `butane --strict` refuses")
                .code(Code::ButaneField)
                .hint("they are used all the same; write them out to silence this");
        } else if &*entry.key == yaml::NEXT_DOCUMENT_KEY {
            findings
                .warn(self.at, "only the first YAML document of this file is read")
                .code(Code::ButaneIgnored)
                .hint("move what follows `---` to a file of its own");
        } else if !self.asked.contains(&&*entry.key) {
            let message = match entry.printable_key() {
                Some(key) => format!("unknown key `{key}` is ignored"),
                None => "an unknown key is ignored".into(),
            };
            let hint = match nearest(&entry.key, self.asked.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "check its spelling and its indentation".into(),
            };
            findings.warn(self.at, message).code(Code::UnknownKey).on_key(entry.key_span).hint(hint);
        }
    }
}
