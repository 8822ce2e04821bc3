//! dnsmasq as the server's child.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{MANAGED, Machine, PROXY, Site, plain_dhcp_server};
use crate::fleet::Fleet;
use crate::support::process::{Daemon, PRODUCT, command, run};
use crate::support::{assert_has, in_repository, wait_for, wait_until};

fn site() -> Site {
    Site::new(Fleet::writing("x"))
}

/// Returns the process id of each dnsmasq that the server has started.
fn started(server: &Daemon) -> Vec<i32> {
    let lines: Vec<Value> = server.log().lines().flat_map(serde_json::from_str).collect();
    lines
        .iter()
        .filter(|line| line["message"] == "dnsmasq runs")
        .map(|line| line["pid"].as_i64().unwrap() as i32)
        .collect()
}

fn is_alive(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Asks as a DHCP client, and returns the address, boot file, router and name servers. Nothing comes without a lease.
fn lease(site: &Site, client: &Machine, flags: &[&str]) -> String {
    let script =
        site.work.write("lease", "#!/bin/sh\n[ \"$1\" != bound ] || echo \"$ip $boot_file [$router] [$dns]\"\n");
    site.work.set_mode("lease", 0o755);
    let own = ["udhcpc", "-i", "eth0", "-f", "-q", "-n", "-t", "8", "-T", "2", "-s", &script];
    run(client.command("busybox", &[&own, flags].concat()), b"").stdout.trim().to_owned()
}

#[test]
#[ignore = "needs dnsmasq and busybox"]
fn each_firmware_is_handed_its_ipxe_and_tftp_offers_nothing_else() {
    let site = site();
    for file in ["undionly.kpxe", "ipxe.efi", "arm64-efi/snponly.efi", "private"] {
        site.work.write(&format!("ipxe/{file}"), file);
    }
    let flags = ["--ipxe-dir=ipxe", "--dhcp-router=192.0.2.254", "--dhcp-dns=192.0.2.53,192.0.2.54"];
    let _server = site.serve(&[&MANAGED[..], &flags].concat());
    let client = site.neighbour("port");
    for (architecture, file) in [("0000", "undionly.kpxe"), ("0007", "ipxe.efi"), ("000b", "arm64-efi/snponly.efi")] {
        let answer = lease(&site, &client, &["-x", &format!("93:{architecture}")]);
        assert_has(&answer, &["192.0.2.1", &format!(" {file} [192.0.2.254] [192.0.2.53 192.0.2.54]")]);
    }
    assert_has(&lease(&site, &client, &["-x", "93:0007", "-x", "77:69505845"]), &["http://192.0.2.1:8080/boot.ipxe"]);

    client.shell("ip address add 192.0.2.9/24 dev eth0");
    let tftp = |file| run(client.command("curl", &["-s", &format!("tftp://192.0.2.1/{file}")]), b"").stdout;
    assert_eq!(
        [tftp("ipxe.efi"), tftp("arm64-efi/snponly.efi"), tftp("private")],
        ["ipxe.efi", "arm64-efi/snponly.efi", ""]
    );
}

#[test]
#[ignore = "needs dnsmasq and busybox"]
fn a_proxy_leases_nothing_and_no_other_interface_is_answered() {
    let site = site();
    let (near, far) = (site.neighbour("port"), site.network.cable("other", "198.51.100", &[2]));
    let proxy = site.serve(&PROXY);
    assert_eq!(lease(&site, &near, &["-t", "2"]), "");
    let pid = started(&proxy)[0];
    drop(proxy);
    wait_until("the proxy's end", || !is_alive(pid));

    let _managed = site.serve(&MANAGED);
    assert_has(&lease(&site, &near, &[]), &["192.0.2.1", "[] []"]);
    assert_eq!(lease(&site, &far, &["-t", "2"]), "");
}

#[test]
#[ignore = "needs dnsmasq"]
fn dnsmasq_is_restarted_and_never_outlives_the_server() {
    let site = site();
    for signal in [Signal::KILL, Signal::TERM] {
        let server = site.serve(&MANAGED);
        kill_process(Pid::from_raw(started(&server)[0]).unwrap(), Signal::KILL).unwrap();
        let second = wait_for("the restart", || started(&server).get(1).copied());
        assert_has(&server.log(), &["dnsmasq has ended (signal: 9"]);
        wait_until("readiness", || site.readiness() == "ready\n");

        let arguments = std::fs::read_to_string(format!("/proc/{second}/cmdline")).unwrap();
        let configuration = arguments.split('\0').find_map(|word| word.strip_prefix("--conf-file=")).unwrap();
        server.signal(signal);
        wait_until("dnsmasq's end", || !is_alive(second) && !std::fs::exists(configuration).unwrap());
    }
}

#[test]
#[ignore = "needs dnsmasq and busybox"]
fn a_provisioning_object_is_followed_and_faults_reach_readiness() {
    let site = site();
    let fleet = site.fleet.0.read("fleet.yaml");
    let provision = |spec: Value| {
        let object = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "Provisioning", "metadata": {"name": "metal"}, "spec": spec});
        site.fleet.0.write("fleet.yaml", format!("---\n{fleet}\n---\n{object}\n"));
    };
    let on = |interface, network, range: &str| json!({"provisioningInterface": interface, "provisioningNetworkCIDR": format!("{network}.0/24"), "provisioningIP": format!("{network}.1"), "provisioningDHCPRange": range});
    let as_ipxe = ["-x", "77:69505845"];
    provision(on("lan", "192.0.2", "192.0.2.20,192.0.2.20"));
    let server = site.serve(&["--provisioning=metal", "--dhcp=managed"]);
    let (first, second) = (site.neighbour("first"), site.neighbour("second"));
    assert_has(&lease(&site, &first, &as_ipxe), &["192.0.2.20 http://192.0.2.1:8080/boot.ipxe"]);
    assert_eq!(lease(&site, &second, &["-t", "1"]), "");
    wait_until("the full range", || site.readiness().contains("no address left to lease"));

    provision(on("other", "198.51.100", "198.51.100.30,198.51.100.30"));
    wait_until("the missing interface", || site.readiness().contains("DHCP is off: there is no interface named other"));
    assert!(!is_alive(started(&server)[0]));
    let far = site.network.cable("other", "198.51.100", &[2]);
    wait_until("the move", || started(&server).len() == 2);
    assert_has(&lease(&site, &far, &as_ipxe), &["198.51.100.30 http://198.51.100.1:8080/boot.ipxe"]);
    far.shell("ip address flush dev eth0 && ip address add 198.51.100.30/24 dev eth0");
    let pointer = || {
        run(
            far.command(
                "curl",
                &["-s", "https://198.51.100.1:22623/config", "--cacert", &site.work.path("certs/ca.crt")],
            ),
            b"",
        )
    };
    wait_until("a certificate for the new address", || pointer().stdout.contains("TokenMissing"));

    provision(
        json!({"provisioningNetwork": "Unmanaged", "provisioningInterface": "lan", "provisioningNetworkCIDR": "192.0.2.0/24"}),
    );
    wait_until("the end of leasing", || !is_alive(started(&server)[1]));
}

