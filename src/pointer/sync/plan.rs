//! What one Secret needs. Nothing here does I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::secret::{HandsOff, UserDataSecret};
use crate::auth::token::{Claims, Keys};
use crate::document::json;
use crate::document::text::lenient;
use crate::ignition::Spec;
use crate::ignition::url::Url;
use crate::pki::certificate::Certificate;
use crate::pointer::check;
use crate::pointer::edit::{self, Edit, Pointer, Token};

/// How many retired certificates one Secret remembers.
const MAX_HISTORY: usize = 64;

/// What every Secret should agree with.
#[derive(Clone)]
pub struct Goal {
    pub pools: BTreeSet<String>,
    /// It is never empty.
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
    Skipped { why: HandsOff, warnings: Vec<String> },
    Broken(PlanError),
    Managed(Box<Managed>),
}

pub struct Managed {
    pub old: Option<Pointer>,
    pub new: Pointer,
    pub fingerprints: Vec<String>,
    /// The changes in words. There are none when the pointer stays as it is.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    pub token_expiry: Option<i64>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("that is no pointer")]
    NoPointer,
    #[error(transparent)]
    Pointer(#[from] edit::Error),
    #[error("its machines cannot boot, since {0}")]
    UnusableAuthority(String),
    #[error("{0}")]
    Signing(String),
    #[error("it would be derived from {template}, but {cause}")]
    Template { template: String, cause: Box<PlanError> },
    #[error("no pointer in the namespace {namespace} says where the server is; check --namespace, or pass --url")]
    NoOrigin { namespace: String },
}

impl Goal {
    pub fn plan(&self, secret: &UserDataSecret) -> Plan {
        match (self.pointer_of(secret), secret.hands_off) {
            (Ok(None), _) => Plan::NotOurs,
            (Ok(Some(pointer)), Some(why)) => Plan::Skipped { why, warnings: self.warnings_of_skipped(&pointer, why) },
            (Err(_), Some(why)) => Plan::Skipped { why, warnings: Vec::new() },
            (Err(cause), None) => Plan::Broken(cause),
            (Ok(Some(pointer)), None) => match self.follow(pointer, &secret.fingerprints) {
                Ok(managed) => Plan::Managed(managed.into()),
                Err(cause) => Plan::Broken(cause),
            },
        }
    }

    /// Makes the stub of a pool that has none from another pool's.
    pub fn derived_stub(&self, pool: &str, template: &UserDataSecret) -> Result<Managed, PlanError> {
        let source = self.pointer_of(template).and_then(|source| source.ok_or(PlanError::NoPointer));
        let source =
            source.map_err(|cause| PlanError::Template { template: template.name.clone(), cause: cause.into() })?;
        let had_token = self.token_of(&source).is_some();
        let mut pointer = source.for_pool(pool, &self.pools)?;
        if had_token {
            pointer = self.with_new_token(pointer, pool)?;
        }
        let mut managed = self.follow(pointer, &template.fingerprints)?;
        if had_token && self.keys.is_none() {
            let warning = "its template has a token, but without --token-key-file it gets none; add one";
            managed.warnings.push(warning.into());
        }
        Ok(Managed { old: None, changes: vec![format!("created for pool {pool}, from {}", template.name)], ..managed })
    }

    /// Makes the stub of a pool that has none, for the server at `origin`.
    pub fn plain_stub(&self, pool: &str, origin: &str) -> Result<Managed, PlanError> {
        let edit = Edit { url: Some(format!("{origin}/config/{pool}")), ..Edit::default() };
        let pointer = Pointer::empty(self.spec.unwrap_or(Spec::V3_2))?.edit(&edit)?.pointer;
        let managed = self.follow(self.with_new_token(pointer, pool)?, &[])?;
        Ok(Managed { old: None, changes: vec![format!("created for pool {pool}")], ..managed })
    }

    /// Returns the scheme, host and port that a Secret's pointer asks.
    pub fn origin_of(&self, secret: &UserDataSecret) -> Option<String> {
        let pointer = self.pointer_of(secret).ok()??;
        let url = pointer.server_entry(&self.pools)?.url;
        Some(Url { authority: Some(url.host_and_port()), path: "", query: None, fragment: None, ..url }.to_string())
    }

    /// Returns nothing for user data that is something else, such as cloud-init's.
    fn pointer_of(&self, secret: &UserDataSecret) -> Result<Option<Pointer>, PlanError> {
        let bytes = secret.user_data();
        let text = lenient(bytes);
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
        let pointer = Pointer::parse(std::str::from_utf8(bytes).map_err(|_| PlanError::NotUtf8)?)?;
        let is_ours = pointer.server_entry(&self.pools).is_some_and(|entry| self.pools.contains(entry.pool));
        Ok(is_ours.then_some(pointer))
    }

