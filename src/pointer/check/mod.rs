//! `pointer check`: fetches a pointer's config as its node would, and says why that fails.

mod chain;
mod client;
mod error;
mod proxy;
mod target;
mod verifier;

use std::collections::BTreeSet;

pub use chain::{verify_chain, verify_name};
pub use error::FetchError;
use serde::Serialize;

use self::client::Client;
use crate::document::{Diagnostic, Findings, json};
use crate::ignition::content::{self, Inflater, pem_blocks};
use crate::ignition::{Config, Spec, TranslateOptions, v3};
use crate::pki::certificate::Certificate;
use crate::pointer::edit::{self, Pointer};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rehearsal {
    pub ok: bool,
    pub reason: Option<String>,
    pub detail: Option<String>,
    /// It has no credentials and no query.
    pub url: Option<String>,
    pub status: Option<u16>,
    pub spec: Option<Spec>,
    pub bytes: Option<usize>,
    /// These are the customisations that the served config beats.
    pub overridden: Vec<String>,
    pub warnings: Vec<String>,
}

impl Rehearsal {
    /// Reports a pointer that a node cannot even read.
    pub fn unreadable(fault: &Diagnostic) -> Self {
        let cure = fault.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Self { reason: Some("InvalidPointer".into()), detail: Some(fault.one_line() + &cure), ..Self::default() }
    }
}

/// Returns the body that a node gets from `url` when it announces `spec` and trusts `authorities`.
pub async fn fetch(
    url: &str,
    authorities: &[Certificate],
    spec: Spec,
    token: Option<&str>,
) -> Result<Vec<u8>, FetchError> {
    let header =
        token.map(|token| v3::Header { name: "Authorization".into(), value: Some(format!("Bearer {token}").into()) });
    let resource =
        v3::Resource { source: Some(url.into()), http_headers: header.into_iter().collect(), ..Default::default() };
    let client = Client {
        announced: spec,
        authorities: authorities.into(),
        timeouts: Default::default(),
        proxy: Default::default(),
    };
    Ok(client.fetch(&resource).await?.body)
}

/// `announced` is the newest spec that the node's Ignition reads.
pub async fn check(pointer: &Pointer, announced: Spec, options: &TranslateOptions) -> Rehearsal {
    let mut rehearsal = Rehearsal::default();
    match boot(pointer, announced, options, &mut rehearsal).await {
        Ok(()) => Rehearsal { ok: true, ..rehearsal },
        Err(FetchError { reason, detail, status }) => {
            Rehearsal { reason: Some(reason), detail: Some(detail), status: status.or(rehearsal.status), ..rehearsal }
        }
    }
}

