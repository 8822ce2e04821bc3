//! A pool's `installer`, and hints for its disk, as the fleet's files give them.

use serde_json::{Value, json};

use super::{Lab, ONE, fleet_of, local_image, spec};
use crate::fleet::{Fleet, butane};
use crate::support::objects::contents;
use crate::support::{Folder, assert_has};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f me@example.com";
const SETTINGS: &str = "/etc/coreos/installer.d/0000-mcs.yaml";

/// `keys` are laid over those of the pool.
fn fleet(os: &str, keys: Value) -> Fleet {
    let mut spec = spec(local_image(os), Some("/dev/sda"));
    spec["pools"]["worker"].as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    fleet_of(spec)
}

fn installer_of(fleet: Fleet, flags: &[&str]) -> Value {
    let lab = Lab::serving(fleet, Folder::new(), flags);
    lab.machines("install", &["one"]).ok();
    lab.live_config(ONE)
}

#[test]
fn each_setting_reaches_the_installer() {
    let keys = Folder::new();
    let installer = json!({"keepPartitions": ["data", "a b*"], "copyNetwork": true, "configs": ["live.tmpl.bu"], "restoreBootOrder": false});
    let fleet = fleet("fcos", json!({"installer": installer, "installDisk": {"model": "Big Disk", "size": "1T.."}}));
    fleet.0.write("live.tmpl.bu", butane("/etc/address", "{{ ip }}"));
    let config = installer_of(fleet, &["--ssh-key", &keys.write("key.pub", KEY)]);
    let settings = contents(&config, SETTINGS).unwrap();
    assert_has(&settings, &[r#"save-partlabel: ["data","a b*"]"#, "copy-network: true", r#"console: ["ttyS0"]"#]);
    assert!(!settings.contains("dest-device"), "only the server's answer names the disk");
    assert_eq!(contents(&config, "/etc/address").unwrap(), "192.0.2.1");
    assert_eq!(config["passwd"]["users"][0]["sshAuthorizedKeys"], json!([KEY]));
    assert_eq!(contents(&config, "/etc/mcs-install/pointer-uefi.ign"), None);
}

#[test]
fn the_installed_system_gets_the_pools_consoles_unless_it_has_its_own() {
    for (keys, line) in [
        (json!({"kernelArguments": ["console=tty0 console=ttyS1,115200n8"]}), r#"console: ["tty0","ttyS1,115200n8"]"#),
        (json!({"kernelArguments": ["console=ttyUSB0"]}), r#"append-karg: ["console=ttyUSB0"]"#),
        (json!({"installer": {"console": "ttyS1"}}), r#"console: ["ttyS1"]"#),
        (json!({"installer": {"console": []}}), "dest-device: /dev/sda"),
    ] {
        assert_eq!(contents(&installer_of(fleet("fcos", keys), &[]), SETTINGS).unwrap().lines().last(), Some(line));
    }
}

#[test]
fn a_setting_that_would_lose_data_or_do_nothing_is_refused() {
    for (os, keys, words) in [
        ("flatcar", json!({"installer": {"keepPartitions": ["data"]}}), "would keep nothing"),
        ("fcos", json!({"installer": {"keepPartition": ["data"]}}), "did you mean `keepPartitions`"),
        ("fcos", json!({"installer": {"keepPartitions": ["a,b"]}}), "cannot hold a comma"),
        ("fcos", json!({"installer": {"console": "console=ttyS0"}}), "without `console=`"),
        ("fcos", json!({"installer": {"configs": ["missing.bu"]}}), "no such file"),
        ("fcos", json!({"installer": {"configs": ["wipe.ign"]}}), "before the machine's last check"),
        ("fcos", json!({"installer": {"configs": ["live.tmpl.bu"]}}), "adress"),
        ("fcos", json!({"installDisk": "size=400"}), "a size reads"),
        ("fcos", json!({"installDisk": {"serial": 7}}), "in quotes"),
        ("fcos", json!({"installDisk": {}}), "any disk would match"),
    ] {
        let fleet = fleet(os, keys);
        let disks = json!([{"device": "/dev/sdb", "wipeTable": true}]);
        fleet.0.put("wipe.ign", &json!({"ignition": {"version": "3.3.0"}, "storage": {"disks": disks}}));
        fleet.0.write("live.tmpl.bu", butane("/etc/address", "{{ adress }}"));
        fleet.run("validate", &[]).exits(1, &[words]);
    }
    let fleet = fleet("fcos", json!({}));
    fleet.0.write("hosts.csv", "name,serial,pool,installDisk\none,S1,worker,wwm=0x50\n");
    fleet.run("validate", &[]).exits(1, &["hosts.csv:2", "did you mean `wwn`"]);
}
