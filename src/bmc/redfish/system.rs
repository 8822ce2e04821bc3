//! Finding a BMC's system, and what tells which machine it is.

use super::Redfish;
use super::resources::{EthernetInterface, ServiceRoot, System};
use crate::bmc::BmcError;
use crate::bmc::identity::Evidence;
use crate::resource::HostKind;

/// A BMC with more systems than this is an enclosure's, and they are not looked at.
const MOST_SYSTEMS_OF_A_MACHINE: usize = 4;

impl Redfish<'_> {
    pub(super) async fn find_system(&self, root: &ServiceRoot) -> Result<(String, System), BmcError> {
        let connection = &self.connection;
        let paths = match (&connection.target.address.system, &root.systems.path) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(systems)) => connection.members(systems).await?,
            (None, None) => Vec::new(),
        };
        if paths.is_empty() {
            return Err(connection.fault("lists no system"));
        }
        let mut candidates = Vec::new();
        for path in paths.iter().filter(|_| paths.len() <= MOST_SYSTEMS_OF_A_MACHINE) {
            let system = connection.get_system(path).await?;
            // A board of GPUs may be listed as a system, but it cannot be reset.
            if paths.len() == 1 || system.actions.reset.target.is_some() {
                candidates.push((path.clone(), system));
            }
        }
        candidates.pop().filter(|_| candidates.is_empty()).ok_or_else(|| {
            let paths = connection.quoted(&paths.join(", "));
            connection.fault(&format!("has several systems, so add one's path to the cell under `bmc`: {paths}"))
        })
    }

    /// Returns what the system says of itself, which takes no further request.
    pub(super) fn evidence(&self) -> Evidence<'_> {
        let mut evidence = Evidence::new(self.connection.target);
        // A Dell's `SerialNumber` is its board's. For other makers, `SKU` is the model, which many machines share.
        if [&self.system.manufacturer, &self.vendor].iter().any(|maker| maker.to_lowercase().starts_with("dell")) {
            evidence.add(HostKind::Serial, self.system.sku.as_deref());
        }
        evidence.add(HostKind::Serial, self.system.serial_number.as_deref());
        evidence.add(HostKind::Uuid, self.system.uuid.as_deref());
        evidence
    }

    /// Each port takes a request, so they are read only until one is the row's.
    pub(super) async fn require_the_row(&self) -> Result<(), BmcError> {
        let mut evidence = self.evidence();
        if let [chassis] = &self.system.links.chassis[..]
            && let Some(path) = &chassis.path
            && !evidence.names_the_row()
            && !evidence.has(HostKind::Serial)
            && evidence.row_has(HostKind::Serial)
        {
            let chassis = self.connection.get_system(path).await.unwrap_or_default();
            evidence.add(HostKind::Serial, chassis.serial_number.as_deref());
        }
        let ports = match &self.system.ethernet_interfaces.path {
            Some(ports) if !evidence.names_the_row() => self.connection.members(ports).await?,
            _ => Vec::new(),
        };
        let mut unread = None;
        for path in ports {
            match self.connection.get::<EthernetInterface>(&path).await {
                // The USB link between a host and its BMC has the same MAC on every board of a make.
                Ok(port) if port.links.host_interface.path.is_some() => {}
                Ok(port) => {
                    evidence.add(HostKind::Mac, port.permanent_mac.as_deref());
                    evidence.add(HostKind::Mac, port.mac.as_deref());
                }
                Err(error) if error.is_wrong_password() => return Err(error),
                Err(error) => unread = Some(error),
            }
            evidence.refuse_another_row()?;
            if evidence.names_the_row() {
                return Ok(());
            }
        }
        unread.map_or_else(|| evidence.require_the_row(), Err)
    }
}
