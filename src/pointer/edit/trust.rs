//! The pointer's CAs: ours are added and retired, and everyone else's stay.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::json;

use super::{Edit, Error, Pointer};
use crate::document::edit::Editor;
use crate::document::edit::Seg::{self, Index, Key};
use crate::ignition::content::{self, Inflater, pem_blocks};
use crate::ignition::{Spec, data_url, v3};
use crate::pki::certificate::Certificate;

pub(super) const LIST: [Seg<'static>; 4] =
    [Key("ignition"), Key("security"), Key("tls"), Key("certificateAuthorities")];

/// The text of one entry. It is empty if the entry is remote or unreadable, and so wholly the user's.
#[derive(Default)]
struct Bundle {
    text: String,
    blocks: Vec<(Range<usize>, Option<Certificate>)>,
}

impl Bundle {
    fn open(resource: &v3::Resource, inflater: &mut Inflater) -> Self {
        let bytes = resource.is_inline().then(|| inflater.open(resource).ok()).flatten();
        Self::of(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default())
    }

    fn of(text: String) -> Self {
        let blocks = pem_blocks(&text).into_iter().map(|range| (range.clone(), Certificate::from_block(&text[range])));
        Self { blocks: blocks.collect(), text }
    }

    fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.blocks.iter().filter_map(|(_, certificate)| certificate.as_ref())
    }

    fn trusted(&self, spec: Spec) -> impl Iterator<Item = &Certificate> {
        self.blocks.iter().take(certificates_read_per_entry(spec)).filter_map(|(_, certificate)| certificate.as_ref())
    }

    /// Returns the text without the retired certificates, if it holds any.
    fn without(&self, retired: &BTreeSet<String>) -> Option<String> {
        let mut text = self.text.clone();
        for (range, held) in self.blocks.iter().rev() {
            if held.as_ref().is_some_and(|held| retired.contains(held.fingerprint())) {
                text.replace_range(range.clone(), "");
            }
        }
        (text != self.text).then(|| up_to_last_block(text))
    }
}

/// This is the one rule for what a pointer trusts. Clients of spec 2 and 3.0 stop after an entry's first certificate.
pub fn certificates_read_per_entry(spec: Spec) -> usize {
    if spec < Spec::V3_1 { 1 } else { usize::MAX }
}

pub(super) fn trusted_certificates(entries: &[v3::Resource], spec: Spec) -> Vec<Certificate> {
    let (mut trusted, mut inflater) = (Vec::new(), Inflater::default());
    for entry in entries {
        trusted.extend(Bundle::open(entry, &mut inflater).trusted(spec).cloned());
    }
    trusted
}

pub(super) fn inline_certificates(entries: &[v3::Resource]) -> Vec<Vec<Certificate>> {
    let mut inflater = Inflater::default();
    entries.iter().map(|entry| Bundle::open(entry, &mut inflater).certificates().cloned().collect()).collect()
}

