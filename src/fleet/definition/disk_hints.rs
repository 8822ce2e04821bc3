//! An `installDisk` that describes the disk, for machines on which its name is not known.

use std::ops::RangeInclusive;

use crate::document::nearest;
use crate::document::text::printable;

const KEYS: [&str; 7] = ["serial", "wwn", "model", "transport", "rotational", "size", "pick"];
const MAX_BYTES: usize = 500;
/// A disk that is sold as 1 TB has 1,000,204,886,016 bytes, so each bound gives way by this fraction.
const SLACK: f64 = 0.01;
const NOT_A_SIZE: &str = "a size reads 480G, 400G..1T, 400G.. or ..1T, in M, G or T, or in Mi, Gi or Ti";

/// All the hints must hold for a disk. The texts are in the form that `fold` gives.
#[derive(Debug, Default, PartialEq)]
pub struct DiskHints {
    serial: Option<String>,
    wwn: Option<String>,
    model: Option<String>,
    transport: Option<String>,
    rotational: Option<bool>,
    size: Option<RangeInclusive<u64>>,
    pub pick: Option<Pick>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    Smallest,
    Largest,
}

/// The facts are those of one disk that hints can ask about.
pub struct DiskFacts<'a> {
    pub serial: Option<&'a str>,
    pub wwn: Option<&'a str>,
    pub model: Option<&'a str>,
    pub transport: Option<&'a str>,
    pub rotational: Option<bool>,
    pub bytes: u64,
}

impl DiskHints {
    /// Whether an `installDisk` is meant as hints, valid or not. Any other is a path.
    pub fn are_meant(install_disk: &str) -> bool {
        !install_disk.starts_with('/') && install_disk.contains('=')
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("hints for a disk have at most {MAX_BYTES} bytes"));
        }
        let mut hints = Self::default();
        let mut seen = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (key, value, after) = next_hint(rest)?;
            if seen.contains(&key) {
                return Err(format!("the hint `{key}` is given twice, and all hints must hold"));
            }
            hints.set(key, value)?;
            seen.push(key);
            rest = after.trim_start();
        }
        if seen.is_empty() {
            return Err("there is no hint, so any disk would match".into());
        }
        Ok(hints)
    }

    /// Whether every hint but `pick` holds. A hint about something that the disk does not tell does not hold.
    pub fn hold_for(&self, disk: &DiskFacts<'_>) -> bool {
        let is = |wanted: &Option<String>, own: Option<String>| wanted.is_none() || *wanted == own;
        let has_model = |wanted: &String| disk.model.is_some_and(|own| fold(own).contains(wanted));
        is(&self.serial, disk.serial.map(fold))
            && is(&self.wwn, disk.wwn.map(fold_wwn))
            && is(&self.transport, disk.transport.map(fold))
            && self.model.as_ref().is_none_or(has_model)
            && self.rotational.is_none_or(|wanted| disk.rotational == Some(wanted))
            && self.size.as_ref().is_none_or(|range| range.contains(&disk.bytes))
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let folded = if key == "wwn" { fold_wwn(value) } else { fold(value) };
        if value.contains(char::is_control) {
            return Err("a hint cannot hold a line break or control character".into());
        }
        match (key, &*folded) {
            _ if !KEYS.contains(&key) => return Err(unknown(key)),
            (_, "") => return Err(format!("the hint `{key}` has no value")),
            ("serial", _) => self.serial = Some(folded),
            ("wwn", _) => self.wwn = Some(folded),
            ("model", _) => self.model = Some(folded),
            ("transport", _) => self.transport = Some(folded),
            ("rotational", "true" | "yes" | "1") => self.rotational = Some(true),
            ("rotational", "false" | "no" | "0") => self.rotational = Some(false),
            ("rotational", _) => return Err("the hint `rotational` is `true` or `false`".into()),
            ("size", range) => self.size = Some(size_range(range)?),
            (_, "smallest") => self.pick = Some(Pick::Smallest),
            (_, "largest") => self.pick = Some(Pick::Largest),
            _ => return Err("the hint `pick` is `smallest` or `largest`".into()),
        }
        Ok(())
    }
}

