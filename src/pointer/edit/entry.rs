//! The server entry: the reference whose path ends in `/config/<pool>`, or in `/config` for a fleet.

use std::collections::BTreeSet;

use super::{Error, Pointer};
use crate::auth::token::Claims;
use crate::document::edit::Seg::{self, Index, Key};
use crate::ignition::url::Url;
use crate::ignition::{Config, v3};
use crate::resource::{HostId, HostKind, is_plain_name};

pub(super) const AMBIGUOUS: &str =
    "several references end in /config/<pool> or /config, and none is clearly this server's";
pub const NO_SERVER_ENTRY: &str = "no reference's path ends in /config/<pool> or /config";

#[derive(Clone, Copy)]
pub struct ServerEntry<'a> {
    pub resource: &'a v3::Resource,
    pub url: Url<'a>,
    /// It is empty for `/config`, where a fleet's inventory chooses the pool.
    pub pool: &'a str,
    /// This is its place in the `merge` list. A `replace` has none.
    pub position: Option<usize>,
}

/// The signs that a reference is ours and not another server's. Each field outweighs all that follow it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    has_known_pool: bool,
    has_our_token: bool,
    is_on_wanted_host: bool,
    is_on_our_port: bool,
    names_a_pool: bool,
    is_replacement: bool,
    has_wanted_pool: bool,
}

impl<'a> ServerEntry<'a> {
    pub(super) fn of(resource: &'a v3::Resource, position: Option<usize>) -> Option<Self> {
        let url = Url::parse(resource.source.as_deref()?).ok().filter(Url::is_http)?;
        Some(Self { resource, url, pool: pool_of(&url)?, position })
    }

    pub fn named_pool(&self) -> Option<&'a str> {
        Some(self.pool).filter(|pool| !pool.is_empty())
    }

    pub fn token(&self) -> Option<String> {
        let in_header = self.resource.http_headers.iter().find_map(bearer);
        let ours = in_header.filter(|held| Claims::unverified(held).is_some()).map(str::to_owned);
        ours.or_else(|| self.url.parameter("token")).or(in_header.map(str::to_owned))
    }

    pub fn hosts(&self) -> Vec<HostId> {
        let pairs = form_urlencoded::parse(self.url.query.unwrap_or_default().as_bytes());
        pairs.filter_map(|(name, value)| HostId::new(HostKind::from_parameter(&name)?, &value).ok()).collect()
    }

    fn has_our_token(&self) -> bool {
        self.token().is_some_and(|token| Claims::unverified(&token).is_some())
    }

    /// Any web server may have a path that ends in `/config`, so that alone says little.
    fn merely_ends_in_config(&self) -> bool {
        self.pool.is_empty() && !self.has_our_token() && self.hosts().is_empty()
    }

    fn likeness(&self, known_pools: &BTreeSet<String>, wanted: Option<&Url<'_>>) -> Likeness {
        Likeness {
            has_known_pool: self.named_pool().is_some_and(|pool| known_pools.contains(pool)),
            has_our_token: self.has_our_token(),
            is_on_wanted_host: wanted.is_some_and(|wanted| wanted.host_and_port() == self.url.host_and_port()),
            is_on_our_port: matches!(self.url.split_host().1, Some("22623" | "22624" | "22630")),
            names_a_pool: self.named_pool().is_some(),
            is_replacement: self.position.is_none(),
            has_wanted_pool: wanted.and_then(pool_of) == Some(self.pool),
        }
    }
}