pub(super) fn apply(pointer: Pointer, edit: &Edit) -> Result<Pointer, Error> {
    let (entries, mut inflater) = (pointer.authorities(), Inflater::default());
    let bundles: Vec<_> = entries.iter().map(|entry| Bundle::open(entry, &mut inflater)).collect();
    let mut rewritten: Vec<_> = bundles.iter().map(|bundle| bundle.without(&edit.retire)).collect();
    // Retiring an entry's first certificate brings its second into an old client's view.
    let mut trusted = BTreeSet::new();
    for (bundle, text) in bundles.iter().zip(&rewritten) {
        let remaining = text.clone().map(Bundle::of);
        let read = remaining.as_ref().unwrap_or(bundle).trusted(pointer.spec());
        trusted.extend(read.map(|certificate| certificate.fingerprint().to_owned()));
    }
    let mut missing = Vec::new();
    for wanted in &edit.trust {
        if !edit.retire.contains(wanted.fingerprint()) && trusted.insert(wanted.fingerprint().to_owned()) {
            missing.push(wanted.to_pem());
        }
    }
    if missing.is_empty() && rewritten.iter().all(Option::is_none) {
        return Ok(pointer);
    }
    if pointer.spec() < Spec::V2_2 {
        return Err(Error::refused(format!("spec {} cannot hold a CA; add --spec 2.2", pointer.spec().short())));
    }
    // Old clients read only an entry's first certificate, but OpenShift's own rotation gives up on two entries.
    match &bundles[..] {
        _ if pointer.spec() < Spec::V3_2 => {}
        [] => missing = vec![missing.concat()],
        [only] if is_wholly_ours(only, edit) => {
            let kept = rewritten[0].take().unwrap_or_else(|| up_to_last_block(only.text.clone()));
            rewritten[0] = Some(kept + &std::mem::take(&mut missing).concat());
        }
        _ => {}
    }
    let mut editor = pointer.editor.clone();
    for pem in &missing {
        editor.push(&LIST, json!({"source": data_url::encode_text_base64(pem.as_bytes())}))?;
    }
    rewrite(&mut editor, entries, &rewritten)?;
    let edited = Pointer::checked(editor)?;
    if edited.authorities().is_empty() {
        return Err(Error::refused("that would remove the last CA; trust its successor first, with --ca"));
    }
    Ok(edited)
}

/// Removes certificates, even the last one, as taking the user's part out of a pointer needs.
pub(super) fn remove(pointer: &Pointer, retired: &BTreeSet<String>) -> Result<Pointer, Error> {
    let (mut editor, mut inflater) = (pointer.editor.clone(), Inflater::default());
    let rewritten = pointer.authorities().iter().map(|entry| Bundle::open(entry, &mut inflater).without(retired));
    rewrite(&mut editor, pointer.authorities(), &rewritten.collect::<Vec<_>>())?;
    Pointer::checked(editor)
}

/// Gives an inline resource new contents, compressed and hashed the way it was.
pub(super) fn refill(editor: &mut Editor, path: &[Seg<'_>], old: &v3::Resource, text: &str) -> Result<(), Error> {
    editor.set(&[path, &[Key("source")]].concat(), source_like(old, text).into())?;
    if let Some(hash) = &old.verification.hash {
        let hash = content::hash_like(hash, text.as_bytes());
        editor.set(&[path, &[Key("verification"), Key("hash")]].concat(), (*hash).into())?;
    }
    Ok(())
}

fn rewrite(editor: &mut Editor, entries: &[v3::Resource], texts: &[Option<String>]) -> Result<(), Error> {
    let untouched = entries.iter().zip(texts).filter(|(_, text)| text.is_none());
    let mut sources: BTreeSet<_> =
        untouched.filter_map(|(entry, _)| entry.source.as_deref()).map(str::to_owned).collect();
    for (index, (entry, text)) in entries.iter().zip(texts).enumerate().rev() {
        let path = [&LIST[..], &[Index(index)]].concat();
        match text {
            None => {}
            // Ignition refuses two entries with one source.
            Some(text) if text.is_empty() || !sources.insert(source_like(entry, text)) => editor.remove(&path)?,
            Some(text) => refill(editor, &path, entry, text)?,
        }
    }
    Ok(())
}

fn source_like(old: &v3::Resource, text: &str) -> String {
    if old.is_gzip() {
        data_url::encode(&content::gzip(text.as_bytes()))
    } else {
        data_url::encode_text_base64(text.as_bytes())
    }
}

fn is_wholly_ours(bundle: &Bundle, edit: &Edit) -> bool {
    let ours = |held: &Certificate| edit.retire.contains(held.fingerprint()) || edit.trust.contains(held);
    !bundle.blocks.is_empty() && bundle.blocks.iter().all(|(_, held)| held.as_ref().is_some_and(ours))
}

/// Anything after the last block, even a blank line, is fatal to a node.
fn up_to_last_block(mut text: String) -> String {
    text.truncate(pem_blocks(&text).last().map_or(0, |last| last.end));
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text
}
