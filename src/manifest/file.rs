//! One manifest file, read into the objects that we know.

use std::sync::Arc;

use crate::document::{self, At, Diagnostic, Element, Finding, Findings, Severity, Source, Text, nearest};
use crate::ignition::content::Inflater;
use crate::ignition::{Config, lint, v3};
use crate::resource::{
    self, ControllerConfig, HostConfig, MCO_GROUP, MachineConfig, OWN_GROUP, Pool, Provisioning, ROLE_LABEL, ssh_keys,
};

const KINDS: [(&str, &str); 5] = [
    ("MachineConfig", MCO_GROUP),
    ("MachineConfigPool", MCO_GROUP),
    ("ControllerConfig", MCO_GROUP),
    ("HostConfig", OWN_GROUP),
    ("Provisioning", "metal3.io"),
];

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
}

/// An object, where it stands, and what is wrong with it on its own.
pub struct Located<T> {
    pub value: T,
    pub name: String,
    pub diagnostics: Vec<Diagnostic>,
    /// Empty for HostConfigs, which come in thousands; only its span is kept.
    pub node: Element,
    source: Arc<Source>,
}

#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    source: &'a Source,
    offset: usize,
}

impl Identity<'_> {
    pub fn diagnostic(&self, severity: Severity, message: &str) -> Diagnostic {
        self.source.at(self.offset, severity, message)
    }
}

impl<T> Located<T> {
    fn new(source: &Arc<Source>, node: Element, (value, findings): (T, Findings)) -> Self {
        let diagnostics = source.locate_all(&node, &findings);
        Self { value, name: resource::name_of(&node).into(), diagnostics, node, source: source.clone() }
    }

    pub fn locate(&self, finding: &Finding) -> Diagnostic {
        self.source.locate(&self.node, finding)
    }

    pub fn diagnostic(&self, severity: Severity, message: &str) -> Diagnostic {
        self.identity("").diagnostic(severity, message)
    }

    fn identity(&self, kind: &'static str) -> Identity<'_> {
        let offset = self.node.dig(&["metadata", "name"]).unwrap_or(&self.node).span.range().start;
        Identity { kind, name: &self.name, source: &self.source, offset }
    }
}

impl ManifestFile {
    /// Reads a file of a directory, where anything that is not ours is skipped.
    pub fn read(name: &str, bytes: &[u8]) -> Self {
        let mut file = Self::read_with(name, bytes, |source, node| {
            let mut findings = Findings::default();
            why_skipped(node).map(|(message, hint)| findings.warn(&At::Root, message).hint(hint));
            source.locate_all(node, &findings)
        });
        file.diagnostics
            .extend(bytes.is_empty().then(|| Diagnostic::of_file(Severity::Warning, name, "the file is empty")));
        file
    }

    /// What stands in for a file that held objects and is now empty, as a failed redirection leaves it.
    pub fn emptied(name: &str) -> Self {
        let message = "the file has been emptied; delete it to remove its objects";
        Self { recognised: true, ..Self::unreadable(Diagnostic::of_file(Severity::Error, name, message)) }
    }

    pub fn unreadable(diagnostic: Diagnostic) -> Self {
        Self { diagnostics: vec![diagnostic], ..Self::default() }
    }

    /// Checks a file on its own. What has no `kind` is taken for an Ignition config.
    pub fn check_alone(name: &str, bytes: &[u8]) -> Vec<Diagnostic> {
        let (mut bare, mut inflater) = (false, Inflater::default());
        let file = Self::read_with(name, bytes, |source, node| {
            bare |= node.get("kind").is_none();
            let (config, mut findings) =
                if node.get("kind").is_none() { Config::read(node) } else { Default::default() };
            findings.0.extend(config.iter().flat_map(|config| lint::lint_alone(config, None, &mut inflater).0));
            source.locate_all(node, &findings)
        });
        let mut all: Vec<_> = file.diagnostics.iter().chain(file.object_diagnostics()).cloned().collect();
        all.extend(file.content_diagnostics(&mut inflater));
        // Such files are often patches, so these are only warnings.
        let nameless = file.identities().filter(|object| object.name.is_empty());
        all.extend(nameless.map(|object| {
            object.diagnostic(Severity::Warning, &format!("this {} has no `metadata.name`", object.kind))
        }));
        for config in file.machine_configs.iter().filter(|config| config.value.role().is_none()) {
            let mut findings = Findings::default();
            let warning =
                findings.warn(&At::Root.key("metadata").key("labels"), "this MachineConfig has no role label");
            all.push(
                config.locate(
                    warning.hint(format!("add `{ROLE_LABEL}: worker`, unless a pool selects it by other labels")),
                ),
            );
        }
        if all.is_empty() && !file.recognised && !bare {
            all.push(match document::text::lenient(bytes).trim().is_empty() {
                true => Diagnostic::of_file(Severity::Error, name, "the file is empty"),
                false => Diagnostic::of_file(
                    Severity::Warning,
                    name,
                    "nothing here is an Ignition config or a kind that the server reads",
                ),
            });
        }
        super::in_reading_order(all)
    }

