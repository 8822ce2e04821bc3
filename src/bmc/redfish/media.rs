//! Virtual media: finding the CD drives, and putting an ISO in or taking it out.

use std::time::Duration;

use reqwest::header::ETAG;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Redfish;
use super::answer::Answer;
use super::connection::Request;
use super::resources::{Drive, System};
use crate::bmc::{BmcError, Media};

const MOST_DRIVES: usize = 16;
const MOST_MANAGERS: usize = 4;
/// Some BMCs download the whole ISO before they answer.
const TIME_TO_INSERT: Duration = Duration::from_mins(5);
/// These are the seconds before each further look at a drive that has yet to show a change.
const PAUSES: [u64; 9] = [1, 1, 2, 4, 8, 15, 30, 60, 60];
/// An iDRAC fails for a few seconds after it has ejected something.
const PAUSES_AFTER_A_FAILURE: [u64; 2] = [2, 4];

impl Redfish<'_> {
    /// Every CD drive is emptied first, since the firmware chooses which of them it boots.
    pub(super) async fn insert(&self, media: &Media) -> Result<(), BmcError> {
        let mut drives = self.cd_drives().await?;
        for drive in &mut drives {
            if drive.is_occupied() {
                *drive = self.empty(drive).await?;
            }
        }
        let mut refusals = Vec::new();
        for drive in &drives {
            // Few BMCs can be made to trust the server's CA, so HTTPS is for those that take nothing else.
            for url in &media.urls {
                let answer = self.offer(drive, url).await?;
                if answer.status.is_success() {
                    return self.wait_for(drive, "mount", Drive::is_inserted).await.map(drop);
                }
                // The BMC may have echoed the URL.
                let complaint = self.connection.quoted(&answer.complaint().replace(&media.secret, "<secret>"));
                refusals.push(complaint);
            }
        }
        refusals.truncate(media.urls.len());
        refusals.dedup();
        Err(self.connection.fault(&format!("would not mount the ISO: {}", refusals.join("; and by HTTPS, "))))
    }

    /// Leaves alone whatever else has been mounted since.
    pub(super) async fn eject(&self, mark: &str) -> Result<(), BmcError> {
        let file = format!("{}.iso", self.connection.target.name);
        for drive in self.cd_drives().await? {
            let is_it = if drive.image.is_empty() { drive.image_name == file } else { drive.image.contains(mark) };
            if is_it && drive.is_occupied() {
                self.empty(&drive).await?;
            }
        }
        Ok(())
    }

    /// Newer BMCs list them at the system, and older ones at its manager. Those with an action come first.
    pub(super) async fn cd_drives(&self) -> Result<Vec<Drive>, BmcError> {
        let mut drives = self.cd_drives_of(&self.system).await;
        for link in self.system.links.managed_by.iter().take(MOST_MANAGERS) {
            let Some(manager) = &link.path else { continue };
            match &drives {
                Ok(found) if !found.is_empty() => break,
                Err(error) if error.is_wrong_password() => break,
                _ => {}
            }
            let more = self.cd_drives_of(&self.connection.get_system(manager).await?).await?;
            if !more.is_empty() {
                drives = Ok(more);
            }
        }
        let mut drives = drives?;
        if drives.is_empty() {
            return Err(self.connection.fault("has no virtual CD drive; its licence may lack virtual media"));
        }
        drives.sort_by_key(|drive| drive.actions.insert.target.is_none());
        Ok(drives)
    }

    async fn cd_drives_of(&self, owner: &System) -> Result<Vec<Drive>, BmcError> {
        let Some(collection) = &owner.virtual_media.path else { return Ok(Vec::new()) };
        let mut drives = Vec::new();
        for path in self.connection.members(collection).await?.iter().take(MOST_DRIVES) {
            drives.extend(Some(self.drive(path).await?).filter(Drive::takes_a_cd));
        }
        Ok(drives)
    }

    async fn drive(&self, path: &str) -> Result<Drive, BmcError> {
        let answer = self.connection.send(&Request::new(Method::GET, path, None)).await?;
        let etag = answer.header(ETAG).map(str::to_owned);
        let drive: Drive = self.connection.resource(path, answer)?;
        Ok(Drive { path: path.into(), etag: etag.or(drive.etag), ..drive })
    }

    /// An XCC has no action, and mounts nothing without `Inserted`. An X11 refuses that, and others want still more.
    async fn offer(&self, drive: &Drive, url: &str) -> Result<Answer, BmcError> {
        let mut body = json!({"Image": url, "Inserted": true, "WriteProtected": true});
        let Some(action) = &drive.actions.insert.target else {
            return self.patch(&drive.path, drive.etag.as_deref(), &body).await;
        };
        let answer = self.post_insert(action, &json!({"Image": url})).await?;
        if !answer.status.is_client_error() && !answer.complains_of(&["TransferProtocolType"]) {
            return Ok(answer);
        }
        body["TransferProtocolType"] = json!(if url.starts_with("https:") { "HTTPS" } else { "HTTP" });
        let mut retry = self.post_insert(action, &body).await?;
        if retry.complains_of(&["TransferMethod"]) {
            body["TransferMethod"] = json!("Stream");
            retry = self.post_insert(action, &body).await?;
        }
        Ok(if retry.status.is_success() { retry } else { answer })
    }

    async fn post_insert(&self, action: &str, body: &Value) -> Result<Answer, BmcError> {
        let request = Request { patience: TIME_TO_INSERT, ..Request::new(Method::POST, action, Some(body)) };
        let mut answer = self.connection.send(&request).await?;
        for pause in PAUSES_AFTER_A_FAILURE {
            if answer.status == StatusCode::INTERNAL_SERVER_ERROR {
                sleep(Duration::from_secs(pause)).await;
                answer = self.connection.send(&request).await?;
            }
        }
        Ok(answer)
    }

    /// An iLO refuses the action without a body. Returns the drive as it is afterwards.
    async fn empty(&self, drive: &Drive) -> Result<Drive, BmcError> {
        let answer = match &drive.actions.eject.target {
            Some(action) => self.connection.send(&Request::new(Method::POST, action, Some(&json!({})))).await?,
            None => self.patch(&drive.path, drive.etag.as_deref(), &json!({"Image": null, "Inserted": false})).await?,
        };
        if !answer.status.is_success() {
            // Its words may hold the URL of an ISO that has not ended.
            return Err(self.connection.fault(&format!("would not eject what is in its CD drive: {}", answer.status)));
        }
        self.wait_for(drive, "eject", |drive| !drive.is_inserted()).await
    }

    async fn wait_for(&self, drive: &Drive, verb: &str, is_done: fn(&Drive) -> bool) -> Result<Drive, BmcError> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let now = self.drive(&drive.path).await?;
            match pauses.next() {
                _ if is_done(&now) => return Ok(now),
                Some(pause) => sleep(Duration::from_secs(pause)).await,
                None => return Err(self.connection.fault(&format!("agreed to {verb} an ISO, and has not done so"))),
            }
        }
    }

    /// Supermicro's virtual drive is on USB, but for its ARS models. They all list both targets.
    pub(super) fn cd_target(&self) -> &'static str {
        let allowed = self.system.boot.get("BootSourceOverrideTarget@Redfish.AllowableValues");
        let allows = |target: &str| allowed.and_then(Value::as_array).map(|all| all.contains(&json!(target)));
        let makers = [&self.system.manufacturer, &self.vendor];
        let is_supermicro = makers.iter().any(|maker| maker.to_lowercase().starts_with("supermicro"));
        let is_on_usb = is_supermicro && !self.system.model.to_uppercase().starts_with("ARS-");
        match (allows("UsbCd"), allows("Cd")) {
            (Some(true), Some(false)) => "UsbCd",
            (Some(true) | None, _) if is_on_usb => "UsbCd",
            _ => "Cd",
        }
    }
}

impl Drive {
    fn takes_a_cd(&self) -> bool {
        self.media_types.iter().any(|kind| matches!(&**kind, "CD" | "DVD"))
    }

    fn is_inserted(&self) -> bool {
        self.inserted.unwrap_or(!self.image.is_empty())
    }

    /// A drive may keep the URL of an ISO that it has lost, and refuse another until that is ejected.
    fn is_occupied(&self) -> bool {
        self.is_inserted() || (!self.image.is_empty() && self.actions.eject.target.is_some())
    }
}
