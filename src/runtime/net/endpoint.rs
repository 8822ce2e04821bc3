//! The two ends of a connection.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::watch;

use super::delivery::Delivery;
use crate::pki::Identity;
use crate::resource::AddressRange;
use crate::runtime::routes::PortRouter;

/// An endpoint is what one listener's connections are served with.
pub struct Endpoint {
    pub router: PortRouter,
    /// A plain port has none.
    pub identity: Option<watch::Receiver<Arc<Identity>>>,
    /// The load balancers whose PROXY header is believed.
    pub proxies: Vec<AddressRange>,
    pub interface: Option<String>,
}

/// A peer is where a request came from. Each request carries one as an extension.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    /// A load balancer left out its PROXY header, so `address` is the balancer's and not the node's.
    pub lacks_proxy_header: bool,
    pub endpoint: Arc<Endpoint>,
    pub delivery: Delivery,
}

impl Peer {
    pub fn new(address: IpAddr, endpoint: Arc<Endpoint>) -> Self {
        Self { address, lacks_proxy_header: false, endpoint, delivery: Delivery::default() }
    }
}
