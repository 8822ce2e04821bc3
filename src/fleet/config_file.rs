//! One config file of a fleet: Butane, Ignition or MachineConfigs.

use std::sync::Arc;

use super::files::{SharedFiles, TemplateFiles};
use super::layer::{Document, Format, Layer, with_settings};
use super::template::Template;
use super::unfilled::{template_features, templates_in_trees, terraform_directives};
use crate::butane;
use crate::document::{At, Code, Diagnostic, Element, Severity, Source, Text, has_extension};
use crate::ignition::lint::Os;
use crate::ignition::{self, Spec, TranslateOptions, v3};
use crate::resource::{self, MachineConfig};

/// A part is one step of a machine's merge.
#[derive(Clone)]
pub(super) enum Part {
    Fixed(Arc<Layer>),
    Template(Arc<Template>),
}

impl Part {
    /// Returns the path of the part's file within the fleet.
    pub fn name(&self) -> &Text {
        match self {
            Self::Fixed(layer) => &layer.document.name,
            Self::Template(template) => &template.document.name,
        }
    }

    /// A template has no config until it is filled in.
    pub fn fixed_config(&self) -> Option<&Arc<v3::Config>> {
        match self {
            Self::Fixed(layer) => Some(&layer.config),
            Self::Template(_) => None,
        }
    }
}

pub(super) enum ConfigError {
    /// The file is YAML or JSON of some other kind.
    NotAConfig,
    Invalid(Vec<Diagnostic>),
}

impl From<Box<Diagnostic>> for ConfigError {
    fn from(fault: Box<Diagnostic>) -> Self {
        Self::Invalid(vec![*fault])
    }
}

/// Whether a file of this name can hold a config.
pub fn may_be_config(path: &str) -> bool {
    butane::is_butane_name(path) || has_extension(path, &["ign", "json", "yaml", "yml"])
}

/// Whether a file is a config, valid or not.
pub fn is_config(source: &Source) -> bool {
    let holds_config = |object: &Element| butane::is_butane(object) || is_ignition(object) || is_machine_config(object);
    butane::is_butane_name(&source.name)
        || has_extension(&source.name, &["ign"])
        || resource::objects(&source.text).is_ok_and(|objects| objects.iter().any(holds_config))
}

fn is_ignition(object: &Element) -> bool {
    object.folded("ignition").is_some() && object.get("kind").is_none()
}

fn is_machine_config(object: &Element) -> bool {
    object.text_at(&["kind"]) == "MachineConfig"
}

