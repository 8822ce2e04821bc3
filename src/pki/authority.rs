//! The CA and certificate that `serve` makes for itself.

use std::error::Error;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use time::{Duration, OffsetDateTime};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{Identity, Profile};
use crate::fs::{self, PUBLIC_MODE, SECRET_MODE, shown};
use crate::pki::certificate::{self, Certificate};

const LIFETIME: Duration = Duration::days(3650);
const RENEW_WITHIN: Duration = Duration::days(30);

type Fallible<T> = Result<T, Box<dyn Error>>;

pub struct CertificateDir {
    pub ca: PathBuf,
    pub chain: PathBuf,
    pub key: PathBuf,
    ca_key: PathBuf,
}

impl CertificateDir {
    /// Makes whatever is missing. The CA is never replaced, since pointers trust it.
    pub fn prepare(folder: &Path, names: &[String]) -> Result<Self, String> {
        let [ca, chain, key, ca_key] = ["ca.crt", "tls.crt", "tls.key", "ca.key"].map(|name| folder.join(name));
        let paths = Self { ca, chain, key, ca_key };
        paths
            .fill(folder, names)
            .map_err(|cause| format!("cannot set up certificates in {}: {cause}", shown(folder)))?;
        Ok(paths)
    }

    fn fill(&self, folder: &Path, names: &[String]) -> Fallible<()> {
        fs::create_dir(folder)?;
        // Two servers that start together must end up with one CA. Not every filesystem can lock.
        let _lock = File::open(folder).inspect(|folder| _ = folder.lock())?;
        if !self.ca.exists() {
            if self.chain.exists() {
                return Err("tls.crt is there without ca.crt; pass it with --cert and --key, or move it away".into());
            }
            self.make_ca(folder)?;
        }
        let ca = certificate::read_bundle(&fs::read(&self.ca)?).map_err(|cause| format!("ca.crt: {cause}"))?;
        let mut wanted = names.to_vec();
        if let Some(current) = self.current_leaf(&ca)? {
            let fresh = current.not_after.as_second() > (OffsetDateTime::now_utc() + RENEW_WITHIN).unix_timestamp();
            if fresh && names.iter().all(|name| current.names.contains(name)) {
                return Ok(());
            }
            // Pointers made earlier may use the earlier names.
            wanted.extend(current.names.into_iter().filter(|name| !names.contains(name)));
        }
        self.issue(&ca, wanted)
    }

    fn make_ca(&self, folder: &Path) -> Fallible<()> {
        let ignore = folder.join(".gitignore");
        if folder.read_dir()?.next().is_none() {
            fs::write(&ignore, b"*\n", PUBLIC_MODE)?;
        }
        if !self.ca_key.exists() {
            fs::create(&self.ca_key, KeyPair::generate()?.serialize_pem().as_bytes(), SECRET_MODE)?;
        }
        let key = self.read_ca_key()?;
        // A name of its own lets a client tell two of these CAs apart.
        let tag = crate::ignition::content::sha256_hex(key.der_bytes());
        let mut params = backdated(&format!("machine-config-server CA {}", &tag[..8]), Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(fs::create(&self.ca, params.self_signed(&key)?.pem().as_bytes(), PUBLIC_MODE)?)
    }

    fn read_ca_key(&self) -> Fallible<KeyPair> {
        let key = super::private_key(&fs::read(&self.ca_key)?).map_err(|cause| format!("ca.key: {cause}"))?;
        Ok(KeyPair::try_from(&key).or(Err("ca.key is of a kind that cannot sign"))?)
    }

    /// The certificate on disk, if it has its key and comes from the CA.
    fn current_leaf(&self, ca: &[Certificate]) -> Fallible<Option<certificate::Summary>> {
        let read = |path| match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            outcome => outcome,
        };
        let (chain, key) = (read(&self.chain)?, read(&self.key)?);
        let leaf = Identity::new((&self.chain, &chain), (&self.key, &key), &Profile::default()).ok();
        Ok(leaf.map(|leaf| leaf.certificate).filter(|leaf| ca.iter().any(|ca| ca.summary.subject == leaf.issuer)))
    }

    fn issue(&self, bundle: &[Certificate], names: Vec<String>) -> Fallible<()> {
        let ca_key = self.read_ca_key()?;
        let has_key = |ca: &&Certificate| {
            let parsed = X509Certificate::from_der(&ca.der);
            parsed.is_ok_and(|(_, parsed)| *parsed.public_key().subject_public_key.data == *ca_key.der_bytes())
        };
        let ca = bundle.iter().find(has_key).ok_or("ca.key does not belong to ca.crt")?;
        let issuer = Issuer::from_ca_cert_der(&ca.der.as_slice().into(), ca_key)?;
        let mut params = backdated("machine-config-server", names)?;
        params.use_authority_key_identifier_extension = true;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &issuer)?;
        fs::write_secret(&self.key, key.serialize_pem().as_bytes())?;
        Ok(fs::write(&self.chain, leaf.pem().as_bytes(), PUBLIC_MODE)?)
    }
}

/// Valid since 1970, where the clock of a machine with a flat battery stands.
fn backdated(common_name: &str, names: Vec<String>) -> Fallible<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (OffsetDateTime::UNIX_EPOCH, OffsetDateTime::now_utc() + LIFETIME);
    Ok(params)
}
