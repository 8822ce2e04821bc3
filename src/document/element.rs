//! The tree that both readers produce.

use std::ops::Range;
use std::sync::Arc;

use serde::ser::{Error, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Shared, so that copying a config never copies its file contents.
pub type Text = Arc<str>;

/// A byte range of the source text. The size limit keeps offsets within 32 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        let narrow = |offset| u32::try_from(offset).unwrap_or(u32::MAX);
        Self { start: narrow(start), end: narrow(end.max(start)) }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Debug, Clone, Default)]
pub struct Element {
    pub span: Span,
    pub data: Data,
}

#[derive(Debug, Clone, Default)]
pub enum Data {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// Any other number, as text so that no digit is lost. It is JSON, except in Butane's dialect of YAML.
    Number(Box<str>),
    Text(Text),
    List(Box<[Element]>),
    /// In source order, repeated keys included.
    Map(Box<[Entry]>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Box<str>,
    pub key_span: Span,
    pub node: Element,
    /// A later entry repeats this key and, by YAML's rule, replaces this one whole.
    pub shadowed: bool,
}

impl Entry {
    pub fn new(key: &str, node: Element) -> Self {
        Self { key: key.into(), key_span: Span::default(), node, shadowed: false }
    }

    /// Whether this is Ignition's key `name`. Go's decoder folds case, the long s and the Kelvin sign.
    pub fn folds_to(&self, name: &str) -> bool {
        let fold = |letter| match letter {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            other => other.to_ascii_lowercase(),
        };
        self.key.chars().map(fold).eq(name.chars().map(fold))
    }

    /// The key, unless it may be part of a value: `{source: data:,hunter2}` has the key `hunter2`.
    pub fn printable_key(&self) -> Option<&str> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
        let named = self.key.len() <= 64 && self.key.bytes().all(plain);
        (named && !self.node.is_null()).then_some(&self.key)
    }
}

impl Element {
    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.data, Data::Map(_))
    }

    pub fn text(&self) -> Option<&Text> {
        match &self.data {
            Data::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Element] {
        match &self.data {
            Data::List(items) => items,
            _ => &[],
        }
    }

    /// Every entry, shadowed or not.
    pub fn all_entries(&self) -> &[Entry] {
        match &self.data {
            Data::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.all_entries().iter().filter(|entry| !entry.shadowed)
    }

    /// The last value of `key`, with null read as absent.
    pub fn get(&self, key: &str) -> Option<&Element> {
        let entry = self.entries().rfind(|entry| &*entry.key == key)?;
        (!entry.node.is_null()).then_some(&entry.node)
    }

    /// The last entry that Ignition would read as `key`.
    pub fn folded(&self, key: &str) -> Option<&Entry> {
        self.entries().rfind(|entry| entry.folds_to(key))
    }

    pub fn dig(&self, keys: &[&str]) -> Option<&Element> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// The string at `keys`, or `""`: Kubernetes does not tell the two apart.
    pub fn text_at(&self, keys: &[&str]) -> &str {
        self.dig(keys).and_then(Element::text).map_or("", |text| text)
    }

    pub fn kind_name(&self) -> &'static str {
        match self.data {
            Data::Null => "null",
            Data::Bool(_) => "a boolean",
            Data::Int(_) => "an integer",
            Data::Number(_) => "a number that is not a 64-bit integer",
            Data::Text(_) => "a string",
            Data::List(_) => "a list",
            Data::Map(_) => "an object",
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Bool(flag) => (*flag).into(),
            Data::Int(number) => (*number).into(),
            Data::Number(digits) => serde_json::from_str(digits).unwrap_or_else(|_| (**digits).into()),
            Data::Text(text) => (**text).into(),
            Data::List(items) => items.iter().map(Element::to_value).collect(),
            Data::Map(_) => self.entries().map(|entry| (&*entry.key, entry.node.to_value())).collect(),
        }
    }
}

impl From<Data> for Element {
    fn from(data: Data) -> Self {
        Self { span: Span::default(), data }
    }
}

impl From<&Value> for Element {
    fn from(value: &Value) -> Self {
        Self::from(match value {
            Value::Null => Data::Null,
            Value::Bool(flag) => Data::Bool(*flag),
            Value::Number(number) => number.as_i64().map_or_else(|| Data::Number(number.to_string().into()), Data::Int),
            Value::String(text) => Data::Text(text.as_str().into()),
            Value::Array(items) => Data::List(items.iter().map(Element::from).collect()),
            Value::Object(map) => Data::Map(map.iter().map(|(key, value)| Entry::new(key, value.into())).collect()),
        })
    }
}

impl Serialize for Element {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.data {
            Data::Null => out.serialize_unit(),
            Data::Bool(flag) => out.serialize_bool(*flag),
            Data::Int(number) => out.serialize_i64(*number),
            Data::Number(digits) => RawValue::from_string(digits.to_string()).map_err(S::Error::custom)?.serialize(out),
            Data::Text(text) => out.serialize_str(text),
            Data::List(items) => out.collect_seq(items),
            Data::Map(_) => out.collect_map(self.entries().map(|entry| (&entry.key, &entry.node))),
        }
    }
}
