//! One manifest file, read into the objects that we know.

use std::path::Path;
use std::sync::Arc;

use super::kinds::{Kind, installer_keys, our_kind};
use super::kustomize::{self, Kustomization};
use super::left_out::{self, LeftOut};
use super::located::{Identity, Located};
use super::user_data::UserData;
use crate::document::{self, Code, Diagnostic, Element, Findings, Severity, Source, Text};
use crate::resource::{self, ControllerConfig, HostConfig, MachineConfig, Pool, Provisioning};

#[derive(Default)]
pub struct ManifestFile {
    /// Findings that concern more than one MachineConfig or host.
    pub diagnostics: Vec<Diagnostic>,
    pub machine_configs: Vec<Arc<Located<MachineConfig>>>,
    pub pools: Vec<Located<Pool>>,
    pub hosts: Vec<Located<Arc<HostConfig>>>,
    pub controller_configs: Vec<Located<ControllerConfig>>,
    pub provisionings: Vec<Located<Provisioning>>,
    pub ssh_keys: Vec<Text>,
    /// Whether any document was of a kind that we read.
    pub recognised: bool,
    pub(super) name: String,
    pub(super) left_out: Vec<LeftOut>,
    pub(super) kustomization: Option<Kustomization>,
    pub(super) user_data: Vec<Located<UserData>>,
}

impl ManifestFile {
    /// Reads a file of a directory, where anything that is not ours is skipped.
    pub fn read(name: &str, bytes: &[u8]) -> Self {
        if let Some(left_out) = LeftOut::by_name(name, bytes) {
            return Self { name: name.into(), left_out: vec![left_out], ..Self::default() };
        }
        let source = match Source::new(name, bytes) {
            Ok(source) => Arc::new(source),
            Err(diagnostic) => return Self::unreadable(*diagnostic),
        };
        let (mut file, without_kind) = Self::of_source(&source);
        file.left_out.extend(without_kind.iter().filter_map(|node| left_out::without_kind(&source, node)));
        if bytes.is_empty() {
            file.diagnostics
                .push(Diagnostic::of_file(Severity::Warning, name, "the file is empty").with_code(Code::Empty));
        }
        if is_only_noted(name) {
            return Self { name: file.name, kustomization: file.kustomization, ..Self::default() };
        }
        file
    }

    /// Whether the set needs this file for its warnings, although nothing in it is served.
    pub fn has_notes(&self) -> bool {
        !self.left_out.is_empty()
            || !self.user_data.is_empty()
            || self.kustomization.is_some()
            || self.name.ends_with("Chart.yaml")
    }

    /// What stands in for a file that held objects and is now empty, as a failed redirection leaves it.
    pub fn emptied(name: &str) -> Self {
        let message = "the file has been emptied; delete it to remove its objects";
        let diagnostic = Diagnostic::of_file(Severity::Error, name, message).with_code(Code::Empty);
        Self { recognised: true, ..Self::unreadable(diagnostic) }
    }

    /// What stands in for a file that cannot be read. That is no error for a file that would be left out.
    pub fn unreadable(mut diagnostic: Diagnostic) -> Self {
        if diagnostic.code == Code::Other {
            diagnostic.code = Code::Unreadable;
        }
        if is_only_noted(&diagnostic.file) {
            diagnostic.severity = Severity::Warning;
        }
        Self { diagnostics: vec![diagnostic], ..Self::default() }
    }

    /// Also gives back the documents that have no `kind` and are nothing else that we know.
    pub(super) fn of_source(source: &Arc<Source>) -> (Self, Vec<Element>) {
        let mut file = Self { name: source.name.clone(), ..Self::default() };
        file.diagnostics.extend(source.damage());
        let mut without_kind = Vec::new();
        let outcome = document::each_document(&source.text, |document| {
            resource::each_object(document, &mut |node| without_kind.extend(file.accept(source, node)));
        });
        match outcome {
            Err(error) => file.diagnostics.push(source.syntax_error(&error)),
            Ok(()) if file.recognised => file.diagnostics.extend(source.helm_template(Severity::Warning)),
            Ok(()) => {}
        }
        (file, without_kind)
    }

