//! The strings of a template, and its `$for` and `$if`, compiled.

use std::sync::Arc;

use foldhash::HashMap;
use minijinja::Value;

use crate::document::{Code, Data, Diagnostic, Element, Entry, Severity, Source, Text};
use crate::fleet::jinja::{Dialect, loop_targets};
use crate::fleet::text_template::TextTemplate;

pub const FOR: &str = "$for";
pub const IF: &str = "$if";
/// It stands for the whole entry, so that a list of strings can have a `$for` too.
pub const VALUE: &str = "$value";

pub fn is_directive(entry: &Entry) -> bool {
    matches!(&*entry.key, FOR | IF | VALUE)
}

/// Each template is here by its offset in the file, which an alias shares with its anchor.
#[derive(Default)]
pub struct Compiled {
    strings: HashMap<usize, TextTemplate>,
    conditions: HashMap<usize, TextTemplate>,
    loops: HashMap<usize, Loop>,
}

pub struct Loop {
    /// For each turn, it prints a list of the values of `names`.
    pub template: TextTemplate,
    pub names: Vec<Text>,
}

impl Compiled {
    pub fn of(root: &Element, source: &Arc<Source>) -> Result<Self, Vec<Diagnostic>> {
        let mut compiler = Compiler { source, compiled: Self::default(), faults: Vec::new() };
        compiler.element(root, false);
        if compiler.faults.is_empty() { Ok(compiler.compiled) } else { Err(compiler.faults) }
    }

    /// A string without template syntax has none.
    pub fn string(&self, element: &Element) -> Option<&TextTemplate> {
        self.strings.get(&element.span.range().start)
    }

    pub fn condition_of(&self, item: &Element) -> Option<&TextTemplate> {
        self.conditions.get(&item.get(IF)?.span.range().start)
    }

    pub fn loop_of(&self, item: &Element) -> Option<&Loop> {
        self.loops.get(&item.get(FOR)?.span.range().start)
    }
}

struct Compiler<'a> {
    source: &'a Arc<Source>,
    compiled: Compiled,
    faults: Vec<Diagnostic>,
}

impl Compiler<'_> {
    fn element(&mut self, element: &Element, is_list_entry: bool) {
        let offset = element.span.range().start;
        if let Some(text) = element.text().filter(|text| TextTemplate::has_syntax(text))
            && !self.compiled.strings.contains_key(&offset)
        {
            match TextTemplate::compile(text.clone(), self.source.clone(), element.span) {
                Ok(template) => _ = self.compiled.strings.insert(offset, template),
                Err(fault) => self.faults.push(*fault),
            }
        }
        for item in element.items() {
            self.element(item, true);
        }
        for entry in element.all_entries() {
            if !is_directive(entry) {
                self.element(&entry.node, false);
            } else if !is_list_entry {
                let hint = "put it among the keys of an entry that starts with `- `";
                self.refuse(entry, "works only on an entry of a list", hint);
            } else if entry.shadowed {
                self.refuse(entry, "appears again further down", "keep one; `and` joins two conditions");
            } else if &*entry.key == VALUE {
                self.value(element, entry);
            } else {
                self.clause(entry);
            }
        }
    }

    fn value(&mut self, item: &Element, entry: &Entry) {
        if !item.entries().all(is_directive) || entry.node.is_null() {
            self.refuse(entry, "holds the whole entry", "give it a value, and no key beside it but `$for` and `$if`");
        }
        // It may have a `$for` of its own.
        self.element(&entry.node, true);
    }

    fn clause(&mut self, entry: &Entry) {
        let is_loop = &*entry.key == FOR;
        let example = if is_loop { "`$for: disk in disks | split`" } else { "`$if: vlan is defined`" };
        let hint = format!("write it without `{{{{ }}}}`, as in {example}");
        let span = entry.node.span;
        let offset = span.range().start;
        let text: Text = match &entry.node.data {
            Data::Text(text) => text.clone(),
            Data::Bool(flag) => flag.to_string().into(),
            _ => return self.refuse(entry, "needs an expression", &hint),
        };
        if self.compiled.loops.contains_key(&offset) || self.compiled.conditions.contains_key(&offset) {
            return;
        }
        let names = loop_targets(&text);
        let closing = format!(" %}}{{{{ [{}] }}}}{{% endfor %}}", names.join(", "));
        let tags = if is_loop { ["{% for ", &closing] } else { ["{% if ", " %}yes{% endif %}"] };
        match TextTemplate::compile_between(tags, Dialect::Directive, text.clone(), self.source.clone(), span) {
            Ok(template) if is_loop => {
                self.compiled
                    .loops
                    .insert(offset, Loop { template, names: names.into_iter().map(Text::from).collect() });
            }
            Ok(template) => _ = self.compiled.conditions.insert(offset, template),
            Err(fault) => self.faults.push(fault.with_hint(hint)),
        }
    }

    fn refuse(&mut self, entry: &Entry, fault: &str, hint: &str) {
        let finding =
            self.source.at(entry.key_span.range().start, Severity::Error, &format!("`{}` {fault}", entry.key));
        self.faults.push(finding.with_code(Code::Template).with_hint(hint));
    }
}

/// Returns the value of `loop` in one turn of a `$for`.
pub fn loop_variable(index: usize, length: usize) -> Value {
    Value::from_pairs([
        ("index", Value::from(index + 1)),
        ("index0", index.into()),
        ("revindex", (length - index).into()),
        ("revindex0", (length - index - 1).into()),
        ("first", (index == 0).into()),
        ("last", (index + 1 == length).into()),
        ("length", length.into()),
    ])
}
