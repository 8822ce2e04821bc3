//! From a document tree to a model, with Go's tolerance and a hint for each key that is ignored.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::schema::{Field, KnownKey};
use super::spec::version_numbers;
use super::{Config, Spec, v2, v3};
use crate::document::{At, Code, Data, Element, Entry, Finding, Findings, Span, nearest};

static V2_KEYS: LazyLock<Vec<KnownKey>> = LazyLock::new(catalog::<v2::Config>);
static V3_KEYS: LazyLock<Vec<KnownKey>> = LazyLock::new(catalog::<v3::Config>);

pub struct Decoder {
    spec: Spec,
    findings: Findings,
    /// The keys that the declared spec does not have.
    ignored: Vec<Span>,
}

pub struct Decoded {
    /// Present even beside errors, so that validation can add its own in the same pass.
    pub config: Option<Config>,
    pub findings: Findings,
    pub ignored: Vec<Span>,
}

pub fn decode(root: &Element) -> Decoded {
    let mut findings = Findings::default();
    let Some(spec) = declared_spec(root, &mut findings) else {
        return Decoded { config: None, findings, ignored: Vec::new() };
    };
    let mut decoder = Decoder { spec, findings, ignored: Vec::new() };
    let config = if spec.is_v2() {
        let mut config = v2::Config::default();
        config.decode(root, &At::Root, &mut decoder);
        config.ignition.version = spec.as_str().into();
        Config::V2(config)
    } else {
        let mut config = v3::Config::default();
        config.decode(root, &At::Root, &mut decoder);
        config.set_spec(spec);
        Config::V3(config)
    };
    Decoded { config: Some(config), findings: decoder.findings, ignored: decoder.ignored }
}

fn declared_spec(root: &Element, findings: &mut Findings) -> Option<Spec> {
    const SUPPORTED: &str = "use 2.0.0 to 2.4.0 or 3.0.0 to 3.6.0, with all three numbers";
    if !root.is_map() {
        findings
            .error(&At::Root, format!("an Ignition config is an object, but this is {}", root.kind_name()))
            .code(Code::WrongType);
        return None;
    }
    let sections = root.entries().filter(|entry| entry.folds_to("ignition"));
    let mut versions = sections.flat_map(|section| section.node.entries());
    let version = versions.rfind(|entry| entry.folds_to("version") && !entry.node.is_null());
    let section = At::Root.key("ignition");
    let at = section.key("version");
    let Some(version) = version else {
        let hint = match (root.get("ignitionVersion"), root.get("variant")) {
            (Some(_), _) => "this is spec 1, which is not supported",
            _ if root.get("kind").is_some() => "this is a Kubernetes object; give its `spec.config`, or use `render`",
            (_, Some(_)) => "this is a Butane config; name it .bu, and `translate` it",
            _ => "add `\"ignition\": {\"version\": \"3.4.0\"}`",
        };
        findings.error(&at, "`ignition.version` is missing").code(Code::SpecVersion).hint(hint);
        return None;
    };
    let text = version.node.text().map_or("", |text| text);
    let spec = Spec::declared(text);
    if spec.is_none() {
        let message = match version_numbers(text.split(['-', '+']).next().unwrap_or_default()) {
            _ if text.ends_with("-experimental") => "experimental spec versions are not supported",
            Some(numbers) if numbers.len() == 3 => "this spec version is not supported",
            _ => "the spec version is malformed",
        };
        findings.error(&at, message).code(Code::SpecVersion).hint(SUPPORTED);
    }
    spec
}

impl Decoder {
    pub fn mismatch(&mut self, expected: &str, node: &Element, at: &At<'_>) {
        let finding =
            self.findings.error(at, format!("expected {expected}, found {}", node.kind_name())).code(Code::WrongType);
        let field = finding.path.keys().next_back().unwrap_or_default();
        let hint = match (expected, &node.data) {
            ("a list", Data::Bool(_)) if field == "append" => {
                "`append: true` is spec 2; in spec 3 `append` lists the sources"
            }
            ("a list", _) => "write each item after a `- ` in YAML, or inside `[ ]` in JSON",
            ("an object", Data::Text(_)) if field == "contents" => "put the URL under `contents.source`",
            ("an object", Data::Text(_) | Data::Int(_)) if matches!(field, "user" | "group") => {
                "write `{name: core}` or `{id: 1000}`"
            }
            ("an integer", Data::Text(_)) if field == "mode" => "remove the quotes: 0644 in YAML, 420 in JSON",
            ("an integer" | "true or false", Data::Text(_)) => "remove the quotes",
            ("a string", Data::Int(_) | Data::Number(_) | Data::Bool(_)) => "put the value in quotes",
            _ => return,
        };
        finding.hint(hint);
    }

