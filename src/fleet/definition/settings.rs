//! The settings of a whole fleet, and their defaults in each version.

use std::time::Duration;

use serde::Serialize;

use crate::document::{Code, Text};
use crate::fleet::inventory::{is_password, variable_of};
use crate::resource::{Fields, OWN_GROUP, duration};

const DEFAULT_ARMING: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FleetVersion {
    V1alpha1,
    /// This has the safer defaults.
    V1beta1,
}

/// What a machine does that has no row, in a fleet that has no `defaultPool`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strangers {
    Wait,
    Disk,
    /// It reports its hardware once, and then goes to its disk.
    Inspect,
}

pub(super) fn version(root: &mut Fields<'_>) -> FleetVersion {
    match root.text("apiVersion").split_once('/') {
        Some((OWN_GROUP, "v1alpha1")) => FleetVersion::V1alpha1,
        Some((OWN_GROUP, "v1beta1")) => FleetVersion::V1beta1,
        _ => {
            let message = format!("a Fleet has `apiVersion: {OWN_GROUP}/v1beta1`, or the older `{OWN_GROUP}/v1alpha1`");
            root.error("apiVersion", message).code(Code::FleetField);
            FleetVersion::V1alpha1
        }
    }
}

pub(super) fn check_in(spec: &mut Fields<'_>, version: FleetVersion) -> bool {
    match spec.node.get("checkIn") {
        Some(_) => spec.flag("checkIn"),
        None => version == FleetVersion::V1beta1,
    }
}

pub(super) fn arm_for(spec: &mut Fields<'_>, version: FleetVersion) -> Option<Duration> {
    let Some(written) = spec.node.get("armFor") else {
        return (version == FleetVersion::V1beta1).then_some(DEFAULT_ARMING);
    };
    let text = written.text().map_or("", |text| text);
    // `never` could also be read as "never arm", so the docs teach `forever`.
    if matches!(text, "forever" | "never") {
        return None;
    }
    let lifetime = duration(text).ok();
    if lifetime.is_none() {
        spec.error("armFor", "expected a duration such as 90m, 24h or 7d, or `forever`").code(Code::FleetField);
    }
    lifetime
}

pub(super) fn strangers(spec: &mut Fields<'_>, version: FleetVersion, has_an_image: bool) -> Strangers {
    let message = match (&*spec.text("strangers"), version) {
        ("wait", _) | ("", FleetVersion::V1alpha1) => return Strangers::Wait,
        ("disk", _) | ("", FleetVersion::V1beta1) => return Strangers::Disk,
        ("inspect", _) if has_an_image => return Strangers::Inspect,
        ("inspect", _) => "an inspection boots an image, and no pool has one",
        _ => "expected `wait`, `disk` or `inspect`",
    };
    spec.error("strangers", message).code(Code::FleetField);
    Strangers::Wait
}

pub(super) fn show_columns(spec: &mut Fields<'_>) -> Vec<Text> {
    if spec.node.get("showColumns").is_none() {
        return vec!["ip".into()];
    }
    spec.list("showColumns", |heading| match variable_of(heading) {
        variable if is_password(&variable) => Err("a column of passwords is never shown"),
        variable => Ok(variable.into()),
    })
}
