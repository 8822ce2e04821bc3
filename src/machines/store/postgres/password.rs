//! Finding the password. Its file is read for each connection, so a rotation needs no restart.

use std::os::unix::fs::PermissionsExt;

use super::url::{DEFAULT_SOCKETS, DatabaseUrl};
use crate::document::text::lenient;
use crate::fs::{self, shown};

/// The error says why there is none, which matters only if the server asks for one.
pub(super) fn password_for(url: &DatabaseUrl, host: &str, port: u16) -> Result<String, String> {
    if let Some(password) = url.get("password") {
        return Ok(password.into());
    }
    let path = url.file("passfile", ".pgpass").ok_or("give it in PGPASSWORD, PGPASSFILE or ~/.pgpass")?;
    let bytes = fs::read(&path).map_err(|error| error.to_string())?;
    // libpq lets no group read it either, but systemd's credentials and Kubernetes' Secrets are handed over that way.
    if path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o027 != 0) {
        return Err(format!("{} is ignored while others have access to it; chmod it to 0600", shown(&path)));
    }
    let host = if host == DEFAULT_SOCKETS { "localhost" } else { host };
    let wanted = [host, &port.to_string(), &url.database, &url.user];
    look_up(&lenient(&bytes), wanted).ok_or_else(|| format!("no line of {} is for this database", shown(&path)))
}

/// Each line is `host:port:database:user:password`, and the first that matches counts.
fn look_up(text: &str, wanted: [&str; 4]) -> Option<String> {
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let matches = |fields: &Vec<String>| {
        fields.len() > wanted.len() && fields.iter().zip(wanted).all(|(field, value)| field == "*" || field == value)
    };
    lines.find(matches)?.into_iter().nth(wanted.len())
}

/// A backslash takes the meaning from the next character.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(letters.next().unwrap_or(letter)),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_counts() {
        let text = "#*:*:*:*:comment\r\n\r\ndb:5432:mcs\r\ndb:5433:*:*:port\r\n\\:\\:1:*:*:*:six\r\n\
                    db:*:mcs:me:a\\:b\\\\c \r\n*:*:*:me:any";
        let found = |wanted| look_up(text, wanted);
        assert_eq!(found(["db", "5432", "mcs", "me"]).unwrap(), "a:b\\c ");
        assert_eq!(found(["db", "5433", "mcs", "me"]).unwrap(), "port");
        assert_eq!(found(["::1", "5432", "mcs", "me"]).unwrap(), "six");
        assert_eq!(found(["other", "5432", "mcs", "me"]).unwrap(), "any");
        assert_eq!(found(["db", "5432", "mcs", "you"]), None);
    }
}
