//! The Debian package under real systemd, from its installation to its purge.

use serde_json::json;

use super::guest::{BOOT_SERVER, Guest, NODE, wait_patiently};
use super::rack;
use crate::real::tutorials::{KEY, Page};
use crate::support::client::Client;
use crate::support::{assert_has, in_repository};

const ETC: &str = "/etc/machine-config-server";
const HOME: &str = "/var/lib/machine-config-server";
const NETBOOT: &str = "machine-config-server-netboot";

pub fn install_use_and_purge(guest: &Guest) {
    guest.shell("dpkg --install /srv/*.deb");
    let idle = guest.shell(&format!("systemctl show -p ActiveState -p UnitFileState machine-config-server {NETBOOT}"));
    assert_eq!([idle.matches("=inactive").count(), idle.matches("=disabled").count()], [2, 2], "{idle}");
    follow_the_tutorial(guest);
    upgrade_into_a_fleet_with_secrets(guest);
    serve_manifests(guest);

    guest.shell("dpkg --purge machine-config-server");
    assert!(std::net::TcpStream::connect((NODE, 22623)).is_err());
    guest.shell(&format!("ls {ETC}/{{keys,fleet/hosts.csv,secrets/rack/word}} {HOME}/certs/ca.key"));
    assert_eq!(guest.shell("find /etc/systemd /usr/lib/systemd -name 'machine-config-server*'"), "");
}

fn follow_the_tutorial(guest: &Guest) {
    let text = std::fs::read_to_string(in_repository("docs/tutorials/real-machines.md")).unwrap();
    let image = json!({"os": "fcos", "kernel": "/srv/image", "initrd": ["/srv/image"], "rootfs": "/srv/image"});
    let stream = "{stream: stable, secureBoot: true}";
    assert_has(&text, &[stream]);
    let text = text.replace(stream, &image.to_string());
    // The emulator is slow to start the server.
    let text = text.replace("--retry 30", "--retry 600");
    guest.write("/srv", &[("image", "an image")]);
    guest.write("/root/.ssh", &[("id_ed25519.pub", KEY)]);
    let page = Page::parse(&text);
    page.assert_shows(&guest.shell(&page.script));

    // Root has run `images pull` and `machines install`, and must have left nothing that the server cannot write.
    assert_eq!(guest.shell(&format!("find {HOME} ! -user machine-config-server")), "");
    let process = guest.shell(&format!("stat -c %U /proc/$(systemctl show -P MainPID {NETBOOT})"));
    assert_eq!(process, "machine-config-server\n");
}

/// Only the restart that an upgrade brings makes the server see the new flags and credentials.
fn upgrade_into_a_fleet_with_secrets(guest: &Guest) {
    let options = format!(
        "OPTIONS=--bind-interface eth1 --dhcp proxy --auth enforce --operator-port 22625 \
         --operators-file {ETC}/operators --rollout-hook {ETC}/hook\n"
    );
    guest.write(ETC, &[("netboot", &*options), ("hook", rack::HOOK)]);
    guest.write(&format!("{ETC}/secrets/rack"), &[("word", rack::SECRET)]);
    guest.write(&format!("{ETC}/fleet"), &rack::files("rack/word"));
    let keys = guest.shell(&format!("chmod +x {ETC}/hook && cat {ETC}/keys"));
    guest.shell("dpkg --install /srv/*.deb");
    assert_eq!(guest.shell(&format!("cat {ETC}/keys")), keys);

    rack::boot_a_machine();
    let unreadable =
        guest.shell(&format!("runuser -u machine-config-server cat {ETC}/{{keys,secrets/rack/word}} || true"));
    assert_eq!(unreadable.matches("Permission denied").count(), 2, "{unreadable}");
    let add =
        format!("machine-config-server operator add me --role operate --operators-file {ETC}/operators 2>/dev/null");
    // The server follows that file within five seconds.
    let token = guest.shell(&format!("{add} && sleep 5"));
    rack::operate(guest, &format!("https://{BOOT_SERVER}:22625"), &token, HOME);
    assert_eq!(guest.shell(&format!("systemctl show -P NRestarts {NETBOOT}")), "0\n");
}

fn serve_manifests(guest: &Guest) {
    guest.shell(&format!(
        "cp -r /usr/share/doc/machine-config-server/deploy/example {ETC}/manifests
         echo 'OPTIONS=--san {NODE}' > {ETC}/options
         systemctl enable --now machine-config-server"
    ));
    let ca = guest.shell(&format!("cat {ETC}/certs/ca.crt"));
    let server = Client::secure(format!("{NODE}:22623").parse().unwrap(), &ca);
    wait_patiently("the other unit", || server.send("GET /healthz HTTP/1.1", &[], "").is_ok());
    let after_reload = guest.shell(&format!(
        "systemctl reload machine-config-server
         systemctl show -p ActiveState -p Result -p NRestarts machine-config-server {NETBOOT}"
    ));
    assert_has(&after_reload, &["ActiveState=active", "ActiveState=inactive"]);
    assert_eq!(after_reload.matches("Result=success").count(), 2, "{after_reload}");
    assert_has(&server.boot("worker", "3.4.0").text(), &["first-boot-stamp.service"]);
}
