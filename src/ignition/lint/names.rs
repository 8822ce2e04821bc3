//! Lists of well-known names, and slips in typing them.

/// Names with spaces between them, which keeps a long list readable.
#[derive(Clone, Copy)]
pub(super) struct Names(pub &'static str);

impl Names {
    pub fn iter<'a>(self) -> impl Iterator<Item = &'a str> + Clone {
        self.0.split_ascii_whitespace()
    }

    pub fn contains(self, name: &str) -> bool {
        self.iter().any(|known| known == name)
    }

    pub fn listed(self) -> String {
        self.iter().collect::<Vec<_>>().join(", ")
    }
}

/// Returns the name that `written` is one slip from, unless it is among the names itself.
///
/// This is stricter than `nearest`, for where a name that is not listed may well be right.
pub(super) fn slip_of<'a>(written: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    if names.clone().any(|name| name == written) {
        return None;
    }
    names.into_iter().find(|name| is_slip(written, name))
}

fn is_slip(written: &str, name: &str) -> bool {
    /// A shorter word is one letter from too many others.
    const SHORTEST: usize = 5;
    const LONGEST: usize = 255;
    let letters = |text| str::bytes(text).filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase());
    if letters(written).eq(letters(name)) {
        return true;
    }
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    if stem.len() < SHORTEST || name.len() > LONGEST || written.len().abs_diff(name.len()) > 1 {
        return false;
    }
    // `data1` and `data2` are two things.
    let without_digits = |text| letters(text).filter(|byte| !byte.is_ascii_digit());
    strsim::osa_distance(written, name) == 1 && !without_digits(written).eq(without_digits(name))
}

/// Whether the text has a placeholder that some later tool is to fill in, so that nothing can be said of it.
pub(super) fn is_unfilled(text: &str) -> bool {
    ["${", "{{", "{%"].iter().any(|opening| text.contains(opening))
}

/// Quotes a key, unless it could be a line of a secret that happens to end in `=`.
pub(super) fn shown_key(key: &str) -> String {
    let is_word = key.len() <= 24 && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_word { format!("`{key}`") } else { "this key".into() }
}
