//! Which machines would get something else today, and why.

use serde_json::{Value, json};

use super::rack::{Rack, define};
use super::site::motd;

#[track_caller]
fn becomes_outdated_because(rack: &Rack, reasons: Value) {
    let machine = rack.server.machine_once("w1", &reasons.to_string(), |machine| machine["outdatedBecause"] == reasons);
    assert_eq!(machine["outdated"], reasons != json!([]));
    assert_eq!(rack.site.show("w1")["outdatedBecause"], reasons);
}

#[test]
fn the_files_and_units_that_differ_are_named_even_after_a_restart() {
    let rack = Rack::of_one("v1beta1");
    rack.install("w1", "mac=@1");
    let Rack { site, server, .. } = rack;
    drop(server);
    let mut config = motd("changed");
    config["systemd"] = json!({"units": [{"name": "a.service", "mask": true}]});
    site.files.put("fleet/base.ign", &config);
    let rack = Rack::serving(site, &[]);
    becomes_outdated_because(&rack, json!(["file /etc/motd has changed", "unit a.service is new"]));
    rack.site.machines("show", &["--outdated"]).exits(0, &["Outdated: file /etc/motd has changed; unit"]);

    rack.site.files.put("fleet/base.ign", &json!({"ignition": {"version": "3.2.0"}}));
    becomes_outdated_because(&rack, json!(["file /etc/motd is gone"]));
}

#[test]
fn a_move_to_a_pool_with_the_same_bytes_changes_nothing() {
    let same = json!({"configs": ["base.ign"], "image": "os", "installDisk": "/dev/sda"});
    let rack = Rack::new("v1beta1", json!({"pools.canary": same}), "name,mac,pool\nw1,@1,metal\n");
    rack.install("w1", "mac=@1");
    rack.set_inventory("name,mac,pool\nw1,@1,canary\n");
    let machine = rack.server.machine_once("w1", "its new pool", |machine| machine["pool"] == "canary");
    assert_eq!(machine["outdated"], false);
}

#[test]
fn a_record_keeps_its_image_and_another_one_outdates_it() {
    let image = |kernel: &str| json!({"os": "flatcar", "kernel": kernel, "initrd": ["os/initrd"]});
    let rack = Rack::of_one("v1beta1");
    rack.install("w1", "mac=@1");
    assert_eq!(rack.site.show("w1")["image"], "os");

    rack.site.files.write("fleet/os/next", "the next kernel");
    rack.edit(|site| {
        define(site, "v1beta1", json!({"images.next": image("os/next"), "images.twin": image("os/kernel")}))
    });
    rack.set_inventory("name,mac,pool,image\nw1,@1,metal,next\n");
    becomes_outdated_because(&rack, json!(["image os is now next"]));
    rack.set_inventory("name,mac,pool,image\nw1,@1,metal,twin\n");
    becomes_outdated_because(&rack, json!([]));
    rack.set_inventory("name,mac,pool\nw1,@1,metal\n");
    rack.site.files.write("fleet/os/kernel", "a kernel that was built again");
    becomes_outdated_because(&rack, json!(["image os has changed"]));
    assert_eq!(rack.site.show("w1")["image"], "os");
}
