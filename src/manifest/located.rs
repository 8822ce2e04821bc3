//! An object together with the place where it was read.

use std::sync::Arc;

use crate::document::{At, Diagnostic, Element, Finding, Findings, Severity, Source};
use crate::resource;

/// An object, where it stands, and what is wrong with it on its own.
pub struct Located<T> {
    pub value: T,
    pub name: String,
    pub diagnostics: Vec<Diagnostic>,
    /// Empty for HostConfigs, which come in thousands; only its span is kept.
    pub node: Element,
    pub(super) source: Arc<Source>,
    /// What `metadata.name` is, if it is there and is no string.
    mistyped_name: Option<&'static str>,
}

/// What every kind of object has.
#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub mistyped_name: Option<&'static str>,
    source: &'a Source,
    offset: usize,
}

impl Identity<'_> {
    pub fn diagnostic(&self, severity: Severity, message: &str) -> Diagnostic {
        self.source.at(self.offset, severity, message)
    }
}

impl<T> Located<T> {
    pub(super) fn read(source: &Arc<Source>, node: Element, read: impl FnOnce(&Element) -> (T, Findings)) -> Self {
        let (value, findings) = read(&node);
        let diagnostics = source.locate_all(&node, &findings);
        let mistyped_name =
            node.dig(&["metadata", "name"]).filter(|name| name.text().is_none()).map(Element::kind_name);
        Self { value, name: resource::name_of(&node).into(), mistyped_name, diagnostics, node, source: source.clone() }
    }

    pub fn locate(&self, finding: &Finding) -> Diagnostic {
        self.source.locate(&self.node, finding)
    }

    pub fn locate_all(&self, findings: &Findings) -> Vec<Diagnostic> {
        self.source.locate_all(&self.node, findings)
    }

    /// Places findings whose paths start at `spec.config`.
    pub(super) fn locate_in_config(&self, findings: Findings) -> Vec<Diagnostic> {
        self.locate_all(&under_config(findings))
    }

    /// A diagnostic at the object's name.
    pub fn diagnostic(&self, severity: Severity, message: &str) -> Diagnostic {
        self.identity("").diagnostic(severity, message)
    }

    pub(super) fn identity(&self, kind: &'static str) -> Identity<'_> {
        let offset = self.node.dig(&["metadata", "name"]).unwrap_or(&self.node).span.range().start;
        Identity { kind, name: &self.name, mistyped_name: self.mistyped_name, source: &self.source, offset }
    }
}

pub(super) fn under_config(findings: Findings) -> Findings {
    let mut moved = Findings::default();
    moved.absorb(&At::Root.key("spec").key("config"), findings);
    moved
}
