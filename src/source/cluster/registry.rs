//! The hosts of the cluster's own registry, which a node cannot reach before it has joined.

use std::time::{Duration, Instant};

use crate::document::{Data, Element};
use crate::k8s::{ApiError, Cluster, REFUSAL_GRACE, RefusalClock, kind};
use crate::resource::name_of;

/// OpenShift's role cannot watch Services and Routes, so they are listed again at this age.
const MAX_AGE: Duration = Duration::from_secs(2);

type Hosts = Result<Vec<String>, ApiError>;

#[derive(Default)]
pub struct Registry {
    /// When the API was last asked, and what has been believed since.
    known: Option<(Instant, Hosts)>,
    clock: RefusalClock,
}

impl Registry {
    pub async fn is_external(&mut self, cluster: &Cluster, image: &str) -> Result<bool, ApiError> {
        let hosts = match &self.known {
            Some((asked, hosts)) if asked.elapsed() < MAX_AGE => hosts.clone(),
            _ => self.record(list_hosts(cluster).await, Instant::now()),
        };
        Ok(!hosts?.iter().any(|host| !host.is_empty() && image.starts_with(host)))
    }

    /// Neither an outage nor a brief refusal may change what nodes get.
    fn record(&mut self, answer: Hosts, now: Instant) -> Hosts {
        let is_believed = match &answer {
            Ok(_) => {
                self.clock.reset();
                true
            }
            Err(failure) => self.clock.has_lasted(failure.cause, now, REFUSAL_GRACE),
        };
        let hosts = match self.known.take() {
            Some((_, Ok(earlier))) if !is_believed => Ok(earlier),
            _ => answer,
        };
        self.known = Some((now, hosts.clone()));
        hosts
    }
}

async fn list_hosts(cluster: &Cluster) -> Hosts {
    let mut hosts = cluster.list(&kind::REGISTRY_SERVICES, service_hosts).await?.concat();
    hosts.extend(cluster.list(&kind::REGISTRY_ROUTES, |route| route.text_at(&["spec", "host"]).to_owned()).await?);
    Ok(hosts)
}

fn service_hosts(service: &Element) -> Vec<String> {
    let host = format!("{}.{}.svc", name_of(service), service.text_at(&["metadata", "namespace"]));
    let with_port = |port: &Element| match port.get("port")?.data {
        Data::Int(number) => Some(format!("{host}:{number}")),
        _ => None,
    };
    match service.dig(&["spec", "ports"]).map_or(&[][..], Element::items) {
        [] => vec![host],
        ports => ports.iter().filter_map(with_port).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::Cause;

    #[test]
    fn the_hosts_stay_known_until_a_refusal_has_lasted() {
        let (mut registry, start) = (Registry::default(), Instant::now());
        let failed = |cause| Err(ApiError { cause, message: String::new() });
        let hosts = Ok(vec!["registry".to_owned()]);
        assert!(registry.record(failed(Cause::Other), start).is_err());
        assert_eq!(registry.record(hosts.clone(), start), hosts);
        assert_eq!(registry.record(failed(Cause::Other), start + REFUSAL_GRACE), hosts);
        assert_eq!(registry.record(failed(Cause::Forbidden), start + REFUSAL_GRACE * 2), hosts);
        assert!(registry.record(failed(Cause::Forbidden), start + REFUSAL_GRACE * 3).is_err());
    }
}