    pub(super) fn object_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let configs = self.machine_configs.iter().flat_map(|config| &config.diagnostics);
        let hosts = self.hosts.iter().flat_map(|host| &host.diagnostics);
        configs.chain(hosts).chain(self.provisionings.iter().flat_map(|object| &object.diagnostics))
    }

    pub(super) fn content_diagnostics(&self, inflater: &mut Inflater) -> Vec<Diagnostic> {
        let mut check = |config: Option<&v3::Config>| {
            let mut findings = Findings::default();
            findings.absorb(
                &At::Root.key("spec").key("config"),
                lint::lint_sharing(config?, lint::Context::MACHINE_CONFIG, inflater),
            );
            Some(findings.0)
        };
        let mut all = Vec::new();
        for object in &self.machine_configs {
            all.extend(check(object.value.ignition.as_ref()).iter().flatten().map(|finding| object.locate(finding)));
        }
        for host in &self.hosts {
            let findings = check(host.value.overlay.as_ref().ok()).into_iter().flatten();
            all.extend(findings.map(|finding| host.diagnostic(finding.severity, &finding.to_string())));
        }
        all
    }

    pub(super) fn identities(&self) -> impl Iterator<Item = Identity<'_>> {
        (self.machine_configs.iter().map(|object| object.identity("MachineConfig")))
            .chain(self.pools.iter().map(|object| object.identity("MachineConfigPool")))
            .chain(self.hosts.iter().map(|object| object.identity("HostConfig")))
            .chain(self.controller_configs.iter().map(|object| object.identity("ControllerConfig")))
            .chain(self.provisionings.iter().map(|object| object.identity("Provisioning")))
    }

    fn read_with(name: &str, bytes: &[u8], mut other: impl FnMut(&Source, &Element) -> Vec<Diagnostic>) -> Self {
        let source = match Source::new(name, bytes) {
            Ok(source) => Arc::new(source),
            Err(diagnostic) => return Self::unreadable(*diagnostic),
        };
        let mut file = Self { diagnostics: source.damage().into_iter().collect(), ..Self::default() };
        let outcome = document::each_document(&source.text, |document| {
            resource::each_object(document, &mut |node| {
                if let Some(node) = file.accept(&source, node) {
                    file.diagnostics.extend(other(&source, &node));
                }
            });
        });
        file.diagnostics.extend(outcome.err().map(|error| source.syntax_error(&error)));
        file
    }

    /// Gives back an object that is not ours.
    fn accept(&mut self, source: &Arc<Source>, node: Element) -> Option<Element> {
        let mut findings = Findings::default();
        let kind = our_kind(&node, &mut findings);
        let keys = installer_keys(&source.name, &node, &mut findings);
        if kind.is_some() || node.get("ignition").is_some() {
            warn_of_repeated_keys(&node, &mut |offset| {
                let mut warning =
                    source.at(offset, Severity::Warning, "this key is repeated further down, and the duplicate wins");
                warning.hint = Some("keep only one; a missing `- ` often causes this".into());
                self.diagnostics.push(warning);
            });
        }
        self.diagnostics.extend(source.locate_all(&node, &findings));
        self.recognised |= kind.is_some() || keys.is_some();
        match kind {
            Some("MachineConfig") => {
                self.machine_configs.push(Arc::new(locate(source, node, MachineConfig::read_input)))
            }
            Some("Provisioning") => self.provisionings.push(locate(source, node, Provisioning::read)),
            Some("MachineConfigPool") => {
                let pool = self.pools.push_mut(locate(source, node, Pool::read));
                self.diagnostics.append(&mut pool.diagnostics);
            }
            Some("ControllerConfig") => {
                let config = self.controller_configs.push_mut(locate(source, node, ControllerConfig::read));
                self.diagnostics.append(&mut config.diagnostics);
            }
            Some(_) => {
                let host = self.hosts.push_mut(locate(source, node, |node| {
                    let (host, findings) = HostConfig::read(node);
                    (Arc::new(host), findings)
                }));
                host.node.data = Default::default();
            }
            None if keys.is_none() => return Some(node),
            None => self.ssh_keys.extend(keys.into_iter().flatten()),
        }
        None
    }
}