/// Returns the first hint's key and value, and the text after it.
fn next_hint(text: &str) -> Result<(&str, &str, &str), String> {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let Some((key, value)) = word.split_once('=') else {
        let advice = "each reads KEY=VALUE, with `_` for a space in the value";
        return Err(format!("`{}` is no hint for a disk: {advice}", printable(word)));
    };
    if let Some(quoted) = text[key.len() + 1..].strip_prefix('"') {
        let (value, after) = quoted.split_once('"').ok_or("a hint's quote is never closed")?;
        return Ok((key, value, after));
    }
    if value.contains('=') {
        return Err("hints for a disk are separated by spaces".into());
    }
    Ok((key, value, &text[word.len()..]))
}

fn unknown(key: &str) -> String {
    let advice = match nearest(key, KEYS) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the hints are {}", KEYS.join(", ")),
    };
    format!("there is no hint `{}` for a disk; {advice}", printable(key))
}

/// One release of lsblk prints a space where another prints udev's `_`, and vendors pad with several.
fn fold(text: &str) -> String {
    text.to_lowercase().replace('_', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fold_wwn(text: &str) -> String {
    let folded = fold(text);
    ["wwn-", "0x", "eui.", "naa."].iter().fold(&*folded, |rest, prefix| rest.trim_start_matches(prefix)).to_owned()
}

fn size_range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let bound = |text: &str| (!text.is_empty()).then(|| bytes(text.trim()).ok_or(NOT_A_SIZE)).transpose();
    match (bound(least)?, bound(most)?) {
        (None, None) => Err(NOT_A_SIZE),
        (Some(least), Some(most)) if least > most => Err("a range of sizes begins with the smaller one"),
        (least, most) => {
            let least = least.map_or(0, |bytes| (bytes * (1.0 - SLACK)) as u64);
            Ok(least..=most.map_or(u64::MAX, |bytes| (bytes * (1.0 + SLACK)) as u64))
        }
    }
}

fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.')?);
    let unit = unit.trim_start();
    let factor = match unit.strip_suffix('b').unwrap_or(unit) {
        "m" => 1e6,
        "g" => 1e9,
        "t" => 1e12,
        "mi" => 1024_f64.powi(2),
        "gi" => 1024_f64.powi(3),
        "ti" => 1024_f64.powi(4),
        _ => return None,
    };
    Some(number.parse::<f64>().ok().filter(|_| !number.starts_with('.'))? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DISK: DiskFacts<'_> = DiskFacts {
        serial: Some("S4EW 01"),
        wwn: Some("0x5002538e"),
        model: Some("Samsung SSD  870 EVO"),
        transport: None,
        rotational: Some(false),
        bytes: 1_000_204_886_016,
    };

    #[test]
    fn a_disk_matches_however_its_facts_are_spelled_and_only_if_all_hold() {
        let holds = |text| DiskHints::parse(text).unwrap().hold_for(&DISK);
        let texts = ["serial=s4ew_01", "wwn=5002538E", "model=SSD_870", "model=\"Samsung SSD 870\" rotational=false"];
        for text in texts.into_iter().chain(["size=1T", "size=400G..1TB", "size=931.5GiB", "size=1T..", "size=..1Ti"]) {
            assert!(holds(text), "{text}");
        }
        for text in ["serial=S4EW", "wwn=0x5", "transport=sata", "model=870 rotational=1", "size=960G", "size=1Ti.."] {
            assert!(!holds(text), "{text}");
        }
    }

    #[test]
    fn a_slip_is_refused_with_its_cause() {
        for (text, cause) in [
            ("seriall=A", "did you mean `serial`"),
            ("serial=", "no value"),
            ("model=_", "no value"),
            ("wwn=0x", "no value"),
            ("model=Samsung SSD", "`SSD` is no hint"),
            ("model=\"Samsung SSD", "never closed"),
            ("serial=A,size=1T", "separated by spaces"),
            ("serial=A serial=B", "twice"),
            ("size=400", "a size reads"),
            ("size=..", "a size reads"),
            ("size=1G...2T", "a size reads"),
            ("size=1T..400G", "smaller"),
            ("rotational=ssd", "`true` or `false`"),
            ("pick=first", "`smallest` or `largest`"),
            ("", "any disk would match"),
        ] {
            assert!(DiskHints::parse(text).is_err_and(|error| error.contains(cause)), "{text}");
        }
    }
}
