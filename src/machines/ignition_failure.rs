//! What a record may keep of the line with which Ignition gave up.

use std::sync::LazyLock;

use regex_lite::Regex;

const MARK: &str = "Ignition failed:";

/// Each is a part of a config that Ignition's errors quote, and what takes its place.
const HIDDEN: [(&str, &str); 5] = [
    // A program's arguments can hold a password's hash or a disk's key, and its output is seldom of use.
    (r#"Cmd: ("[^"]*").*? Stdout: ".*?" Stderr: "#, "$1 said "),
    (r#"Cmd: ("[^"]*").*"#, "$1"),
    (r#"data:(?:\\.|[^"\\])*"#, "data:…"),
    // Any part of a URL but its host may be what grants access.
    (r#"([a-zA-Z][a-zA-Z0-9+.-]*://)(?:[^\s"/]*@)?([\w.:\[\]-]*)(?:\\.|[^\s"\\])*"#, "$1$2/…"),
    (r#"\$[0-9a-z]{1,2}\$[^\s"']+"#, "<hash>"),
];

/// Returns Ignition's last line in the text, or else the name of the unit that failed. Nothing else of it is kept.
pub fn failure_line(text: &str, unit: &str) -> String {
    static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        HIDDEN.iter().filter_map(|(pattern, stand_in)| Some((Regex::new(pattern).ok()?, *stand_in))).collect()
    });
    let Some(line) = text.lines().rev().find_map(|line| Some(&line[line.find(MARK)?..])) else {
        let is_a_name =
            !unit.is_empty() && unit.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter));
        return format!("{} failed in the initramfs", if is_a_name { unit } else { "one of Ignition's units" });
    };
    PATTERNS.iter().fold(line.to_owned(), |line, (pattern, stand_in)| pattern.replace_all(&line, *stand_in).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ignitions_own_line_is_kept_and_nothing_that_a_config_hides() {
        for (said, kept) in [
            ("a file exists there already", "a file exists there already"),
            (r#"Get "https://me:SECRET@host:8443/SECRET?a=SECRET": EOF"#, r#"Get "https://host:8443/…": EOF"#),
            ("fetching s3://bucket/SECRET failed", "fetching s3://bucket/… failed"),
            (r#"parse "data:,a \"SECRET\" b": invalid"#, r#"parse "data:…": invalid"#),
            (
                r#"status 6: Cmd: "useradd" "--password" "SECRET" Stdout: "SECRET" Stderr: "no group '$6$SECRET'""#,
                r#"status 6: "useradd" said "no group '<hash>'""#,
            ),
            (r#"status 1: Cmd: "clevis" "SECRET"#, r#"status 1: "clevis""#),
        ] {
            let journal = format!("GET https://SECRET\n}}CRITICAL : Ignition failed: {said}\nSECRET");
            assert_eq!(failure_line(&journal, ""), format!("Ignition failed: {kept}"));
        }
        assert_eq!(failure_line("SECRET", "ignition-disks.service"), "ignition-disks.service failed in the initramfs");
    }
}
