//! systemd unit syntax, as Ignition checks it.

const MAX_LINE: usize = 2047;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the unit {cause}")]
pub struct Error {
    line: usize,
    cause: &'static str,
}

/// Checks the syntax, and tells whether `[Install]` holds an option.
pub fn check(text: &str) -> Result<bool, Error> {
    if let Some(index) = text.split('\n').position(|line| line.len() > MAX_LINE) {
        return Err(Error { line: index + 1, cause: "is 2048 bytes or longer" });
    }
    let fail = |rest: &str, cause| Error { line: text[..text.len() - rest.len()].matches('\n').count() + 1, cause };
    let (mut section, mut installable, mut rest) = (None, false, text);
    loop {
        rest = match section {
            None => rest.trim_start_matches(|letter| !matches!(letter, '[' | '#' | ';')),
            Some(_) => rest.trim_start(),
        };
        match rest.bytes().next() {
            None => return Ok(installable),
            Some(b'#' | b';') => rest = skip_lines(rest, |line| line.strip_suffix(' ').unwrap_or(line).ends_with('\\')),
            Some(b'[') => {
                let (name, after) =
                    rest[1..].split_once(']').ok_or_else(|| fail(rest, "opens a section without closing it"))?;
                let (tail, next) = after.split_once('\n').unwrap_or((after, ""));
                if !tail.trim().is_empty() {
                    return Err(fail(after, "has text after the section's name"));
                }
                (section, rest) = (Some(name), next);
            }
            Some(_) => {
                let end = rest.find(['=', '\r', '\n']).filter(|end| rest[*end..].starts_with('='));
                let end =
                    end.ok_or_else(|| fail(rest, "is not `Name=value`; a continued line must end in a backslash"))?;
                installable |= section == Some("Install");
                rest = skip_lines(&rest[end..], |line| line.ends_with('\\'));
            }
        }
    }
}

fn skip_lines(mut text: &str, continues: impl Fn(&str) -> bool) -> &str {
    while let Some((line, rest)) = text.split_once('\n') {
        if !continues(line) {
            return rest;
        }
        text = rest;
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_units_pass() {
        assert_eq!(check("preamble # [not a section\n[Install]\nWantedBy=a \\\n  b\n"), Ok(true));
        assert_eq!(check("[Unit]\n# comment \\ \nstill the comment\n=\n[Install]\n"), Ok(false));
    }

    #[test]
    fn a_fault_names_its_line() {
        let long = format!("[A]\nB={}", "x".repeat(2046));
        for (text, line) in [
            ("[Unit", 1),
            ("[A] # no", 1),
            ("[A]\nB=\\ \nc\n", 3),
            ("[A]\nB=\\\r\nc", 3),
            ("[A]\nB=\\\n\nc", 4),
            (&long, 2),
        ] {
            assert_eq!(check(text).unwrap_err().line, line, "{text:?}");
        }
    }
}
