//! Certificates, keys and profiles.

use std::net::TcpStream;

use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConnection, HandshakeKind};
use serde_json::json;

use crate::support::client::{Client, tls_config, tls_config_with_groups};
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, wait_until};

/// Whether TLS 1.2 and 1.3 work.
fn versions(server: &Server) -> [bool; 2] {
    [&TLS12, &TLS13]
        .map(|version| works(&Client { tls: Some(tls_config(&server.ca.pem, &[version])), ..server.https.clone() }))
}

fn works(client: &Client) -> bool {
    client.send("GET /healthz HTTP/1.1", &[], "").is_ok()
}

#[test]
fn openshifts_flags_set_the_versions() {
    for (minimum, suites, expected, warning) in [
        ("VersionTLS12", "", [true, true], None),
        ("VersionTLS13", "TLS_AES_128_GCM_SHA256", [false, true], None),
        (
            "VersionTLS10",
            "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_RSA_WITH_3DES_EDE_CBC_SHA",
            [true, true],
            Some("3DES"),
        ),
        ("VersionTLS12", "TLS_RSA_WITH_AES_128_CBC_SHA", [false, true], Some("only TLS 1.3")),
    ] {
        let flags = [
            "--tls-min-version",
            minimum,
            "--tls-cipher-suites",
            suites,
            "--payload-version=4.20",
            "--v=2",
            "--logtostderr=true",
        ];
        let (server, _manifests) = Server::of(&[worker("")], &flags);
        assert_eq!(versions(&server), expected, "{minimum} {suites}");
        let log = server.daemon.log();
        match warning {
            Some(warning) => assert_has(&log, &["cipher suites", warning]),
            None => assert!(!log.contains("cipher suites") && !log.contains("TLS 1."), "{log}"),
        }
    }
}

#[test]
fn the_installers_profile_decides_in_bootstrap() {
    let tree = Folder::new();
    let server = Server::start(&write_tree(&tree, with_files(&[])).each_ref().map(String::as_str));
    assert_eq!(versions(&server), [true, true]);
    let custom = json!({"minTLSVersion": "VersionTLS12", "ciphers": ["ECDHE-ECDSA-AES256-GCM-SHA384"]});
    for (profile, expected) in
        [(json!({"type": "Modern"}), [false, true]), (json!({"type": "Custom", "custom": custom}), [true, true])]
    {
        tree.put("api-server/api-server.yaml", &json!({"kind": "APIServer", "spec": {"tlsSecurityProfile": profile}}));
        wait_until("the profile", || versions(&server) == expected);
    }
}

#[test]
fn a_new_certificate_is_taken_and_a_broken_one_is_not() {
    let (server, _manifests) = Server::of(&[worker("")], &[]);
    let next = Ca::new("next CA");
    let leaf = next.rsa_leaf();
    server.files.write("tls.crt", &leaf.chain);
    wait_until("the report", || server.admin.get("/readyz", &[]).text().contains("does not belong"));
    assert!(works(&server.https));
    server.files.write("tls.key", leaf.key.replace('\n', "\r\n"));
    wait_until("the reload", || works(&Client::secure(server.https.address, &next.pem)));
    assert!(!works(&server.https));
    wait_until("the count", || server.metric(r#"mcs_connection_faults_total{reason="CertificateRejected"}"#) > 0.0);
}

#[test]
fn a_client_keeps_the_key_exchange_that_it_began_with() {
    let (server, _files) = Server::of(&[machine_config("base", "worker", with_files(&[]))], &[]);
    for groups in [
        vec![X25519, SECP256R1, SECP384R1],
        vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1],
        vec![SECP256R1, SECP384R1],
        vec![SECP384R1, X25519],
        vec![SECP384R1],
    ] {
        let first = groups[0].name();
        let config = tls_config_with_groups(&server.ca.pem, &[&TLS13], groups);
        let mut tls = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
        tls.complete_io(&mut TcpStream::connect(server.https.address).unwrap()).unwrap();
        assert_eq!(tls.negotiated_key_exchange_group().unwrap().name(), first);
        assert_eq!(tls.handshake_kind(), Some(HandshakeKind::Full), "{first:?} needed a second greeting");
    }
}
