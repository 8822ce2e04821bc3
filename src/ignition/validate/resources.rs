//! Sources, hashes, headers, config references, CAs and proxies.

use std::collections::HashSet;

use super::Check;
use crate::document::{At, Code, Severity};
use crate::ignition::schema::{each, filled};
use crate::ignition::url::Url;
use crate::ignition::v3::{Proxy, Resource, Security};
use crate::ignition::{Spec, data_url};

impl Check {
    pub(super) fn references(&mut self, list: &[Resource], key: &'static str, replace: &Resource, at: &At<'_>) {
        self.unique(list, &at.key(key));
        for (reference, at) in each(list, &at.key(key)) {
            self.reference(reference, self.spec >= Spec::V3_1, &at);
        }
        self.resource(replace, &at.key("replace"));
        if replace.source.as_deref() == Some("") {
            self.warn(&at.key("replace").key("source"), "an empty replacement makes Ignition discard the whole config")
                .code(Code::EmptySource)
                .hint("remove `replace`");
        }
    }

    pub(super) fn transport(&mut self, proxy: &Proxy, security: &Security, at: &At<'_>) {
        let (authorities, security) = (&security.tls.certificate_authorities, at.key("security"));
        let tls = security.key("tls");
        self.unique(authorities, &tls.key("certificateAuthorities"));
        for (authority, at) in each(authorities, &tls.key("certificateAuthorities")) {
            self.reference(authority, !self.spec.is_v2(), &at);
        }
        let at = at.key("proxy");
        self.unique(&proxy.no_proxy, &at.key("noProxy"));
        for (key, url) in [("httpProxy", &proxy.http_proxy), ("httpsProxy", &proxy.https_proxy)] {
            let Some(url) = url.as_ref().filter(|url| !(self.spec.is_v2() && url.is_empty())) else {
                continue;
            };
            match Url::parse(url).ok().filter(Url::is_http) {
                None => {
                    _ = self
                        .error(&at.key(key), "a proxy must be an http or https URL")
                        .code(Code::InvalidValue)
                        .hint("for example http://proxy.example.com:3128")
                }
                Some(url) if key == "httpsProxy" && url.has_scheme("http") => {
                    self.warn(&at.key(key), "the connection to this proxy is not encrypted")
                        .code(Code::PlainProxy)
                        .hint("use https if the proxy offers it");
                }
                Some(_) => {}
            }
        }
    }

    fn reference(&mut self, reference: &Resource, source_required: bool, at: &At<'_>) {
        if filled(&reference.source).is_none() {
            let severity = if source_required { Severity::Error } else { Severity::Warning };
            self.findings
                .add(severity, &at.key("source"), "`source` is required")
                .code(Code::MissingField)
                .hint("give a URL, or remove the entry");
        }
        self.resource(reference, at);
    }

    pub(super) fn resource(&mut self, resource: &Resource, at: &At<'_>) {
        let url = filled(&resource.source).and_then(|source| self.source(source, &at.key("source")));
        if let Some(compression) = filled(&resource.compression) {
            self.one_of(compression, &["gzip"], "compression", &at.key("compression"));
        }
        if resource.is_gzip() && url.is_some_and(|url| url.has_scheme("s3") || url.has_scheme("arn")) {
            self.warn(&at.key("compression"), "Ignition cannot decompress an S3 object, and will fail")
                .code(Code::Compression)
                .hint("store it uncompressed");
        }
        if let Some(hash) = &resource.verification.hash {
            let verification = at.key("verification");
            self.hash(hash, &verification.key("hash"));
            let checked =
                self.spec > Spec::V3_0 || (self.spec == Spec::V3_0 && at.path().keys().next() == Some("storage"));
            if checked && resource.source.is_none() {
                self.error(&verification.key("hash"), "there is a hash but no `source`")
                    .code(Code::Hash)
                    .hint("add the source, or remove the hash");
            }
        }
        let at = at.key("httpHeaders");
        if !resource.http_headers.is_empty() && !url.is_some_and(|url| url.is_http()) {
            self.error(&at, "headers need an http or https `source`").code(Code::HttpHeader).hint("remove them");
        }
        let mut names = HashSet::new();
        for (header, at) in each(&resource.http_headers, &at) {
            if header.name.is_empty() {
                self.error(&at.key("name"), "the header has no name").code(Code::HttpHeader);
            } else if !names.insert(&header.name) {
                self.error(&at.key("name"), "this header is a duplicate of an earlier one")
                    .code(Code::HttpHeader)
                    .hint("remove one");
            }
            match header.value.as_deref() {
                _ if self.spec.is_v2() => {}
                Some("") => {
                    _ = self
                        .error(&at.key("value"), "the header's value is empty")
                        .code(Code::HttpHeader)
                        .hint("leave `value` out to remove a parent's header")
                }
                None => {
                    _ = self
                        .warn(
                            &at,
                            "a header with no value breaks the fetch, unless it removes a parent config's header",
                        )
                        .code(Code::HttpHeader)
                }
                Some(_) => {}
            }
        }
    }

