//! Requests to one BMC, which never leave its host.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, ETAG, HeaderValue, IF_MATCH, LOCATION};
use reqwest::{Client, Method, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use super::answer::Answer;
use super::resources::{Collection, System};
use crate::bmc::BmcError;
use crate::bmc::error::quoted;
use crate::bmc::trust::Verifier;
use crate::fleet::BmcTarget;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(25);
/// Real resources have some 20 KiB, and hundreds of calls may be reading one at the same time.
const MAX_BODY_KIB: usize = 256;
const MAX_REDIRECTS: usize = 4;
const MAX_MEMBERS: usize = 256;
/// These are the seconds before each further try. A BMC that does not say that it is busy gets only the first few.
const PAUSES: [u64; 7] = [1, 1, 2, 4, 8, 15, 15];
const PAUSES_WITHOUT_A_REASON: usize = 3;

pub enum Login {
    Anonymous,
    Session(HeaderValue),
    Basic,
}

pub struct Connection<'a> {
    pub target: &'a BmcTarget,
    pub verifier: Arc<Verifier>,
    pub login: Login,
    client: Client,
    origin: Url,
}

pub struct Request<'a> {
    pub method: Method,
    /// This is a path, or a URL on the same host.
    pub link: &'a str,
    pub body: Option<&'a Value>,
    pub if_match: Option<&'a str>,
    pub patience: Duration,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, link: &'a str, body: Option<&'a Value>) -> Self {
        Self { method, link, body, if_match: None, patience: ANSWER_TIMEOUT }
    }
}

impl<'a> Connection<'a> {
    /// No proxy is used, since the variables that name one are meant for the internet.
    pub fn new(target: &'a BmcTarget) -> Result<Self, BmcError> {
        let endpoint = target.address.endpoint();
        let unusable = |error: &dyn Error| BmcError::new(format!("cannot connect to {endpoint}: {error}"));
        let verifier = Verifier::new(target.trust.clone());
        let client = Client::builder()
            .tls_backend_preconfigured(verifier.clone().client_config().map_err(|error| unusable(&error))?)
            .user_agent(concat!("machine-config-server/", env!("CARGO_PKG_VERSION")))
            .no_proxy()
            .redirect(redirect::Policy::none())
            .http1_title_case_headers()
            .pool_max_idle_per_host(1)
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(|error| unusable(&error))?;
        let origin = Url::parse(&format!("https://{endpoint}/")).map_err(|error| unusable(&error))?;
        Ok(Self { target, verifier, login: Login::Anonymous, client, origin })
    }

    pub async fn get<T: DeserializeOwned>(&self, link: &str) -> Result<T, BmcError> {
        self.resource(link, self.send(&Request::new(Method::GET, link, None)).await?)
    }

    /// The header's ETag counts before the one in the body.
    pub async fn get_system(&self, link: &str) -> Result<System, BmcError> {
        let answer = self.send(&Request::new(Method::GET, link, None)).await?;
        let etag = answer.header(ETAG).map(str::to_owned);
        let system: System = self.resource(link, answer)?;
        Ok(System { etag: etag.or(system.etag), ..system })
    }

    /// Returns the links of a collection's first members.
    pub async fn members(&self, link: &str) -> Result<Vec<String>, BmcError> {
        let mut members = Vec::new();
        let mut next = Some(link.to_owned());
        while let Some(link) = next.filter(|_| members.len() < MAX_MEMBERS) {
            let page: Collection = self.get(&link).await?;
            let known = members.len();
            members.extend(page.members.into_iter().filter_map(|member| member.path).take(MAX_MEMBERS));
            next = page.next_page.filter(|_| members.len() > known);
        }
        Ok(members)
    }

    pub fn resource<T: DeserializeOwned>(&self, link: &str, answer: Answer) -> Result<T, BmcError> {
        if !answer.status.is_success() {
            return Err(self.refusal(&format!("show {}", self.quoted(link)), &answer));
        }
        let resource = Some(answer.body).filter(Value::is_object).and_then(|body| serde_json::from_value(body).ok());
        resource.ok_or_else(|| self.fault(&format!("sent no Redfish resource in JSON for {}", self.quoted(link))))
    }

