//! Placing findings in their file, with an excerpt that shows no secret.

use std::collections::HashMap;

use super::diagnostic::Excerpt;
use super::template_tags::with_tags_shown;
use super::text::printable;
use super::{Code, Data, Diagnostic, Element, Entry, Finding, Findings, Source, Step, Text};

/// Keys whose string values an excerpt may show.
const PUBLIC_KEYS: &[&str] = &[
    "addresses",
    "apiVersion",
    "compression",
    "device",
    "devices",
    "extensions",
    "filesystem",
    "format",
    "guid",
    "hostnames",
    "dir_mode",
    "file_mode",
    "kernel_type",
    "kernelType",
    "layout",
    "machineconfiguration.openshift.io/role",
    "size_mib",
    "type_guid",
    "variant",
    "kind",
    "label",
    "level",
    "macs",
    "mode",
    "name",
    "operator",
    "overwrite",
    "path",
    "pin",
    "pools",
    "target",
    "typeGuid",
    "uuids",
    "version",
];
/// Keys whose values stay hidden even when a slip made them numbers.
const SECRET_KEYS: &[&str] = &[
    "config",
    "contents",
    "contents_local",
    "inline",
    "passwordHash",
    "password_hash",
    "source",
    "sshAuthorizedKeys",
    "ssh_authorized_keys",
    "value",
];

impl Source {
    pub fn locate_all(&self, root: &Element, findings: &Findings) -> Vec<Diagnostic> {
        let mut finder = Finder::default();
        let mut located = Vec::new();
        for finding in &findings.0 {
            located.push(self.describe(finder.follow(root, &finding.path.0), finding));
        }
        located.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        located
    }

    /// Points at the finding's field, or at its nearest ancestor that the document has.
    pub fn locate(&self, root: &Element, finding: &Finding) -> Diagnostic {
        self.describe(Finder::default().follow(root, &finding.path.0), finding)
    }

    fn describe<'a>(&self, (node, mut entry): Reached<'a>, finding: &Finding) -> Diagnostic {
        let mut on_key = !matches!(node.data, Data::Bool(_) | Data::Int(_) | Data::Number(_) | Data::Text(_));
        if let Some(key) = finding.key {
            let entries = node.all_entries();
            let sorted = entries.binary_search_by_key(&key.range().start, |entry| entry.key_span.range().start);
            let found = sorted.ok().and_then(|index| entries.get(index));
            entry = found.or_else(|| entries.iter().find(|entry| entry.key_span == key)).or(entry);
            on_key = true;
        }
        let node = entry.map_or(node, |entry| &entry.node);
        // A block scalar starts on the line after its key.
        on_key = on_key || self.slice(node.span).contains('\n');
        let start = entry.map_or(node.span, |entry| entry.key_span).range().start;
        // Whatever else is said of such a line would only puzzle, since it looks right.
        let places =
            [Some(start), (finding.code == Code::WrongType || entry.is_none()).then(|| node.span.range().start)];
        if let Some(odd_space) = places.into_iter().flatten().find_map(|at| self.odd_space_from(at, finding.severity)) {
            return odd_space;
        }
        let field = entry.map_or_else(|| finding.path.keys().next_back().unwrap_or(""), |entry| &entry.key);
        let value = self.shown_value(field, node, finding.key.is_some());
        let indent = self.indent(start);
        let (offset, excerpt) = match entry {
            Some(entry) => {
                let known = finding.key.is_none() || entry.printable_key().is_some();
                let key = if known { printable(self.slice(entry.key_span)) } else { "<hidden>".into() };
                match on_key {
                    true => (start, Excerpt { before: indent, marked: key, after: format!(": {value}") }),
                    false => (
                        node.span.range().start,
                        Excerpt { before: format!("{indent}{key}: "), marked: value, after: String::new() },
                    ),
                }
            }
            None => (start, Excerpt { before: indent, marked: value, after: String::new() }),
        };
        let subject = finding.path.subject().map_or(String::new(), |name| format!(" ({})", printable(name)));
        Diagnostic {
            field: format!("{}{subject}", finding.path),
            code: finding.code,
            hint: finding.hint.clone(),
            excerpt: Some(excerpt),
            ..self.at(offset, finding.severity, &finding.message)
        }
    }

    fn shown_value(&self, field: &str, node: &Element, unknown_field: bool) -> String {
        let written = self.slice(node.span);
        let public = PUBLIC_KEYS.contains(&field) && !written.contains('\n');
        match &node.data {
            Data::Map(_) => match node.entries().next().and_then(Entry::printable_key) {
                Some(first) if !SECRET_KEYS.contains(&field) => format!("{{{first}: …}}"),
                _ => "{…}".into(),
            },
            Data::List(_) => "[…]".into(),
            Data::Null => "null".into(),
            _ if public => printable(written),
            Data::Text(text) => with_tags_shown(written).unwrap_or_else(|| format!("<{} bytes hidden>", text.len())),
            Data::Int(_) | Data::Number(_) if unknown_field || SECRET_KEYS.contains(&field) => "<hidden>".into(),
            _ => printable(written),
        }
    }

    /// What precedes `offset` on its line, if that is only indentation.
    fn indent(&self, offset: usize) -> String {
        let before = self.line_before(self.text.floor_char_boundary(offset));
        match before.len() <= 80 && before.bytes().all(|byte| b" \t-".contains(&byte)) {
            true => before.replace('\t', " "),
            false => "… ".into(),
        }
    }
}

/// A value, and its entry if it stands in an object.
type Reached<'a> = (&'a Element, Option<&'a Entry>);

/// Follows field paths. It remembers what it has searched, so that many findings cost linear time.
#[derive(Default)]
struct Finder<'a> {
    entries: HashMap<(*const Element, &'a str), Option<&'a Entry>>,
    named_items: HashMap<*const Element, HashMap<&'a str, &'a Element>>,
}

impl<'a> Finder<'a> {
    fn follow(&mut self, root: &'a Element, steps: &'a [Step]) -> Reached<'a> {
        let mut reached = (root, None);
        for step in steps {
            let node: &Element = reached.0;
            let next = match step {
                Step::Key(key) => {
                    let entry = self.entries.entry((node, key)).or_insert_with(|| node.folded(key));
                    entry.map(|entry| (&entry.node, Some(entry)))
                }
                Step::Item(index, name) => self.item(node, *index, name.as_ref()).map(|item| (item, None)),
            };
            let Some(next) = next else { break };
            reached = next;
        }
        reached
    }

    /// Finds an item by its name first, since merging and translating move items.
    fn item(&mut self, list: &'a Element, index: usize, name: Option<&Text>) -> Option<&'a Element> {
        let in_place = list.items().get(index);
        let Some(name) = name else { return in_place };
        if in_place.is_some_and(|item| item.entries().any(|entry| entry.node.text() == Some(name))) {
            return in_place;
        }
        let by_name = self.named_items.entry(list).or_insert_with(|| {
            let mut by_name = HashMap::new();
            for item in list.items() {
                for text in item.entries().filter_map(|entry| entry.node.text()) {
                    by_name.entry(&**text).or_insert(item);
                }
            }
            by_name
        });
        by_name.get(&**name).copied().or(in_place)
    }
}
