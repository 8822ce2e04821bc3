//! Slash-separated paths on the machine being configured, compared by whole segments.

pub const UNIT_DIR: &str = "/etc/systemd/system";

/// Absolute, with no `.`, `..` or empty segment.
pub fn normalise(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    format!("/{}", segments.join("/"))
}

pub fn is_normal(path: &str) -> bool {
    path == "/"
        || path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(|segment| !matches!(segment, "" | "." | "..")))
}

/// `path` as seen from inside `directory`, if it is that directory or lies beneath it.
pub fn relative_to<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    match path.strip_prefix(directory.trim_end_matches('/'))? {
        "" => Some("/"),
        rest => rest.starts_with('/').then_some(rest),
    }
}

/// Every directory above `path`, from the top down and the root aside.
///
/// It stops at 4096 bytes and at 128 levels. No real path goes further, and looking each one up would be quadratic.
pub fn ancestors(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    let path = &path[..path.floor_char_boundary(4096)];
    let path = path.match_indices('/').nth(129).map_or(path, |(end, _)| &path[..end]);
    path.match_indices('/').filter(|(index, _)| *index > 0).map(|(index, _)| &path[..index])
}

pub fn dropin(directory: &str, unit: &str, dropin: &str) -> String {
    format!("{directory}/{unit}.d/{dropin}")
}