    /// Asks again while the BMC is busy. Only a request that changes nothing is repeated after a failure.
    pub async fn send(&self, request: &Request<'_>) -> Result<Answer, BmcError> {
        let mut pauses = PAUSES.into_iter().enumerate();
        loop {
            let answer = self.follow(request).await?;
            if answer.status == StatusCode::UNAUTHORIZED && matches!(self.login, Login::Basic) {
                return Err(BmcError::wrong_password(self.target));
            }
            let may_pass = match answer.status.as_u16() {
                429 | 503 => request.method == Method::GET || !matches!(self.login, Login::Anonymous),
                500 | 502 | 504 => request.method == Method::GET,
                _ => false,
            };
            match pauses.next() {
                Some((tries, pause)) if answer.is_busy() || (may_pass && tries < PAUSES_WITHOUT_A_REASON) => {
                    drop(answer);
                    sleep(Duration::from_secs(pause)).await;
                }
                _ => return Ok(answer),
            }
        }
    }

    /// A redirect keeps the method, since a reset that had become a GET would seem to succeed.
    async fn follow(&self, request: &Request<'_>) -> Result<Answer, BmcError> {
        let mut url = self.resolve(&self.origin, request.link)?;
        for _ in 0..=MAX_REDIRECTS {
            let answer = self.exchange(request, &url).await?;
            match answer.header(LOCATION).filter(|_| matches!(answer.status.as_u16(), 301 | 302 | 307 | 308)) {
                Some(location) => url = self.resolve(&url, location)?,
                None => return Ok(answer),
            }
        }
        Err(self.fault(&format!("keeps redirecting {}", self.quoted(request.link))))
    }

    fn resolve(&self, base: &Url, link: &str) -> Result<Url, BmcError> {
        let is_own = |url: &Url| url.origin() == self.origin.origin() && !url.authority().contains('@');
        let url = base.join(link).ok().filter(is_own);
        url.ok_or_else(|| self.fault(&format!("points to another host, which is not followed: {}", self.quoted(link))))
    }

    async fn exchange(&self, request: &Request<'_>, url: &Url) -> Result<Answer, BmcError> {
        let mut outcome = self.build(request, url).send().await;
        // BMCs drop connections that they had promised to keep.
        if request.method == Method::GET
            && outcome.as_ref().is_err_and(|error| !error.is_connect() && !error.is_timeout())
        {
            outcome = self.build(request, url).send().await;
        }
        let mut response = outcome.map_err(|error| self.broken(&error, request))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(&error, request))? {
            if body.len() + chunk.len() > MAX_BODY_KIB << 10 {
                return Err(self.fault(&format!("sent an answer that is past the limit of {MAX_BODY_KIB} KiB")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Answer::new(response.status(), std::mem::take(response.headers_mut()), &body))
    }

    fn build(&self, request: &Request<'_>, url: &Url) -> reqwest::RequestBuilder {
        let mut builder = self.client.request(request.method.clone(), url.clone()).timeout(request.patience);
        builder = builder.header(ACCEPT, "application/json").header("OData-Version", "4.0");
        if let Some(body) = request.body {
            builder = builder.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        if let Some(etag) = request.if_match.and_then(|etag| HeaderValue::from_str(etag).ok()) {
            builder = builder.header(IF_MATCH, etag);
        }
        match &self.login {
            Login::Anonymous => builder,
            Login::Session(token) => builder.header("X-Auth-Token", token),
            Login::Basic => builder.basic_auth(&self.target.user, Some(&self.target.password)),
        }
    }

    fn broken(&self, error: &reqwest::Error, request: &Request<'_>) -> BmcError {
        let endpoint = self.target.address.endpoint();
        let causes = std::iter::successors(Some::<&dyn Error>(error), |cause| (*cause).source());
        let cause = causes.last().map(|cause| self.quoted(&cause.to_string())).unwrap_or_default();
        BmcError::new(match (self.verifier.rejection(), error.is_connect(), error.is_timeout()) {
            (Some(why), ..) => format!("the certificate of {endpoint} is not trusted, so it got no password: {why}"),
            (None, true, true) => format!("cannot connect to {endpoint} within {} s", CONNECT_TIMEOUT.as_secs()),
            (None, true, false) => format!("cannot connect to {endpoint}: {cause}"),
            (None, false, true) => format!("{endpoint} did not answer within {} s", request.patience.as_secs()),
            (None, false, false) => format!("{endpoint} broke off its answer: {cause}"),
        })
    }

    pub fn refusal(&self, what: &str, answer: &Answer) -> BmcError {
        self.fault(&format!("would not {what}: {}", self.quoted(&answer.complaint())))
    }

    /// `predicate` follows the BMC's name.
    pub fn fault(&self, predicate: &str) -> BmcError {
        BmcError::new(format!("{} {predicate}", self.target.address.endpoint()))
    }

    pub fn quoted(&self, text: &str) -> String {
        quoted(text, self.target)
    }
}
