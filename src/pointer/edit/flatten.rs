//! A pointer's references resolved as a node resolves them, without a network.

use std::mem::take;

use super::lift::MAX_EMBEDDING;
use super::{Error, Pointer, ServerEntry};
use crate::document::{At, Findings};
use crate::ignition::compare::{self, Difference};
use crate::ignition::content::Inflater;
use crate::ignition::url::Url;
use crate::ignition::{self, TranslateOptions, v3, validate};
use crate::render::forget_replaced_contents;

pub struct Flattened {
    /// It may be invalid, as any merge may.
    pub config: v3::Config,
    /// The user's part: all that lies under the served config.
    pub beneath: v3::Config,
    /// The user's embedded references that come after the server entry, and so beat it.
    pub above: Vec<v3::Config>,
    /// What the served config takes from the user.
    pub overridden: Vec<Difference>,
    /// Served files that a node could not open, since they inherit the pointer's compression or hash.
    pub spoilt: Findings,
    pub warnings: Vec<String>,
}

/// `served` stands in for the server entry. A pointer with none has it merged last.
pub fn flatten(
    pointer: &Pointer,
    entry: Option<&ServerEntry<'_>>,
    served: v3::Config,
    options: &TranslateOptions,
) -> Result<Flattened, Error> {
    let mut resolver = Resolver { options, inflater: Inflater::default(), warnings: Vec::new() };
    let mut own = resolver.lifted(pointer)?;
    let (references, replacement) = (take(&mut own.ignition.config.merge), take(&mut own.ignition.config.replace));
    let position = entry.map_or(Some(references.len()), |entry| entry.position);
    let Some(position) = position else {
        let kept = v3::Ignition { version: own.ignition.version.clone(), ..Default::default() };
        let overridden = compare::discarded(&v3::Config { ignition: kept, ..own.clone() });
        if !overridden.is_empty() || !references.is_empty() {
            let warning =
                "the server entry is a `replace`, so a node discards everything else in the pointer; use `merge`";
            resolver.warnings.push(warning.into());
        }
        let (beneath, warnings) = (v3::Config::empty(own.spec()), resolver.warnings);
        return Ok(Flattened {
            config: served,
            beneath,
            above: Vec::new(),
            overridden,
            spoilt: Findings::default(),
            warnings,
        });
    };
    if replacement.source.is_some() {
        return Err(Error::refused("its `replace` points elsewhere, so a node never asks this server"));
    }
    let mut beneath = vec![own];
    for reference in references.iter().take(position) {
        beneath.push(resolver.resolve(reference, 1)?);
    }
    let above = references.iter().skip(position + 1).map(|reference| resolver.resolve(reference, 1));
    let above = above.collect::<Result<Vec<_>, _>>()?;
    let beneath = ignition::merge(beneath);
    let overridden = compare::overridden(&beneath, &served);
    let on_node = ignition::merge([vec![beneath.clone(), served.clone()], above.clone()].concat());
    let spoilt = validate::contents(&on_node, &At::Root, &mut resolver.inflater);
    let mut base = beneath.clone();
    forget_replaced_contents(&mut base, &served);
    let mut config = ignition::merge([vec![base, served], above.clone()].concat());
    for file in &mut config.storage.files {
        file.contents.compression.take_if(|name| name.is_empty());
    }
    Ok(Flattened { config, beneath, above, overridden, spoilt, warnings: resolver.warnings })
}

/// Returns the pointer alone, with its embedded references merged in and the remote ones kept.
pub(super) fn resolve_embedded(
    pointer: &Pointer,
    options: &TranslateOptions,
) -> Result<(v3::Config, Vec<String>), Error> {
    let mut resolver = Resolver { options, inflater: Inflater::default(), warnings: Vec::new() };
    Ok((resolver.whole(pointer, 0)?, resolver.warnings))
}

struct Resolver<'a> {
    options: &'a TranslateOptions,
    inflater: Inflater,
    warnings: Vec<String>,
}

impl Resolver<'_> {
    fn lifted(&self, pointer: &Pointer) -> Result<v3::Config, Error> {
        let mut findings = Findings::default();
        pointer.config.clone().into_v3(self.options, &mut findings).ok_or(Error::Invalid(findings))
    }

    /// A remote reference becomes a config that holds only that reference.
    fn resolve(&mut self, reference: &v3::Resource, depth: usize) -> Result<v3::Config, Error> {
        if !reference.is_inline() {
            let url = Url::parse(reference.source.as_deref().unwrap_or_default()).map(|url| url.redacted());
            self.warnings.push(format!("the reference to {} is kept and not followed", url.unwrap_or_default()));
            let mut kept = v3::Config::empty(ignition::Spec::V3_0);
            kept.ignition.config.merge.push(reference.clone());
            return Ok(kept);
        }
        let refused =
            |cause: &dyn std::fmt::Display| Error::refused(format!("an embedded config is unusable: {cause}"));
        if depth > MAX_EMBEDDING {
            return Err(refused(&format!("it lies past the limit of {MAX_EMBEDDING} levels")));
        }
        let bytes = self.inflater.open(reference).map_err(|error| refused(&error))?;
        let inner = Pointer::parse(&String::from_utf8_lossy(&bytes)).map_err(|error| refused(&error))?;
        self.whole(&inner, depth).map_err(|error| if depth == 1 { refused(&error) } else { error })
    }

    fn whole(&mut self, pointer: &Pointer, depth: usize) -> Result<v3::Config, Error> {
        let mut own = self.lifted(pointer)?;
        if own.ignition.config.replace.source.is_some() {
            return self.resolve(&own.ignition.config.replace, depth + 1);
        }
        let references = take(&mut own.ignition.config.merge);
        let children = references.iter().map(|reference| self.resolve(reference, depth + 1));
        Ok(ignition::merge([Ok(own)].into_iter().chain(children).collect::<Result<_, _>>()?))
    }
}
