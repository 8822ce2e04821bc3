//! YAML as Kubernetes reads it (version 1.1 scalars, merge keys, the last repeated key winning), and as Butane does.

mod scalar;

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser};
use serde_json::Value;

pub use self::scalar::{BINARY_KEY, binary, resolve};
use super::{Data, Element, Entry, MAX_BYTES, Span, SyntaxError, json};

const MAX_ALIASED_VALUES: usize = 500_000;

/// In Butane's dialect, a mapping that has keys from an alias or a merge keeps an entry with this key.
pub const MERGE_KEY: &str = "<<";
/// In Butane's dialect, the root has an entry with this key when another document follows it.
pub const NEXT_DOCUMENT_KEY: &str = "---";

#[derive(Default, Clone, Copy, PartialEq)]
enum Dialect {
    /// A scalar's spelling decides its type.
    #[default]
    Kubernetes,
    /// The field decides a scalar's type, so every scalar keeps its spelling.
    Butane,
}

pub fn each_document(text: &str, mut visit: impl FnMut(Element)) -> Result<(), SyntaxError> {
    for document in documents(text, Dialect::Kubernetes) {
        let document = document?;
        if !document.is_null() {
            visit(document);
        }
    }
    Ok(())
}

/// Reads the first document in Butane's dialect. Butane never looks at the others.
///
/// A value is a `Bool` or an `Int` only if printing it gives its spelling back. Any other unquoted number is a
/// `Number` as it was written.
pub fn butane_document(text: &str) -> Result<Element, SyntaxError> {
    let mut documents = documents(text, Dialect::Butane);
    let mut root = documents.next().unwrap_or_else(|| Err(SyntaxError::new(0, "the file is empty")))?;
    if documents.any(|next| !next.is_ok_and(|next| next.is_null())) {
        mark(&mut root, NEXT_DOCUMENT_KEY);
    }
    Ok(root)
}

fn documents(text: &str, dialect: Dialect) -> impl Iterator<Item = Result<Element, SyntaxError>> {
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let offset = |marker: &granit_parser::Marker| marker.byte_offset().unwrap_or(0);
    let mut builder = Builder { dialect, ..Builder::default() };
    Parser::new_from_str_with_options(text, options).filter_map(move |event| match event {
        Ok((event, span)) => builder.accept(event, Span::new(offset(&span.start), offset(&span.end))).transpose(),
        Err(error) => Some(Err(SyntaxError::new(offset(error.marker()), describe(&error.info())))),
    })
}

/// Adds an entry without a value to a mapping that lacks `key`.
fn mark(node: &mut Element, key: &str) {
    if let Data::Map(entries) = &mut node.data
        && entries.iter().all(|entry| &*entry.key != key)
    {
        let mut marked = std::mem::take(entries).into_vec();
        marked.push(Entry::new(key, Element::default()));
        *entries = marked.into();
    }
}

/// YAML that Kubernetes reads back as `value`. Where the emitter's would not be, JSON is.
pub fn write(value: &Value) -> String {
    let faithful = |text: &String| super::single_document(text).is_ok_and(|node| node.to_value() == *value);
    // Scripts on a node read its kubeconfig line by line, so a long value stays beside its key.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 };
    serde_saphyr::to_string_with_options(value, options)
        .ok()
        .filter(faithful)
        .unwrap_or_else(|| json::pretty(value) + "\n")
}

fn describe(cause: &str) -> String {
    format!("invalid YAML: {}", super::text::printable(cause))
}

#[derive(Default)]
struct Builder {
    dialect: Dialect,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Element, Size)>,
    total: Size,
    aliased: Size,
}

struct Collection {
    start: usize,
    anchor: usize,
    /// A mapping's keys and values alternate.
    children: Vec<Element>,
}

#[derive(Default, Clone, Copy)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(node: &Element) -> Self {
        let own = Self { values: 1, bytes: node.text().map_or(0, |text| text.len()), depth: 0 };
        let entries = node.all_entries().iter().map(|entry| (entry.key.len(), &entry.node));
        node.items().iter().map(|item| (0, item)).chain(entries).fold(own, |sum, (key, child)| {
            let child = Self::of(child);
            Self {
                values: sum.values + child.values,
                bytes: sum.bytes + key + child.bytes,
                depth: sum.depth.max(child.depth + 1),
            }
        })
    }
}

