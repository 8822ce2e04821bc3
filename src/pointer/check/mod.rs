//! `pointer check`: fetches a pointer's config as its node would, and says why that fails.

mod client;
mod verifier;

use std::collections::BTreeSet;

use serde::Serialize;

use self::verifier::Verifier;
use crate::document::text::printable;
use crate::document::{Findings, json};
use crate::ignition::content::{self, Inflater, pem_blocks};
use crate::ignition::{Config, Spec, TranslateOptions, v3};
use crate::pki::certificate::Certificate;
use crate::pointer::edit::{self, Pointer};

#[derive(Debug)]
pub struct FetchError {
    /// Ours, or the server's own.
    pub reason: String,
    pub detail: String,
    pub status: Option<u16>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub ok: bool,
    pub reason: Option<String>,
    pub detail: Option<String>,
    /// Without credentials or a query.
    pub url: Option<String>,
    pub status: Option<u16>,
    pub spec: Option<Spec>,
    pub bytes: Option<usize>,
    /// The customisations that the served config beats.
    pub overridden: Vec<String>,
    pub warnings: Vec<String>,
}

/// `announced` is the newest spec that the node's Ignition reads.
pub async fn check(pointer: &Pointer, announced: Spec, options: &TranslateOptions) -> Report {
    let mut report = Report::default();
    match boot(pointer, announced, options, &mut report).await {
        Ok(()) => Report { ok: true, ..report },
        Err(FetchError { reason, detail, status }) => {
            Report { reason: Some(reason), detail: Some(detail), status: status.or(report.status), ..report }
        }
    }
}

async fn boot(
    pointer: &Pointer,
    announced: Spec,
    options: &TranslateOptions,
    report: &mut Report,
) -> Result<(), FetchError> {
    let entry = pointer.server_entry(&BTreeSet::new());
    let entry = entry.ok_or_else(|| FetchError::new("NoServerEntry", edit::NO_SERVER_ENTRY))?;
    report.url = Some(entry.url.redacted());
    report.warnings.extend(
        pointer.sure_server_entry(&BTreeSet::new()).err().map(|doubt| format!("{doubt}; the first is checked")),
    );
    if *pointer.proxy() != v3::Proxy::default() {
        report.warnings.push("the pointer names a proxy, which this check does not go through".into());
    }
    let roots = authorities(pointer, announced).await?;
    let fetched = client::fetch(entry.resource, announced, Verifier::new(roots)).await?;
    (report.status, report.bytes) = (Some(200), Some(fetched.len()));
    let served = read(&unpacked(entry.resource, fetched)?, announced)?;
    report.spec = Some(served.spec());

    let mut findings = Findings::default();
    let flattened = served.into_v3(options, &mut findings).ok_or_else(|| findings.summary());
    match flattened
        .and_then(|served| edit::flatten(pointer, Some(&entry), served, options).map_err(|error| error.to_string()))
    {
        Err(cause) if announced.is_v2() => report.warnings.push(format!("overrides cannot be listed: {cause}")),
        Err(cause) => return Err(FetchError::new("InvalidPointer", cause)),
        Ok(flattened) => {
            report.overridden = flattened.overridden.iter().map(ToString::to_string).collect();
            report.warnings.extend(flattened.warnings);
            let findings = Config::V3(flattened.config).validate();
            // Spec 2 clients concatenate, so nothing clashes or is inherited.
            if let Some(fault) = findings.errors().chain(&flattened.spoilt.0).next().filter(|_| !announced.is_v2()) {
                let detail = format!("the pointer and the served config do not fit together: {fault}");
                return Err(FetchError::new("InvalidMerge", detail));
            }
        }
    }
    Ok(())
}

/// The CAs that such a node takes from the pointer. A remote one is fetched under the trust so far.
async fn authorities(pointer: &Pointer, announced: Spec) -> Result<Vec<Certificate>, FetchError> {
    let mut roots = Vec::new();
    for (number, entry) in (1..).zip(pointer.authorities()) {
        let unusable =
            |cause: &dyn std::fmt::Display| FetchError::new("InvalidCa", format!("CA {number} is unusable: {cause}"));
        let bytes = match entry.is_inline() {
            true => Inflater::default().open(entry).map_err(|error| unusable(&error))?,
            false => {
                let fetched = client::fetch(entry, announced, Verifier::new(roots.clone())).await;
                fetched.and_then(|fetched| unpacked(entry, fetched)).map_err(|failure| unusable(&failure.detail))?
            }
        };
        let text = String::from_utf8_lossy(&bytes);
        let mut blocks = pem_blocks(&text);
        let reads_to_the_end = announced == Spec::V2_4 || announced > Spec::V3_0;
        if reads_to_the_end && blocks.last().map_or(0, |last| last.end) < text.len() {
            return Err(unusable(&"Ignition fails on anything after the last END line, even a blank line"));
        }
        blocks.truncate(edit::certificates_read_per_entry(announced));
        for block in blocks {
            roots
                .push(Certificate::from_block(&text[block]).ok_or_else(|| unusable(&"a PEM block is no certificate"))?);
        }
    }
    Ok(roots)
}

fn unpacked(resource: &v3::Resource, fetched: Vec<u8>) -> Result<Vec<u8>, FetchError> {
    Inflater::default().unpack(resource, fetched).map_err(|error| match error {
        content::Error::Hash => FetchError::new("HashMismatch", "the config does not match the pointer's pinned hash"),
        _ => FetchError::new("InvalidResponse", format!("{error}; `compression: gzip` goes with `?compress=gzip`")),
    })
}

fn read(body: &[u8], announced: Spec) -> Result<Config, FetchError> {
    let invalid =
        |cause: &str| FetchError::new("InvalidResponse", format!("the answer is no Ignition config: {cause}"));
    if body.starts_with(&[0x1f, 0x8b]) {
        return Err(invalid("it is gzip, and the server entry does not say `compression: gzip`"));
    }
    let root = json::parse(&String::from_utf8_lossy(body)).map_err(|error| invalid(&error.message))?;
    let (config, findings) = Config::read(&root);
    let config = config.ok_or_else(|| invalid(&findings.summary()))?;
    if config.spec() > announced || config.spec().is_v2() != announced.is_v2() {
        let detail = format!("the answer is in spec {}, which a client of spec {announced} cannot read", config.spec());
        return Err(FetchError::new("UnreadableSpec", detail));
    }
    Ok(config)
}

impl FetchError {
    fn new(reason: &str, detail: impl Into<String>) -> Self {
        Self { reason: printable(reason), detail: detail.into(), status: None }
    }
}
