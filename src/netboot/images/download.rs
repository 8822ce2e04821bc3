//! HTTP downloads that go on from where they stopped.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{Client, Response, StatusCode};

use super::part_file::{PartFile, is_lack_of_room};
use super::stream::StreamError;
use super::{ImageError, Progress};
use crate::fleet::image::Location;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_METADATA_BYTES: usize = 16 << 20;
/// A download is given up after this many attempts in a row that brought nothing new.
const FRUITLESS_ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Download<'a> {
    client: Client,
    url: &'a str,
}

impl<'a> Download<'a> {
    /// It trusts the system's CAs, and follows the proxy variables.
    pub fn new(url: &'a str) -> Result<Self, ImageError> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| failure(url, error.to_string(), false))?;
        let client = Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
            .user_agent(concat!("machine-config-server/", env!("CARGO_PKG_VERSION")))
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .build();
        Ok(Self { client: client.map_err(|error| broken(url, error))?, url })
    }

    pub async fn metadata(&self) -> Result<Vec<u8>, ImageError> {
        let mut response = self.get(0).await?;
        self.require(&response, StatusCode::OK)?;
        // The metadata vouches for every other file.
        if self.url.starts_with("https:") && response.url().scheme() != "https" {
            return Err(failure(self.url, "it redirects to plain HTTP".into(), false));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| broken(self.url, error))? {
            body.extend(chunk);
            if body.len() > MAX_METADATA_BYTES {
                return Err(ImageError::Stream { place: shown(self.url), fault: StreamError::TooLarge });
            }
        }
        Ok(body)
    }

    /// Adds to `part` whatever it lacks. Returns whether bytes of an earlier attempt were kept.
    pub async fn complete(&self, part: &Path, progress: &dyn Progress) -> Result<bool, ImageError> {
        let mut furthest = length_of(part).await;
        let mut fruitless = 0;
        loop {
            match self.attempt(part, progress).await {
                Err(error @ ImageError::Download { may_pass: true, .. }) => {
                    let reached = length_of(part).await;
                    fruitless = if reached > furthest { 0 } else { fruitless + 1 };
                    furthest = furthest.max(reached);
                    if fruitless == FRUITLESS_ATTEMPTS {
                        return Err(error);
                    }
                    tokio::time::sleep(RETRY_PAUSE * fruitless).await;
                }
                Err(ImageError::Io(cause)) if is_lack_of_room(&cause) => {
                    _ = tokio::fs::remove_file(part).await;
                    return Err(ImageError::NoRoom { url: shown(self.url), cause });
                }
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&self, part: &Path, progress: &dyn Progress) -> Result<bool, ImageError> {
        let mut offset = length_of(part).await;
        let mut response = self.get(offset).await?;
        let range = response.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok()).unwrap_or_default();
        match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => return Ok(true),
            StatusCode::PARTIAL_CONTENT if range.starts_with(&format!("bytes {offset}-")) => {}
            status => {
                if status == StatusCode::PARTIAL_CONTENT {
                    response = self.get(0).await?;
                }
                self.require(&response, StatusCode::OK)?;
                offset = 0;
            }
        }
        let mut file = PartFile::open(part, offset, response.content_length()).await?;
        let total = response.content_length().map(|rest| offset.saturating_add(rest));
        let mut done = offset;
        let ending = loop {
            progress.downloaded(done, total);
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    file.append(&chunk).await?;
                    done += chunk.len() as u64;
                }
                Ok(None) => break Ok(offset > 0),
                Err(error) => break Err(broken(self.url, error)),
            }
        };
        file.close().await?;
        ending
    }

    async fn get(&self, offset: u64) -> Result<Response, ImageError> {
        let mut request = self.client.get(self.url);
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        request.send().await.map_err(|error| broken(self.url, error))
    }

    fn require(&self, response: &Response, expected: StatusCode) -> Result<(), ImageError> {
        match response.status() {
            status if status == expected => Ok(()),
            status => Err(failure(self.url, format!("the server answered {status}"), status.is_server_error())),
        }
    }
}

async fn length_of(part: &Path) -> u64 {
    tokio::fs::metadata(part).await.map_or(0, |metadata| metadata.len())
}

/// reqwest's own message says only that a request failed, so the innermost cause is given.
fn broken(url: &str, error: reqwest::Error) -> ImageError {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    failure(url, cause.to_string(), !error.is_builder() && !error.is_redirect())
}

fn failure(url: &str, cause: String, may_pass: bool) -> ImageError {
    ImageError::Download { url: shown(url), cause, may_pass }
}

fn shown(url: &str) -> String {
    Location::Url(url.into()).shown()
}
