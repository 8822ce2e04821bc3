//! Which machine is asking, and whose record follows which hardware.

use serde_json::json;

use super::rack::{Rack, UUID, VERSIONS, with_macs};
use super::site::{Site, mac};
use crate::support::assert_has;
use crate::support::client::accept;

fn history(rack: &Rack, name: &str) -> String {
    rack.site.show(name)["history"].to_string()
}

#[test]
fn a_placeholder_opens_no_config_and_no_installer_and_is_never_offered() {
    let board = "03000200-0400-0500-0006-000700080009";
    for version in VERSIONS {
        let rows = format!("name,mac,serial,uuid,pool\nw1,@1,To Be Filled By O.E.M.,{board},metal\n");
        let rack = Rack::new(version, json!({"strangers": "wait"}), &rows);
        rack.arm("w1");
        let placeholders = format!("serial=To+be+filled+by+O.E.M.&uuid={board}");
        rack.script(&format!("mac=@9&{placeholders}")).waits("no machine");
        rack.script(&placeholders).waits("names no machine");
        let config = |query: &str| rack.server.https.get(&format!("/config?{}", with_macs(query)), &[&accept("3.4.0")]);
        config(&placeholders).refused(503, "HostRequired");
        config(&format!("mac=@9&{placeholders}")).refused(503, "UnknownHost");
        assert_has(&rack.site.machines("show", &[&mac(9)]).ok(), &[&format!("<name>,{},,,<pool>", mac(9))]);
        rack.installer(&format!("mac=@1&{placeholders}"));
    }
}

#[test]
fn a_name_from_dhcp_changes_no_record() {
    let rack = Rack::new("v1alpha1", json!({}), "name,mac,pool\nw1,@1,metal\nw2,@2,live\n");
    for query in ["mac=@9&hostname=w1", "hostname=w1", "mac=@9&hostname=w2", "hostname=w2", "serial=None&hostname=w1"] {
        rack.script(query);
    }
    assert_eq!(rack.names_and_states(), ["w1 expected", "w2 expected", &format!("{} discovered", mac(9))]);
    assert_eq!([history(&rack, "w1"), history(&rack, "w2")], ["[]", "[]"]);
}

#[test]
fn another_port_with_the_rows_serial_or_uuid_is_that_machine() {
    let rack = Rack::new(
        "v1beta1",
        json!({}),
        &format!("name,mac,serial,uuid,pool\nw1,@1,AB12,,metal\nw2,@2,,{UUID},metal\n"),
    );
    rack.install("w1", "mac=@8&serial=ab12");
    rack.install("w2", "mac=@9&uuid=44454c4c-4200-1035-8054-b4c04f4e3732");
    assert_eq!(rack.names_and_states(), ["w1 ready", "w2 ready"]);
}

#[test]
fn a_card_that_has_moved_is_never_installed_and_the_console_says_why() {
    for version in VERSIONS {
        let rack = Rack::new(version, json!({}), "name,mac,serial,pool\nw1,@1,S1,metal\nw2,@2,S2,live\n");
        rack.arm("w1");
        rack.goes_to_its_disk("mac=@1&serial=S9", "it reports serial=S9, and its row has serial=S1");
        rack.goes_to_its_disk("mac=@1&serial=S2", "names both w1 and w2");
        assert_has(&history(&rack, "w1"), &["serial=S9", "both w1 and w2"]);
        assert_has(&rack.server.daemon.log(), &["serial=S9, and its row"]);

        let config = rack.server.https.get(&format!("/config?mac={}&serial=S9", mac(2)), &[&accept("3.4.0")]);
        if version == "v1alpha1" {
            assert_eq!(config.status, 200);
            rack.server.reaches("w2", "configured");
            assert_has(&history(&rack, "w2"), &["it reports serial=S9"]);
        } else {
            config.refused(503, "IdentityMismatch");
        }
    }
}

#[test]
fn a_record_follows_its_hardware_through_renames_with_or_without_a_server() {
    let rack = Rack::new("v1beta1", json!({}), "name,mac,pool\nw1,@1,metal\nw2,@2,metal\n");
    rack.install("w1", "mac=@1");
    rack.set_inventory("name,mac,pool\nw2,@1,metal\nw1,@2,metal\n");
    assert_eq!(rack.names_and_states(), ["w1 expected", "w2 ready"]);

    let Rack { site, server, .. } = rack;
    drop(server);
    site.files.write("fleet/hosts.csv", with_macs("name,mac,pool\nnew,@1,metal\nw1,@2,metal\n"));
    assert_eq!((&site.show("new")["state"], site.list().len()), (&json!("ready"), 2));
    let rack = Rack::serving(site, &[]);
    assert_eq!(rack.names_and_states(), ["new ready", "w1 expected"]);
    assert_has(&history(&rack, "new"), &["the installer succeeded", "renamed from w2"]);
}

#[test]
fn a_new_board_keeps_the_history_and_a_retired_machine_is_listed_once() {
    let rack = Rack::new("v1beta1", json!({}), "name,mac,pool\nw1,@1,metal\nw2,@2,metal\n");
    rack.install("w1", "mac=@1");
    rack.install("w2", "mac=@2");
    rack.script("mac=@7");
    rack.set_inventory("name,mac,pool\nw1,@7,metal\n");
    rack.script("mac=@2");
    assert_eq!(rack.names_and_states(), ["w1 expected", "w2 discovered"]);
    assert_has(&history(&rack, "w1"), &["the installer succeeded", "belonged to other hardware"]);
    rack.site.machines("forget", &["w2"]).exits(0, &["Forgot 1 machine"]);
    assert_eq!(rack.names_and_states(), ["w1 expected"]);
}

#[test]
fn a_failed_machine_of_the_default_pool_counts_as_failed() {
    let site = Site::of(1);
    site.files.write("fleet/fleet.yaml", format!("{}  defaultPool: live\n", super::site::FLEET));
    let server = site.serve(&[]);
    server.report(&server.boot(7), "result=failed&detail=a.service");
    assert_eq!(server.metric(r#"mcs_machines{pool="live",state="failed"}"#), 1.0);
    assert_has(&site.machines("list", &["--state=failed"]).ok(), &[&mac(7), "a.service"]);
    site.machines("show", &[&mac(7)]).exits(0, &[&format!("<name>,{},live", mac(7))]);
}
