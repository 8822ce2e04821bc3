//! Whether a BMC's system is the row's machine.

use serde_json::{Value, json};

use super::Lab;
use crate::machines::rack::UUID;

/// The system has the MAC of machine 1 and these properties, and the row has this one identity.
fn lab(properties: &Value, column: &str, cell: &str) -> Lab {
    let lab = Lab::of(1);
    lab.bmcs[0].machine().resources["/chassis"] = json!({"SerialNumber": "C-1"});
    lab.bmcs[0].machine().system().as_object_mut().unwrap().extend(properties.as_object().unwrap().clone());
    lab.set_inventory(&format!("name,{column},pool,bmc\nw1,{cell},metal,#1\n"));
    lab
}

#[test]
fn a_mac_a_serial_or_a_uuid_proves_it() {
    for (properties, column, cell) in [
        (json!({}), "mac", "@5 @1"),
        (json!({"SerialNumber": " ab12 "}), "serial", "AB12"),
        (json!({"Manufacturer": "Dell Inc.", "SKU": "4B5TN72", "SerialNumber": "CN01"}), "serial", "4B5TN72"),
        (json!({"UUID": "44454C4C-4200-1035-8054-B4C04F4E3732"}), "uuid", UUID),
        (json!({"Links": {"Chassis": [{"@odata.id": "/chassis"}]}}), "serial", "C-1"),
    ] {
        let lab = lab(&properties, column, cell);
        lab.power("off", &["w1"]).ok();
        assert!(!lab.bmcs[0].is_on(), "{properties}");
    }
}

#[test]
fn nothing_else_does() {
    for (properties, column, cell, saying) in [
        (json!({}), "mac", "@2", "its system has mac=52:54:00:00:00:01"),
        (json!({"SerialNumber": "AB13"}), "serial", "AB12", "serial=AB13"),
        (json!({"Manufacturer": "HPE", "SKU": "P38411"}), "serial", "P38411", "shows only mac="),
        (json!({"SerialNumber": "S", "Links": {"Chassis": [{"@odata.id": "/chassis"}]}}), "serial", "C-1", "serial=S"),
        (json!({"EthernetInterfaces": null, "SerialNumber": "Default string"}), "mac", "@1", "no MAC, serial or UUID"),
    ] {
        let lab = lab(&properties, column, cell);
        for action in ["off", "cycle"] {
            lab.power(action, &["w1"]).exits(1, &["the BMC of another machine", saying]);
        }
        assert!(lab.bmcs[0].changes().is_empty(), "{properties}");
    }
}

#[test]
fn a_card_that_has_moved_does_not_outweigh_the_serial_of_another_row() {
    let lab = Lab::of(1);
    lab.bmcs[0].machine().system()["SerialNumber"] = json!("S2");
    lab.set_inventory("name,mac,serial,pool,bmc\nw1,@1,,metal,#1\nw2,@2,S2,metal,\n");
    for action in ["status", "off"] {
        lab.power(action, &["w1"]).exits(1, &["another machine, w2, and not of w1"]);
    }
    assert!(lab.bmcs[0].changes().is_empty());
}
