//! Makes one machine's YAML tree from a template's. Only the template's own keys can be in it.

use std::collections::HashMap;
use std::sync::Arc;

use super::directives::{Compiled, Loop, VALUE, is_directive, loop_variable};
use super::text_lists::{takes_texts, texts_of};
use crate::document::{Data, Element, Entry, Span, Text};
use crate::fleet::context::Context;
use crate::fleet::jinja::MAX_STEPS;
use crate::fleet::secrets::{SecretUse, fit_stand_in};
use crate::fleet::template_env::TemplateEnv;
use crate::fleet::text_template::{Filled, MAX_OUTPUT, TextTemplate, Unfilled};

/// Translating and checking a value that a `$for` has made costs about as much as this many steps.
const STEPS_OF_A_VALUE: u64 = 10;

/// What came of filling in a tree, beside the tree.
#[derive(Default)]
pub struct Traces {
    pub faults: Vec<Unfilled>,
    /// The values here hold stand-ins for secrets.
    pub stand_ins: Vec<Span>,
    /// The values here name `.j2` files.
    pub local_templates: Vec<Span>,
    /// Each field that names a local file within a `$for` is here, by its path, with the variables that the file sees.
    pub local_contexts: HashMap<String, Arc<Context>>,
}

pub struct TreeFiller<'a, 'f> {
    compiled: &'a Compiled,
    env: &'a TemplateEnv<'f>,
    traces: Traces,
    /// This leads to the element under way, in the tree that is being made.
    path: Vec<Step<'a>>,
    outermost_loop: Option<LoopWork<'a>>,
    /// These count all that has been made.
    values: u64,
    bytes: usize,
}

enum Step<'a> {
    Key(&'a str),
    Item(usize),
}

/// A `$for` with all its entries has the limits of one value. These are the counts at its start.
struct LoopWork<'a> {
    template: &'a TextTemplate,
    steps: u64,
    bytes: usize,
}

impl<'a, 'f> TreeFiller<'a, 'f> {
    pub fn fill(
        root: &'a Element,
        compiled: &'a Compiled,
        context: &Arc<Context>,
        env: &'a TemplateEnv<'f>,
    ) -> (Element, Traces) {
        let traces = Traces::default();
        let mut filler = Self { compiled, env, traces, path: Vec::new(), outermost_loop: None, values: 0, bytes: 0 };
        (filler.element(root, context), filler.traces)
    }

    fn element(&mut self, element: &'a Element, context: &Arc<Context>) -> Element {
        self.values += 1;
        let data = match &element.data {
            Data::Text(text) => self.string(element, text, context),
            Data::List(items) => {
                let mut made = Vec::with_capacity(items.len());
                for item in items {
                    self.add_entries(item, context, &mut made);
                }
                Data::List(made.into())
            }
            Data::Map(entries) => {
                let mut made = Vec::with_capacity(entries.len());
                for entry in entries.iter().filter(|entry| !is_directive(entry)) {
                    made.push(self.field(entry, context));
                }
                Data::Map(made.into())
            }
            scalar => scalar.clone(),
        };
        Element { span: element.span, data }
    }

    fn field(&mut self, entry: &'a Entry, context: &Arc<Context>) -> Entry {
        self.path.push(Step::Key(&entry.key));
        let node = self.element(&entry.node, context);
        self.path.pop();
        Entry { key: entry.key.clone(), key_span: entry.key_span, node, shadowed: entry.shadowed }
    }

    /// Adds the entries that one item of a list stands for.
    fn add_entries(&mut self, item: &'a Element, context: &Arc<Context>, made: &mut Vec<Element>) {
        let Some(each) = self.compiled.loop_of(item) else { return self.add_entry(item, context, made) };
        let is_outermost = self.outermost_loop.is_none();
        let start = LoopWork { template: &each.template, steps: self.steps(context), bytes: self.bytes };
        self.outermost_loop.get_or_insert(start);
        let values_before = self.values;
        self.add_turns(item, each, context, made);
        if is_outermost {
            self.outermost_loop = None;
            let charged = each.template.charge((self.values - values_before) * STEPS_OF_A_VALUE, context, self.env);
            self.traces.faults.extend(charged.err().filter(|_| self.traces.faults.is_empty()));
        }
    }

    fn add_turns(&mut self, item: &'a Element, each: &Loop, context: &Arc<Context>, made: &mut Vec<Element>) {
        let Some(filled) = self.run(&each.template, true, context) else { return };
        let faults_before = self.traces.faults.len();
        for (index, values) in filled.lists.iter().enumerate() {
            let variables = each.names.iter().cloned().zip(values.try_iter().into_iter().flatten());
            let variables = variables.chain([("loop".into(), loop_variable(index, filled.lists.len()))]);
            let inner = context.within_loop(variables, filled.has_secret.then(|| filled.stand_ins.clone()));
            self.add_entry(item, &inner, made);
            self.check_loop_limits(context);
            // The other turns would only repeat a fault.
            if self.traces.faults.len() > faults_before || self.env.is_past_limit() {
                return;
            }
        }
    }

