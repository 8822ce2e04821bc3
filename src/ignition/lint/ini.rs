//! Files of `[section]` and `key=value` lines, as systemd and as NetworkManager read them.

use std::borrow::Cow;

#[derive(Default)]
pub(super) struct Ini<'a> {
    /// Each section's name, with its line.
    pub sections: Vec<(usize, &'a str)>,
    pub settings: Vec<Setting<'a>>,
    /// The first line that is not a section, a setting within one, or a comment.
    pub malformed: Option<usize>,
}

pub(super) struct Setting<'a> {
    pub line: usize,
    pub section: &'a str,
    pub key: &'a str,
    pub value: Cow<'a, str>,
}

impl<'a> Ini<'a> {
    pub fn of_systemd(text: &'a str) -> Self {
        let mut ini = Self::default();
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim_ascii));
        let mut lines = lines.filter(|(_, line)| !line.starts_with(['#', ';']));
        while let Some((number, line)) = lines.next() {
            let Some(setting) = ini.add(number, line) else { continue };
            while setting.value.ends_with('\\') {
                let value = setting.value.to_mut();
                value.pop();
                value.push(' ');
                value.push_str(lines.next().map_or("", |(_, next)| next));
            }
        }
        ini
    }

    /// GLib has no `;` comments and no continued lines, and keeps the spaces at the end of a value.
    pub fn of_keyfile(text: &'a str) -> Self {
        let mut ini = Self::default();
        for (number, line) in (1..).zip(text.lines().map(str::trim_ascii_start)) {
            if !line.starts_with('#') {
                ini.add(number, line);
            }
        }
        ini
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.sections.iter().any(|(_, section)| *section == name)
    }

    pub fn in_section(&self, section: &str) -> impl DoubleEndedIterator<Item = &Setting<'a>> {
        self.settings.iter().filter(move |setting| setting.section == section)
    }

    /// Returns the last, which is the one that counts.
    pub fn get(&self, section: &str, key: &str) -> Option<&Setting<'a>> {
        self.settings.iter().rfind(|setting| setting.section == section && setting.key == key)
    }

    pub fn value(&self, section: &str, key: &str) -> Option<&str> {
        self.get(section, key).map(|setting| &*setting.value)
    }

    fn add(&mut self, number: usize, line: &'a str) -> Option<&mut Setting<'a>> {
        if let Some(name) = line.trim_ascii_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            self.sections.push((number, name));
        } else if let Some((key, value)) = line.split_once('=').filter(|(key, _)| !key.is_empty())
            && let Some((_, section)) = self.sections.last()
        {
            let value = value.trim_ascii_start().into();
            return Some(self.settings.push_mut(Setting { line: number, section, key: key.trim_ascii_end(), value }));
        } else if !line.is_empty() {
            self.malformed.get_or_insert(number);
        }
        None
    }
}
