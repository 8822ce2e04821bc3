//! Boot tokens: HS256 JWTs, and the key file that signs them.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use crate::document::text::lenient;
use crate::ignition::content::sha256_hex;
use crate::refusal::{Reason, Refusal};
use crate::resource::HostId;

const MIN_KEY_BYTES: usize = 32;

/// No form of it quotes a key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it holds no key; make one with `token keygen`")]
    NoKey,
    #[error("line {0} is not base64")]
    NotBase64(usize),
    #[error("line {line} is too short: it holds {bytes} bytes, and a key needs {MIN_KEY_BYTES}")]
    TooShort { line: usize, bytes: usize },
    #[error("line {0} is not a usable key")]
    Unusable(usize),
    #[error("cannot sign the token: {0}")]
    Signing(#[from] jsonwebtoken::errors::Error),
    #[error("the system gave no random bytes")]
    NoRandomness,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    /// A host's token may leave the pool out, and then opens whichever pool a fleet's inventory gives that host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostId>,
    /// These are the times of making and of expiry, in Unix seconds.
    #[serde(default)]
    pub iat: i64,
    pub exp: i64,
    /// A token from the boot port is for the boot with this serial, and ends when that has checked in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<i64>,
}

impl Claims {
    /// Returns what a token says of itself, which nothing vouches for. Another issuer's token has no claims of ours.
    pub fn unverified(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
    }
}

/// The first key signs, and all verify. It has no `Debug`.
#[derive(Default)]
pub struct Keys(Vec<Key>);

struct Key {
    id: String,
    signing: EncodingKey,
    verifying: DecodingKey,
}

/// A token whose signature holds, expired or not.
pub struct Authentic {
    pub claims: Claims,
    pub by_first_key: bool,
}

impl Keys {
    /// Reads one base64 key a line.
    pub fn parse(bytes: &[u8]) -> Result<Self, KeyError> {
        let text = lenient(bytes);
        let keys = key_lines(&text).map(|(number, line)| Key::parse(number, line));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() { Err(KeyError::NoKey) } else { Ok(Self(keys)) }
    }

    pub fn ids(&self) -> Vec<&str> {
        self.0.iter().map(|key| key.id.as_str()).collect()
    }

    pub fn sign(&self, claims: &Claims) -> Result<String, KeyError> {
        let key = self.0.first().ok_or(KeyError::NoKey)?;
        let mut header = Header::new(Algorithm::HS256);
        header.kid = Some(key.id.clone());
        Ok(jsonwebtoken::encode(&header, claims, &key.signing)?)
    }

    pub fn verify(&self, token: &str, now: i64) -> Result<Claims, Refusal> {
        match self.authenticate(token)?.claims {
            claims if now < claims.exp => Ok(claims),
            _ => Err(Reason::TokenExpired.because("the token has expired; make a new one with `token new`")),
        }
    }

    pub fn authenticate(&self, token: &str) -> Result<Authentic, Refusal> {
        let invalid = || Reason::TokenInvalid.because("the token is malformed or forged; make one with `token new`");
        let header = jsonwebtoken::decode_header(token).ok().filter(|header| header.alg == Algorithm::HS256);
        let id = header.and_then(|header| header.kid).ok_or_else(invalid)?;
        let Some(position) = self.0.iter().position(|key| key.id == id) else {
            let detail =
                "the token's key is not in --token-key-file; wait for a new key to spread, or make a new token";
            return Err(Reason::UnknownKey.because(detail));
        };
        let mut validation = Validation::new(Algorithm::HS256);
        validation.validate_exp = false;
        // The signature is compared in constant time, by aws-lc.
        let decoded = jsonwebtoken::decode(token, &self.0[position].verifying, &validation).map_err(|_| invalid())?;
        Ok(Authentic { claims: decoded.claims, by_first_key: position == 0 })
    }
}

impl Key {
    fn parse(number: usize, line: &str) -> Result<Self, KeyError> {
        let padding = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
        let decoder = GeneralPurpose::new(&base64::alphabet::STANDARD, padding);
        let secret = decoder.decode(line.replace('-', "+").replace('_', "/")).or(Err(KeyError::NotBase64(number)))?;
        if secret.len() < MIN_KEY_BYTES {
            return Err(KeyError::TooShort { line: number, bytes: secret.len() });
        }
        let id = sha256_hex(&[b"machine-config-server key id\0", &secret[..]].concat())[..16].into();
        let keys =
            EncodingKey::from_secret(&secret).and_then(|signing| Ok((signing, DecodingKey::from_secret(&secret)?)));
        let (signing, verifying) = keys.or(Err(KeyError::Unusable(number)))?;
        Ok(Self { id, signing, verifying })
    }
}

/// Returns the lines that hold keys, with their numbers.
pub fn key_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub fn new_key_line() -> Result<String, KeyError> {
    let mut secret = [0; MIN_KEY_BYTES];
    aws_lc_rs::rand::fill(&mut secret).or(Err(KeyError::NoRandomness))?;
    Ok(BASE64_STANDARD.encode(secret) + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(fill: u8) -> Keys {
        Keys::parse(format!("# note\r\n\r\n{}\r\n", BASE64_STANDARD.encode([fill; 32])).as_bytes()).unwrap()
    }

    fn reason(keys: &Keys, token: &str, now: i64) -> Option<Reason> {
        keys.verify(token, now).err().map(|refusal| refusal.reason)
    }

    #[test]
    fn a_token_ends_at_its_expiry_and_needs_its_key() {
        let token =
            keys(1).sign(&Claims { pool: Some("worker".into()), host: None, iat: 0, exp: 100, boot: None }).unwrap();
        assert_eq!(reason(&keys(1), &token, 99), None);
        assert_eq!(reason(&keys(1), &token, 100), Some(Reason::TokenExpired));
        assert_eq!(reason(&keys(2), &token, 99), Some(Reason::UnknownKey));
    }

    #[test]
    fn no_other_algorithm_or_claims_pass_under_a_signature() {
        let keys = keys(1);
        let token =
            keys.sign(&Claims { pool: Some("worker".into()), host: None, iat: 0, exp: 100, boot: None }).unwrap();
        let [header, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else { panic!("not three parts") };
        let part = |json: String| BASE64_URL_SAFE_NO_PAD.encode(json);
        let with = |algorithm: &str| part(format!(r#"{{"alg":"{algorithm}","kid":"{}"}}"#, keys.ids()[0]));
        for forged in [
            format!("{}.{claims}.", with("none")),
            format!("{}.{claims}.{signature}", with("HS512")),
            format!("{header}.{}.{signature}", part(r#"{"pool":"master","exp":100}"#.into())),
            format!("{header}.{claims}."),
        ] {
            assert_eq!(reason(&keys, &forged, 0), Some(Reason::TokenInvalid), "{forged}");
        }
    }

    #[test]
    fn a_short_key_is_named_by_line_and_not_quoted() {
        let error = Keys::parse(b"\nc2hvcnQ=\n").err().unwrap().to_string();
        assert_eq!(error, "line 2 is too short: it holds 5 bytes, and a key needs 32");
    }
}