    fn add_entry(&mut self, item: &'a Element, context: &Arc<Context>, made: &mut Vec<Element>) {
        if let Some(condition) = self.compiled.condition_of(item)
            && self.run(condition, false, context).is_none_or(|filled| filled.text.is_empty())
        {
            return;
        }
        if let Some(value) = item.get(VALUE) {
            return self.add_entries(value, context, made);
        }
        self.path.push(Step::Item(made.len()));
        made.push(self.element(item, context));
        self.path.pop();
    }

    fn string(&mut self, element: &Element, written: &Text, context: &Arc<Context>) -> Data {
        let key = self.nearest_key();
        let mut data = Data::Text(written.clone());
        if let Some(template) = self.compiled.string(element)
            && let Some(filled) = self.run(template, takes_texts(key), context)
        {
            match self.data_of(filled, template, context) {
                Ok(filled) => data = filled,
                Err(fault) => self.traces.faults.push(fault),
            }
        }
        if let Data::Text(text) = &data {
            self.bytes += text.len();
        }
        if key.ends_with("local") {
            self.note_local(element.span, &data, context);
        }
        data
    }

    fn data_of(&mut self, filled: Filled, template: &TextTemplate, context: &Context) -> Result<Data, Unfilled> {
        let texts = match &filled.lists[..] {
            [] => return Ok(self.text_data(filled.text, filled.has_secret)),
            [list] if filled.text.trim().is_empty() && matches!(self.path.last(), Some(Step::Key(_))) => {
                texts_of(list, template)?
            }
            _ => {
                let hint = "make it the field's whole value, or write an entry with `$for` and `$value`";
                return Err(template.fault("this puts a list into one entry of a list").with_hint(hint).into());
            }
        };
        template.charge(texts.len() as u64 * STEPS_OF_A_VALUE, context, self.env)?;
        self.bytes += texts.iter().map(String::len).sum::<usize>();
        let item = |text| Element { span: template.span, data: self.text_data(text, filled.has_secret) };
        Ok(Data::List(texts.into_iter().map(item).collect()))
    }

    fn text_data(&self, text: String, has_secret: bool) -> Data {
        let key = self.nearest_key();
        if has_secret && self.env.secrets.usage == SecretUse::StandIn {
            return Data::Text(fit_stand_in(key, text).into());
        }
        let text = Text::from(text);
        if has_secret && !matches!(key, "inline" | "contents") {
            self.env.secrets.note_holder(&text);
        }
        Data::Text(text)
    }

    /// Returns nothing after a fault, which is noted.
    fn run(&mut self, template: &TextTemplate, wants_lists: bool, context: &Arc<Context>) -> Option<Filled> {
        if self.env.is_past_limit() {
            return None;
        }
        let outcome =
            if wants_lists { template.fill_with_lists(context, self.env) } else { template.fill(context, self.env) };
        let filled = outcome.map_err(|fault| self.traces.faults.push(fault)).ok()?;
        if filled.has_secret && self.env.secrets.usage == SecretUse::StandIn {
            self.traces.stand_ins.push(template.span);
        }
        Some(filled)
    }

    fn note_local(&mut self, span: Span, data: &Data, context: &Arc<Context>) {
        if !matches!(data, Data::Text(path) if !path.ends_with(".j2")) {
            self.traces.local_templates.push(span);
        }
        if self.outermost_loop.is_some() {
            let steps = self.path.iter().map(|step| match step {
                Step::Key(key) => format!(".{key}"),
                Step::Item(index) => format!("[{index}]"),
            });
            self.traces
                .local_contexts
                .insert(steps.collect::<String>().trim_start_matches('.').into(), context.clone());
        }
    }

    fn check_loop_limits(&mut self, context: &Context) {
        let Some(start) = self.outermost_loop.as_ref().filter(|_| !self.env.is_past_limit()) else { return };
        let limit = if self.steps(context) - start.steps > MAX_STEPS {
            format!("{MAX_STEPS} steps")
        } else if self.bytes - start.bytes > MAX_OUTPUT {
            format!("{} MiB", MAX_OUTPUT >> 20)
        } else {
            return;
        };
        self.env.stop();
        self.traces.faults.push(start.template.fault(&format!("this `$for` is past the limit of {limit}")).into());
    }

    fn steps(&self, context: &Context) -> u64 {
        context.seen().steps + self.values * STEPS_OF_A_VALUE
    }

    fn nearest_key(&self) -> &'a str {
        self.path.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(*key) } else { None }).unwrap_or("")
    }
}
