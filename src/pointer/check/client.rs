//! One fetch, with Ignition's headers, redirects, proxy and patience, but without its retries.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Response, StatusCode};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tower::util::MapResponseLayer;

use super::target::{Target, redacted};
use super::verifier::Verifier;
use super::{FetchError, proxy};
use crate::document::MAX_BYTES;
use crate::ignition::content::Inflater;
use crate::ignition::{Spec, v3};
use crate::pki::certificate::Certificate;

/// This header tells the server that no machine is booting.
const CHECK_HEADER: &str = "x-mcs-check";
const USER_AGENT: &str = concat!("machine-config-server-check/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_HEADER_SECONDS: i64 = 10;
/// Without `httpTotal`, a node waits for a stalled body for ever. A check has to end.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// What a node's Ignition goes by when it fetches.
pub struct Client {
    pub announced: Spec,
    pub authorities: Vec<Certificate>,
    pub timeouts: v3::Timeouts,
    pub proxy: v3::Proxy,
}

pub struct Fetched {
    pub body: Vec<u8>,
    /// This is the last URL, without its secrets, if there was a redirect.
    pub redirected_to: Option<String>,
}

impl Client {
    pub async fn fetch(&self, resource: &v3::Resource) -> Result<Fetched, FetchError> {
        let target = Target::parse(resource.source.as_deref().unwrap_or_default())?;
        let place = target.place();
        let fetch = self.follow(target, self.first_headers(resource)?);
        let Some(total) = self.total_timeout() else { return fetch.await };
        let late = format!("{place} did not finish within the pointer's `httpTotal` of {} s", total.as_secs());
        timeout(total, fetch).await.unwrap_or_else(|_| Err(FetchError::new("Timeout", late)))
    }

    /// Says how a redirect bears on a failure that came after it.
    pub fn after_redirect(&self, mut error: FetchError, redirected_to: Option<&str>) -> FetchError {
        if let Some(url) = redirected_to {
            error.detail += &format!(". That was after a redirect to {url}");
            if !self.keeps_accept_on_redirect() {
                error.detail += ", where Ignition sends neither its spec nor the pointer's headers";
            }
        }
        error
    }

    async fn follow(&self, mut target: Target, mut headers: HeaderMap) -> Result<Fetched, FetchError> {
        // Newer clients have no limit, and would follow a loop for ever.
        let max_requests = if self.keeps_accept_on_redirect() { 10 } else { 50 };
        let mut redirected_to = None;
        for _ in 0..max_requests {
            let explained = |error| self.after_redirect(error, redirected_to.as_deref());
            let response = self.send(&target, &headers).await.map_err(explained)?;
            let is_redirect = matches!(response.status().as_u16(), 301 | 302 | 303 | 307 | 308);
            let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
                let decodes_gzip = redirected_to.is_some() && !self.keeps_accept_on_redirect();
                let body = self.body(response, decodes_gzip).await.map_err(explained)?;
                return Ok(Fetched { body, redirected_to });
            };
            target = target.join(&String::from_utf8_lossy(location.as_bytes()))?;
            headers = self.redirect_headers();
            redirected_to = Some(redacted(&target.url));
        }
        Err(FetchError::new("HttpStatus", format!("the server still redirects after {max_requests} requests")))
    }

    async fn send(&self, target: &Target, headers: &HeaderMap) -> Result<Response, FetchError> {
        let verifier = Verifier::new(self.authorities.clone(), target.zoned_address());
        let proxy = proxy::for_url(&self.proxy, &target.url)?;
        let place = match &proxy {
            Some(proxy) => format!("{} through the proxy {}", target.place(), redacted(proxy)),
            None => target.place(),
        };
        let failed = |error| verifier.rejection().unwrap_or_else(|| FetchError::of_request(&error, &place));

        let connected = Arc::new(Notify::new());
        let on_connect = connected.clone();
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(verifier.clone().client_config()?)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .http1_title_case_headers()
            .user_agent(USER_AGENT)
            .connect_timeout(CONNECT_TIMEOUT)
            .connector_layer(MapResponseLayer::new(move |connection| {
                on_connect.notify_one();
                connection
            }));
        if let Some(proxy) = proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy).map_err(failed)?);
        }
        let request = target.get(builder).map_err(failed)?.headers(headers.clone()).header(CHECK_HEADER, "1");

        // Ignition's wait for the headers begins once it is connected.
        let patience = self.header_timeout();
        let out_of_patience = async {
            connected.notified().await;
            sleep(patience).await;
        };
        tokio::select! {
            biased;
            response = request.send() => response.map_err(failed),
            () = out_of_patience => {
                Err(FetchError::new("Timeout", format!("{place} did not answer within {} s", patience.as_secs())))
            }
        }
    }

    async fn body(&self, mut response: Response, decodes_gzip: bool) -> Result<Vec<u8>, FetchError> {
        let status = response.status();
        let patience = if self.total_timeout().is_some() { Duration::MAX } else { STALL_TIMEOUT };
        let mut body = Vec::new();
        loop {
            let Ok(chunk) = timeout(patience, response.chunk()).await else {
                let detail = format!("the answer stalled for {} s, and a node would still wait", patience.as_secs());
                return Err(FetchError::new("Timeout", detail));
            };
            let Some(chunk) = chunk.map_err(|error| FetchError::broken_answer(&error))? else { break };
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BYTES {
                let detail = format!("the answer is past the size limit of {} MiB", MAX_BYTES >> 20);
                return Err(FetchError::new("InvalidResponse", detail));
            }
        }
        let encoding = response.headers().get(CONTENT_ENCODING);
        if decodes_gzip && encoding.is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip")) {
            let gzip = v3::Resource { compression: Some("gzip".into()), ..Default::default() };
            body = Inflater::default().unpack(&gzip, body).map_err(|error| FetchError::broken_answer(&error))?;
        }
        if status == StatusCode::OK { Ok(body) } else { Err(FetchError::of_status(status, &body)) }
    }

    fn first_headers(&self, resource: &v3::Resource) -> Result<HeaderMap, FetchError> {
        let mut headers = self.negotiating_headers();
        for header in &resource.http_headers {
            let name = HeaderName::from_bytes(header.name.as_bytes());
            let value = HeaderValue::from_str(header.value.as_deref().unwrap_or_default());
            let (Ok(name), Ok(value)) = (name, value) else {
                return Err(FetchError::new("InvalidPointer", "one of its headers cannot be sent over HTTP"));
            };
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn negotiating_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
        let accept = format!("application/vnd.coreos.ignition+json;version={}, */*;q=0.1", self.announced);
        if let Ok(accept) = HeaderValue::try_from(accept) {
            headers.insert(ACCEPT, accept);
        }
        headers
    }

    fn redirect_headers(&self) -> HeaderMap {
        if self.keeps_accept_on_redirect() {
            return self.negotiating_headers();
        }
        // Go asks for gzip by itself when a request names no encoding.
        HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))])
    }

    /// From release 2.3, which announces spec 3.1, Ignition drops every header on a redirect.
    fn keeps_accept_on_redirect(&self) -> bool {
        self.announced < Spec::V3_1
    }

    fn header_timeout(&self) -> Duration {
        match self.timeouts.http_response_headers.unwrap_or(DEFAULT_HEADER_SECONDS) {
            ..=0 => Duration::MAX,
            seconds => Duration::from_secs(seconds.unsigned_abs()),
        }
    }

    /// A negative total has passed before the fetch begins, in Ignition too.
    fn total_timeout(&self) -> Option<Duration> {
        let seconds = self.timeouts.http_total.filter(|seconds| *seconds != 0)?;
        Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
    }
}
