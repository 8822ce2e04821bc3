//! Contents given as `source`, `inline` or `local`.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::fields::{Context, Fields};
use crate::document::{At, Code, Data, Element, Entry, Findings, Severity, json, yaml};
use crate::ignition::lint::MERGED_BUTANE_HINT;
use crate::ignition::v3::{Header, Resource, Verification};
use crate::ignition::{self, Spec, content, version_numbers};

/// Butane's choice of characters is kept, so that switching tools changes no URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

/// Below this length of URL, gzip's framing costs about as much as it can save.
const WORTH_COMPRESSING: usize = 100;

pub fn read(fields: &mut Fields<'_, '_>) -> Resource {
    read_checking(fields, |_, _, _| {})
}

/// Reads an entry of `ignition.config`, whose inline contents are an Ignition config.
pub fn read_reference(fields: &mut Fields<'_, '_>) -> Resource {
    let earlier = fields.context.findings.0.len();
    let reference = read_checking(fields, check_inline_config);
    // A config that is missing is most often one that Butane was to make from a file beside this one.
    for finding in &mut fields.context.findings.0[earlier..] {
        if finding.code == Code::ButaneLocalFile && finding.hint.is_none() {
            finding.hint(MERGED_BUTANE_HINT);
        }
    }
    reference
}

fn read_checking(fields: &mut Fields<'_, '_>, check_inline: fn(&[u8], &At<'_>, &mut Context<'_>)) -> Resource {
    let mut resource = Resource {
        source: fields.text("source"),
        compression: fields.text("compression"),
        http_headers: fields
            .objects("http_headers", |header| Header { name: header.name("name"), value: header.text("value") }),
        verification: fields.object("verification", |verification| Verification { hash: verification.text("hash") }),
    };
    let (inline, local) = (inline_bytes(fields), fields.text("local"));
    let key = if inline.is_some() { "inline" } else { "local" };
    let at = fields.at.key(key);
    let contents = match (inline, local, &resource.source) {
        (None, None, _) => None,
        (None, Some(path), None) => fields.context.read_local(&path, &at),
        (Some(bytes), None, None) => {
            check_inline(&bytes, &at, fields.context);
            Some(bytes)
        }
        _ => {
            fields
                .context
                .findings
                .error(fields.at, "only one of `inline`, `local` and `source` can be given")
                .code(Code::ConflictingFields)
                .hint("remove the others");
            None
        }
    };
    if let Some(contents) = contents {
        embed(&contents, &mut resource, fields.context);
        fields.context.origins.generated(&fields.at.key("source"), &at);
    }
    resource
}

fn inline_bytes(fields: &mut Fields<'_, '_>) -> Option<Vec<u8>> {
    let node = fields.value("inline")?;
    if let Some(encoded) = node.get(yaml::BINARY_KEY).and_then(Element::text) {
        return yaml::binary(encoded);
    }
    Some(fields.context.text(node, &fields.at.key("inline"))?.as_bytes().into())
}

/// Makes `contents` the resource's source, as the shortest `data:` URL.
pub fn embed(contents: &[u8], resource: &mut Resource, context: &Context<'_>) {
    let in_base64 = |bytes: &[u8]| ["data:;base64,", &BASE64_STANDARD.encode(bytes)].concat();
    let mut url = String::with_capacity("data:,".len() + contents.len() * 2);
    url.push_str("data:,");
    url.extend(percent_encode(contents, ESCAPED));
    if context.version.spec == Spec::V3_0 {
        resource.source = Some(url.into());
        return;
    }
    if "data:;base64,".len() + contents.len().div_ceil(3) * 4 < url.len() {
        url = in_base64(contents);
    }
    // If the author named a compression, the contents are compressed already.
    if resource.compression.as_deref().is_none_or(str::is_empty) {
        // The empty value keeps the resource from inheriting a parent config's compression.
        resource.compression = Some(Default::default());
        if context.options.compress && context.version.compresses() && url.len() >= WORTH_COMPRESSING {
            let compressed = in_base64(&content::gzip(contents));
            if compressed.len() + "gzip".len() < url.len() {
                url = compressed;
                resource.compression = Some("gzip".into());
            }
        }
    }
    resource.source = Some(url.into());
}

/// Butane validates an inline config of its own spec. Of any other, it checks only the types of the fields.
fn check_inline_config(bytes: &[u8], at: &At<'_>, context: &mut Context<'_>) {
    let Ok(root) = json::parse(&String::from_utf8_lossy(bytes)) else {
        context.findings.error(at, "the inline config is not JSON").code(Code::EmbeddedConfig).hint(MERGED_BUTANE_HINT);
        return;
    };
    let own = context.version.spec;
    let version = root.folded("ignition").and_then(|section| section.node.folded("version")?.node.text());
    let version = version.map_or("", |version| version);
    let numbers = version_numbers(version.split(['-', '+']).next().unwrap_or_default());
    let inner = if version != own.as_str() && numbers.is_some_and(|numbers| numbers.len() == 3) {
        context
            .findings
            .warn(at, format!("the inline config is not validated, since its spec is not {own}"))
            .code(Code::EmbeddedConfig)
            .hint("`validate` can check it as a file of its own");
        type_errors(&root, own)
    } else {
        ignition::Config::read(&root).1
    };
    for mut finding in inner.0 {
        finding.message = format!("in the inline config, {finding}");
        finding.path = at.path();
        finding.key = None;
        context.findings.0.push(finding);
    }
}

fn type_errors(root: &Element, spec: Spec) -> Findings {
    // Ignition lays a repeated key over the earlier one, so this changes only the version.
    let section = Element::from(&serde_json::json!({"version": spec}));
    let entries = root.all_entries().iter().cloned().chain([Entry::new("ignition", section)]);
    let mut findings = ignition::decode(&Data::Map(entries.collect()).into()).findings;
    findings.0.retain(|finding| finding.severity == Severity::Error);
    findings
}
