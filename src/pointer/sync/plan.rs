//! What one Secret needs. Nothing here does I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::secret::Secret;
use crate::auth::token::{Claims, Keys};
use crate::document::json;
use crate::document::text::lenient;
use crate::ignition::Spec;
use crate::ignition::url::Url;
use crate::pki::certificate::Certificate;
use crate::pointer::edit::{Edit, Pointer, Token};

/// Retired certificates that one Secret remembers.
const MAX_HISTORY: usize = 64;

/// What every Secret should agree with.
#[derive(Clone)]
pub struct Goal {
    pub pools: BTreeSet<String>,
    /// Never empty.
    pub bundle: Vec<Certificate>,
    /// The fingerprints of every bundle that this process has seen.
    pub seen: BTreeSet<String>,
    pub spec: Option<Spec>,
    pub keys: Option<Arc<Keys>>,
    pub token_seconds: i64,
    pub now: i64,
}

pub enum Plan {
    NotOurs,
    Skipped(&'static str),
    Broken(String),
    Managed(Box<Managed>),
}

pub struct Managed {
    pub old: Option<Pointer>,
    pub new: Pointer,
    pub fingerprints: Vec<String>,
    /// In words. Empty when the pointer stays as it is.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    pub token_expiry: Option<i64>,
}

impl Goal {
    pub fn plan(&self, secret: &Secret) -> Plan {
        let pointer = match (self.pointer_of(secret), secret.hands_off) {
            (Ok(None), _) => return Plan::NotOurs,
            (_, Some(why)) => return Plan::Skipped(why),
            (Err(cause), None) => return Plan::Broken(cause),
            (Ok(Some(pointer)), None) => pointer,
        };
        self.follow(pointer, &secret.fingerprints).map_or_else(Plan::Broken, |managed| Plan::Managed(managed.into()))
    }

    /// The stub of a pool that has none: from `template`, or else a plain one for the server at `origin`.
    pub fn new_stub(&self, pool: &str, template: Option<&Secret>, origin: Option<&str>) -> Result<Managed, String> {
        let (pointer, wants_token) = match template {
            Some(template) => {
                let unusable = |cause: String| format!("it would be derived from {}, but {cause}", template.name);
                let source = self.pointer_of(template).map_err(unusable)?;
                let source = source.ok_or_else(|| unusable("that is no pointer".into()))?;
                let had_token = source.server_entry(&self.pools).is_some_and(|entry| entry.token().is_some());
                (source.for_pool(pool, &self.pools), had_token)
            }
            None => {
                let origin = origin.ok_or("nothing says where the server is; pass --url")?;
                let edit = Edit { url: Some(format!("{origin}/config/{pool}")), ..Edit::default() };
                let empty = Pointer::empty(self.spec.unwrap_or(Spec::V3_2));
                (empty.and_then(|empty| Ok(empty.edit(&edit)?.pointer)), true)
            }
        };
        let mut pointer = pointer.map_err(|error| error.to_string())?;
        if let Some(keys) = self.keys.as_ref().filter(|_| wants_token) {
            let claims =
                Claims { pool: Some(pool.into()), host: None, iat: self.now, exp: self.now + self.token_seconds };
            let token = Some(Token::Set(keys.sign(&claims)?));
            let edited = pointer.edit(&Edit { token, known_pools: self.pools.clone(), ..Edit::default() });
            pointer = edited.map_err(|error| error.to_string())?.pointer;
        }
        let mut managed = self.follow(pointer, template.map_or(&[][..], |template| &template.fingerprints))?;
        if wants_token && template.is_some() && self.keys.is_none() {
            managed
                .warnings
                .push("its template has a token, but without --token-key-file it gets none; add one".into());
        }
        let from = template.map_or(String::new(), |template| format!(", from {}", template.name));
        Ok(Managed { old: None, changes: vec![format!("created for pool {pool}{from}")], ..managed })
    }

    /// The scheme, host and port that a Secret's pointer asks.
    pub fn origin_of(&self, secret: &Secret) -> Option<String> {
        let pointer = self.pointer_of(secret).ok()??;
        let url = pointer.server_entry(&self.pools)?.url;
        Some(Url { authority: Some(url.host_and_port()), path: "", query: None, fragment: None, ..url }.to_string())
    }

