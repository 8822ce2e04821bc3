//! Which certificates, and which hosts, get the password.

use rcgen::KeyPair;
use rustls::ALL_VERSIONS;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::version::{TLS12, TLS13};
use serde_json::json;

use super::Lab;
use crate::support::pki::{Ca, Leaf};
use crate::support::redfish::{Answer, SESSIONS, SYSTEM, USER};

fn fingerprint(leaf: &Leaf) -> String {
    let der = CertificateDer::from_pem_slice(leaf.chain.as_bytes()).unwrap();
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &der))
}

fn pin(lab: &Lab, cell: &str) {
    lab.set_inventory(&format!("name,mac,pool,bmc,BMC Fingerprint\nw1,@1,metal,#1,{cell}\n"));
}

#[test]
fn a_certificate_that_is_not_verified_gets_no_request() {
    let lab = Lab::of(1);
    let issue = |name, days| lab.rack.ca.issue(name, days, KeyPair::generate().unwrap());
    for (leaf, saying) in [
        (Ca::new("stranger").leaf(), "comes from `CN=stranger`"),
        (issue("other.example.com", -1..1), "it is for other.example.com"),
        (issue("127.0.0.1", -9..-1), "valid only from"),
    ] {
        lab.bmcs[0].set_certificate(&leaf, ALL_VERSIONS);
        lab.power("off", &["w1"]).exits(1, &["got no password", saying, &fingerprint(&leaf)]);
    }
    lab.bmcs[0].set_certificate(&lab.rack.ca.leaf(), ALL_VERSIONS);
    lab.set_bmc(json!({"user": USER, "passwordSecret": "bmc"}));
    lab.power("status", &[]).exits(1, &["got no password", "trust: first-use"]);
    assert!(lab.bmcs[0].requests().is_empty());
}

#[test]
fn a_fingerprint_takes_the_place_of_the_ca() {
    let lab = Lab::of(1);
    let expired = Ca::new("maker").issue("idrac", -9..-1, KeyPair::generate().unwrap());
    let pairs: Vec<_> = hex::decode(fingerprint(&expired)).unwrap().iter().map(|byte| format!("{byte:02X}")).collect();
    pin(&lab, &fingerprint(&expired));
    lab.power("status", &[]).exits(1, &["not the row's `bmcFingerprint`"]);
    assert!(lab.bmcs[0].requests().is_empty());

    lab.bmcs[0].set_certificate(&expired, ALL_VERSIONS);
    for cell in [format!("sha256:{}", fingerprint(&expired)), format!("sha256 Fingerprint={}", pairs.join(":"))] {
        pin(&lab, &cell);
        lab.power("status", &[]).exits(0, &["w1    on"]);
    }
}

#[test]
fn a_pinned_certificate_is_worth_nothing_without_its_key() {
    let lab = Lab::of(1);
    for [leaf, other] in [[(); 2].map(|()| lab.rack.ca.leaf()), [(); 2].map(|()| lab.rack.ca.rsa_leaf())] {
        pin(&lab, &fingerprint(&leaf));
        let copied = Leaf { chain: leaf.chain.clone(), key: other.key };
        for version in [&TLS12, &TLS13] {
            lab.bmcs[0].set_certificate(&leaf, &[version]);
            lab.power("status", &[]).ok();
            let before = lab.bmcs[0].requests().len();
            lab.bmcs[0].set_certificate(&copied, &[version]);
            lab.power("status", &[]).exits(1, &["cannot connect"]);
            assert_eq!(lab.bmcs[0].requests().len(), before);
        }
    }
}

#[test]
fn a_certificate_that_changes_after_its_first_use_gets_no_password_until_it_is_accepted() {
    let lab = Lab::of(2);
    lab.set_bmc(json!({"user": USER, "passwordSecret": "bmc", "trust": "first-use"}));
    lab.power("status", &[]).ok();
    let renewed = Ca::new("maker").leaf();
    for bmc in &lab.bmcs {
        bmc.set_certificate(&renewed, ALL_VERSIONS);
    }
    lab.power("off", &["--all"]).exits(1, &["has changed", "machines power trust", &fingerprint(&renewed)]);
    assert!(lab.bmcs.iter().all(|bmc| bmc.times_sent_a_password() == 1 && bmc.is_on()));

    lab.power("trust", &["w1"]).exits(0, &[&fingerprint(&renewed)]);
    assert_eq!(lab.bmcs[0].times_sent_a_password(), 1);
    lab.power("off", &["--all"]).exits(1, &["w1    off", "w2    unknown"]);
    assert_eq!(lab.bmcs[1].times_sent_a_password(), 1);
}

#[test]
fn a_pin_that_cannot_be_kept_sends_no_password() {
    let lab = Lab::of(1);
    lab.set_bmc(json!({"user": USER, "passwordSecret": "bmc", "trust": "first-use"}));
    lab.site.files.write("state", "a file in the directory's place");
    lab.power("status", &[]).exits(1, &["state"]);
    assert_eq!(lab.bmcs[0].times_sent_a_password(), 0);
}

#[test]
fn neither_a_link_nor_a_redirect_leads_to_another_host() {
    let lab = Lab::of(2);
    let elsewhere = lab.bmcs[1].url();
    for path in [SESSIONS, SYSTEM] {
        let location = format!("{elsewhere}{path}");
        lab.bmcs[0].intercept(move |request, _| {
            (request.path == path).then(|| Answer::status(307).with("Location", &location))
        });
        lab.power("status", &["w1"]).exits(1, &["points to another host"]);
    }
    lab.bmcs[0].intercept(|_, _| None);
    for link in [format!("{elsewhere}{SESSIONS}"), format!("{}{SESSIONS}", elsewhere.replace("https:", ""))] {
        lab.bmcs[0].machine().resources["/redfish/v1"]["Links"]["Sessions"]["@odata.id"] = json!(link);
        lab.power("status", &["w1"]).exits(1, &["points to another host"]);
    }
    assert!(lab.bmcs[1].requests().is_empty());
}
