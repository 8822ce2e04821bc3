//! An installed machine never runs from memory unasked, where its pool's config could wipe its disk.

use serde_json::json;

use super::rack::{Rack, UUID, VERSIONS, define, site};
use super::site::mac;

const WITH_DISKS: &str = "name,mac,pool,installDisk\nw1,@1,bare,/dev/sda\n";

fn bare() -> serde_json::Value {
    json!({"pools.bare": {"configs": ["base.ign"], "image": "os"}})
}

#[test]
fn a_row_that_loses_its_install_disk_still_goes_to_its_disk() {
    for version in VERSIONS {
        let rack = Rack::new(version, bare(), WITH_DISKS);
        rack.install("w1", "mac=@1");
        for slip in [
            "name,mac,pool,installDisk\nw1,@1,bare,\n",
            "name,mac,pool,installDisk\nw1,@1,bare\n",
            "name,mac,pool,Disk\nw1,@1,bare,/dev/sda\n",
            "name,mac,pool,installDisc\nw1,@1,bare,/dev/sda\n",
        ] {
            rack.set_inventory(slip);
            rack.goes_to_its_disk("mac=@1", "w1");
            rack.set_inventory(WITH_DISKS);
        }
        rack.set_inventory("name,mac,pool\nw1,@1,live\n");
        rack.runs_from_memory("mac=@1");
    }
}

#[test]
fn being_sent_to_its_disk_or_adopted_makes_a_machine_known_until_it_is_forgotten() {
    let rows = "name,mac,pool,installDisk\nw1,@1,bare,/dev/sda\nw2,@2,bare,\nw3,@3,bare,\n";
    let rack = Rack::new("v1alpha1", bare(), rows);
    rack.goes_to_its_disk("mac=@1", "w1 is not armed");
    rack.site.machines("adopt", &["w2"]).exits(0, &["Adopted 1 machine"]);
    assert_eq!(rack.site.show("w2")["state"], "ready");
    rack.set_inventory(&rows.replace("/dev/sda", ""));
    let rack = rack.restarted();
    for number in [1, 2] {
        rack.goes_to_its_disk(&format!("mac=@{number}"), "live: true");
        rack.site.machines("forget", &[&format!("w{number}")]).ok();
        rack.runs_from_memory(&format!("mac=@{number}"));
    }
    rack.runs_from_memory("mac=@3");
}

#[test]
fn a_deleted_or_mistyped_row_does_not_hand_a_machine_to_the_default_pool() {
    for version in VERSIONS {
        let rows = "name,mac,pool\nw1,@1,metal\nw2,@2,metal\nw3,@3 @4,metal\n";
        let rack = Rack::new(version, json!({"defaultPool": "live"}), rows);
        for number in 1..=3 {
            rack.install(&format!("w{number}"), &format!("mac=@{number}"));
        }
        rack.set_inventory("name,mac,pool\nw2,@7,metal\nw3,@8 @4,metal\n");
        rack.goes_to_its_disk("mac=@1", "it is installed");
        rack.goes_to_its_disk("mac=@2", "it is installed");
        rack.goes_to_its_disk("mac=@3", "another port of w3");
        rack.runs_from_memory("mac=@9");

        rack.set_inventory(rows);
        assert_eq!(rack.names_and_states(), ["w1 ready", "w2 ready", "w3 ready", &format!("{} discovered", mac(9))]);
    }
}

#[test]
fn a_flood_of_strangers_does_not_make_the_server_forget_an_installed_machine() {
    let rack = Rack::new("v1beta1", json!({"defaultPool": "live"}), "name,mac,pool\nw1,@1,metal\n");
    rack.install("w1", "mac=@1");
    rack.set_inventory("name,mac,pool\nw1,@2,metal\n");
    rack.goes_to_its_disk("mac=@1", "it is installed");
    std::thread::scope(|scope| {
        for thread in 0..50 {
            let rack = &rack;
            scope.spawn(move || {
                (0..22).map(|number| rack.script(&format!("mac={}", mac(100 + thread * 22 + number)))).count()
            });
        }
    });
    assert_eq!(rack.site.list().len(), 1002);
    rack.goes_to_its_disk("mac=@1", "it is installed");
}

#[test]
fn a_second_card_goes_on_to_the_disk() {
    for (version, settings) in [
        ("v1alpha1", json!({})),
        ("v1alpha1", json!({"defaultPool": "live"})),
        ("v1beta1", json!({"defaultPool": "live"})),
    ] {
        let rack = Rack::new(version, settings, "name,mac,pool\nw1,@1,metal\n");
        rack.goes_to_its_disk(&format!("mac=@1&uuid={UUID}"), "w1 is not armed");
        rack.goes_to_its_disk(&format!("mac=@2&uuid={UUID}"), "another port of w1");
        rack.arm("w1");
        rack.goes_to_its_disk("mac=@2&uuid=44454C4C-4200-1035-8054-B4C04F4E3732", "another port of w1");
        assert_eq!(rack.names_and_states(), ["w1 booting"]);
    }
}

#[test]
fn a_stranger_goes_to_its_disk_or_waits_as_the_fleet_says() {
    let rack = Rack::of_one("v1beta1");
    rack.goes_to_its_disk("mac=@9", "the inventory has no machine");
    rack.edit(|site| define(site, "v1beta1", json!({"strangers": "wait"})));
    rack.script("mac=@9").waits("add a row");
    rack.set_inventory("name,mac,pool\nnew,@9,metal\n");
    assert_eq!(rack.names_and_states(), ["new expected"]);
}

#[test]
fn what_the_first_release_recorded_of_an_installed_machine_protects_it() {
    let site = site("v1alpha1", bare(), "name,mac,pool\nw1,@1,bare\nw2,@2,bare\n");
    site.files.write(
        "state/machines.db",
        std::fs::read(crate::support::in_repository("tests/suite/machines/format-1.db")).unwrap(),
    );
    let reported = "UPDATE machines SET record = json_set(record, '$.installerReported', 1) WHERE key = 'w1'";
    site.database().execute_batch(reported).unwrap();
    let rack = Rack::serving(site, &[]);
    rack.goes_to_its_disk("mac=@1", "it is installed");
    rack.runs_from_memory("mac=@2");
}