    /// Absent for user data that is something else, such as cloud-init's.
    fn pointer_of(&self, secret: &Secret) -> Result<Option<Pointer>, String> {
        let bytes = secret.user_data().unwrap_or_default();
        let text = lenient(&bytes);
        let names_a_pool = |text: &str| self.pools.iter().any(|pool| text.contains(&format!("/config/{pool}")));
        let is_meant_as_ours = match json::parse(&text) {
            Ok(root) => root.folded("ignition").is_some_and(|section| names_a_pool(&json::compact(&section.node))),
            Err(_) if json::looks_like(&text) => !text.trim_start().starts_with("{{") || names_a_pool(&text),
            Err(_) => {
                let is_a_pools = secret.name.strip_suffix("-user-data").is_some_and(|pool| self.pools.contains(pool));
                is_a_pools && !bytes.is_empty() && !text.starts_with('#')
            }
        };
        if !is_meant_as_ours {
            return Ok(None);
        }
        let text = std::str::from_utf8(&bytes).or(Err("it is not UTF-8"))?;
        let pointer = Pointer::parse(text).map_err(|error| error.to_string())?;
        let is_ours = pointer.server_entry(&self.pools).is_some_and(|entry| self.pools.contains(entry.pool));
        Ok(is_ours.then_some(pointer))
    }

    fn follow(&self, old: Pointer, recorded: &[String]) -> Result<Managed, String> {
        let current: Vec<_> = self.bundle.iter().map(|ours| ours.fingerprint().to_owned()).collect();
        let retire = recorded.iter().chain(&self.seen).filter(|known| !current.contains(known)).cloned().collect();
        let (mut changes, mut warnings) = (Vec::new(), Vec::new());
        let (token, token_expiry) = self.renewed_token(&old, &mut warnings)?;
        changes.extend(token.as_ref().map(|_| "renewed the token".into()));
        let spec = self.spec.filter(|spec| *spec > old.spec());
        changes.extend(spec.map(|spec| format!("lifted spec {} to {}", old.spec().short(), spec.short())));
        let edit = Edit {
            spec,
            trust: self.bundle.clone(),
            retire,
            token,
            known_pools: self.pools.clone(),
            ..Edit::default()
        };
        let edited = old.edit(&edit).map_err(|error| error.to_string())?;
        warnings.extend(edited.warnings);

        let (before, after) = (old.certificates(), edited.pointer.certificates());
        for (verb, these, those) in [("trusted", &after, &before), ("retired", &before, &after)] {
            let moved = these.iter().filter(|certificate| !those.contains(certificate));
            changes.extend(
                moved.map(|moved| format!("{verb} {} ({})", moved.summary.subject, &moved.fingerprint()[..16])),
            );
        }
        let mut fingerprints = recorded.to_vec();
        let held_once = before.iter().map(|held| held.fingerprint().to_owned()).filter(|held| self.seen.contains(held));
        for fingerprint in held_once.chain(current.iter().cloned()) {
            fingerprints.extend((!fingerprints.contains(&fingerprint)).then_some(fingerprint));
        }
        let surplus = fingerprints.len().saturating_sub(current.len() + MAX_HISTORY);
        fingerprints.extract_if(.., |known| !current.contains(known)).take(surplus).for_each(drop);
        Ok(Managed { old: Some(old), new: edited.pointer, fingerprints, changes, warnings, token_expiry })
    }

    /// A new token if one is due, and when the token that the stub ends up with expires.
    fn renewed_token(
        &self,
        pointer: &Pointer,
        warnings: &mut Vec<String>,
    ) -> Result<(Option<Token>, Option<i64>), String> {
        let held = pointer.server_entry(&self.pools).and_then(|entry| entry.token());
        let (Some(keys), Some(held)) = (&self.keys, held) else { return Ok((None, None)) };
        // Signing whatever a Secret claims would give a token to anyone who can write one.
        let Ok(authentic) = keys.authenticate(&held) else {
            warnings.push("its token is not signed by a key in --token-key-file, so it is not renewed".into());
            return Ok((None, None));
        };
        let claims = authentic.claims;
        let own_lifetime = if claims.iat > 0 { claims.exp.saturating_sub(claims.iat) } else { 0 };
        let lifetime = own_lifetime.max(self.token_seconds);
        if authentic.by_first_key && claims.exp.saturating_sub(self.now) > lifetime / 2 {
            return Ok((None, Some(claims.exp)));
        }
        let claims = Claims { iat: self.now, exp: self.now.saturating_add(lifetime), ..claims };
        Ok((Some(Token::Renew(keys.sign(&claims)?)), Some(claims.exp)))
    }
}
