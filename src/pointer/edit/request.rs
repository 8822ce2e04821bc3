//! Changing what the server entry asks for: its URL, host, compression and token.

use std::collections::BTreeSet;

use serde_json::json;

use super::entry::{AMBIGUOUS, NO_SERVER_ENTRY, ServerEntry, bearer, check_server_url, pool_of};
use super::{Edit, Error, Pointer};
use crate::auth::token::Claims;
use crate::document::edit::Editor;
use crate::document::edit::Seg::{self, Index, Key};
use crate::ignition::url::{Url, query_pair};
use crate::ignition::{Spec, v3};
use crate::resource::HostKind;

#[derive(Clone)]
pub enum Token {
    /// The token goes in a header where the spec has them, else in the query.
    Set(String),
    /// The token goes wherever the present one is.
    Renew(String),
    Remove,
}

impl Pointer {
    /// Returns the same customisations for another pool, without what belongs to one host or one config.
    pub fn for_pool(&self, pool: &str, known_pools: &BTreeSet<String>) -> Result<Self, Error> {
        let entry = self.server_entry(known_pools).ok_or_else(|| Error::refused("it has no server entry"))?;
        let parent = entry.url.path.trim_end_matches('/').strip_suffix(entry.pool).unwrap_or("/config");
        let path = format!("{}/{pool}", parent.trim_end_matches('/'));
        let mut query = Query::of(&entry.url);
        for kind in HostKind::ALL {
            query.remove(kind.as_str());
        }
        let mut draft = Draft::new(self, entry.position, entry.resource, query);
        draft.editor.remove(&draft.at(&[Key("verification"), Key("hash")]))?;
        draft.place_token(&Token::Remove, false)?;
        draft.write_source(Url { path: &path, ..entry.url })?;
        Self::checked(draft.editor)
    }
}

pub(super) fn apply(pointer: Pointer, edit: &Edit, warnings: &mut Vec<String>) -> Result<Pointer, Error> {
    if edit.url.is_none() && !edit.compress && edit.token.is_none() && edit.hosts.is_empty() {
        return Ok(pointer);
    }
    let wanted = edit.url.as_deref().map(check_server_url).transpose();
    let wanted = wanted.map_err(|cause| Error::refused(format!("the URL is unusable: {cause}")))?;
    let fresh = v3::Resource::default();
    let (old, position, resource) = match (&pointer.likeliest_entries(&edit.known_pools, wanted.as_ref())[..], wanted) {
        ([entry], _) => (entry.url, entry.position, entry.resource),
        ([], Some(_)) if pointer.references().any(|(position, _)| position.is_none()) => {
            return Err(Error::refused("its `replace` points elsewhere, so a node would ignore a server entry"));
        }
        ([], Some(url)) if pool_of(&url).is_some() => (url, Some(pointer.references().count()), &fresh),
        ([], Some(_)) => {
            return Err(Error::refused("the URL's path must end in /config/<pool>, or in /config for a fleet"));
        }
        ([], None) => return Err(Error::refused(format!("{NO_SERVER_ENTRY}; add one with --url"))),
        _ => return Err(Error::refused(AMBIGUOUS)),
    };
    let mut draft = Draft::new(&pointer, position, resource, Query::of(&old));
    if let Some(wanted) = &wanted {
        draft.query.lay_over(&Query::of(wanted));
    }
    for host in &edit.hosts {
        draft.query.set(host.kind.as_str(), &host.value);
    }
    let authority = moved_authority(&old, wanted.as_ref());
    let path = wanted.filter(|url| pool_of(url).is_some()).unwrap_or(old).path;
    let url = Url { scheme: wanted.unwrap_or(old).scheme, authority: Some(&authority), path, ..old };

    let asks_for_gzip = wanted.is_some_and(|url| url.parameter("compress").as_deref() == Some("gzip"));
    if edit.compress || asks_for_gzip {
        draft.query.set("compress", "gzip");
    }
    // The source is written first, so that it leads a new entry.
    draft.write_source(url)?;
    if edit.compress || asks_for_gzip {
        draft.mark_as_gzip()?;
    }
    if let Some(token) = &edit.token {
        draft.place_token(token, url.userinfo().is_some())?;
    }
    draft.write_source(url)?;
    if resource.verification.hash.is_some() && (url.path != old.path || !edit.hosts.is_empty()) {
        warnings.push("the server entry pins a hash, which the new config will not match; update or remove it".into());
    }
    if !url.has_scheme("https") && matches!(edit.token, Some(Token::Set(_))) {
        warnings.push("the URL is plain HTTP, so anyone on the network can read the token".into());
    }
    let edited = Pointer::checked(draft.editor)?;
    let entry =
        edited.references().find(|(at, _)| *at == position).and_then(|(at, resource)| ServerEntry::of(resource, at));
    if entry.is_some_and(|entry| token_is_for_another_pool(&entry)) {
        warnings.push("the token is for another pool than the URL, so the server will refuse it".into());
    }
    Ok(edited)
}

fn token_is_for_another_pool(entry: &ServerEntry<'_>) -> bool {
    let claims = entry.token().and_then(|token| Claims::unverified(&token));
    match (claims.and_then(|claims| claims.pool), entry.named_pool()) {
        (Some(granted), Some(asked)) => granted != asked,
        _ => false,
    }
}