impl Pointer {
    /// Returns the likeliest entry, and the first of those that are alike.
    pub fn server_entry(&self, known_pools: &BTreeSet<String>) -> Option<ServerEntry<'_>> {
        self.likeliest_entries(known_pools, None).first().copied()
    }

    /// Refuses to choose between entries that are alike.
    pub fn sure_server_entry(&self, known_pools: &BTreeSet<String>) -> Result<Option<ServerEntry<'_>>, Error> {
        match self.likeliest_entries(known_pools, None)[..] {
            [_, _, ..] => Err(Error::refused(AMBIGUOUS)),
            ref entries => Ok(entries.first().copied()),
        }
    }

    /// Lists every reference, with its place in the `merge` list.
    pub(super) fn references(&self) -> impl Iterator<Item = (Option<usize>, &v3::Resource)> {
        let (merged, replacement) = match &self.config {
            Config::V2(config) => (&config.ignition.config.append[..], &config.ignition.config.replace),
            Config::V3(config) => (&config.ignition.config.merge[..], &config.ignition.config.replace),
        };
        let merged = merged.iter().enumerate().map(|(position, resource)| (Some(position), resource));
        replacement.source.is_some().then_some((None, replacement)).into_iter().chain(merged)
    }

    pub(super) fn reference_path(&self, position: Option<usize>) -> Vec<Seg<'static>> {
        let list = if self.spec().is_v2() { "append" } else { "merge" };
        let place = position.map_or(vec![Key("replace")], |position| vec![Key(list), Index(position)]);
        [vec![Key("ignition"), Key("config")], place].concat()
    }

    pub(super) fn likeliest_entries(
        &self,
        known_pools: &BTreeSet<String>,
        wanted: Option<&Url<'_>>,
    ) -> Vec<ServerEntry<'_>> {
        let mut all: Vec<_> = self.references().filter_map(|(at, resource)| ServerEntry::of(resource, at)).collect();
        if all.iter().any(|entry| entry.named_pool().is_some()) {
            all.retain(|entry| !entry.merely_ends_in_config());
        } else if wanted.and_then(pool_of).is_some_and(|pool| !pool.is_empty()) {
            // A pool's URL goes beside a stranger's `/config`, and never over it.
            all.retain(|entry| {
                let likeness = entry.likeness(known_pools, wanted);
                !entry.merely_ends_in_config() || likeness.is_on_our_port || likeness.is_on_wanted_host
            });
        }
        let best = all.iter().map(|entry| entry.likeness(known_pools, wanted)).max();
        all.retain(|entry| Some(entry.likeness(known_pools, wanted)) == best);
        all
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnusableUrl(&'static str);

impl From<UnusableUrl> for &'static str {
    fn from(error: UnusableUrl) -> Self {
        error.0
    }
}

/// Checks a URL that a user typed. Its path may be left out, to keep the one that the pointer has.
pub fn check_server_url(text: &str) -> Result<Url<'_>, UnusableUrl> {
    let url = Url::parse(text).map_err(UnusableUrl)?;
    let (host, port) = url.split_host();
    if !url.is_http() || host.is_empty() {
        return Err(UnusableUrl("it must start with https:// or http:// and a host"));
    }
    if host.contains(':') && !url.host_and_port().starts_with('[') {
        return Err(UnusableUrl("an IPv6 address needs brackets, as in https://[fd00::1]:22623/config/worker"));
    }
    if port.is_some_and(|port| port.parse::<u16>().is_err()) {
        return Err(UnusableUrl("its port is out of range"));
    }
    if pool_of(&url).is_none() && !matches!(url.path, "" | "/") {
        return Err(UnusableUrl("its path must end in /config/<pool>, or in /config for a fleet"));
    }
    if let Some(mac) = url.parameter("mac") {
        HostId::new(HostKind::Mac, &mac).map_err(UnusableUrl)?;
    }
    Ok(url)
}

pub(super) fn bearer(header: &v3::Header) -> Option<&str> {
    let (scheme, token) = header.value.as_deref()?.split_once(' ')?;
    (header.name.eq_ignore_ascii_case("authorization") && scheme.eq_ignore_ascii_case("bearer")).then(|| token.trim())
}

/// Returns an empty name for `/config`, and nothing for a path that is not this server's.
pub(super) fn pool_of<'a>(url: &Url<'a>) -> Option<&'a str> {
    let (parent, last) = url.path.strip_suffix('/').unwrap_or(url.path).rsplit_once('/')?;
    if parent.ends_with("/config") && is_plain_name(last) {
        return Some(last);
    }
    (last == "config").then_some("")
}
