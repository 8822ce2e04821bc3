//! `tls.crt` and `tls.key`. Wherever a reissue stops, the certificate's key is in the key file and no name is lost.

use jiff::{SignedDuration, Timestamp};
use rcgen::KeyPair;

use super::Cause;
use super::issue::{Signer, belongs_to};
use super::store::{BUNDLE, CHAIN, SERVING_KEY, Store};
use crate::pki::certificate::Certificate;
use crate::pki::{Identity, Profile, pem};

const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Returns whatever certificate is there, even one whose key or CA is gone.
pub fn certificate(store: &Store) -> Result<Option<Certificate>, Cause> {
    let chain = store.read_or_empty(CHAIN)?;
    let first = pem::certificates(&chain).into_iter().next().and_then(Result::ok);
    Ok(Certificate::from_der(first.map_or(chain, |der| der.to_vec())))
}

/// Reissues the certificate unless it is usable, trusted, fresh and valid for all of `names`.
pub fn cover(store: &Store, names: &[String]) -> Result<(), Cause> {
    let bundle = store.certificates(BUNDLE)?;
    let (mut wanted, mut key) = (names.to_vec(), None);
    if let Some(leaf) = certificate(store)? {
        let is_trusted = bundle.iter().any(|ca| ca.summary.subject == leaf.summary.issuer);
        let is_fresh = leaf.summary.not_after.duration_since(Timestamp::now()) > RENEW_WITHIN;
        let has_names = names.iter().all(|name| leaf.summary.names.contains(name));
        let is_usable = is_usable(store)?;
        if is_usable && is_trusted && is_fresh && has_names {
            return Ok(());
        }
        // Pointers made earlier may use the earlier names.
        wanted.extend(leaf.summary.names.iter().filter(|name| !names.contains(name)).cloned());
        if is_usable && is_trusted {
            key = keys(store)?.into_iter().find(|key| belongs_to(key, &leaf));
        }
    }
    let signer = store.current_signer(&bundle)?;
    match key {
        // With the same key, the whole change is one rename.
        Some(key) => Ok(store.write_certificates(CHAIN, &[signer.serving_certificate(&key, wanted)?])?),
        None => issue_with_new_key(store, &signer, wanted),
    }
}

/// Has the certificate come from `signer`. It gets a new key, since a CA is often replaced because keys have leaked.
pub fn move_to(store: &Store, signer: &Signer) -> Result<(), Cause> {
    // With no certificate there are no names to keep, and `serve` makes one when it starts.
    let Some(leaf) = certificate(store)? else { return Ok(()) };
    if signer.has_issued(&leaf) && is_usable(store)? && keys(store)?.len() == 1 {
        return Ok(());
    }
    issue_with_new_key(store, signer, leaf.summary.names)
}

/// Two files cannot be replaced at once, so the key file holds both keys while the certificate changes.
fn issue_with_new_key(store: &Store, signer: &Signer, names: Vec<String>) -> Result<(), Cause> {
    let key = KeyPair::generate()?;
    let leaf = signer.serving_certificate(&key, names)?;
    let mut both: String = keys(store)?.iter().map(KeyPair::serialize_pem).collect();
    both += &key.serialize_pem();

    let before = store.read_or_empty(SERVING_KEY)?;
    store.write_secret(SERVING_KEY, both.as_bytes())?;
    if let Err(error) = store.write_certificates(CHAIN, &[leaf]) {
        // The spare key does no harm if it cannot be taken back.
        _ = if before.is_empty() { store.remove(SERVING_KEY) } else { store.write_secret(SERVING_KEY, &before) };
        return Err(error.into());
    }
    Ok(store.write_secret(SERVING_KEY, key.serialize_pem().as_bytes())?)
}

fn keys(store: &Store) -> Result<Vec<KeyPair>, Cause> {
    let keys = pem::private_keys(&store.read_or_empty(SERVING_KEY)?).unwrap_or_default();
    Ok(keys.iter().flat_map(KeyPair::try_from).collect())
}

fn is_usable(store: &Store) -> Result<bool, Cause> {
    let (chain, key) = (store.read_or_empty(CHAIN)?, store.read_or_empty(SERVING_KEY)?);
    Ok(Identity::new((CHAIN.as_ref(), &chain), (SERVING_KEY.as_ref(), &key), &Profile::default()).is_ok())
}
