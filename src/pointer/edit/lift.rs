//! Moving a pointer to another spec, with its unknown keys and its order.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Edit, Error, Pointer, ServerEntry, repeats_a_key, request, trust};
use crate::document::edit::Seg::Key;
use crate::document::{Data, Element, Entry, Findings, Span, Step};
use crate::ignition::content::Inflater;
use crate::ignition::{self, Config, Spec, TranslateOptions};

/// How deep configs may be embedded in each other as `data:` URLs.
pub(super) const MAX_EMBEDDING: usize = 8;
const RENAMED: [(&str, &str); 3] = [("append", "merge"), ("merge", "append"), ("enable", "enabled")];
/// Spec 2 objects whose fields spec 3 keeps one level up.
const DISSOLVED: [&str; 2] = ["mount", "create"];
const IDENTIFYING: [&str; 5] = ["path", "device", "name", "source", "label"];

pub(super) fn to_spec(
    pointer: &Pointer,
    target: Spec,
    edit: &Edit,
    warnings: &mut Vec<String>,
) -> Result<Pointer, Error> {
    let (options, known_pools) = (&edit.translation, &edit.known_pools);
    if pointer.spec() == target {
        return Ok(pointer.clone());
    }
    let pointer = request::fit_token(pointer, target, known_pools)?;
    Lift { target, options, known_pools, warnings, inflater: Inflater::default() }.document(&pointer, 0)
}

struct Lift<'a> {
    target: Spec,
    options: &'a TranslateOptions,
    known_pools: &'a BTreeSet<String>,
    warnings: &'a mut Vec<String>,
    inflater: Inflater,
}

impl Lift<'_> {
    fn document(&mut self, pointer: &Pointer, depth: usize) -> Result<Pointer, Error> {
        if pointer.spec() == self.target {
            return Ok(pointer.clone());
        }
        let crosses = pointer.spec().is_v2() != self.target.is_v2();
        let pointer = if crosses { &self.references(pointer, depth)? } else { pointer };
        let mut findings = Findings::default();
        let wanted = ignition::translate(pointer.config.clone(), self.target, self.options, &mut findings);
        if findings.has_errors() {
            return Err(Error::Invalid(findings));
        }
        // `references` has dealt with each reference on its own.
        findings.0.retain(|finding| finding.path.0.get(1) != Some(&Step::Key("config".into())));
        self.warnings.extend(findings.0.iter().map(ToString::to_string));
        rewritten(pointer, &wanted)
    }

    /// A client reads only references of its own major version, so the embedded ones move too.
    fn references(&mut self, pointer: &Pointer, depth: usize) -> Result<Pointer, Error> {
        let mut editor = pointer.editor.clone();
        let ours = pointer.server_entry(self.known_pools).map(|entry| entry.position);
        for (position, resource) in pointer.references() {
            let name = position.map_or("the replacement".into(), |position| format!("reference {}", position + 1));
            let refused = |cause: &dyn std::fmt::Display| Error::refused(format!("{name} cannot change spec: {cause}"));
            let entry = ServerEntry::of(resource, position);
            if let Some(entry) = entry.filter(|entry| entry.named_pool().is_some() || ours == Some(position)) {
                if resource.verification.hash.is_some() || entry.url.parameter("version").is_some() {
                    return Err(refused(&"it pins a hash or a `?version=`; remove that first"));
                }
            } else if !resource.is_inline() {
                self.warnings.push(format!("{name} must now answer in spec {}", &self.target.as_str()[..1]));
            } else if depth == MAX_EMBEDDING {
                return Err(refused(&format!("configs are embedded past the limit of {MAX_EMBEDDING} levels")));
            } else {
                let bytes = self.inflater.open(resource).map_err(|error| refused(&error))?;
                let inner = Pointer::parse(&String::from_utf8_lossy(&bytes));
                let inner =
                    inner.and_then(|inner| self.document(&inner, depth + 1)).map_err(|error| refused(&error))?;
                trust::refill(&mut editor, &pointer.reference_path(position), resource, inner.text())?;
            }
        }
        Pointer::checked(editor)
    }
}

/// Returns the pointer's text, changed as little as it takes to mean `wanted`.
fn rewritten(pointer: &Pointer, wanted: &Config) -> Result<Pointer, Error> {
    let unknown = ignition::decode(pointer.editor.root()).ignored;
    let holds = |root: &Element| {
        let decoded = ignition::decode(root);
        decoded.config.is_some_and(|config| json!(config) == json!(wanted)) && decoded.ignored.len() == unknown.len()
    };
    let mut editor = pointer.editor.clone();
    editor.set(&[Key("ignition"), Key("version")], wanted.spec().as_str().into())?;
    if !holds(editor.root()) {
        if repeats_a_key(pointer.editor.root()) {
            return Err(Error::repeated_key());
        }
        editor.replace_root(&graft(pointer.editor.root(), Element::from(&json!(wanted)), &unknown))?;
    }
    if !holds(editor.root()) {
        let spec = wanted.spec().short();
        let advice = "`validate` lists the ignored keys; remove the one concerned";
        return Err(Error::refused(format!(
            "a key that is ignored now would be lost or take effect in {spec}; {advice}"
        )));
    }
    Pointer::checked(editor)
}

/// Returns `new`, in the order of `old` and with its unknown keys.
fn graft(old: &Element, new: Element, unknown: &[Span]) -> Element {
    Element::from(match new.data {
        Data::List(items) => {
            let paired = items.len() == old.items().len();
            let grafted = items.into_iter().enumerate().map(|(index, item)| {
                let in_place = old.items().get(index);
                let named = in_place.into_iter().chain(old.items()).find(|old| same_item(old, &item));
                match named.or(in_place.filter(|_| paired)) {
                    Some(old) => graft(old, item, unknown),
                    None => item,
                }
            });
            Data::List(grafted.collect())
        }
        Data::Map(entries) => Data::Map(graft_entries(old, entries.into(), unknown).into()),
        other => other,
    })
}

fn graft_entries(old: &Element, mut new: Vec<Entry>, unknown: &[Span]) -> Vec<Entry> {
    let mut grafted = Vec::new();
    for entry in old.entries() {
        let mut names =
            [&*entry.key].into_iter().chain(RENAMED.iter().filter(|(from, _)| entry.folds_to(from)).map(|(_, to)| *to));
        if unknown.binary_search_by_key(&entry.key_span.range().start, |span| span.range().start).is_ok() {
            grafted.push(entry.clone());
        } else if let Some(index) = names.find_map(|name| new.iter().position(|new| new.folds_to(name))) {
            let Entry { key, node, .. } = new.remove(index);
            grafted.push(Entry::new(&key, graft(&entry.node, node, unknown)));
        } else {
            let left = graft_entries(&entry.node, Vec::new(), unknown);
            match DISSOLVED.iter().any(|key| entry.folds_to(key)) {
                _ if left.is_empty() => {}
                true => grafted.extend(left),
                false => grafted.push(Entry::new(&entry.key, Data::Map(left.into()).into())),
            }
        }
    }
    grafted.extend(new);
    grafted
}

fn same_item(old: &Element, new: &Element) -> bool {
    let mut values = IDENTIFYING.iter().filter_map(|key| Some((old.folded(key)?.node.text()?, new.get(key)?.text()?)));
    values.next().is_some_and(|(old, new)| old == new)
}