/// Returns the file's parts, and adds its warnings to `warnings`.
pub(super) fn read(
    path: &str,
    bytes: &[u8],
    files: &SharedFiles<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Part>, ConfigError> {
    let source = Arc::new(files.source(path, bytes)?);
    let mut reader = Reader { path, source, files, findings: Vec::new() };
    let parts = reader.parts()?;
    if reader.findings.iter().any(Diagnostic::is_error) {
        return Err(ConfigError::Invalid(reader.findings));
    }
    warnings.append(&mut reader.findings);
    Ok(parts)
}

struct Reader<'a, 'f> {
    path: &'a str,
    source: Arc<Source>,
    files: &'a SharedFiles<'f>,
    findings: Vec<Diagnostic>,
}

impl Reader<'_, '_> {
    fn parts(&mut self) -> Result<Vec<Part>, ConfigError> {
        if butane::is_butane_name(self.path) {
            return self.butane();
        }
        let objects = match resource::objects(&self.source.text) {
            _ if has_extension(self.path, &["ign"]) => return self.ignition(),
            Ok(objects) => objects,
            Err(_) if has_extension(self.path, &["json"]) => return self.ignition(),
            Err(error) => return Err(Box::new(self.source.syntax_error(&error)).into()),
        };
        match objects.first() {
            Some(first) if butane::is_butane(first) => self.butane(),
            Some(first) if is_ignition(first) => self.ignition(),
            _ if objects.iter().any(is_machine_config) => {
                self.refuse_template_name();
                Ok(objects.into_iter().filter_map(|object| self.machine_config(object)).collect())
            }
            _ => Err(ConfigError::NotAConfig),
        }
    }

    fn butane(&mut self) -> Result<Vec<Part>, ConfigError> {
        let parsed = butane::parse(&self.source).map_err(|mut fault| {
            if self.is_named_as_template()
                && self
                    .source
                    .text
                    .lines()
                    .nth(fault.line.saturating_sub(1))
                    .is_some_and(|line| line.contains("{{") || line.contains("{%"))
                && !fault.hint.as_ref().is_some_and(|hint| hint.contains("NAME.tmpl.bu"))
            {
                fault.hint =
                    Some("only values are templates, and one that starts with `{` needs quotes: \"{{ name }}\"".into());
            }
            fault
        });
        let document = self.document(parsed?);
        if let Some(tag) = self.source.terraform_tag_at_margin() {
            return Err(ConfigError::Invalid(vec![tag]));
        }
        self.findings.extend(terraform_directives(&document));
        if self.is_named_as_template() {
            return Ok(vec![Part::Template(Template::compile(document).map_err(ConfigError::Invalid)?.into())]);
        }
        self.findings.extend(template_features(&document));
        let mut files = self.files;
        let translation = butane::translate(&document.root, &mut files, &butane::Options::default());
        let (layer, findings) = Layer::of_butane(translation, &document, Vec::new());
        self.findings.extend(findings);
        self.findings.extend(templates_in_trees(&document, self.files));
        Ok(layer.map(|layer| self.fixed(layer)).into_iter().collect())
    }

    fn ignition(&mut self) -> Result<Vec<Part>, ConfigError> {
        self.refuse_template_name();
        // No node reads this file, so it may be in any encoding.
        let document = self.document(self.source.config_document()?);
        let (config, mut findings) = ignition::Config::read(&document.root);
        let os = config.as_ref().map_or(Os::CoreOs, Os::guess);
        let config = config.and_then(|config| config.into_v3(&TranslateOptions::default(), &mut findings));
        self.findings.extend(self.source.damage());
        self.findings.extend(self.source.locate_all(&document.root, &findings));
        Ok(config.map(|config| self.fixed(Layer::new(config, document, Format::Ignition, os))).into_iter().collect())
    }

    fn machine_config(&mut self, object: Element) -> Option<Part> {
        if !is_machine_config(&object) {
            let message = "this object is no MachineConfig, so a fleet's machines would not get it";
            self.findings
                .push(self.source.at(object.span.range().start, Severity::Warning, message).with_code(Code::LeftOut));
            return None;
        }
        let (read, mut findings) = MachineConfig::read(&object);
        let config = read.ignition.unwrap_or_else(|| v3::Config::empty(Spec::V3_0));
        let config = with_settings(config, &read.settings, &At::Root.key("spec"), "kernelType", &mut findings);
        self.findings.extend(self.source.locate_all(&object, &findings));
        Some(self.fixed(Layer::new(config, self.document(object), Format::MachineConfig, Os::CoreOs)))
    }

    fn fixed(&mut self, layer: Layer) -> Part {
        self.findings.extend(layer.lint_errors());
        Part::Fixed(layer.into())
    }

    fn document(&self, root: Element) -> Arc<Document> {
        Arc::new(Document { name: self.path.into(), source: self.source.clone(), root })
    }

    fn is_named_as_template(&self) -> bool {
        self.path.rsplit('.').nth(1).is_some_and(|part| part.eq_ignore_ascii_case("tmpl"))
    }

    /// Machines would get such a file with its `{{ … }}` unfilled.
    fn refuse_template_name(&mut self) {
        if self.is_named_as_template() {
            let finding = self.source.at(0, Severity::Error, "only a Butane config can be a template");
            self.findings.push(
                finding
                    .with_code(Code::Template)
                    .with_hint("rewrite it as NAME.tmpl.bu, or take `.tmpl` out of its name"),
            );
        }
    }
}
