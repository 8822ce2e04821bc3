//! The room that a CoreOS ISO leaves for an initrd and for kernel arguments. `coreos-installer iso` fills the same.

use std::io;
use std::ops::Range;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Volume;
use crate::runtime::net::Patch;

const INITRD_INDEX: &str = "coreos/igninfo.json";
const ARGUMENTS_INDEX: &str = "coreos/kargs.json";
/// An ISO from before 2023 has no index for its initrd.
const USUAL_INITRD: &str = "images/ignition.img";
const MOST_INDEX_BYTES: u64 = 64 << 10;
const MOST_ARGUMENT_BYTES: u64 = 2048;
const MOST_BOOT_LOADERS: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct EmbedAreas {
    initrd: Range<u64>,
    /// Each boot loader's config has one.
    lines: Vec<Line>,
    /// These are the arguments that the ISO came with.
    arguments: String,
}

#[derive(Debug, Clone, PartialEq)]
struct Line {
    place: Range<u64>,
    end: u8,
    padding: u8,
}

#[derive(Deserialize)]
struct InitrdIndex {
    file: String,
    #[serde(default)]
    offset: u64,
    length: Option<u64>,
}

#[derive(Deserialize)]
struct ArgumentsIndex {
    size: u64,
    files: Vec<LineIndex>,
}

#[derive(Deserialize)]
struct LineIndex {
    path: String,
    offset: u64,
    end: Option<char>,
    pad: Option<char>,
}

impl EmbedAreas {
    pub fn of(volume: &mut Volume) -> io::Result<Self> {
        let usual = || InitrdIndex { file: USUAL_INITRD.into(), offset: 0, length: None };
        let InitrdIndex { file, offset, length } = read_index(volume, INITRD_INDEX)?.unwrap_or_else(usual);
        let initrd = part_of(volume, &file, offset, length)?;

        let index: ArgumentsIndex = read_index(volume, ARGUMENTS_INDEX)?.ok_or_else(|| lacks(ARGUMENTS_INDEX))?;
        let is_usual = index.size <= MOST_ARGUMENT_BYTES && (1..=MOST_BOOT_LOADERS).contains(&index.files.len());
        let unusual = || io::Error::other(format!("its {ARGUMENTS_INDEX} does not describe room for kernel arguments"));
        if !is_usual {
            return Err(unusual());
        }
        let byte = |letter: char| u8::try_from(letter).map_err(|_| unusual());
        let mut lines = Vec::new();
        for LineIndex { path, offset, end, pad } in index.files {
            let place = part_of(volume, &path, offset, Some(index.size))?;
            lines.push(Line { place, end: byte(end.unwrap_or('\n'))?, padding: byte(pad.unwrap_or('#'))? });
        }

        let mut places: Vec<_> = lines.iter().map(|line| &line.place).chain([&initrd]).collect();
        places.sort_by_key(|place| place.start);
        if places.windows(2).any(|pair| pair[0].end > pair[1].start) {
            return Err(io::Error::other("its places for a config and for kernel arguments overlap"));
        }
        let first = String::from_utf8(volume.read_at(lines[0].place.clone())?).map_err(|_| unusual())?;
        let arguments = first.trim_end_matches([lines[0].padding, lines[0].end].map(char::from)).trim().into();
        Ok(Self { initrd, lines, arguments })
    }

    /// A line also holds the ISO's own arguments, a space and its end.
    pub fn room_for_arguments(&self) -> usize {
        let line = self.lines.iter().map(|line| line.place.end - line.place.start).min().unwrap_or_default();
        (line as usize).saturating_sub(self.arguments.len() + 2)
    }

    /// Returns what to lay over the ISO for it to have this initrd, and these arguments after its own.
    pub fn fill(&self, initrd: Vec<u8>, arguments: &str) -> Result<Vec<Patch>, String> {
        let mut patches = vec![patch("its pointer takes", &self.initrd, initrd, 0)?];
        for line in &self.lines {
            let mut text = format!("{} {arguments}", self.arguments).into_bytes();
            text.push(line.end);
            patches.push(patch("its kernel arguments take", &line.place, text, line.padding)?);
        }
        Ok(patches)
    }
}

fn patch(subject: &str, place: &Range<u64>, bytes: Vec<u8>, padding: u8) -> Result<Patch, String> {
    let room = place.end - place.start;
    if bytes.len() as u64 > room {
        return Err(format!("{subject} {} bytes, and the ISO has room for {room}", bytes.len()));
    }
    Ok(Patch { place: place.clone(), bytes, padding })
}

fn read_index<T: DeserializeOwned>(volume: &mut Volume, path: &str) -> io::Result<Option<T>> {
    let parsed = volume.read(path, MOST_INDEX_BYTES)?.map(|text| serde_json::from_slice(&text)).transpose();
    parsed.map_err(|error| io::Error::other(format!("its {path} is malformed at line {}", error.line())))
}

fn part_of(volume: &mut Volume, path: &str, offset: u64, length: Option<u64>) -> io::Result<Range<u64>> {
    let file = volume.find(path)?.ok_or_else(|| lacks(path))?;
    let start = file.start.saturating_add(offset);
    let end = length.map_or(file.end, |length| start.saturating_add(length));
    if start >= end || end > file.end {
        return Err(io::Error::other(format!("its {} is shorter than its index says", path.escape_debug())));
    }
    Ok(start..end)
}

fn lacks(path: &str) -> io::Error {
    io::Error::other(format!("it has no {}", path.escape_debug()))
}