    fn follow(&self, old: Pointer, recorded: &[String]) -> Result<Managed, PlanError> {
        let current: Vec<_> = self.bundle.iter().map(|ours| ours.fingerprint().to_owned()).collect();
        let retire = recorded.iter().chain(&self.seen).filter(|known| !current.contains(known)).cloned().collect();
        let (mut changes, mut warnings) = (Vec::new(), Vec::new());
        let (token, token_expiry) = self.renewed_token(&old, &mut warnings)?;
        if token.is_some() {
            changes.push("renewed the token".into());
        }
        let spec = self.spec.filter(|spec| *spec > old.spec());
        if let Some(spec) = spec {
            changes.push(format!("lifted spec {} to {}", old.spec().short(), spec.short()));
        }
        let (trust, known_pools) = (self.bundle.clone(), self.pools.clone());
        let edited = old.edit(&Edit { spec, trust, retire, token, known_pools, ..Edit::default() })?;
        warnings.extend(edited.warnings);
        let new = edited.pointer;
        // A pointer is called fine only if `pointer check` would accept its CAs.
        check::inline_authorities(&new, new.spec()).map_err(|fault| PlanError::UnusableAuthority(fault.detail))?;

        let (was_trusted, still_held) = (old.trusted_certificates(), new.certificates());
        for added in new.trusted_certificates().iter().filter(|trusted| !was_trusted.contains(trusted)) {
            changes.push(format!("trusted {}", describe(added)));
        }
        for removed in old.certificates().iter().filter(|held| !still_held.contains(held)) {
            changes.push(format!("retired {}", describe(removed)));
        }
        let fingerprints = self.history(&old, recorded, &current);
        Ok(Managed { old: Some(old), new, fingerprints, changes, warnings, token_expiry })
    }

    /// Returns the fingerprints to record: those so far and the bundle's, less the oldest retired ones.
    fn history(&self, old: &Pointer, recorded: &[String], current: &[String]) -> Vec<String> {
        let mut fingerprints = recorded.to_vec();
        let held = old.certificates().into_iter().map(|held| held.summary.fingerprint);
        for fingerprint in held.filter(|held| self.seen.contains(held)).chain(current.iter().cloned()) {
            if !fingerprints.contains(&fingerprint) {
                fingerprints.push(fingerprint);
            }
        }
        let mut surplus = fingerprints.len().saturating_sub(current.len() + MAX_HISTORY);
        fingerprints.retain(|known| {
            let is_dropped = surplus > 0 && !current.contains(known);
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
        fingerprints
    }

    /// Says what will end the boots of a pointer that may not be written.
    fn warnings_of_skipped(&self, pointer: &Pointer, why: HandsOff) -> Vec<String> {
        let mut warnings = Vec::new();
        // The operator brings its own Secrets up to date.
        if why != HandsOff::OperatorManaged {
            let trusted = pointer.trusted_certificates();
            for missing in self.bundle.iter().filter(|ours| !trusted.contains(ours)) {
                warnings.push(format!("it does not trust {}; update it by hand", describe(missing)));
            }
        }
        let Some(keys) = &self.keys else { return warnings };
        let fault = match self.token_of(pointer).map(|token| keys.verify(&token, self.now)) {
            None => "it has no token, so --auth enforce refuses its machines with 401".into(),
            Some(Err(refusal)) => format!("--auth enforce refuses its token ({})", refusal.reason.as_str()),
            Some(Ok(_)) => "its token is not renewed, so --auth enforce will refuse its machines".to_owned(),
        };
        warnings.push(format!("{fault}; point their MachineSet at a Secret of your own that has a token"));
        warnings
    }

    fn token_of(&self, pointer: &Pointer) -> Option<String> {
        pointer.server_entry(&self.pools)?.token()
    }

    fn with_new_token(&self, pointer: Pointer, pool: &str) -> Result<Pointer, PlanError> {
        let Some(keys) = &self.keys else { return Ok(pointer) };
        let claims = Claims {
            pool: Some(pool.into()),
            host: None,
            iat: self.now,
            exp: self.now + self.token_seconds,
            boot: None,
        };
        let token = Some(Token::Set(sign(keys, &claims)?));
        Ok(pointer.edit(&Edit { token, known_pools: self.pools.clone(), ..Edit::default() })?.pointer)
    }

    /// Returns a new token if one is due, and when the token that the stub ends up with expires.
    fn renewed_token(
        &self,
        pointer: &Pointer,
        warnings: &mut Vec<String>,
    ) -> Result<(Option<Token>, Option<i64>), PlanError> {
        let Some(keys) = &self.keys else { return Ok((None, None)) };
        let Some(held) = self.token_of(pointer) else {
            let advice = "add one with `pointer update --token`";
            warnings.push(format!("it has no token, so --auth enforce refuses its machines with 401; {advice}"));
            return Ok((None, None));
        };
        // Signing whatever a Secret claims would give a token to anyone who can write one.
        let Ok(authentic) = keys.authenticate(&held) else {
            let fault = "its token is not signed by a key in --token-key-file, so it is not renewed";
            warnings.push(format!("{fault}, and --auth enforce refuses its machines"));
            return Ok((None, None));
        };
        let claims = authentic.claims;
        let own_lifetime = if claims.iat > 0 { claims.exp.saturating_sub(claims.iat) } else { 0 };
        let lifetime = own_lifetime.max(self.token_seconds);
        if authentic.by_first_key && claims.exp.saturating_sub(self.now) > lifetime / 2 {
            return Ok((None, Some(claims.exp)));
        }
        let claims = Claims { iat: self.now, exp: self.now.saturating_add(lifetime), ..claims };
        Ok((Some(Token::Renew(sign(keys, &claims)?)), Some(claims.exp)))
    }
}

fn sign(keys: &Keys, claims: &Claims) -> Result<String, PlanError> {
    keys.sign(claims).map_err(|error| PlanError::Signing(error.to_string()))
}

fn describe(certificate: &Certificate) -> String {
    format!("{} ({})", certificate.summary.subject, &certificate.fingerprint()[..16])
}