    pub(super) fn object_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let configs = self.machine_configs.iter().flat_map(|config| &config.diagnostics);
        let hosts = self.hosts.iter().flat_map(|host| &host.diagnostics);
        configs.chain(hosts).chain(self.provisionings.iter().flat_map(|object| &object.diagnostics))
    }

    pub(super) fn identities(&self) -> impl Iterator<Item = Identity<'_>> {
        (self.machine_configs.iter().map(|object| object.identity("MachineConfig")))
            .chain(self.pools.iter().map(|object| object.identity("MachineConfigPool")))
            .chain(self.hosts.iter().map(|object| object.identity("HostConfig")))
            .chain(self.controller_configs.iter().map(|object| object.identity("ControllerConfig")))
            .chain(self.provisionings.iter().map(|object| object.identity("Provisioning")))
    }

    /// Reads the trees of `hosts` again, in their order. They are not kept, and only a finding needs them.
    pub(super) fn host_trees(&self) -> Vec<Element> {
        let Some(first) = self.hosts.first() else { return Vec::new() };
        let mut trees = Vec::new();
        // A syntax error has been reported already, and the hosts before it are read all the same.
        _ = document::each_document(&first.source.text, |document| {
            resource::each_object(document, &mut |node| {
                if our_kind(&node, &mut Findings::default()) == Some(Kind::HostConfig) {
                    trees.push(node);
                }
            });
        });
        trees
    }

    fn accept(&mut self, source: &Arc<Source>, node: Element) -> Option<Element> {
        let mut findings = Findings::default();
        let kind = our_kind(&node, &mut findings);
        let keys = installer_keys(&source.name, &node, &mut findings);
        if kind.is_some() || node.get("ignition").is_some() {
            self.warn_of_repeated_keys(source, &node);
            self.diagnostics.extend(source.odd_space_in(&node));
        }
        if kind.is_some() {
            kustomize::warn_of_patch(&node, &mut findings);
        }
        self.diagnostics.extend(source.locate_all(&node, &findings));
        self.recognised |= kind.is_some() || keys.is_some();
        match (kind, keys) {
            (Some(kind), _) => self.add_object(kind, source, node),
            (None, Some(keys)) => self.ssh_keys.extend(keys),
            (None, None) => return self.note_other(source, node),
        }
        None
    }

    fn add_object(&mut self, kind: Kind, source: &Arc<Source>, mut node: Element) {
        match kind {
            Kind::MachineConfig => {
                self.machine_configs.push(Arc::new(Located::read(source, node, MachineConfig::read_input)));
            }
            Kind::Provisioning => self.provisionings.push(Located::read(source, node, Provisioning::read)),
            Kind::Pool => {
                let pool = self.pools.push_mut(Located::read(source, node, Pool::read));
                self.diagnostics.append(&mut pool.diagnostics);
            }
            Kind::ControllerConfig => {
                let config = self.controller_configs.push_mut(Located::read(source, node, ControllerConfig::read));
                self.diagnostics.append(&mut config.diagnostics);
            }
            Kind::HostConfig => {
                self.diagnostics.extend(HostConfig::quote_name(&mut node, source));
                let host = self.hosts.push_mut(Located::read(source, node, |node| {
                    let (host, findings) = HostConfig::read(node);
                    (Arc::new(host), findings)
                }));
                host.node.data = Default::default();
            }
        }
    }

    /// Notes what a document that is not served means for those that are. Gives it back if it has no `kind`.
    fn note_other(&mut self, source: &Arc<Source>, node: Element) -> Option<Element> {
        if let Some(kustomization) = Kustomization::read(source, &node) {
            self.kustomization = Some(kustomization);
        } else if let Some(user_data) = UserData::of(&node) {
            self.user_data.push(Located::read(source, node, |_| (user_data, Findings::default())));
        } else if node.get("kind").is_none() {
            return Some(node);
        } else {
            self.left_out.extend(left_out::within(source, &node));
        }
        None
    }

    fn warn_of_repeated_keys(&mut self, source: &Source, node: &Element) {
        for item in node.items() {
            self.warn_of_repeated_keys(source, item);
        }
        for entry in node.all_entries() {
            if !entry.shadowed {
                self.warn_of_repeated_keys(source, &entry.node);
                continue;
            }
            let message = "this key is repeated further down, and the duplicate wins";
            let warning =
                source.at(entry.key_span.range().start, Severity::Warning, message).with_code(Code::RepeatedKey);
            self.diagnostics.push(warning.with_hint("keep only one; a missing `- ` often causes this"));
        }
    }
}

/// Whether a file is read only to be mentioned, so that nothing in it may stop a directory from being served.
fn is_only_noted(name: &str) -> bool {
    left_out::is_named_so(name) || Path::new(name).file_name().is_some_and(|name| name == "Kustomization")
}