impl Builder {
    /// Returns a document's root once it is complete.
    fn accept(&mut self, event: Event<'_>, span: Span) -> Result<Option<Element>, SyntaxError> {
        let start = span.range().start;
        SyntaxError::check_limits(start, self.open.len(), self.total.values)?;
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let tag = tag.as_deref().map(|tag| tag.suffix());
                let data = match self.dialect {
                    Dialect::Kubernetes => scalar::typed(&value, style, tag),
                    Dialect::Butane => scalar::spelt(&value, style, tag),
                };
                (Element { span, data }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => (self.expand(anchor_id, span)?, 0),
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Collection { start, anchor: anchor_id, children: Vec::new() });
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Collection { start, anchor, children }) = self.open.pop() else {
                    return Ok(None);
                };
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let data = if is_list { Data::List(children.into()) } else { mapping(children, self.dialect)? };
                (Element { span: Span::new(start, span.range().end), data }, anchor)
            }
            _ => return Ok(None),
        };
        self.total.values += 1;
        if anchor != 0 {
            let size = Size::of(&node);
            self.charge(Size { bytes: 0, ..size }, start)?;
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => return Ok(Some(node)),
        }
        Ok(None)
    }

    fn expand(&mut self, anchor: usize, span: Span) -> Result<Element, SyntaxError> {
        let start = span.range().start;
        let inside_itself = || SyntaxError::new(start, "invalid YAML: an alias refers to its own parent");
        let size = self.anchors.get(&anchor).ok_or_else(inside_itself)?.1;
        self.charge(size, start)?;
        SyntaxError::check_limits(start, self.open.len() + size.depth, 0)?;
        let mut copy = self.anchors.get(&anchor).ok_or_else(inside_itself)?.0.clone();
        if self.dialect == Dialect::Butane {
            mark(&mut copy, MERGE_KEY);
        }
        Ok(copy)
    }

    fn charge(&mut self, size: Size, offset: usize) -> Result<(), SyntaxError> {
        self.aliased.values += size.values;
        self.aliased.bytes += size.bytes;
        if self.aliased.values > MAX_ALIASED_VALUES || self.aliased.bytes > MAX_BYTES {
            let limit = format!("{MAX_ALIASED_VALUES} values or {} MiB", MAX_BYTES >> 20);
            return Err(SyntaxError::new(offset, format!("YAML aliases expand past the limit of {limit}")));
        }
        Ok(())
    }
}

fn mapping(children: Vec<Element>, dialect: Dialect) -> Result<Data, SyntaxError> {
    let (mut entries, mut inherited) = (Vec::with_capacity(children.len() / 2), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        let offset = key.span.range().start;
        let name: Box<str> = match &key.data {
            Data::Text(text) => (**text).into(),
            Data::Number(digits) => digits.clone(),
            Data::List(_) | Data::Map(_) => {
                return Err(SyntaxError::new(
                    offset,
                    "invalid YAML: a key must be a string; is this an unfilled {{ template }}?",
                ));
            }
            _ => json::compact(&key).into(),
        };
        if &*name != MERGE_KEY {
            entries.push(Entry { key: name, key_span: key.span, node, shadowed: false });
            continue;
        }
        let parents = if let Data::List(items) = &node.data { items } else { std::slice::from_ref(&node) };
        if !parents.iter().all(Element::is_map) {
            return Err(SyntaxError::new(offset, "invalid YAML: `<<` takes a mapping or a list of them"));
        }
        inherited.extend(parents.iter().flat_map(Element::entries).cloned());
        if dialect == Dialect::Butane {
            entries.push(Entry { key: name, key_span: key.span, node: Element::default(), shadowed: false });
        }
    }
    let mut seen = HashSet::new();
    for Entry { key, shadowed, .. } in entries.iter_mut().rev() {
        *shadowed = !seen.insert(key.clone());
    }
    inherited.retain(|entry| seen.insert(entry.key.clone()));
    inherited.append(&mut entries);
    Ok(Data::Map(inherited.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::document::single_document;

    fn read(text: &str) -> Value {
        single_document(text).unwrap().to_value()
    }

    #[test]
    fn scalars_mean_what_they_mean_to_kubernetes() {
        assert_eq!(
            read(
                "- 0644\n- 0o644\n- 0x1a4\n- 420.0\n- yes\n- Off\n- '0644'\n- !!str 1\n- ~\n- 3.2.0\n- 52:54:00:12:34:56"
            ),
            json!([420, 420, 420, 420, true, false, "0644", "1", null, "3.2.0", "52:54:00:12:34:56"])
        );
    }

    #[test]
    fn own_keys_beat_merged_ones_and_the_last_repeat_wins() {
        let value = read("a: &a {p: 1, q: 1}\nb: {<<: *a, q: {r: 1}, q: {s: 2}}");
        assert_eq!(value["b"], json!({"p": 1, "q": {"s": 2}}));
    }

    #[test]
    fn line_endings_do_not_reach_block_text() {
        assert_eq!(read("a: |\r\n  one\r\n  two\r\n"), json!({"a": "one\ntwo\n"}));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let levels = (1..12).map(|level| format!("k{level}: &k{level} [{}]\n", format!("*k{},", level - 1).repeat(9)));
        let bomb = format!("k0: &k0 x\n{}", levels.collect::<String>());
        assert!(single_document(&bomb).unwrap_err().message.contains("aliases expand past"));
    }

    #[test]
    fn written_yaml_reads_back_the_same() {
        let value = json!({"words": ["yes", "0644", "1_000", "", " a", "a\r\nb\n", "x: y"], "mode": 420});
        assert_eq!(read(&write(&value)), value);
    }
}