    /// Returns the URL if it is a remote one.
    fn source<'a>(&mut self, source: &'a str, at: &At<'_>) -> Option<Url<'a>> {
        if source.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:")) {
            if let Err(error) = data_url::check(source) {
                let hint = "the simplest form is `data:;base64,` and the output of `base64 -w0`";
                self.error(at, format!("the data URL is invalid: {error}")).code(Code::InvalidSource).hint(hint);
            }
            return None;
        }
        let url = match Url::parse(source) {
            Ok(url) => url,
            Err(cause) => {
                self.error(at, format!("the source is not a URL: {cause}"))
                    .code(Code::InvalidSource)
                    .hint("inline contents go in a `data:` URL");
                return None;
            }
        };
        let schemes = self.spec.schemes();
        if !schemes.iter().any(|scheme| url.has_scheme(scheme)) {
            let message = format!("spec {} cannot fetch from this URL scheme", self.spec.short());
            self.error(at, message).code(Code::InvalidSource).hint(format!("use one of {}", schemes.join(", ")));
        } else if url.has_scheme("arn") && !is_s3_arn(url.path) {
            self.error(at, "this is not the ARN of an S3 object")
                .code(Code::InvalidSource)
                .hint("for example arn:aws:s3:::bucket/key");
        } else if (url.has_scheme("s3") || url.has_scheme("arn")) && url.parameter("versionId").as_deref() == Some("") {
            self.error(at, "the `versionId` parameter is empty")
                .code(Code::InvalidSource)
                .hint("fill it in, or remove it");
        }
        Some(url)
    }

    fn hash(&mut self, hash: &str, at: &At<'_>) {
        let (function, digits) = hash.split_once('-').unwrap_or_default();
        let length = match function {
            "sha512" => 128,
            "sha256" if self.spec >= Spec::V3_1 => 64,
            _ => {
                let message = format!("the hash names no function that spec {} knows", self.spec.short());
                self.error(at, message)
                    .code(Code::Hash)
                    .hint("write `sha512-` and the hex digest; sha256 needs spec 3.1");
                return;
            }
        };
        if digits.len() != length {
            self.error(at, format!("a {function} hash has {length} digits, but this has {}", digits.len()))
                .code(Code::Hash);
        } else if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            self.warn(at, "the hash is not hexadecimal, so verification will fail").code(Code::Hash);
        }
    }
}

impl Spec {
    pub(in crate::ignition) fn schemes(self) -> &'static [&'static str] {
        const SPEC_3: &[&str] = &["http", "https", "data", "tftp", "s3", "gs", "arn"];
        match self {
            Spec::V2_0 => &["http", "https", "data", "oem"],
            _ if self.is_v2() => &["http", "https", "data", "tftp", "s3", "oem"],
            Spec::V3_0 | Spec::V3_1 => &SPEC_3[..5],
            Spec::V3_2 | Spec::V3_3 => &SPEC_3[..6],
            _ => SPEC_3,
        }
    }
}

fn is_s3_arn(after_scheme: &str) -> bool {
    let [_, "s3", _, _, resource] = after_scheme.splitn(5, ':').collect::<Vec<_>>()[..] else {
        return false;
    };
    after_scheme.matches('/').count() >= if resource.starts_with("accesspoint/") { 2 } else { 1 }
}
