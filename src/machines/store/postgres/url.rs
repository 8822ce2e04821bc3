//! A `postgres://` URL and the `PG…` variables, as libpq reads them. No message here quotes the URL.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::tls::SslMode;
use crate::document::text::printable;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];
const DEFAULT_PORT: u16 = 5432;
/// This is where Debian's and Fedora's servers listen.
pub(super) const DEFAULT_SOCKETS: &str = "/var/run/postgresql";
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ENCODE: &str = "write a /, ? or @ in a user or a password as %2F, %3F or %40";

/// Each parameter is here with the variable that stands in for it.
const PARAMETERS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// It has no `Debug`, since it may hold a password, and it is displayed without one.
#[derive(Clone)]
pub struct DatabaseUrl {
    /// These are tried in order. A host that begins with `/` is the directory of a socket.
    pub(super) servers: Vec<(String, u16)>,
    pub(super) user: String,
    pub(super) database: String,
    pub(super) ssl_mode: SslMode,
    pub(super) connect_timeout: Duration,
    home: Option<PathBuf>,
    parameters: BTreeMap<String, String>,
}

impl DatabaseUrl {
    pub fn is_meant_by(text: &str) -> bool {
        SCHEMES.iter().any(|scheme| text.starts_with(scheme))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        Self::with_variables(text, |name| std::env::var(name).ok())
    }

    fn with_variables(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut parameters = parameters_of(text.trim())?;
        for (name, stand_in) in PARAMETERS {
            if let Some(value) = variable(stand_in).filter(|value| !value.is_empty()) {
                parameters.entry(name.into()).or_insert(value);
            }
        }
        let get = |name| parameters.get(name).map(String::as_str);
        if !matches!(get("channel_binding"), None | Some("disable" | "prefer" | "require")) {
            return Err("channel_binding must be disable, prefer or require".into());
        }
        if !matches!(get("target_session_attrs"), None | Some("any" | "read-write" | "primary")) {
            return Err("the state must be written, so target_session_attrs can only be read-write".into());
        }
        let seconds = get("connect_timeout").map(str::parse::<u16>).transpose();
        let seconds = seconds.or(Err("connect_timeout must be a number of seconds"))?.filter(|seconds| *seconds > 0);
        let servers = servers(get("host").unwrap_or_default(), get("port").unwrap_or_default())?;
        let user = get("user").map(String::from).or_else(|| variable("USER")).or_else(|| variable("LOGNAME"));
        let user = user.ok_or("it names no user; begin it with postgres://USER@")?;
        Ok(Self {
            servers,
            database: get("dbname").unwrap_or(&user).into(),
            user,
            ssl_mode: SslMode::of(get("sslmode"), get("sslrootcert"))?,
            connect_timeout: seconds.map_or(DEFAULT_CONNECT_TIMEOUT, |seconds| Duration::from_secs(seconds.into())),
            home: variable("HOME").map(PathBuf::from),
            parameters,
        })
    }

    pub(super) fn get(&self, parameter: &str) -> Option<&str> {
        self.parameters.get(parameter).map(String::as_str)
    }

    /// Returns the file that the parameter names, or else the one in the home directory if that exists.
    pub(super) fn file(&self, parameter: &str, in_home: &str) -> Option<PathBuf> {
        let default = || self.home.as_ref().map(|home| home.join(in_home)).filter(|path| path.exists());
        self.get(parameter).map(PathBuf::from).or_else(default)
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = |(host, port): &(String, u16)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{}:{port}", host.replace('/', "%2F")),
        };
        let servers = self.servers.iter().map(server).collect::<Vec<_>>().join(",");
        write!(out, "postgres://{}@{}/{}", printable(&self.user), printable(&servers), printable(&self.database))
    }
}