/// Moves the server entry's token from its header to its query, if `target` is a spec without headers.
pub(super) fn fit_token(pointer: &Pointer, target: Spec, known_pools: &BTreeSet<String>) -> Result<Pointer, Error> {
    let has_headers = target == Spec::V2_4 || target >= Spec::V3_1;
    let Some(entry) = pointer.server_entry(known_pools).filter(|_| !has_headers) else {
        return Ok(pointer.clone());
    };
    // A header that holds anything but the entry's token is a gateway's, which would not look in the query.
    let in_header = entry.resource.http_headers.iter().find_map(bearer);
    let Some(token) = entry.token().filter(|token| in_header == Some(token)) else {
        return Ok(pointer.clone());
    };
    let mut draft = Draft::new(pointer, entry.position, entry.resource, Query::of(&entry.url));
    draft.place_token(&Token::Remove, false)?;
    draft.query.set("token", &token);
    draft.write_source(entry.url)?;
    Pointer::checked(draft.editor)
}

/// Returns the new host, with the user's credentials unless it brings its own.
fn moved_authority(old: &Url<'_>, wanted: Option<&Url<'_>>) -> String {
    let host = wanted.unwrap_or(old).host_and_port();
    wanted.and_then(Url::userinfo).or(old.userinfo()).map_or(host.into(), |user| format!("{user}@{host}"))
}

struct Draft<'a> {
    editor: Editor,
    path: Vec<Seg<'static>>,
    query: Query,
    resource: &'a v3::Resource,
    spec: Spec,
}

impl<'a> Draft<'a> {
    fn new(pointer: &Pointer, position: Option<usize>, resource: &'a v3::Resource, query: Query) -> Self {
        let path = pointer.reference_path(position);
        Self { editor: pointer.editor.clone(), path, query, resource, spec: pointer.spec() }
    }

    fn write_source(&mut self, url: Url<'_>) -> Result<(), Error> {
        let query = self.query.0.join("&");
        let query = if query.is_empty() { url.query.filter(|old| old.is_empty()) } else { Some(&*query) };
        Ok(self.editor.set(&self.at(&[Key("source")]), Url { query, ..url }.to_string().into())?)
    }

    fn mark_as_gzip(&mut self) -> Result<(), Error> {
        if self.spec < Spec::V3_1 {
            return Err(Error::refused(format!(
                "spec {} cannot compress a reference; add --spec 3.1",
                self.spec.short()
            )));
        }
        Ok(self.editor.set(&self.at(&[Key("compression")]), "gzip".into())?)
    }

    fn place_token(&mut self, token: &Token, has_userinfo: bool) -> Result<(), Error> {
        let headers = &self.resource.http_headers;
        // A bearer token of another kind than the new one is the user's, and so is one beside a token in the query.
        let is_ours = |token: &str| Claims::unverified(token).is_some();
        let other_kind = matches!(token, Token::Set(new) | Token::Renew(new) if is_ours(new));
        let spared = other_kind || self.query.0.iter().any(|pair| decoded(pair).0 == "token");
        let held = headers.iter().position(|header| bearer(header).is_some_and(|held| is_ours(held) || !spared));
        let taken = has_userinfo || headers.iter().any(|header| header.name.eq_ignore_ascii_case("authorization"));
        let list = self.at(&[Key("httpHeaders")]);
        let at = |rest: &[Seg<'static>]| [&list, rest].concat();
        match (token, held) {
            (Token::Set(new) | Token::Renew(new), Some(index)) => {
                self.editor.set(&at(&[Index(index), Key("value")]), format!("Bearer {new}").into())?;
            }
            (Token::Set(new), None) if self.spec >= Spec::V3_1 && !taken => {
                self.editor.push(&list, json!({"name": "Authorization", "value": format!("Bearer {new}")}))?;
            }
            (Token::Set(new) | Token::Renew(new), None) => {
                self.query.set("token", new);
                return Ok(());
            }
            (Token::Remove, Some(_)) if headers.len() == 1 => self.editor.remove(&list)?,
            (Token::Remove, Some(index)) => self.editor.remove(&at(&[Index(index)]))?,
            (Token::Remove, None) => {}
        }
        if !matches!(token, Token::Renew(_)) {
            self.query.remove("token");
        }
        Ok(())
    }

    fn at(&self, rest: &[Seg<'static>]) -> Vec<Seg<'static>> {
        [&self.path, rest].concat()
    }
}

/// A query's pairs as they were written.
struct Query(Vec<String>);

impl Query {
    fn of(url: &Url<'_>) -> Self {
        Self(
            url.query
                .filter(|query| !query.is_empty())
                .into_iter()
                .flat_map(|query| query.split('&'))
                .map(Into::into)
                .collect(),
        )
    }

    fn set(&mut self, name: &str, value: &str) {
        let already = |pair: &String| decoded(pair) == (name.into(), value.into());
        let written = self.0.iter().find(|pair| already(pair)).cloned();
        let written = written.unwrap_or_else(|| query_pair(name, value));
        self.replace(name, vec![written]);
    }

    fn remove(&mut self, name: &str) {
        self.replace(name, Vec::new());
    }

    fn lay_over(&mut self, other: &Self) {
        for name in other.0.iter().map(|pair| decoded(pair).0) {
            self.replace(&name, other.0.iter().filter(|pair| decoded(pair).0 == name).cloned().collect());
        }
    }

    fn replace(&mut self, name: &str, pairs: Vec<String>) {
        let place = self.0.iter().position(|pair| decoded(pair).0 == name).unwrap_or(self.0.len());
        self.0.retain(|pair| decoded(pair).0 != name);
        self.0.splice(place..place, pairs);
    }
}

fn decoded(pair: &str) -> (String, String) {
    form_urlencoded::parse(pair.as_bytes()).into_owned().next().unwrap_or_default()
}