fn locate<T>(source: &Arc<Source>, node: Element, read: impl FnOnce(&Element) -> (T, Findings)) -> Located<T> {
    let read = read(&node);
    Located::new(source, node, read)
}

/// For a document with no `kind` that was surely meant to be served.
fn why_skipped(node: &Element) -> Option<(&'static str, &'static str)> {
    let group = node.text_at(&["apiVersion"]).split('/').next().unwrap_or_default();
    match () {
        () if node.get("kind").is_some() => None,
        () if node.get("variant").is_some() => {
            Some(("this is a Butane config, so it is skipped", "run `butane` on it first"))
        }
        () if node.get("ignition").is_some() => Some((
            "this is a bare Ignition config, so it is skipped",
            "make it a MachineConfig, with the config under `spec.config`",
        )),
        () if node.dig(&["spec", "config", "ignition"]).is_some() || KINDS.iter().any(|(_, ours)| *ours == group) => {
            Some((
                "this has no `kind`, so it is skipped",
                "add one, such as `kind: MachineConfig` or `kind: HostConfig`",
            ))
        }
        () => None,
    }
}

fn our_kind(node: &Element, findings: &mut Findings) -> Option<&'static str> {
    let (kind, api_version) = (node.text_at(&["kind"]), node.text_at(&["apiVersion"]));
    let group = api_version.split('/').next().unwrap_or_default();
    let Some((kind, expected)) = KINDS.into_iter().find(|(known, _)| *known == kind) else {
        let candidates = KINDS.into_iter().filter(|(_, home)| *home == group).map(|(kind, _)| kind);
        if let Some(meant) = nearest(kind, candidates).filter(|meant| meant.len().abs_diff(kind.len()) <= 1) {
            findings
                .warn(&At::Root.key("kind"), "this kind is unknown, so the object is skipped")
                .hint(format!("did you mean `{meant}`?"));
        }
        return None;
    };
    if group == expected {
        return Some(kind);
    }
    // A missing or misspelt group still means our kind; another project's does not.
    let ours = group.is_empty() || group == "v1" || nearest(group, [expected]).is_some();
    let message = if ours {
        "the `apiVersion` is missing or wrong"
    } else {
        "this kind is of another API group, so the object is skipped"
    };
    findings.warn(&At::Root.key("apiVersion"), message).hint(format!("a {kind} belongs to {expected}"));
    ours.then_some(kind)
}

/// The SSH keys of an install config, bare or in its ConfigMap.
fn installer_keys(file_name: &str, node: &Element, findings: &mut Findings) -> Option<Vec<Text>> {
    let named_so = file_name.to_ascii_lowercase().contains("install-config") || node.get("baseDomain").is_some();
    let (key, keys) = match node.text_at(&["kind"]) {
        "" | "InstallConfig" if named_so && node.get("ignition").is_none() => {
            ("sshKey", ssh_keys::from_install_config(node))
        }
        "ConfigMap" if resource::name_of(node) == "cluster-config-v1" => ("data", ssh_keys::from_cluster_config(node)),
        _ => return None,
    };
    Some(
        keys.map_err(|cause| {
            findings.error(&At::Root.key(key), format!("the install config's `sshKey` is unusable: {cause}"))
        })
        .unwrap_or_default(),
    )
}

fn warn_of_repeated_keys(node: &Element, report: &mut impl FnMut(usize)) {
    node.items().iter().for_each(|item| warn_of_repeated_keys(item, report));
    for entry in node.all_entries() {
        if entry.shadowed { report(entry.key_span.range().start) } else { warn_of_repeated_keys(&entry.node, report) }
    }
}
