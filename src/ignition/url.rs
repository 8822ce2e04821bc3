//! URLs as Go's `net/url` reads them, which is what Ignition uses. It is not the WHATWG grammar.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Colons are left, so that a MAC stays readable.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');

/// Writes one `name=value` of a query.
pub fn query_pair(name: &str, value: &str) -> String {
    format!("{name}={}", utf8_percent_encode(value, ESCAPED))
}

/// The parts of a URL, as written. `Display` puts them together again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Url<'a> {
    pub scheme: &'a str,
    /// `user:password@host:port`.
    pub authority: Option<&'a str>,
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub fragment: Option<&'a str>,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err("it holds a control character or line break");
        }
        let (text, fragment) = cut(text, '#');
        let (text, query) = cut(text, '?');
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).ok_or("it has no scheme")?;
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (Some(authority), path)
            }
            None => (None, rest),
        };
        let url = Self { scheme, authority, path, query, fragment };
        let checked = [url.userinfo(), fragment, path.starts_with('/').then_some(path)];
        if !checked.into_iter().flatten().all(has_valid_escapes) {
            return Err("a `%` is not followed by two hex digits");
        }
        url.check_authority()?;
        Ok(url)
    }

    pub fn has_scheme(&self, scheme: &str) -> bool {
        self.scheme.eq_ignore_ascii_case(scheme)
    }

    pub fn is_http(&self) -> bool {
        self.has_scheme("http") || self.has_scheme("https")
    }

    pub fn userinfo(&self) -> Option<&'a str> {
        Some(self.authority?.rsplit_once('@')?.0)
    }

    pub fn host_and_port(&self) -> &'a str {
        self.authority.unwrap_or_default().rsplit('@').next().unwrap_or_default()
    }

    /// The host without an IPv6 literal's brackets, and the port if there is one.
    pub fn split_host(&self) -> (&'a str, Option<&'a str>) {
        let whole = self.host_and_port();
        let (host, port) = match whole.rsplit_once(':') {
            Some((host, port)) if !port.contains(']') => (host, Some(port)),
            _ => (whole, None),
        };
        (host.trim_start_matches('[').trim_end_matches(']'), port)
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.query?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// Returns the URL without the parts that could carry credentials.
    pub fn redacted(&self) -> String {
        // A password with an unescaped `/`, `?` or `#` is parsed as a port and what follows it. So nothing before
        // the last `@` is safe to show, wherever that stands.
        let slashes = if self.authority.is_some() { "//" } else { "" };
        if [self.query, self.fragment].into_iter().flatten().any(|part| part.contains('@')) {
            return format!("{}:{slashes}…", self.scheme);
        }
        let place = match self.path.rsplit_once('@') {
            Some((_, rest)) => format!("…@{rest}"),
            None => format!("{}{}", self.host_and_port(), self.path),
        };
        format!("{}:{slashes}{place}{}", self.scheme, if self.query.is_some() { "?…" } else { "" })
    }

    fn check_authority(&self) -> Result<(), &'static str> {
        let in_userinfo = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:~!$&'()*+,;=%@".contains(&byte);
        if !self.userinfo().unwrap_or_default().bytes().all(in_userinfo) {
            return Err("its user name or password needs percent-encoding");
        }
        let (host, port) = self.split_host();
        let bracketed = self.host_and_port().starts_with('[');
        let in_host =
            |byte: u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"-_.~!$&'()*+,;=:[]<>\"%".contains(&byte);
        // A host may escape only non-ASCII bytes, and the `%` of an IPv6 zone.
        let escapes_ascii = host.split('%').skip(1).any(|escape| !escape.starts_with("25") && escape < "8");
        if !host.bytes().all(in_host)
            || !has_valid_escapes(host)
            || escapes_ascii
            || (bracketed && !self.host_and_port().contains(']'))
        {
            return Err("its host is malformed");
        }
        if !port.unwrap_or_default().bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("its port is not a number");
        }
        Ok(())
    }
}

impl fmt::Display for Url<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:", self.scheme)?;
        let parts = [("//", self.authority), ("", Some(self.path)), ("?", self.query), ("#", self.fragment)];
        parts.into_iter().try_for_each(|(lead, part)| part.map_or(Ok(()), |part| write!(out, "{lead}{part}")))
    }
}

pub fn has_valid_escapes(text: &str) -> bool {
    let is_pair = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_pair)
}

fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_go_and_prints_what_it_read() {
        for url in [
            "HTTP://h",
            "http:///p",
            "http://h/a b",
            "http://h?%zz",
            "http://h:99999",
            "https://u:p@[fe80::1%25e]:1/p?q#f",
        ] {
            assert_eq!(Url::parse(url).unwrap().to_string(), url);
        }
        for url in
            ["http://a b", "http://h:x", "http://h/%zz", "http://%41", "http://h#%", "http://[::1", "/p", "http://h\n"]
        {
            assert!(Url::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn redaction_drops_credentials() {
        for (url, shown) in [
            ("https://u:p@h:1/c?token=t", "https://h:1/c?…"),
            ("http://user:12/SECRET@host:3128", "http://…@host:3128"),
            ("http://user:a@b/SECRET@host/c?token=t", "http://…@host/c?…"),
            ("http://user:12?SECRET@host", "http://…"),
            ("http://user:12#SECRET@host", "http://…"),
            ("http://host/?user=a@b&token=SECRET", "http://…"),
            ("user:SECRET@host", "user:…@host"),
        ] {
            assert_eq!(Url::parse(url).unwrap().redacted(), shown);
        }
    }
}
