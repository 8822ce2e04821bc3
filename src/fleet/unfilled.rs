//! What looks like a template, and would reach a machine as it is.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::files::{SharedFiles, TemplateFiles, within_directory};
use super::layer::Document;
use super::roster::Roster;
use super::template::is_directive;
use super::text_template::offset_in_file;
use super::variables::{HostVariables, RESERVED};
use crate::butane::TreeKind;
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Element, Severity, Source, Span};
use crate::ignition::content::Inflater;
use crate::ignition::v3;

/// The name is the first of an expression, of a condition, or of what a loop runs over.
static PLACEHOLDER: LazyLock<Result<Regex, regex_lite::Error>> = LazyLock::new(|| {
    Regex::new(r"^\{(?:\{[-+]?|%[-+]?\s*(?:if\s+(?:not\s)?|for\s[\w, ]+?\sin\s))[\s(]*([A-Za-z_]\w*)[^}]*[}%]\}")
});
/// No more of a tag than this is looked at.
const LONGEST_TAG: usize = 200;

/// The names that mean something in this fleet's templates. Other programs' templates hold `{{` too.
pub(super) struct VariableNames<'a> {
    roster: &'a Roster,
    names: std::cell::OnceCell<HashSet<String>>,
}

impl<'a> VariableNames<'a> {
    pub fn new(roster: &'a Roster) -> Self {
        Self { roster, names: Default::default() }
    }

    /// Warns of each string of a config that is no template, and holds a placeholder.
    pub fn in_config(&self, document: &Document) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        let mut inflater = Inflater::default();
        each_element(&document.root, &mut |element| {
            let written = element.text().and_then(|text| {
                let (offset, name) = self.first_placeholder(text)?;
                Some((offset_in_file(text, Some(offset), &document.source, element.span), name))
            });
            let encoded = || {
                let (span, text) = inline_contents(element, &mut inflater)?;
                Some((span.range().start, self.first_placeholder(&text)?.1))
            };
            if let Some((offset, name)) = written.or_else(encoded) {
                let hint = "to fill it in, write the config in Butane and name it NAME.tmpl.bu";
                findings.push(unfilled(&document.source, offset, &name, hint));
            }
        });
        findings.dedup();
        findings
    }

    /// Warns of each embedded file that is no template, and holds a placeholder.
    pub fn in_local_files(&self, files: &SharedFiles<'_>) -> Vec<Diagnostic> {
        let placeholder_in = |path: String| {
            let bytes = files.bytes(&path).ok().filter(|bytes| bytes.contains(&b'{') && !path.ends_with(".j2"))?;
            let source = files.source(&path, &bytes).ok()?;
            let (offset, name) = self.first_placeholder(&source.text)?;
            Some(unfilled(&source, offset, &name, "to fill it in, end its name in .j2, and embed it in a NAME.tmpl.bu"))
        };
        files.paths_read().into_iter().filter_map(placeholder_in).collect()
    }

    fn first_placeholder(&self, text: &str) -> Option<(usize, String)> {
        text.match_indices('{').find_map(|(offset, _)| {
            let tag = &text[offset..text.floor_char_boundary(offset + LONGEST_TAG)];
            if !tag.starts_with("{{") && !tag.starts_with("{%") {
                return None;
            }
            let name = PLACEHOLDER.as_ref().ok()?.captures(tag)?.get(1)?.as_str();
            self.names.get_or_init(|| self.all()).contains(name).then(|| (offset, name.into()))
        })
    }

    fn all(&self) -> HashSet<String> {
        let Roster { definition, inventory, .. } = self.roster;
        let pools = definition.pools.keys().map(|pool| HostVariables::new(definition, inventory, pool, None));
        let names = pools.chain(HostVariables::all(definition, inventory)).flat_map(|variables| variables.names());
        names
            .map(|name| name.to_string())
            .chain(RESERVED.into_iter().chain(["install_disk"]).map(String::from))
            .collect()
    }
}

