//! Up and down within spec 3, which is also the first step down to spec 2.

use std::collections::HashSet;

use crate::document::{At, Code, Findings};
use crate::ignition::content::{self, Inflater};
use crate::ignition::schema::{Field, each_mut};
use crate::ignition::v3::{Config, Resource, SPECIAL_MODE_BITS};
use crate::ignition::{Spec, data_url};

pub fn lift_within_v3(config: &mut Config, target: Spec, findings: &mut Findings) {
    if config.spec() < Spec::V3_6 && target >= Spec::V3_6 {
        each_special_mode(config, |mode, at| {
            *mode &= !SPECIAL_MODE_BITS;
            findings
                .warn(at, "setuid, setgid and sticky bits had no effect before spec 3.6, so they are cleared")
                .code(Code::TranslationChange);
        });
    }
    if config.spec() < Spec::V3_3 && target >= Spec::V3_3 {
        // These were plain strings, so they override a parent's even when empty.
        for link in &mut config.storage.links {
            link.target.get_or_insert_default();
        }
        for custom in config.storage.luks.iter_mut().filter_map(|volume| volume.clevis.custom.as_mut()) {
            custom.pin.get_or_insert_default();
            custom.config.get_or_insert_default();
        }
    }
    config.set_spec(target);
}

/// Leaves only what `target` can say. For a spec 2 target, the shape is still that of spec 3.
pub fn lower(config: &mut Config, target: Spec, findings: &mut Findings) {
    if config.spec() >= Spec::V3_6 {
        each_special_mode(config, |_, at| {
            findings
                .error(
                    at,
                    format!("spec {} cannot set setuid, setgid or sticky bits; they came with 3.6", target.short()),
                )
                .code(Code::Untranslatable);
        });
    }
    if target < Spec::V3_3 {
        for volume in &mut config.storage.luks {
            volume.clevis.custom.take_if(|custom| custom.is_inert());
        }
    }
    if target < Spec::V3_1 {
        lower_resources(config, target, findings);
    }
    config.restrict(target, &At::Root, findings);
    config.set_spec(target);
}

/// Ignition before release 2.3 validates a gzipped `data:` file and then fails on it.
pub fn inflate_inline_files(config: &mut Config, findings: &mut Findings) {
    let mut inflater = Inflater::default();
    each_file_resource(config, |resource, at| inflate(resource, &mut inflater, at, findings));
}

fn lower_resources(config: &mut Config, target: Spec, findings: &mut Findings) {
    let mut inflater = Inflater::default();
    let mut lower = |resource: &mut Resource, at: &At<'_>, of_file: bool| {
        if !of_file || target.is_v2() {
            inflate(resource, &mut inflater, at, findings);
        } else if resource.is_gzip() && resource.is_inline() {
            findings
                .warn(&at.key("compression"), "Ignition before release 2.3 fails on a gzipped data URL")
                .code(Code::TranslationChange);
        }
        if !of_file && resource.compression.take().is_some_and(|name| !name.is_empty()) && !resource.is_inline() {
            let message = format!("spec {} cannot decompress a config or CA; that came with 3.1", target.short());
            findings.error(&at.key("compression"), message).code(Code::Untranslatable);
        }
        if resource.verification.hash.as_ref().is_some_and(|hash| hash.starts_with("sha256")) {
            match resource.is_inline().then(|| inflater.open(resource)) {
                Some(Ok(bytes)) => resource.verification.hash = Some(content::hash_like("sha512", &bytes)),
                Some(Err(error)) => _ = findings.error(&at.key("source"), error.to_string()).code(Code::Untranslatable),
                None => {
                    let message = format!("spec {} cannot check sha256; that came with 3.1", target.short());
                    findings
                        .error(&at.key("verification").key("hash"), message)
                        .code(Code::Untranslatable)
                        .hint("give the sha512 hash");
                }
            }
        }
        if target == Spec::V2_4 && resource.http_headers.iter().any(|header| header.value.is_none()) {
            findings
                .error(&at.key("httpHeaders"), "spec 2.4 cannot remove a header; that came with 3.1")
                .code(Code::Untranslatable);
        }
    };
    each_file_resource(config, |resource, at| lower(resource, at, true));

    let ignition = At::Root.key("ignition");
    let (references, security) = (ignition.key("config"), ignition.key("security"));
    each_mut(&mut config.ignition.config.merge, &references.key("merge"), |resource, at| lower(resource, at, false));
    lower(&mut config.ignition.config.replace, &references.key("replace"), false);
    let authorities = &mut config.ignition.security.tls.certificate_authorities;
    each_mut(authorities, &security.key("tls").key("certificateAuthorities"), |resource, at| {
        lower(resource, at, false)
    });
    // Decompressing may have made two entries the same.
    let mut seen = HashSet::new();
    authorities.retain(|authority| seen.insert(authority.source.clone()));
}

/// The hash covers the decompressed bytes, so it stays valid.
fn inflate(resource: &mut Resource, inflater: &mut Inflater, at: &At<'_>, findings: &mut Findings) {
    if !(resource.is_gzip() && resource.is_inline()) {
        return;
    }
    match inflater.open(resource) {
        Ok(bytes) => (resource.source, resource.compression) = (Some(data_url::encode(&bytes).into()), Some("".into())),
        Err(error) => _ = findings.error(&at.key("source"), error.to_string()).code(Code::Untranslatable),
    }
}

fn each_file_resource(config: &mut Config, mut visit: impl FnMut(&mut Resource, &At<'_>)) {
    each_mut(&mut config.storage.files, &At::Root.key("storage").key("files"), |file, at| {
        visit(&mut file.contents, &at.key("contents"));
        each_mut(&mut file.append, &at.key("append"), &mut visit);
    });
}

fn each_special_mode(config: &mut Config, mut visit: impl FnMut(&mut i64, &At<'_>)) {
    let mut if_special = |mode: &mut Option<i64>, at: &At<'_>| {
        if let Some(mode) = mode.as_mut().filter(|mode| **mode & SPECIAL_MODE_BITS != 0) {
            visit(mode, &at.key("mode"));
        }
    };
    let at = At::Root.key("storage");
    each_mut(&mut config.storage.files, &at.key("files"), |file, at| if_special(&mut file.mode, at));
    each_mut(&mut config.storage.directories, &at.key("directories"), |directory, at| {
        if_special(&mut directory.mode, at)
    });
}
