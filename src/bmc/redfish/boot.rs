//! Setting the boot device for once.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Redfish;
use super::answer::Answer;
use super::connection::Request;
use super::resources::System;
use crate::bmc::BmcError;
use crate::bmc::controller::Device;

const TARGET: &str = "BootSourceOverrideTarget";
const MODE: &str = "BootSourceOverrideMode";
/// An iLO says this while the firmware runs, and a machine that finds nothing to boot never gets further.
const IN_FIRMWARE: &str = "UnableToModifyDuringSystemPOST";

impl Redfish<'_> {
    /// Returns false if the BMC will take it only once the machine is off.
    pub(super) async fn override_boot(&self, device: Device) -> Result<bool, BmcError> {
        let mut places = vec![(&self.path, self.system.etag.clone())];
        if let Some(path) = &self.system.settings.settings_object.path {
            let pending: System = self.connection.get_system(path).await.unwrap_or_default();
            // An iDRAC 10 takes an override only here, and an XCC, which lists none here, only at the system.
            places.insert(usize::from(!pending.boot.contains_key(TARGET)), (path, pending.etag));
        }
        let target = if device == Device::Cd { self.cd_target() } else { "Pxe" };
        let least = json!({"Boot": {TARGET: target, "BootSourceOverrideEnabled": "Once"}});
        // AMI's BMCs want the mode too, and some iLOs refuse it. It is never changed.
        let mut whole = least.clone();
        whole["Boot"][MODE] =
            self.system.boot.get(MODE).filter(|mode| mode.is_string()).cloned().unwrap_or(json!("UEFI"));

        let mut first_refusal = None;
        'attempts: for body in [least, whole] {
            for (path, etag) in &places {
                let answer = self.patch(path, etag.as_deref(), &body).await?;
                if answer.status.is_success() || answer.complains_of(&[IN_FIRMWARE]) {
                    return Ok(answer.status.is_success());
                }
                first_refusal
                    .get_or_insert_with(|| self.connection.refusal(&format!("set a {}", device.boot()), &answer));
                if answer.is_busy() {
                    break 'attempts;
                }
            }
        }
        first_refusal.map_or(Ok(true), Err)
    }

    /// BMCs hand out weak ETags that they take only as strong ones, or ETags that they do not take at all.
    pub(super) async fn patch(&self, path: &str, etag: Option<&str>, body: &Value) -> Result<Answer, BmcError> {
        let request = |if_match| Request { if_match, ..Request::new(Method::PATCH, path, Some(body)) };
        let mut answer = self.connection.send(&request(etag)).await?;
        if answer.status == StatusCode::PRECONDITION_FAILED
            && let Some(strong) = etag.and_then(|etag| etag.strip_prefix("W/"))
        {
            answer = self.connection.send(&request(Some(strong))).await?;
        }
        if answer.status == StatusCode::PRECONDITION_FAILED && etag.is_some() {
            answer = self.connection.send(&request(None)).await?;
        }
        if answer.status == StatusCode::PRECONDITION_REQUIRED {
            answer = self.connection.send(&request(Some("*"))).await?;
        }
        Ok(answer)
    }
}