    /// The entries of what should be an object.
    pub fn object<'a>(&mut self, node: &'a Element, at: &At<'_>) -> impl Iterator<Item = &'a Entry> + use<'a> {
        match node.data {
            Data::Map(_) => {}
            Data::Null => {
                _ = self
                    .findings
                    .warn(at, "null is read as an empty object")
                    .code(Code::WrongType)
                    .hint("remove it, or fill it in")
            }
            _ => self.mismatch("an object", node, at),
        }
        let mut seen = HashSet::new();
        for entry in node.entries().filter(|entry| !seen.insert(&entry.key)) {
            let hint = "Ignition lays the later value over the earlier one; keep only one";
            self.findings.warn(at, "this key is repeated").code(Code::RepeatedKey).on_key(entry.key_span).hint(hint);
        }
        node.entries()
    }

    /// Whether the declared spec has the field `key`, which `entry` spells.
    pub fn admits(&mut self, entry: &Entry, key: &str, since: &[Spec], at: &At<'_>) -> bool {
        let on_reference = key == "compression" && at.path().keys().next() == Some("ignition");
        let since = if on_reference { &[Spec::V3_1] } else { since };
        if !self.spec.has(since) {
            let first = since.iter().find(|first| **first > self.spec).unwrap_or(&Spec::NEWEST);
            let message = format!("`{key}` is newer than the declared spec {}, so it is ignored", self.spec.short());
            self.ignore(entry, at, Code::KeyNotInSpec, message).hint(format!("declare version {first} or later"));
            return false;
        }
        if &*entry.key != key {
            let hint = "Ignition uses the value, but other tools may not";
            self.findings
                .warn(at, format!("this key is spelt `{key}`"))
                .code(Code::KeyCase)
                .on_key(entry.key_span)
                .hint(hint);
        }
        true
    }

    pub fn unknown(&mut self, entry: &Entry, at: &At<'_>) {
        let (own, other) = if self.spec.is_v2() { (&V2_KEYS, &V3_KEYS) } else { (&V3_KEYS, &V2_KEYS) };
        let parent = at.path().keys().collect::<Vec<_>>().join(".");
        let siblings = own.iter().filter(|known| known.parent == parent);
        let twins = |keys: &'static [KnownKey]| keys.iter().filter(|known| entry.folds_to(known.key));
        let shared_prefix =
            |known: &&KnownKey| known.parent.bytes().zip(parent.bytes()).take_while(|(a, b)| a == b).count();

        let of_other_major = twins(other).find(|known| known.parent == parent);
        let code = if of_other_major.is_some() { Code::KeyNotInSpec } else { Code::UnknownKey };
        let (message, hint) = if let Some(known) = of_other_major {
            let major = if self.spec.is_v2() { 3 } else { 2 };
            let message = format!("`{}` is a spec {major} key, so spec {} ignores it", known.key, self.spec.short());
            (message, replacement(known.key, self.spec).into())
        } else if let Some(known) = twins(own).rev().max_by_key(shared_prefix) {
            let home =
                if known.parent.is_empty() { "at the top level".into() } else { format!("under `{}`", known.parent) };
            (
                format!("`{}` is misplaced, so it is ignored", known.key),
                format!("it belongs {home}; check the indentation"),
            )
        } else {
            let message = entry
                .printable_key()
                .map_or("an unknown key is ignored".into(), |key| format!("unknown key `{key}` is ignored"));
            let hint = match nearest(&entry.key, siblings.map(|known| known.key)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if &*entry.key == "inline" => {
                    "`inline` is Butane's; Ignition takes a `data:` URL as `source`".into()
                }
                None => "remove it, or check its spelling".into(),
            };
            (message, hint)
        };
        self.ignore(entry, at, code, message).hint(hint);
    }

    fn ignore(&mut self, entry: &Entry, at: &At<'_>, code: Code, message: String) -> &mut Finding {
        self.ignored.push(entry.key_span);
        self.findings.warn(at, message).code(code).on_key(entry.key_span)
    }
}

fn replacement(key: &str, declared: Spec) -> &'static str {
    match key {
        _ if declared.is_v2() => "declare a spec 3 version; `translate` converts the rest",
        "filesystem" => "remove it; a spec 3 path starts at the machine's root",
        "enable" => "write `enabled`",
        "append" => "write `merge`",
        "networkd" => "write the units as files in /etc/systemd/network",
        "create" | "mount" => "move its fields up one level",
        "start" | "size" => "write `startMiB` and `sizeMiB`",
        _ => "remove it; `translate` converts a spec 2 config",
    }
}

fn catalog<T: Field>() -> Vec<KnownKey> {
    let mut known = Vec::new();
    T::catalog("", &mut known);
    known
}