fn unfilled(source: &Source, offset: usize, name: &str, hint: &str) -> Diagnostic {
    let message =
        format!("the placeholder for `{}` is served as it is, because this file is no template", printable(name));
    source.at(offset, Severity::Warning, &message).with_code(Code::Unfilled).with_hint(hint)
}

/// Returns the text behind an object's `source`, if that is a data URL.
fn inline_contents(object: &Element, inflater: &mut Inflater) -> Option<(Span, String)> {
    let url = object.get("source").filter(|url| url.text().is_some_and(|url| url.starts_with("data:")))?;
    let compression = object.get("compression").and_then(Element::text).cloned();
    let bytes = inflater.open(&v3::Resource { source: url.text().cloned(), compression, ..Default::default() }).ok()?;
    Some((url.span, String::from_utf8(bytes).ok()?))
}

/// Finds what only a template can have, in a Butane config that is none.
pub(super) fn template_features(document: &Document) -> Vec<Diagnostic> {
    const RENAME: &str = "name the config NAME.tmpl.bu";
    let mut findings = Vec::new();
    each_element(&document.root, &mut |element| {
        for entry in element.entries() {
            let finding = if is_directive(entry) {
                let message =
                    format!("`{}` works only in a template, and every machine would get this entry", entry.key);
                document.source.at(entry.key_span.range().start, Severity::Error, &message).with_hint(RENAME)
            } else if entry.key.ends_with("local") && entry.node.text().is_some_and(|path| path.ends_with(".j2")) {
                let message = "this file is embedded as it is, because the config is no template";
                let finding = document.source.at(entry.node.span.range().start, Severity::Warning, message);
                finding.with_hint(format!("to fill it in, {RENAME}"))
            } else {
                continue;
            };
            findings.push(finding.with_code(Code::Unfilled));
        }
    });
    findings
}

/// Warns of each string that holds one of Terraform's loops or conditions.
pub(super) fn terraform_directives(document: &Document) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    each_element(&document.root, &mut |element| {
        if let Some(text) = element.text()
            && let Some(offset) = crate::document::terraform_directive_in(text)
        {
            let offset = offset_in_file(text, Some(offset), &document.source, element.span);
            let finding =
                document.source.at(offset, Severity::Warning, "this is Terraform's syntax, and is served as it is");
            let hint =
                "in a NAME.tmpl.bu, write `{% for %}` or `{% if %}` within a value, and `$for` or `$if` on an entry";
            findings.push(finding.with_code(Code::Unfilled).with_hint(hint));
        }
    });
    findings
}

/// Warns of each tree with a `.j2` file, since the program that is to read that file looks for another name.
pub(super) fn templates_in_trees(document: &Document, files: &dyn TemplateFiles) -> Vec<Diagnostic> {
    let trees = document.root.dig(&["storage", "trees"]).map_or(&[][..], Element::items);
    let warning = |local: &Element| {
        let folder = within_directory(local.text()?.trim_start_matches('/')).unwrap_or_default();
        let entries = files.tree(&folder).ok()?.into_iter().filter(|entry| matches!(entry.kind, TreeKind::File { .. }));
        let path = entries.map(|entry| entry.path).filter(|path| path.ends_with(".j2")).min()?;
        let message = format!("`{}` in this tree keeps its `.j2` on the machine", printable(&path));
        let finding = document.source.at(local.span.range().start, Severity::Warning, &message);
        let hint = "move it out of the tree, and give it an entry under `files` in a NAME.tmpl.bu";
        Some(finding.with_code(Code::Template).with_hint(hint))
    };
    trees.iter().filter_map(|tree| warning(tree.get("local")?)).collect()
}

fn each_element(element: &Element, visit: &mut impl FnMut(&Element)) {
    visit(element);
    for child in element.entries().map(|entry| &entry.node).chain(element.items()) {
        each_element(child, visit);
    }
}