async fn boot(
    pointer: &Pointer,
    announced: Spec,
    options: &TranslateOptions,
    rehearsal: &mut Rehearsal,
) -> Result<(), FetchError> {
    let entry = pointer.server_entry(&BTreeSet::new());
    let entry = entry.ok_or_else(|| FetchError::new("NoServerEntry", edit::NO_SERVER_ENTRY))?;
    rehearsal.url = Some(entry.url.redacted());
    if let Err(doubt) = pointer.sure_server_entry(&BTreeSet::new()) {
        rehearsal.warnings.push(format!("{doubt}; the first is checked"));
    }
    let client = client_of(pointer, announced).await?;
    let fetched = client.fetch(entry.resource).await?;
    (rehearsal.status, rehearsal.bytes) = (Some(200), Some(fetched.body.len()));
    let served = unpacked(entry.resource, fetched.body).and_then(|body| read_config(&body, announced));
    let served = served.map_err(|error| client.after_redirect(error, fetched.redirected_to.as_deref()))?;
    rehearsal.spec = Some(served.spec());

    let mut findings = Findings::default();
    let flattened = match served.into_v3(options, &mut findings) {
        Some(served) => edit::flatten(pointer, Some(&entry), served, options),
        None => Err(edit::Error::Invalid(findings)),
    };
    match flattened {
        Err(cause) if announced.is_v2() => rehearsal.warnings.push(format!("overrides cannot be listed: {cause}")),
        Err(cause) => return Err(FetchError::new("InvalidPointer", cause.to_string())),
        Ok(flattened) => {
            rehearsal.overridden = flattened.overridden.iter().map(ToString::to_string).collect();
            rehearsal.warnings.extend(flattened.warnings);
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

/// Sets a client up as such a node would. A remote CA is fetched under the trust so far.
async fn client_of(pointer: &Pointer, announced: Spec) -> Result<Client, FetchError> {
    let (timeouts, proxy) = (pointer.timeouts().clone(), pointer.proxy().clone());
    let mut client = Client { announced, authorities: Vec::new(), timeouts, proxy };
    for (number, entry) in (1..).zip(pointer.authorities()) {
        let bytes = if entry.is_inline() {
            Inflater::default().open(entry).map_err(|error| unusable_ca(number, error))?
        } else {
            let fetched = client.fetch(entry).await.and_then(|fetched| unpacked(entry, fetched.body));
            fetched.map_err(|failure| unusable_ca(number, failure.detail))?
        };
        client.authorities.extend(read_ca_entry(number, &bytes, announced)?);
    }
    Ok(client)
}

/// Returns the CAs that such a node takes from the pointer itself. Remote entries are passed over.
pub fn inline_authorities(pointer: &Pointer, announced: Spec) -> Result<Vec<Certificate>, FetchError> {
    let (mut authorities, mut inflater) = (Vec::new(), Inflater::default());
    for (number, entry) in (1..).zip(pointer.authorities()).filter(|(_, entry)| entry.is_inline()) {
        let bytes = inflater.open(entry).map_err(|error| unusable_ca(number, error))?;
        authorities.extend(read_ca_entry(number, &bytes, announced)?);
    }
    Ok(authorities)
}

fn read_ca_entry(number: usize, bytes: &[u8], announced: Spec) -> Result<Vec<Certificate>, FetchError> {
    let text = String::from_utf8_lossy(bytes);
    let blocks = pem_blocks(&text);
    // Some clients that announce 2.4 read every block, although others read only the first.
    let reads_to_the_end = announced == Spec::V2_4 || announced > Spec::V3_0;
    if blocks.is_empty() && !(reads_to_the_end && text.is_empty()) {
        return Err(unusable_ca(number, "it holds no PEM block"));
    }
    if reads_to_the_end && blocks.last().map_or(0, |last| last.end) < text.len() {
        return Err(unusable_ca(number, "Ignition fails on anything after the last END line, even a blank line"));
    }
    let read = blocks.into_iter().take(edit::certificates_read_per_entry(announced));
    let certificates: Option<_> = read.map(|block| Certificate::from_block(&text[block])).collect();
    certificates.ok_or_else(|| unusable_ca(number, "a PEM block is no certificate"))
}

fn unusable_ca(number: usize, cause: impl std::fmt::Display) -> FetchError {
    FetchError::new("InvalidCa", format!("CA {number} is unusable: {cause}"))
}

fn unpacked(resource: &v3::Resource, fetched: Vec<u8>) -> Result<Vec<u8>, FetchError> {
    Inflater::default().unpack(resource, fetched).map_err(|error| match error {
        content::Error::Hash => FetchError::new("HashMismatch", "the config does not match the pointer's pinned hash"),
        _ => FetchError::new("InvalidResponse", format!("{error}; `compression: gzip` goes with `?compress=gzip`")),
    })
}

/// Reads an answer as a client that announces this spec does.
pub fn read_config(body: &[u8], announced: Spec) -> Result<Config, FetchError> {
    let invalid =
        |cause: &str| FetchError::new("InvalidResponse", format!("the answer is no Ignition config: {cause}"));
    if body.is_empty() {
        return Err(invalid("it is empty, so a node would boot with no config at all"));
    }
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
