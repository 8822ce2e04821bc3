//! How machines reach the server on the cluster's platform, and with which TLS.

use super::checkup::Verdict;
use super::deployment::OPERATORS_PORT;
use super::{CLUSTER, Checkup, Status};
use crate::document::Element;
use crate::document::text::printable;
use crate::k8s::{ApiError, Cluster, kind};
use crate::pki::Profile;
use crate::resource::ControllerConfig;

pub async fn check(cluster: &Cluster, port: u16, checkup: &mut Checkup) {
    let verdict = match infrastructure_status(cluster).await {
        Ok(Some(status)) => {
            let platform = platform_of(&status);
            checkup.platform = Some(printable(platform));
            Status::Note.because(format!("{}: {}", printable(platform), way_in(&status, port)))
        }
        Ok(None) => Status::Unchecked.because("there is no Infrastructure object to say what the platform is"),
        Err(failure) => Status::Unchecked.because(failure),
    };
    checkup.add(CLUSTER, "platform", verdict);
    checkup.add(CLUSTER, "tls-profile", tls_profile(cluster).await);
}

/// The ControllerConfig has a copy, which even OpenShift's own role may read.
async fn infrastructure_status(cluster: &Cluster) -> Result<Option<Element>, ApiError> {
    let original = cluster.get(&kind::INFRASTRUCTURES, kind::CLUSTER_SETTINGS_NAME).await;
    if let Ok(Some(object)) = &original
        && let Some(status) = object.get("status")
    {
        return Ok(Some(status.clone()));
    }
    if let Ok(Some(controller)) = cluster.get(&kind::CONTROLLER_CONFIGS, ControllerConfig::NAME).await
        && let Some(status) = controller.dig(&["spec", "infra", "status"])
    {
        return Ok(Some(status.clone()));
    }
    original.map(|_| None)
}

fn platform_of(status: &Element) -> &str {
    let stated = [status.text_at(&["platformStatus", "type"]), status.text_at(&["platform"])];
    stated.into_iter().find(|name| !name.is_empty()).unwrap_or("None")
}

/// Returns the address that moves between the control plane's nodes, unless the site balances the API itself.
fn virtual_address(status: &Element) -> Option<&str> {
    let details = &status.get("platformStatus")?.folded(platform_of(status))?.node;
    if details.text_at(&["loadBalancer", "type"]) == "UserManaged" {
        return None;
    }
    let first = details.get("apiServerInternalIPs").and_then(|addresses| addresses.items().first());
    Some(&**first.or(details.get("apiServerInternalIP"))?.text()?).filter(|address| !address.is_empty())
}

fn way_in(status: &Element, port: u16) -> String {
    if port == OPERATORS_PORT {
        return format!("the server has port {port} itself, so machines reach it as they reached OpenShift's");
    }
    if let Some(address) = virtual_address(status) {
        let host = if address.contains(':') { format!("[{address}]") } else { address.into() };
        return format!(
            "machines use the virtual IP, and no load balancer stands before port {OPERATORS_PORT}; \
             move each pointer with `pointer update --url https://{}:{port}`",
            printable(&host)
        );
    }
    match platform_of(status) {
        "AWS" => format!(
            "the control plane's security group opens only {OPERATORS_PORT}; open {port} to the internal load balancer, \
             and give its listener on {OPERATORS_PORT} a target group on {port}"
        ),
        "Azure" => format!(
            "set the backend port and the probe of the internal load balancer's rule for {OPERATORS_PORT} to {port}"
        ),
        "GCP" => format!(
            "the internal load balancer cannot change a port; add {port} to its forwarding rule and to the control \
             plane's firewall rule, and move each pointer there with `pointer update --url`"
        ),
        _ => format!(
            "point port {OPERATORS_PORT} of the load balancer for api-int at port {port} of the control plane, \
             and open that port in any firewall between them"
        ),
    }
}

async fn tls_profile(cluster: &Cluster) -> Verdict {
    let object = match cluster.get(&kind::API_SERVERS, kind::CLUSTER_SETTINGS_NAME).await {
        Ok(Some(object)) => object,
        Ok(None) => return Status::Note.because("there is no APIServer object, so only the TLS flags count"),
        Err(failure) => return Status::Unchecked.because(failure),
    };
    let name = Some(object.text_at(&["spec", "tlsSecurityProfile", "type"])).filter(|name| !name.is_empty());
    let name = printable(name.unwrap_or("Intermediate"));
    match Profile::of_api_server(&object) {
        Ok(profile) if profile.warnings.is_empty() => Status::Ok.because(format!("{name}, which the server supports")),
        Ok(profile) => Status::Warning.because(format!("{name}: {}", profile.warnings.join("; "))),
        Err(cause) => Status::Warning.because(format!("it is ignored: {cause}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn advice(platform_status: Value) -> String {
        way_in(&Element::from(&json!({"platformStatus": platform_status})), 22630)
    }

    #[test]
    fn a_virtual_address_has_no_load_balancer_to_repoint() {
        let metal = advice(json!({"type": "BareMetal", "baremetal": {"apiServerInternalIPs": ["fd00::5"]}}));
        assert!(metal.contains("--url https://[fd00::5]:22630"), "{metal}");
        let old = advice(json!({"type": "OpenStack", "openstack": {"apiServerInternalIP": "192.0.2.5"}}));
        assert!(old.contains("--url https://192.0.2.5:22630"), "{old}");
        let balanced = json!({"apiServerInternalIPs": ["192.0.2.5"], "loadBalancer": {"type": "UserManaged"}});
        for vsphere in [balanced, json!({})] {
            assert!(advice(json!({"type": "VSphere", "vsphere": vsphere})).starts_with("point port 22623"));
        }
        assert!(advice(json!({"type": "AWS", "aws": {}})).contains("security group"));
    }
}
