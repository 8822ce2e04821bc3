//! The task that keeps dnsmasq running as the flags and the Provisioning object say.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::info;

use super::{Boot, next_look, provisioning};
use crate::netboot::dhcp::{DhcpError, DhcpOptions, Dnsmasq, Plan, Site, Trouble};
use crate::runtime::supervisor::{Supervisor, TaskResult};
use crate::server::Server;
use crate::telemetry::Problem;

const PART: &str = "DHCP";
/// dnsmasq does not say when a trouble is over, so one stands until it has not recurred for this long.
const TROUBLE_LASTS: Duration = Duration::from_secs(5 * 60);

#[derive(Clone)]
struct Task {
    server: Arc<Server>,
    boot: Arc<Boot>,
    options: Arc<DhcpOptions>,
}

/// The first dnsmasq is started here, so that its failure stops the server's start.
pub(super) async fn keep(
    supervisor: &mut Supervisor,
    server: Arc<Server>,
    boot: Arc<Boot>,
    options: Arc<DhcpOptions>,
) -> Result<(), DhcpError> {
    let task = Task { server, boot, options };
    let mut first = None;
    // A directory that has not stood still yet has no Provisioning object to go by.
    if task.server.view().snapshot.is_some() {
        first = Some(task.start(task.plan()?).await?);
    }
    supervisor.keep_running("dnsmasq", move || task.clone().run(first.take()));
    Ok(())
}

impl Task {
    async fn run(self, mut first: Option<(Plan, Dnsmasq)>) -> TaskResult {
        loop {
            let (plan, mut dnsmasq) = match first.take() {
                Some(running) => running,
                None => self.start(self.usable_plan().await).await?,
            };
            self.follow(&plan, &mut dnsmasq).await?;
            info!("stopping dnsmasq, since its network or what it hands out has changed");
            dnsmasq.stop().await;
        }
    }

    /// Returns when the plan no longer holds.
    async fn follow(&self, plan: &Plan, dnsmasq: &mut Dnsmasq) -> Result<(), DhcpError> {
        let (mut troubled_until, mut look) = (Instant::now(), Box::pin(next_look(&self.server)));
        loop {
            tokio::select! {
                trouble = dnsmasq.next_trouble() => {
                    let Trouble(message) = trouble?;
                    self.server.problems.report(Problem::optional(PART, message));
                    troubled_until = Instant::now() + TROUBLE_LASTS;
                }
                () = &mut look => {
                    if self.plan().ok().as_ref() != Some(plan) {
                        return Ok(());
                    }
                    if troubled_until <= Instant::now() {
                        self.server.problems.recovered(PART);
                    }
                    look.set(next_look(&self.server));
                }
            }
        }
    }

    async fn usable_plan(&self) -> Plan {
        loop {
            match self.plan() {
                Ok(plan) => return plan,
                Err(cause) => self.server.problems.report(Problem::blocking(PART, format!("DHCP is off: {cause}"))),
            }
            next_look(&self.server).await;
        }
    }

    fn plan(&self) -> Result<Plan, DhcpError> {
        let object = provisioning(&self.server);
        if let (Some(name), None) = (&self.server.access.provisioning, &object) {
            return Err(DhcpError::NoProvisioning(name.clone()));
        }
        let view = self.server.view();
        let signed = self.boot.catalog.borrow().loaders();
        let fleet = view.fleet().map(|fleet| &**fleet);
        self.options.plan(Site { provisioning: object.as_ref(), fleet, server: self.boot.url(&self.server), signed })
    }

    async fn start(&self, plan: Plan) -> Result<(Plan, Dnsmasq), DhcpError> {
        // The state directory may have been deleted. dnsmasq says so if it cannot write its leases there.
        _ = self.boot.options.cache.create_folder();
        let dnsmasq = Dnsmasq::start(&plan, &self.options.ipxe, &self.boot.options.lease_file).await?;
        Ok((plan, dnsmasq))
    }
}
