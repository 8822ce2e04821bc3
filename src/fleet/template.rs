//! A `NAME.tmpl.bu` file. Its values are filled in after the YAML is parsed, so none can change the structure.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::expansions::SharedExpansions;
use super::layer::{Document, Layer};
use super::secrets::{SecretUse, fit_stand_in};
use super::template_env::{Context, FLEET_LIMIT_HINT, Purpose, TemplateEnv};
use super::text_template::{TextTemplate, Unfilled};
use super::variables::HostVariables;
use crate::butane::{self, LocalError, LocalFiles, TreeEntry};
use crate::document::{Code, Data, Diagnostic, Element, Severity, Span, Text, json};
use crate::ignition::content::sha256_hex;
use crate::ignition::v3;

/// Compressing costs more than the rest of an expansion, and a host's own files are small.
const OPTIONS: butane::Options = butane::Options { compress: false, templated: true };

pub(super) struct Template {
    pub document: Arc<Document>,
    /// Each string that has template syntax is here, by its offset in the file.
    strings: HashMap<usize, TextTemplate>,
    /// Each `.j2` file is compiled when it is first named, since its path may be a template too.
    local_files: Mutex<HashMap<String, Result<Arc<TextTemplate>, Unfilled>>>,
    expansions: SharedExpansions,
    /// Later hosts share the contents that they have in common with this one.
    first_config: OnceLock<Arc<v3::Config>>,
}

/// A template, filled in for one machine.
#[derive(Default)]
pub(super) struct Expansion {
    /// There is none if a finding is an error.
    pub layer: Option<Arc<Layer>>,
    /// This is the SHA-256 of the layer's config.
    pub digest: String,
    /// An expansion that is kept takes none.
    pub steps_to_repeat: u64,
    pub findings: Vec<Diagnostic>,
    /// Every error is an undefined value.
    pub lacks_variables: bool,
}

impl Template {
    pub fn compile(document: Arc<Document>) -> Result<Self, Vec<Diagnostic>> {
        let (mut strings, mut faults) = (HashMap::new(), Vec::new());
        each_string(&mut document.root.clone(), "", &mut |_, span, text| {
            if TextTemplate::has_syntax(text) {
                match TextTemplate::compile(text.clone(), document.source.clone(), span) {
                    Ok(template) => _ = strings.insert(span.range().start, template),
                    Err(fault) => faults.push(*fault),
                }
            }
        });
        if !faults.is_empty() {
            return Err(faults);
        }
        let (local_files, expansions, first_config) = Default::default();
        Ok(Self { document, strings, local_files, expansions, first_config })
    }

    pub fn expand(&self, machine: &HostVariables, env: &TemplateEnv<'_>) -> Arc<Expansion> {
        if let Some(known) = self.expansions.find(machine) {
            return known;
        }
        let context = env.context(machine.clone());
        let expansion = self.fill(&context, env);
        let Purpose::Validating(uniqueness) = &env.purpose else { return Arc::new(expansion) };
        let variables = context.variables_seen();
        if uniqueness.is_alone_in(machine, &variables) {
            return Arc::new(Expansion { steps_to_repeat: context.seen().steps, ..expansion });
        }
        let expansion = Arc::new(expansion);
        self.expansions.add(machine, variables, expansion.clone());
        expansion
    }

    fn fill(&self, context: &Arc<Context>, env: &TemplateEnv<'_>) -> Expansion {
        let mut filler = Filler { template: self, context, env, faults: Vec::new(), has_stand_in_file: false };
        let (mut root, mut stand_in_lines) = (self.document.root.clone(), Vec::new());
        let mut local_lines = Vec::new();
        each_string(&mut root, "", &mut |key, span, text| {
            if let Some(template) = self.strings.get(&span.range().start).filter(|_| !env.is_past_limit()) {
                match template.fill(context, env) {
                    Ok(filled) if filled.has_secret && env.secrets.usage == SecretUse::StandIn => {
                        stand_in_lines.push(self.lines_of(span));
                        *text = fit_stand_in(key, filled.text).into();
                    }
                    Ok(filled) => {
                        *text = filled.text.into();
                        if filled.has_secret && !matches!(key, "inline" | "contents") {
                            env.secrets.note_holder(text);
                        }
                    }
                    Err(fault) => filler.faults.push(fault),
                }
            }
            if key.ends_with("local") && text.ends_with(".j2") {
                local_lines.push(self.lines_of(span));
            }
        });
        if !filler.faults.is_empty() || env.is_past_limit() {
            return Expansion::failed(filler.faults);
        }
        let (mut translated, findings) = butane::translate(&root, &mut filler, &OPTIONS);
        if !filler.faults.is_empty() {
            return Expansion::failed(filler.faults);
        }
        if filler.has_stand_in_file {
            // A tree has no line that names the file, and line 0 still says that there is a stand-in.
            stand_in_lines.extend(local_lines.into_iter().chain([0..=0]));
        }
        if let Some(translated) = &mut translated
            && let Err(message) = env.charge(0, self.share_contents(&mut translated.config))
        {
            let finding = self.document.source.at(0, Severity::Error, &message).with_code(Code::Template);
            return Expansion { findings: vec![finding.with_hint(FLEET_LIMIT_HINT)], ..Expansion::default() };
        }
        let (layer, mut findings) = Layer::of_butane((translated, findings), &self.document, stand_in_lines);
        if let (Some(layer), Purpose::Validating(_)) = (&layer, &env.purpose) {
            findings.extend(layer.lint(layer.os));
            self.first_config.get_or_init(|| layer.config.clone());
        }
        let is_valid = !findings.iter().any(Diagnostic::is_error);
        let layer = layer.filter(|_| is_valid).map(Arc::new);
        let digest = layer.as_ref().map(|layer| sha256_hex(json::compact(&*layer.config).as_bytes()));
        Expansion { layer, digest: digest.unwrap_or_default(), findings, ..Expansion::default() }
    }

