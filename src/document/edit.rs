//! Edits JSON text by splicing, so that every byte outside the edit stays as the user wrote it.

use std::ops::Range;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Data, Element, SyntaxError, json};

/// One step of a path. Keys fold case, as they do for Ignition.
#[derive(Debug, Clone, Copy)]
pub enum Seg<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Debug, Clone)]
pub struct Editor {
    text: String,
    root: Element,
}

impl Editor {
    pub fn new(text: String) -> Result<Self, SyntaxError> {
        Ok(Self { root: json::parse(&text)?, text })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn root(&self) -> &Element {
        &self.root
    }

    pub fn get(&self, path: &[Seg<'_>]) -> Option<&Element> {
        path.iter().try_fold(&self.root, |node, seg| match *seg {
            Seg::Key(key) => node.folded(key).map(|entry| &entry.node),
            Seg::Index(index) => node.items().get(index),
        })
    }

    /// Sets the value at `path`, making its parents. An index past a list's end appends.
    pub fn set(&mut self, path: &[Seg<'_>], value: Value) -> Result<(), SyntaxError> {
        if let Some(node) = self.get(path) {
            if node.to_value() == value {
                return Ok(());
            }
            let range = node.span.range();
            let written = self.format(&value, self.indent_at(range.start));
            return self.splice(range, &written);
        }
        let Some((last, parent_path)) = path.split_last() else { return Ok(()) };
        match (self.get(parent_path), *last) {
            (Some(parent), Seg::Key(key)) if !parent.all_entries().is_empty() => {
                self.append(members(parent), Some(key), &value)
            }
            (Some(parent), Seg::Index(_)) if !parent.items().is_empty() => self.append(members(parent), None, &value),
            (_, Seg::Key(key)) => self.set(parent_path, json!({ key: value })),
            (_, Seg::Index(_)) => self.set(parent_path, json!([value])),
        }
    }

    pub fn push(&mut self, list: &[Seg<'_>], value: Value) -> Result<(), SyntaxError> {
        self.set(&[list, &[Seg::Index(usize::MAX)]].concat(), value)
    }

    pub fn remove(&mut self, path: &[Seg<'_>]) -> Result<(), SyntaxError> {
        let (Some(target), Some((_, parent_path))) = (self.get(path), path.split_last()) else {
            return Ok(());
        };
        let Some(parent) = self.get(parent_path) else { return Ok(()) };
        let all = members(parent);
        let Some(index) = all.iter().position(|member| member.end == target.span.range().end) else {
            return Ok(());
        };
        let range = match (index.checked_sub(1), all.get(index + 1)) {
            (Some(previous), _) => all[previous].end..all[index].end,
            (None, Some(next)) => all[index].start..next.start,
            (None, None) => parent.span.range().start + 1..parent.span.range().end - 1,
        };
        self.splice(range, "")
    }

    /// Replaces the whole document, in the layout that it had.
    pub fn replace_root(&mut self, root: &Element) -> Result<(), SyntaxError> {
        let written = self.format(root, "");
        self.splice(self.root.span.range(), &written)
    }

    fn append(&mut self, members: Vec<Range<usize>>, key: Option<&str>, value: &Value) -> Result<(), SyntaxError> {
        let Some(last) = members.last() else { return Ok(()) };
        let before = &self.text[..last.start];
        let gap = &before[before.trim_end().len()..];
        let own_line = gap.contains('\n');
        let written = if own_line { self.format(value, self.indent_at(last.start)) } else { json::compact(value) };
        let colon = if gap.is_empty() { ":" } else { ": " };
        let key = key.map_or(String::new(), |key| json::compact(key) + colon);
        self.splice(last.end..last.end, &format!(",{gap}{key}{written}"))
    }

    /// Compact in a one-line document, else indented the way the document is.
    fn format(&self, value: &impl Serialize, indent: &str) -> String {
        let document = &self.text[self.root.span.range()];
        let Some((_, second_line)) = document.split_once('\n') else { return json::compact(value) };
        let unit = leading_space(second_line);
        let newline = if document.contains("\r\n") { "\r\n" } else { "\n" };
        let pretty = json::pretty(value);
        let lines = pretty.lines().map(|line| unit.repeat(leading_space(line).len() / 2) + line.trim_start());
        lines.collect::<Vec<_>>().join(&format!("{newline}{indent}"))
    }

    fn indent_at(&self, offset: usize) -> &str {
        leading_space(self.text[..offset].rsplit('\n').next().unwrap_or_default())
    }

    fn splice(&mut self, range: Range<usize>, replacement: &str) -> Result<(), SyntaxError> {
        self.text.replace_range(range, replacement);
        self.root = json::parse(&self.text)?;
        Ok(())
    }
}

fn leading_space(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn members(parent: &Element) -> Vec<Range<usize>> {
    match &parent.data {
        Data::Map(entries) => {
            entries.iter().map(|entry| entry.key_span.range().start..entry.node.span.range().end).collect()
        }
        _ => parent.items().iter().map(|item| item.span.range()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::Seg::{Index, Key};
    use super::*;

    #[test]
    fn an_insertion_follows_the_layout_and_a_removal_undoes_it() {
        let original = "{\r\n\t\"n\": 1.10,\r\n\t\"list\": [\r\n\t\t1\r\n\t]\r\n}\r\n";
        let mut editor = Editor::new(original.into()).unwrap();
        editor.push(&[Key("list")], json!({"a": 2})).unwrap();
        assert_eq!(editor.text(), original.replace("\t\t1", "\t\t1,\r\n\t\t{\r\n\t\t\t\"a\": 2\r\n\t\t}"));
        editor.remove(&[Key("list"), Index(1)]).unwrap();
        assert_eq!(editor.text(), original);
    }

    #[test]
    fn missing_and_null_parents_are_made() {
        let mut editor = Editor::new(r#"{"A":null,"z":0}"#.into()).unwrap();
        editor.push(&[Key("a"), Key("b")], json!(1)).unwrap();
        assert_eq!(editor.text(), r#"{"A":{"b":[1]},"z":0}"#);
    }
}
