//! A `NAME.tmpl.bu` file. It is filled in after the YAML is parsed, so no value can add a key.

mod directives;
mod local_files;
mod text_lists;
mod tree;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use self::directives::Compiled;
pub(super) use self::directives::is_directive;
use self::local_files::{FilledFiles, LocalTemplates};
use self::tree::TreeFiller;
use super::context::Context;
use super::expansions::SharedExpansions;
use super::layer::{Document, Layer};
use super::template_env::{FLEET_LIMIT_HINT, Purpose, TemplateEnv};
use super::text_template::Unfilled;
use super::unfilled::templates_in_trees;
use super::variables::HostVariables;
use crate::butane;
use crate::document::{Code, Diagnostic, Severity, Span};
use crate::ignition::v3;

pub(super) struct Template {
    pub document: Arc<Document>,
    compiled: Compiled,
    local_templates: LocalTemplates,
    expansions: SharedExpansions,
    /// No machine that is served has failed, so a request need not look among these.
    failures: SharedExpansions,
    /// Later hosts share the contents that they have in common with this one.
    first_config: OnceLock<Arc<v3::Config>>,
}

/// A template, filled in for one machine.
#[derive(Default)]
pub(super) struct Expansion {
    /// There is none if a finding is an error.
    pub layer: Option<Arc<Layer>>,
    /// This is the hash of the layer's config.
    pub digest: u64,
    /// An expansion that is kept takes none.
    pub steps_to_repeat: u64,
    pub findings: Vec<Diagnostic>,
    /// Every error is an undefined value.
    pub lacks_variables: bool,
}

impl Template {
    pub fn compile(document: Arc<Document>) -> Result<Self, Vec<Diagnostic>> {
        let compiled = Compiled::of(&document.root, &document.source)?;
        let (local_templates, expansions, failures, first_config) = Default::default();
        Ok(Self { document, compiled, local_templates, expansions, failures, first_config })
    }

    pub fn expand(&self, host: &HostVariables, env: &TemplateEnv<'_>) -> Arc<Expansion> {
        if let Some(known) = self.expansions.find(host) {
            return known;
        }
        let Purpose::Validating(uniqueness) = &env.purpose else {
            return Arc::new(self.fill(&env.context(host.clone()), env));
        };
        if let Some(known) = self.failures.find(host) {
            return known;
        }
        let context = env.context(host.clone());
        let mut expansion = self.fill(&context, env);
        expansion.findings.append(&mut context.seen().warnings);
        let steps = context.seen().steps;
        // A pool without a host may fail, and the fleet still be valid.
        if expansion.layer.is_none() && host.position.is_some() {
            env.note_failure(steps);
        }
        let variables = context.variables_seen();
        if uniqueness.is_alone_in(host, &variables) {
            return Arc::new(Expansion { steps_to_repeat: steps, ..expansion });
        }
        let kept = if expansion.layer.is_some() { &self.expansions } else { &self.failures };
        let expansion = Arc::new(expansion);
        kept.add(host, variables, expansion.clone());
        expansion
    }

    fn fill(&self, context: &Arc<Context>, env: &TemplateEnv<'_>) -> Expansion {
        let (root, traces) = TreeFiller::fill(&self.document.root, &self.compiled, context, env);
        if !traces.faults.is_empty() || env.is_past_limit() {
            return Expansion::failed(traces.faults);
        }
        let mut files = FilledFiles {
            templates: &self.local_templates,
            env,
            context,
            contexts_by_field: &traces.local_contexts,
            faults: Vec::new(),
            has_stand_in: false,
        };
        // Compressing costs more than the rest of an expansion, and a host's own files are small.
        let options =
            butane::Options { compress: false, templated: true, is_repeat: matches!(env.purpose, Purpose::Serving) };
        let (mut translated, findings) = butane::translate(&root, &mut files, &options);
        if !files.faults.is_empty() || env.is_past_limit() {
            return Expansion::failed(files.faults);
        }
        let mut stand_in_lines: Vec<_> = traces.stand_ins.iter().map(|span| self.lines_of(*span)).collect();
        if files.has_stand_in {
            // A tree has no line that names the file, and line 0 still says that there is a stand-in.
            stand_in_lines.extend(traces.local_templates.iter().map(|span| self.lines_of(*span)).chain([0..=0]));
        }
        if let Some(translated) = &mut translated {
            // What is made for one answer is not kept, so sharing would save nothing.
            if !options.is_repeat {
                self.share_contents(&mut translated.config);
            }
            if let Err(message) = env.charge(0, embedded_bytes(&translated.config)) {
                let finding = self.document.source.at(0, Severity::Error, &message).with_code(Code::Template);
                return Expansion::failed(vec![finding.with_hint(FLEET_LIMIT_HINT).into()]);
            }
        }
        // Findings are placed by way of this tree, since a `$for` moves the entries after it.
        let filled =
            Arc::new(Document { name: self.document.name.clone(), source: self.document.source.clone(), root });
        let (layer, mut findings) = Layer::of_butane((translated, findings), &filled, stand_in_lines);
        if let (Some(layer), Purpose::Validating(_)) = (&layer, &env.purpose) {
            findings.extend(layer.lint_errors());
            findings.extend(templates_in_trees(&filled, env.files));
            self.first_config.get_or_init(|| layer.config.clone());
        }
        let is_valid = !findings.iter().any(Diagnostic::is_error);
        let layer = layer.filter(|_| is_valid).map(Arc::new);
        let mut hasher = DefaultHasher::new();
        layer.as_ref().map(|layer| &layer.config).hash(&mut hasher);
        Expansion { layer, digest: hasher.finish(), findings, ..Expansion::default() }
    }

    fn share_contents(&self, config: &mut v3::Config) {
        let first_files = self.first_config.get().map_or(&[][..], |first| &first.storage.files);
        for (file, first) in config.storage.files.iter_mut().zip(first_files) {
            if file.contents.source == first.contents.source {
                file.contents.source = first.contents.source.clone();
            }
        }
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
        let findings = faults.into_iter().flat_map(|fault| [*fault.finding].into_iter().chain(fault.more)).collect();
        Self { findings, lacks_variables, ..Self::default() }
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
