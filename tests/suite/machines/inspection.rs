//! `machines inspect`, `strangers: inspect` and `machines export`.

use serde_json::json;

use super::hardware::{report, send};
use super::rack::{Rack, with_macs};
use super::site::mac;
use crate::support::assert_has;
use crate::support::process::mcs;

/// Follows the script, and returns the inspector's credential.
#[track_caller]
fn inspector(rack: &Rack, query: &str) -> String {
    assert_has(&rack.script(query).0, &["which writes nothing"]);
    rack.installer(query)
}

#[test]
fn an_inspection_happens_once_and_changes_only_the_hardware() {
    let rack = Rack::new("v1beta1", json!({}), "name,mac,pool\nw1,@1,metal\nw2,@2,live\n");
    rack.install("w1", "mac=@1");
    rack.site.machines("inspect", &["--all"]).exits(0, &["2 machines"]);
    for number in [1, 2] {
        let before = rack.site.show(&format!("w{number}"));
        let credential = inspector(&rack, &format!("mac=@{number}"));
        rack.last_check(&credential).refused(401, "ReportCredentialInvalid");
        rack.server.report(&credential, "result=ok").refused(401, "ReportCredentialInvalid");
        assert_eq!(send(&rack, &credential, &report(number).to_string()).status, 204);
        send(&rack, &credential, &report(9).to_string()).refused(409, "ReportSuperseded");

        let after = rack.site.show(&format!("w{number}"));
        assert_eq!(json!([before["inspecting"], after["inspecting"]]), json!([true, false]));
        assert_eq!((&after["state"], &after["hardware"]["serial"]), (&before["state"], &json!(format!("SN-{number}"))));
    }
    rack.goes_to_its_disk("mac=@1", "not armed");
    rack.runs_from_memory("mac=@2");
}

#[test]
fn an_inspection_ends_after_three_attempts_or_a_cancel() {
    let rack = Rack::of_one("v1beta1");
    rack.site.machines("inspect", &["w1"]).ok();
    for _ in 0..3 {
        inspector(&rack, "mac=@1");
    }
    rack.goes_to_its_disk("mac=@1", "not armed");
    rack.site.machines("inspect", &["w1"]).ok();
    rack.site.machines("cancel", &["w1"]).ok();
    rack.goes_to_its_disk("mac=@1", "not armed");
}

#[test]
fn strangers_are_inspected_once_and_exported_as_rows_that_the_inventory_takes() {
    let settings = json!({"strangers": "inspect", "pools": {"metal": {"configs": ["base.ign"], "image": "os", "installDisk": "/dev/sda"}}});
    let rack = Rack::new("v1beta1", settings, "name,mac,pool,installDisk\nw1,@1,metal,\n");
    let mut one_disk = report(2);
    one_disk["blockdevices"] = json!([one_disk["blockdevices"][1]]);
    one_disk["interfaces"].as_array_mut().unwrap().push(json!({"ifname": "eno2", "address": mac(4)}));
    let mut formula = report(3);
    formula["serial"] = json!("=1+1");
    for (number, hardware) in [(2, &one_disk), (3, &formula), (4, &one_disk)] {
        let query = format!("mac=@{number}");
        assert_eq!(send(&rack, &inspector(&rack, &query), &hardware.to_string()).status, 204);
        rack.goes_to_its_disk(&query, "has no machine");
    }

    let rows = "node-525400000002,@2,metal,serial=OS\nnode-525400000003,@3,metal,\n";
    assert_eq!(rack.site.machines("export", &["--state=discovered", "--append"]).ok(), with_macs(rows));
    let sheet = rack.site.machines("export", &[]).ok();
    assert_has(&sheet, &["name,mac,pool,installDisk,serial\nw1,", "serial=OS,SN-2\n"]);
    assert!(!sheet.contains("=1+1"));
    rack.set_inventory(&sheet);
    mcs(&["validate", &rack.site.files.path("fleet")]).ok();
    assert_eq!(rack.site.show("node-525400000002")["hardware"]["serial"], "SN-2");
}
