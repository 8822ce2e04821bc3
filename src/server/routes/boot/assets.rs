//! The files of the images.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_RANGE, RANGE};
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::range::Wanted;
use crate::netboot::images::Asset;
use crate::refusal::{Reason, Refusal};
use crate::runtime::net::{FileBody, Patch};
use crate::server::boot::Boot;
use crate::server::event::Step;
use crate::server::routes::Routes;
use crate::server::routes::guard::Guard;
use crate::server::routes::request::NodeRequest;

/// A download is an image's file, with whatever is laid over it.
pub(super) struct Download {
    pub asset: Asset,
    pub etag: String,
    pub patches: Vec<Patch>,
}

pub fn routes() -> Routes {
    Routes::new().route("/assets/{*path}", Guard::Address(Step::Asset), get(asset))
}

async fn asset(
    Extension(boot): Extension<Arc<Boot>>,
    request: NodeRequest,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let asset = boot.catalog.borrow().asset(uri.path()).cloned();
    let Some(asset) = asset else {
        return Err(Reason::NotFound.because("no image that is ready has such a file; `images list` shows them"));
    };
    request.note(|notes| notes.remark = Some(asset.url_path.as_str().into()));
    Download { etag: asset.etag(), asset, patches: Vec::new() }.answer(&boot, &method, &headers).await
}

impl Download {
    pub async fn answer(self, boot: &Boot, method: &Method, headers: &HeaderMap) -> Result<Response, Refusal> {
        let Self { asset, etag, patches } = self;
        let length = asset.identity.length;
        let is_same_file = headers.get(IF_RANGE).is_none_or(|tag| *tag == etag);
        let asked = headers.get(RANGE).filter(|_| is_same_file).and_then(|range| range.to_str().ok());
        let (status, range, content_range) = match Wanted::of(asked, length) {
            Wanted::Whole => (StatusCode::OK, 0..length, None),
            Wanted::Part(range) => {
                let content_range = format!("bytes {}-{}/{length}", range.start, range.end - 1);
                (StatusCode::PARTIAL_CONTENT, range, Some([(CONTENT_RANGE, content_range)]))
            }
            Wanted::Beyond => {
                return Ok(
                    (StatusCode::RANGE_NOT_SATISFIABLE, [(CONTENT_RANGE, format!("bytes */{length}"))]).into_response()
                );
            }
        };

        let turn = if method == Method::HEAD { None } else { boot.downloads.clone().acquire_owned().await.ok() };
        let Ok(Some((file, stamp))) = tokio::task::spawn_blocking(move || asset.open()).await else {
            return Err(Reason::ImageUnavailable.because("the file has changed or gone since it was verified"));
        };
        let described = [
            (CONTENT_TYPE, "application/octet-stream".to_owned()),
            (CONTENT_LENGTH, (range.end - range.start).to_string()),
            (ACCEPT_RANGES, "bytes".to_owned()),
            (ETAG, etag),
        ];
        let body = FileBody::new(file, stamp, range, turn).with_patches(patches);
        Ok((status, described, content_range, Body::new(body)).into_response())
    }
}