#[test]
#[ignore = "needs dnsmasq"]
fn what_is_missing_stops_the_start_with_its_cure() {
    let site = site();
    let refused = |serve, saying: &[&str]| {
        let said = run(serve, b"").exits(1, saying);
        assert_eq!(said.lines().filter(|line| !line.starts_with('{')).count(), 1, "{said}");
    };
    site.network.shell("ip link add bare type bridge");
    refused(site.serve_command(&["--bind-interface=bare", "--dhcp=proxy"]), &["ip address add"]);
    refused(site.serve_command(&["--bind-interface=gone", "--dhcp=proxy"]), &["no interface named gone"]);
    let elsewhere = ["--bind-interface=lan", "--dhcp=managed", "--dhcp-range=198.51.100.5,198.51.100.9"];
    refused(site.serve_command(&elsewhere), &["is in no network of interface lan"]);

    let through = |wrapper: &[&str]| {
        let own = [PRODUCT, "serve", site.fleet.0.root(), "--boot-port=8080", "--log-format=json"];
        let mut serve = site.network.command(wrapper[0], &[&wrapper[1..], &own, &MANAGED].concat());
        serve.current_dir(site.work.root());
        serve
    };
    refused(through(&["env", "PATH=/nonexistent"]), &["dnsmasq-base"]);
    refused(through(&["setpriv", "--bounding-set=-net_admin,-net_raw,-net_bind_service"]), &["CAP_NET_ADMIN"]);

    let _other = plain_dhcp_server(&site.network);
    refused(site.serve_command(&MANAGED), &["already in use", "--dhcp print"]);
}

#[test]
#[ignore = "needs dnsmasq"]
fn dnsmasq_accepts_what_is_printed() {
    let fleet = Fleet::writing("x");
    for extra in ["--ipxe-dir=/a folder, oddly # named", "--dhcp-range=192.0.2.100,192.0.2.150"] {
        let printed = fleet.run("serve", &["--boot-port=8080", "--advertise=192.0.2.1", "--dhcp=print", extra]).ok();
        run(command("dnsmasq", &["--test", "--conf-file=-"]), printed.as_bytes()).exits(0, &["syntax check OK"]);
    }
}

#[test]
#[ignore = "needs systemd-analyze, dnsmasq and busybox"]
fn the_unit_is_hardened_and_its_capabilities_are_enough() {
    let site = site();
    let text = std::fs::read_to_string(in_repository("deploy/systemd/machine-config-server-netboot.service")).unwrap();
    let unit = site.work.write("netboot.service", text.replace("/usr/local/bin/machine-config-server", PRODUCT));
    assert_eq!(run(command("systemd-analyze", &["verify", "--man=no", &unit]), b"").exits(0, &[]), "");
    run(command("systemd-analyze", &["security", "--offline=yes", "--threshold=20", &unit]), b"").ok();

    let granted = text.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    let granted = format!("-all,{}", granted.to_lowercase().replace("cap_", "+").replace(' ', ","));
    let mut serve = site.network.command("setpriv", &["--no-new-privs", "--inh-caps", &granted]);
    serve.args(["--ambient-caps", &granted, "--bounding-set", &granted]);
    // A user namespace has no other user to become.
    if rustix::process::geteuid().is_root() {
        serve.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    std::fs::copy(PRODUCT, site.work.path("server")).unwrap();
    site.work.set_mode("", 0o777);
    site.fleet.0.set_mode("", 0o755);
    serve.args(["./server", "serve", site.fleet.0.root(), "--boot-port=8080", "--log-format=json"]).args(MANAGED);
    serve.current_dir(site.work.root());
    let mut server = Daemon::start(serve);
    server.logged("listening");
    assert_has(&lease(&site, &site.neighbour("port"), &["-x", "93:0000"]), &["undionly.kpxe"]);
}
