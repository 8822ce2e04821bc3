//! Network boot with real dnsmasq, iPXE, firmware, kernels and installers. Each test has a network of its own.

mod answers;
mod dhcp;
mod erasing;
mod failures;
mod installer;
mod iso;
mod machines;
mod power;
mod secure_boot;
mod server;
mod tutorials;

use std::process::Command;

use serde_json::Value;

use super::network::Machine;
use crate::fleet::Fleet;
use crate::support::process::{Daemon, PRODUCT, Ran, mcs, run};
use crate::support::{Folder, wait_until};

const MANAGED: [&str; 3] = ["--bind-interface=lan", "--dhcp=managed", "--dhcp-range=192.0.2.100,192.0.2.150"];
const PROXY: [&str; 2] = ["--bind-interface=lan", "--dhcp=proxy"];

/// A site is a fleet, and a namespace whose bridge `lan` has the address 192.0.2.1.
struct Site {
    network: Machine,
    fleet: Fleet,
    work: Folder,
}

impl Site {
    fn new(fleet: Fleet) -> Self {
        let network = Machine::server();
        network.shell("ip link add lan type bridge && ip address add 192.0.2.1/24 dev lan && ip link set lan up");
        let work = Folder::new();
        work.write("keys", mcs(&["token", "keygen"]).ok());
        Self { network, fleet, work }
    }

    /// Returns another machine, whose `eth0` is on the bridge through `port`.
    fn neighbour(&self, port: &str) -> Machine {
        let other = Machine::new(self.network.command("unshare", &[]));
        let peer = other.0.child.id();
        self.network.shell(&format!("ip link add {port} type veth peer name eth0 netns {peer}"));
        self.network.shell(&format!("ip link set {port} master lan up"));
        other.shell("ip link set eth0 up");
        other
    }

    fn serve_command(&self, flags: &[&str]) -> Command {
        let own = ["serve", self.fleet.0.root(), "--boot-port=8080", "--auth=enforce", "--token-key-file=keys"];
        let mut serve = self.network.command(PRODUCT, &[&own, &["--log-format=json"][..], flags].concat());
        serve.current_dir(self.work.root());
        serve
    }

    fn serve(&self, flags: &[&str]) -> Daemon {
        let mut daemon = Daemon::start(self.serve_command(flags));
        daemon.logged("listening");
        daemon
    }

    fn readiness(&self) -> String {
        run(self.network.command("curl", &["-s", "http://127.0.0.1:22680/readyz"]), b"").ok()
    }

    fn machines(&self, command: &str, arguments: &[&str]) -> Ran {
        mcs(&[&["machines", command, self.fleet.0.root(), "--state-dir", &self.work.path("state")], arguments].concat())
    }

    fn record(&self, name: &str) -> Value {
        let all = self.machines("list", &["--output=json"]).json();
        all.as_array().unwrap().iter().find(|machine| machine["name"] == name).unwrap().clone()
    }
}

/// Starts a site's own DHCP server, which knows nothing of booting.
fn plain_dhcp_server(machine: &Machine) -> Daemon {
    let flags =
        "--no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping --dhcp-range=192.0.2.200,192.0.2.250";
    let daemon = Daemon::start(machine.command("dnsmasq", &flags.split(' ').collect::<Vec<_>>()));
    wait_until("the other DHCP server", || daemon.log().contains("IP range"));
    daemon
}
