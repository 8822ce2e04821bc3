//! The answers of real BMCs. Each file in `bmc/` is gzipped JSON, from each path to its resource.

use serde_json::Value;

use crate::power::Lab;
use crate::support::objects::gunzip;
use crate::support::redfish::Machine;

/// Returns each identity that the machine's own firmware would report, with its column.
fn identities(resources: &Value, system: &Value) -> Vec<(&'static str, String)> {
    let serial = if system["Manufacturer"] == "Dell Inc." { "SKU" } else { "SerialNumber" };
    let follow = |link: &Value| &resources[link["@odata.id"].as_str().unwrap_or_default().trim_end_matches('/')];
    let ports = follow(&system["EthernetInterfaces"])["Members"].as_array().into_iter().flatten().map(follow);
    let macs = ports.filter(|port| port["Links"]["HostInterface"].is_null()).map(|port| ("mac", &port["MACAddress"]));
    let all = [("serial", &system[serial]), ("uuid", &system["UUID"])].into_iter().chain(macs);
    all.filter_map(|(column, value)| Some((column, value.as_str().filter(|text| !text.is_empty())?.into()))).collect()
}

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn each_recorded_machine_is_recognised_and_controlled() {
    let files: Vec<_> =
        std::fs::read_dir(format!("{}/bmc", super::folder())).unwrap().map(|entry| entry.unwrap().path()).collect();
    let recordings: Vec<_> =
        files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "gz")).collect();
    assert!(!recordings.is_empty());
    for recording in recordings {
        println!("{}", recording.display());
        let resources: Value = serde_json::from_slice(&gunzip(&std::fs::read(recording).unwrap())).unwrap();
        let path = resources["/redfish/v1/Systems"]["Members"][0]["@odata.id"].as_str().unwrap().trim_end_matches('/');
        let lab = Lab::with([Machine::of(resources.clone(), path)]).once_served();
        let bmc = &lab.bmcs[0];
        lab.install_now(&["w1"]).exits(1, &["the BMC of another machine"]);
        assert!(bmc.changes().is_empty());

        let identities = identities(&resources, &resources[path]);
        assert!(!identities.is_empty());
        for (column, value) in identities {
            lab.set_inventory(&format!("name,{column},pool,bmc\nw1,{value},metal,#1\n"));
            lab.power("on", &["w1"]).exits(0, &["w1    on"]);
        }
        lab.install_now(&["w1"]).ok();
        lab.power("off", &["w1"]).exits(0, &["w1    off"]);
        lab.install_now(&["w1"]).ok();
        assert_eq!(bmc.boots(), [true, true]);
        assert!(bmc.machine().open_sessions.is_empty());
    }
}
