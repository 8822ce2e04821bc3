//! Running an operation for a request, and logging who changed what.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawPathParams, Request};
use axum::response::{IntoResponse, Response};
use axum::{Extension, RequestExt};
use hyper::StatusCode;
use tracing::{debug, info, warn};

use super::gate::Call;
use super::limits::read_body;
use super::problem;
use crate::auth::harmless;
use crate::fs::{Stamp, about};
use crate::machines::StatePlace;
use crate::operator::catalog::Entry;
use crate::operator::{self, BACKUP, BACKUP_MEDIA_TYPE, Cause, Failure, LARGEST_PAGE, RECORDS_HEADER, Route, Site};
use crate::runtime::net::FileBody;
use crate::runtime::response::document;

const NAMES_A_LINE: usize = 100;

pub async fn operate(
    entry: Arc<Entry>,
    Extension(call): Extension<Call>,
    mut request: Request,
) -> Result<Response, Failure> {
    let query = request.uri().query().unwrap_or_default();
    let mut parameters: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let in_path = request.extract_parts::<RawPathParams>().await;
    let in_path = in_path.map_err(|_| Cause::BadRequest.because("the path is not UTF-8"))?;
    parameters.extend(in_path.iter().map(|(name, value)| (name.into(), value.into())));
    let body = read_body(request.into_body()).await?;
    let request = entry.fields.request(&body, &parameters)?;
    let summary = entry.route.is_change().then(|| summary_of(&request));
    call.run(entry.route, summary, move |site| {
        Ok(document(StatusCode::OK, "application/json", (entry.run)(request, site)? + "\n"))
    })
    .await
}

pub async fn back_up(Extension(call): Extension<Call>, body: Body) -> Result<Response, Failure> {
    read_body(body).await?;
    call.run(BACKUP, None, |site| {
        let folder = match site.place() {
            StatePlace::Directory(directory) => directory.clone(),
            StatePlace::Database(_) if site.state_dir().is_dir() => site.state_dir().to_owned(),
            StatePlace::Database(_) => std::env::temp_dir(),
        };
        let copy = tempfile::NamedTempFile::new_in(&folder).map_err(|error| about("write in", &folder, &error))?;
        let records = operator::back_up(site, copy.path())?;
        // This deletes it, so it is gone once the download ends.
        let file = copy.into_file();
        let stamp = Stamp::from(file.metadata()?);
        let body = Body::new(FileBody::new(file, stamp, 0..stamp.length, None));
        Ok(([(RECORDS_HEADER, records.to_string())], document(StatusCode::OK, BACKUP_MEDIA_TYPE, body)).into_response())
    })
    .await
}

impl Call {
    /// The thread does the logging too, so a change is logged even if its client has gone.
    async fn run(
        self,
        route: Route,
        request: Option<String>,
        work: impl FnOnce(&mut Site) -> Result<Response, Failure> + Send + 'static,
    ) -> Result<Response, Failure> {
        let turn = self.api.lanes.turn(route).await?;
        let running = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let api = &self.api;
            let mut site = Site::new(
                api.files.clone(),
                api.state_dir.clone(),
                api.state.clone(),
                self.operator.clone(),
                LARGEST_PAGE,
            );
            site.bmcs = api.server.fleet.as_ref().and_then(|fleet| fleet.bmcs()).cloned();
            site.served_files =
                api.server.tracker().ok().and_then(|tracker| Some(tracker.fleet()?.files_digest.clone()));
            let outcome = work(&mut site);
            self.log(route, request.as_deref(), &site, outcome.as_ref().err());
            if let (true, Ok(tracker)) = (route.is_change(), api.server.tracker()) {
                tracker.wake();
            }
            outcome.unwrap_or_else(|failure| problem(failure, site.take_warnings()))
        });
        running.await.map_err(|_| Cause::InternalError.because("the operation ended early; the server's log says why"))
    }

    fn log(&self, route: Route, request: Option<&str>, site: &Site, failure: Option<&Failure>) {
        let operator = site.operator();
        let peer = self.address;
        let action = route.path.trim_start_matches(operator::API_ROOT).trim_start_matches('/');
        if !route.is_change() {
            return debug!(operator, %peer, action, detail = failure.map(|failure| &failure.detail), "an operator has looked");
        }
        let mut lines: Vec<_> = site.changed().chunks(NAMES_A_LINE).map(|names| Some(names.join(" "))).collect();
        if lines.is_empty() && failure.is_none() {
            lines.push(None);
        }
        for machines in lines {
            info!(operator, %peer, action, request, machines, "an operator has acted");
        }
        if let Some(Failure { cause, detail, .. }) = failure {
            warn!(operator, %peer, action, request, reason = ?cause, detail, "an operator's action has failed");
        }
    }
}

/// Returns the start of what the request sets.
fn summary_of(request: &serde_json::Value) -> String {
    harmless(&operator::query_of(request))
}
