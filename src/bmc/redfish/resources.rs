//! The few properties that are read from Redfish's resources. BMCs leave out any of them, or send `null`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Link {
    #[serde(rename = "@odata.id", deserialize_with = "lenient")]
    pub path: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServiceRoot {
    #[serde(deserialize_with = "lenient")]
    pub systems: Link,
    #[serde(deserialize_with = "lenient")]
    pub session_service: Link,
    #[serde(deserialize_with = "lenient")]
    pub links: Links,
    #[serde(deserialize_with = "lenient")]
    pub vendor: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Links {
    #[serde(deserialize_with = "lenient")]
    pub sessions: Link,
    #[serde(deserialize_with = "lenient")]
    pub chassis: Vec<Link>,
    #[serde(deserialize_with = "lenient")]
    pub host_interface: Link,
    #[serde(deserialize_with = "lenient")]
    pub managed_by: Vec<Link>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Collection {
    #[serde(rename = "Members", deserialize_with = "lenient")]
    pub members: Vec<Link>,
    #[serde(rename = "Members@odata.nextLink", deserialize_with = "lenient")]
    pub next_page: Option<String>,
}

/// A chassis, a manager and a system's pending settings are read as this too, since they have some of the same properties.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct System {
    #[serde(deserialize_with = "lenient")]
    pub power_state: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub manufacturer: String,
    #[serde(deserialize_with = "lenient")]
    pub model: String,
    #[serde(deserialize_with = "lenient")]
    pub serial_number: Option<String>,
    #[serde(rename = "SKU", deserialize_with = "lenient")]
    pub sku: Option<String>,
    #[serde(rename = "UUID", deserialize_with = "lenient")]
    pub uuid: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub ethernet_interfaces: Link,
    #[serde(deserialize_with = "lenient")]
    pub virtual_media: Link,
    #[serde(deserialize_with = "lenient")]
    pub boot: Map<String, Value>,
    #[serde(deserialize_with = "lenient")]
    pub actions: Actions,
    #[serde(deserialize_with = "lenient")]
    pub links: Links,
    #[serde(rename = "@Redfish.Settings", deserialize_with = "lenient")]
    pub settings: Settings,
    #[serde(rename = "@odata.etag", deserialize_with = "lenient")]
    pub etag: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Settings {
    #[serde(deserialize_with = "lenient")]
    pub settings_object: Link,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Actions {
    #[serde(rename = "#ComputerSystem.Reset", deserialize_with = "lenient")]
    pub reset: ResetAction,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResetAction {
    #[serde(deserialize_with = "lenient")]
    pub target: Option<String>,
    #[serde(rename = "ResetType@Redfish.AllowableValues", deserialize_with = "lenient")]
    pub types: Vec<String>,
    #[serde(rename = "@Redfish.ActionInfo", deserialize_with = "lenient")]
    pub info: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ActionInfo {
    #[serde(deserialize_with = "lenient")]
    pub parameters: Vec<Parameter>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Parameter {
    #[serde(deserialize_with = "lenient")]
    pub name: String,
    #[serde(deserialize_with = "lenient")]
    pub allowable_values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EthernetInterface {
    #[serde(rename = "MACAddress", deserialize_with = "lenient")]
    pub mac: Option<String>,
    #[serde(rename = "PermanentMACAddress", deserialize_with = "lenient")]
    pub permanent_mac: Option<String>,
    #[serde(rename = "Links", deserialize_with = "lenient")]
    pub links: Links,
}

/// A drive is one member of `VirtualMedia`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Drive {
    #[serde(skip)]
    pub path: String,
    #[serde(deserialize_with = "lenient")]
    pub media_types: Vec<String>,
    #[serde(deserialize_with = "lenient")]
    pub inserted: Option<bool>,
    #[serde(deserialize_with = "lenient")]
    pub image: String,
    #[serde(deserialize_with = "lenient")]
    pub image_name: String,
    #[serde(deserialize_with = "lenient")]
    pub actions: DriveActions,
    #[serde(rename = "@odata.etag", deserialize_with = "lenient")]
    pub etag: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DriveActions {
    #[serde(rename = "#VirtualMedia.InsertMedia", deserialize_with = "lenient")]
    pub insert: Action,
    #[serde(rename = "#VirtualMedia.EjectMedia", deserialize_with = "lenient")]
    pub eject: Action,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Action {
    #[serde(deserialize_with = "lenient")]
    pub target: Option<String>,
}

/// A property of the wrong type counts as absent, so that it fails only the task that needs it.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(from: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}
