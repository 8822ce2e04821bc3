//! `bmc` in fleet.yaml, and the `bmc…` columns.

use serde_json::json;

use super::{Lab, settings};
use crate::machines::rack::define;
use crate::support::assert_has;
use crate::support::process::mcs;
use crate::support::redfish::{PASSWORD, USER};

#[test]
fn a_row_overrides_its_pool_and_a_pool_the_fleet() {
    let lab = Lab::of(3);
    let pool = json!({"configs": ["base.ign"], "bmc": {"passwordSecret": "edge"}});
    define(&lab.site, "v1beta1", json!({"bmc": settings(), "pools.edge": pool}));
    lab.set_inventory("name,mac,pool,BMC,bmc_password_secret\nw1,@1,metal,#1,\nw2,@2,edge,#2,\nw3,@3,edge,#3,own/w3\n");
    lab.site.files.write("secrets/edge", "\u{feff}second\r\n\r\n");
    lab.site.files.write("secrets/own/w3", "third");
    lab.bmcs[1].machine().password = "second".into();
    lab.bmcs[2].machine().password = "third".into();
    assert_eq!(lab.power("status", &[]).ok().matches(" on").count(), 3);
    assert_eq!(lab.validate(&["--list-secrets"]).ok(), "bmc\nedge\nown/w3\n");

    lab.set_inventory("name,mac,pool,bmc,bmcUser\nw1,@1,metal,#1,nobody\n");
    lab.power("status", &[]).exits(1, &["refused the user nobody"]);
}

#[test]
fn a_mistake_in_the_settings_is_placed() {
    let lab = Lab::of(1);
    for (key, value, saying) in [
        ("password", json!(PASSWORD), "does not belong in the fleet's files"),
        ("usr", json!("root"), "did you mean `user`?"),
        ("user", json!("a:b"), "no colon"),
        ("passwordSecret", json!("../bmc"), "a file in --secrets-dir"),
        ("trust", json!("first-use"), "keep only one"),
        ("trust", json!("always"), "expected `first-use`"),
        ("ca", json!("absent.crt"), "no such file"),
        ("ca", json!("hosts.csv"), "no PEM certificate"),
        ("ipmiCipherSuite", json!(0), "from 1 to 17"),
        ("ipmiFirmware", json!("efi"), "`uefi` or `bios`"),
    ] {
        let mut bmc = settings();
        bmc[key] = value;
        lab.set_bmc(bmc);
        assert!(!lab.validate(&[]).exits(1, &["fleet.yaml:1:", saying]).contains("horse"));
    }
}

#[test]
fn so_is_one_in_a_row() {
    let lab = Lab::of(1);
    for (cells, saying) in [
        ("192.0.2.9,", "https://HOST"),
        ("http://192.0.2.9,", "plain HTTP"),
        ("https://root:horse@bmc.example.com,", "no user or password"),
        ("https://192.0.2.9,AB:CD", "64 hex digits"),
    ] {
        lab.set_inventory(&format!("name,mac,pool,bmc,bmcFingerprint\nw1,@1,metal,{cells}\n"));
        assert!(!lab.validate(&[]).exits(1, &["hosts.csv:2:", saying]).contains("horse"));
    }
    lab.set_inventory("name,mac,pool,bmc,bmcFingerprnt\nw1,@1,metal,#1,x\nw2,@2,metal,#1/redfish/v1/,\n");
    lab.validate(&[]).exits(0, &["is also that of w1", "did you mean `bmcFingerprint`?"]);
    lab.set_bmc(json!({"user": USER}));
    lab.validate(&[]).exits(1, &["no secret with its password"]);
}

#[test]
fn a_fleet_that_has_not_asked_for_power_control_is_only_warned() {
    let lab = Lab::of(1);
    define(&lab.site, "v1beta1", json!({}));
    lab.validate(&[]).exits(0, &["no user for it", "1 warning"]);
    lab.power("off", &["w1"]).exits(1, &["no user for it"]);
}

#[test]
fn a_missing_password_stops_no_config() {
    let lab = Lab::of(1);
    std::fs::remove_file(lab.site.files.path("secrets/bmc")).unwrap();
    lab.validate(&["--secrets-dir", &lab.site.files.path("secrets")]).exits(0, &["the secret `bmc`", "1 warning"]);
    assert_eq!(lab.site.serve(&["--secrets-dir=secrets"]).fetch(1).status, 200);
}

#[test]
fn in_v1alpha1_the_columns_count_once_the_fleet_has_the_key() {
    let lab = Lab::of(1);
    define(&lab.site, "v1alpha1", json!({}));
    lab.power("off", &["w1"]).exits(1, &["no BMC"]);
    define(&lab.site, "v1alpha1", json!({"bmc": settings()}));
    assert_eq!(lab.validate(&["--strict"]).ok(), "ok\n");
    lab.power("off", &["w1"]).ok();
    assert!(!lab.bmcs[0].is_on());
}

#[test]
fn diff_shows_where_a_password_would_go() {
    let [before, after] = [Lab::of(0), Lab::of(0)];
    before.set_inventory("name,mac,pool,bmc\nw1,@1,metal,https://192.0.2.1\n");
    after.set_inventory("name,mac,pool,bmc\nw1,@1,metal,https://192.0.2.2\n");
    after.set_bmc(json!({"user": USER, "passwordSecret": "bmc", "trust": "first-use"}));
    let ran = mcs(&["diff", &before.site.files.path("fleet"), &after.site.files.path("fleet")]);
    assert_has(&ran.stdout, &["192.0.2.1:443", "ca=bmc-ca.crt", "192.0.2.2:443", "trust=first-use"]);
}