/// An empty part counts as a missing one.
fn parameters_of(text: &str) -> Result<BTreeMap<String, String>, String> {
    let rest = SCHEMES.iter().find_map(|scheme| text.strip_prefix(scheme));
    let rest = rest.ok_or("expected a URL such as postgres://mcs@db.example.com/mcs")?;
    let (login, rest) = match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
        Some(end) => (&rest[..end], &rest[end + 1..]),
        None => ("", rest),
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    // A part of a password would otherwise be taken for a name, and be shown as one.
    if user.contains('?') || database.contains('@') {
        return Err(ENCODE.into());
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(host_and_port).unzip();
    let hosts = hosts.join(",");
    let ports = if ports.iter().all(|port| port.is_empty()) { String::new() } else { ports.join(",") };
    let mut pairs =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let is_known = |(name, _): &(&str, &str)| PARAMETERS.iter().any(|(known, _)| known == name);
        pairs.push(pair.split_once('=').filter(is_known).ok_or_else(|| {
            format!("it has a parameter that is none of {}", PARAMETERS.map(|(name, _)| name).join(", "))
        })?);
    }
    let decoded = |(name, value): (&str, &str)| match percent_decode_str(value).decode_utf8() {
        Ok(value) if !value.contains('\0') => Ok((name.into(), value.into())),
        _ => Err(format!("its {name} is not text once its % signs are decoded; write a % as %25")),
    };
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(decoded).collect()
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn servers(hosts: &str, ports: &str) -> Result<Vec<(String, u16)>, String> {
    let port = |text: &str| if text.is_empty() { Ok(DEFAULT_PORT) } else { text.parse() };
    let ports: Result<Vec<_>, _> = ports.split(',').map(port).collect();
    let ports = ports.map_err(|_| format!("its port is not a number up to 65535; {ENCODE}"))?;
    let hosts: Vec<_> = hosts.split(',').map(|host| if host.is_empty() { DEFAULT_SOCKETS } else { host }).collect();
    if ports.len() != 1 && ports.len() != hosts.len() {
        return Err("it needs one port, or one for each host".into());
    }
    Ok(hosts.into_iter().map(String::from).zip(ports.into_iter().cycle()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, variables: &[(&str, &str)]) -> Result<DatabaseUrl, String> {
        let variables = BTreeMap::from_iter(variables.iter().copied());
        DatabaseUrl::with_variables(text, |name| variables.get(name).map(|value| value.to_string()))
    }

    #[test]
    fn each_form_of_url_is_read_and_shown_without_its_password() {
        for (text, shown, password) in [
            ("postgres://a:s3@db/b", "postgres://a@db:5432/b", Some("s3")),
            ("postgresql://a:s%2F3+@x@db:7\n", "postgres://a@db:7/a", Some("s/3+@x")),
            ("postgres://a:s?3#:@db/b?sslmode=require", "postgres://a@db:5432/b", Some("s?3#:")),
            ("postgres://[::1]:7,db/b?user=a&password=s@3", "postgres://a@[::1]:7,db:5432/b", Some("s@3")),
            ("postgres://a@/b?host=/run/db&port=7", "postgres://a@%2Frun%2Fdb:7/b", None),
            ("postgres://", "postgres://me@%2Fvar%2Frun%2Fpostgresql:5432/me", None),
        ] {
            let url = parse(text, &[("USER", "me")]).unwrap();
            assert_eq!((&*url.to_string(), url.get("password")), (shown, password), "{text}");
        }
    }

    #[test]
    fn a_variable_counts_only_where_the_url_is_silent() {
        let variables = [("PGHOST", "h"), ("PGPORT", "7"), ("PGUSER", "u"), ("PGDATABASE", "d"), ("PGPASSWORD", "p")];
        for (text, shown, password) in
            [("postgres://", "postgres://u@h:7/d", "p"), ("postgres://a:s@db/b", "postgres://a@db:7/b", "s")]
        {
            let url = parse(text, &variables).unwrap();
            assert_eq!((&*url.to_string(), url.get("password")), (shown, Some(password)));
        }
    }

    #[test]
    fn a_mistake_is_named_without_any_part_of_the_password() {
        for (text, words) in [
            ("mysql://a:hunter@db/b", "expected a URL"),
            ("postgres://a:hunter/hunter@db/b", "%2F"),
            ("postgres://a:12/hunter@db/b", "%2F"),
            ("postgres://a:hunter/b", "port is not a number"),
            ("postgres://db?password=hunter@hunter", "%40"),
            ("postgres://a@db/b?password=x&hunter=2", "none of host"),
            ("postgres://a:hunter%ff@db/b", "its password is not text"),
            ("postgres://a:hunter@db/b?sslmode=yes", "sslmode must be"),
            ("postgres://a:hunter@db/b?sslmode=require&sslrootcert=system", "verify-full"),
            ("postgres://a:hunter@db/b?port=1,2", "one for each host"),
            ("postgres://:hunter@db/b", "names no user"),
        ] {
            let error = parse(text, &[]).err().unwrap_or_else(|| panic!("{text} was accepted"));
            assert!(error.contains(words) && !error.contains("hunter"), "{text}: {error}");
        }
    }
}
