//! What must hold for any input. `cargo fuzz` looks for inputs, and one that fails belongs in the test below.

mod fleets;

pub use self::fleets::{butane, hardware, hints, inventory, template};
use crate::document::json;
use crate::ignition::{data_url, unit_file};
use crate::pointer::edit::{Edit, Pointer, PointerFile, Token};
use crate::resource::{HostId, HostKind};
use crate::server::routes::negotiate;
use crate::{Config, Manifests, Spec, TranslateOptions};

/// Whatever is emitted is valid, and is read back as it was written.
pub fn ignition(bytes: &[u8]) {
    for name in ["input", "input.ign", "input.bu", "input.pub"] {
        for finding in crate::validate(name, bytes) {
            assert!(finding.to_string().contains(finding.code()));
        }
    }
    let Ok(config) = Config::parse("input", bytes) else { return };
    let options = TranslateOptions::default().mount("data", "/var/data").sector_size(512);
    let translations = Spec::served().iter().map(|spec| config.translate(*spec, &options));
    for emitted in translations.chain([Config::merge(&[config.clone(), config.clone()], &options)]).flatten() {
        let text = emitted.to_json();
        assert_eq!(Config::parse("emitted", text.as_bytes()).map(|reread| reread.to_json()), Ok(text));
    }
}

/// Whatever is served is valid.
pub fn manifest(bytes: &[u8]) {
    let manifests = Manifests::parse([("input", bytes)]);
    _ = manifests.check();
    for (pool, spec) in manifests.pools().flat_map(|pool| [Spec::V2_2, Spec::V3_0, Spec::V3_6].map(|spec| (pool, spec)))
    {
        if let Ok(served) = manifests.node_config(pool, spec) {
            assert_eq!(Config::parse("served", served.to_json().as_bytes()).err(), None);
        }
    }
}

/// Encoding round-trips, and the quick check agrees with decoding.
pub fn data_url(bytes: &[u8]) {
    assert_eq!(data_url::decode(&data_url::encode(bytes)).as_deref(), Ok(bytes));
    let url = format!("data:{}", String::from_utf8_lossy(bytes));
    assert_eq!(data_url::check(&url).is_ok(), data_url::decode(&url).is_ok());
}

/// It does not panic.
pub fn unit_file(bytes: &[u8]) {
    _ = unit_file::check(&String::from_utf8_lossy(bytes));
}

/// Only a served spec is chosen.
pub fn accept(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    _ = negotiate::accepts_gzip(&text);
    for (version, accept) in
        [(None, format!("{};{text}", negotiate::IGNITION_MEDIA_TYPE)), (Some(&*text), String::new())]
    {
        assert!(
            negotiate::spec(version, &accept, &text).ok().flatten().is_none_or(|spec| Spec::served().contains(&spec))
        );
    }
}

/// A second edit changes nothing, the file reads back as the edited pointer, and the user's sections stay.
pub fn pointer(bytes: &[u8]) {
    static CAS: std::sync::LazyLock<Vec<crate::pki::certificate::Certificate>> = std::sync::LazyLock::new(|| {
        let made = ["old", "new"].into_iter().flat_map(|name| rcgen::generate_simple_self_signed([name.into()]));
        made.filter_map(|made| crate::pki::certificate::Certificate::from_der(made.cert.der().to_vec())).collect()
    });
    let Ok(file) = PointerFile::read("input", bytes) else { return };
    let edits = [
        Edit { trust: CAS[..1].into(), ..Edit::default() },
        Edit { trust: CAS[1..].into(), retire: [CAS[0].fingerprint().into()].into(), ..Edit::default() },
        Edit {
            url: Some("https://[::1]:22623/config/worker?a=b".into()),
            token: Some(Token::Set("t".into())),
            ..Edit::default()
        },
        Edit { spec: Some(Spec::V3_4), ..Edit::default() },
        Edit { compress: true, hosts: HostId::new(HostKind::Serial, "a b").into_iter().collect(), ..Edit::default() },
    ];
    let users_part = |pointer: &Pointer| {
        let root = json::parse(pointer.text()).unwrap_or_default();
        root.entries()
            .filter(|entry| !entry.folds_to("ignition"))
            .map(|entry| json::compact(&entry.node))
            .collect::<Vec<_>>()
    };
    let mut pointer = file.pointer.clone();
    for edit in &edits {
        let Ok(edited) = pointer.edit(edit).map(|edited| edited.pointer) else { continue };
        assert_eq!(edited.edit(edit).ok().as_ref().map(|again| again.pointer.text()), Some(edited.text()));
        assert!(edit.spec.is_some() || users_part(&edited) == users_part(&pointer));
        pointer = edited;
    }
    if let Ok(written) = file.with(&pointer) {
        assert_eq!(
            PointerFile::read("written", &written).ok().as_ref().map(|file| file.pointer.text()),
            Some(pointer.text())
        );
    }
}

#[test]
fn awkward_inputs_hold() {
    let inputs: &[&str] = &[
        r#"{"ignition":{"version":"2.2.0","config":{"append":[{"source":"http://a/config/b?"}]}}}"#,
        "serial=A",
        "one,S1,,size=1T..",
    ];
    for input in inputs {
        for check in
            [ignition, manifest, data_url, unit_file, accept, pointer, hardware, hints, butane, template, inventory]
        {
            check(input.as_bytes());
        }
    }
}