    /// Returns the size of all the contents.
    fn share_contents(&self, config: &mut v3::Config) -> usize {
        let first_files = self.first_config.get().map_or(&[][..], |first| &first.storage.files);
        for (file, first) in config.storage.files.iter_mut().zip(first_files) {
            if file.contents.source == first.contents.source {
                file.contents.source = first.contents.source.clone();
            }
        }
        config.storage.files.shrink_to_fit();
        config.systemd.units.shrink_to_fit();
        embedded_bytes(config)
    }

    /// A block's text starts on the line after its key, which is where findings about it stand.
    fn lines_of(&self, span: Span) -> RangeInclusive<usize> {
        let source = &self.document.source;
        let key_end = source.text[..span.range().start].trim_end().len();
        let last = source.text[..span.range().end].trim_end().len();
        let [first, last] = [key_end, last].map(|offset| source.at(offset, Severity::Note, "").line);
        first..=last
    }
}

impl Expansion {
    fn failed(faults: Vec<Unfilled>) -> Self {
        let lacks_variables = !faults.is_empty() && faults.iter().all(|fault| fault.is_undefined);
        Self { findings: faults.into_iter().map(|fault| *fault.finding).collect(), lacks_variables, ..Self::default() }
    }
}

/// The fleet's files as one machine's template sees them, with each `.j2` file filled in.
struct Filler<'a, 'f> {
    template: &'a Template,
    context: &'a Arc<Context>,
    env: &'a TemplateEnv<'f>,
    faults: Vec<Unfilled>,
    has_stand_in_file: bool,
}

impl Filler<'_, '_> {
    fn compile(&self, path: &str, bytes: &[u8]) -> Result<Arc<TextTemplate>, Unfilled> {
        let compiled = self.env.files.source(path, bytes).and_then(|source| {
            if let Some(mut damage) = source.damage() {
                damage.severity = Severity::Error;
                return Err(damage.into());
            }
            let span = Span::new(0, source.text.len());
            TextTemplate::compile(source.text.as_str().into(), source.into(), span)
        });
        compiled.map(Arc::new).map_err(|finding| Unfilled { finding, is_undefined: false })
    }
}

impl LocalFiles for Filler<'_, '_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        let bytes = self.env.files.bytes(path)?;
        if !path.ends_with(".j2") {
            return Ok(bytes.to_vec());
        }
        let compiled =
            self.template.local_files.lock().entry(path.into()).or_insert_with(|| self.compile(path, &bytes)).clone();
        match compiled.and_then(|template| template.fill(self.context, self.env)) {
            Ok(filled) => {
                self.has_stand_in_file |= filled.has_secret && self.env.secrets.usage == SecretUse::StandIn;
                Ok(filled.text.into())
            }
            // The fault is reported at its own line of that file, in place of whatever Butane finds.
            Err(fault) => {
                self.faults.push(fault);
                Ok(Vec::new())
            }
        }
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        self.env.files.tree(path)
    }
}

/// Visits each string value, with the nearest key above it.
fn each_string(element: &mut Element, key: &str, visit: &mut impl FnMut(&str, Span, &mut Text)) {
    match &mut element.data {
        Data::Text(text) => visit(key, element.span, text),
        Data::List(items) => {
            for item in items {
                each_string(item, key, visit);
            }
        }
        Data::Map(entries) => {
            for entry in entries {
                each_string(&mut entry.node, &entry.key, visit);
            }
        }
        _ => {}
    }
}

/// Returns the size of a config's files and units.
pub(super) fn embedded_bytes(config: &v3::Config) -> usize {
    let files = config.storage.files.iter().flat_map(|file| file.append.iter().chain([&file.contents]));
    let dropins = config.systemd.units.iter().flat_map(|unit| &unit.dropins).map(|dropin| &dropin.contents);
    let units = config.systemd.units.iter().map(|unit| &unit.contents);
    let embedded = files.chain(&config.ignition.config.merge).map(|resource| &resource.source);
    embedded.chain(units).chain(dropins).flatten().map(|text| text.len()).sum()
}
