//! CSV as a spreadsheet saves it: any of three separators, a title above the header, and empty rows.

use std::cmp::Reverse;

use csv::StringRecord;

use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Source};

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// The header must be among this many rows that hold anything.
const HEADER_WITHIN: usize = 50;
const HEADINGS_SHOWN: usize = 30;
const MAP_THEM: &str = "map the file's own headings in fleet.yaml: \
                        `inventory: [{file: FILE, pool: POOL, columns: {name: HEADING, serial: HEADING}}]`";
/// These open `.xlsx`, `.ods` and `.numbers`, the older `.xls`, and the XML that some programs save as that.
const WORKBOOK_OPENINGS: [&[u8]; 3] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"<?xml"];
pub(super) const MAX_ROWS: usize = 100_000;

pub(super) struct Sheet<Rows> {
    pub header: Row,
    pub rows: Rows,
    /// There are no more rows than this.
    pub most_rows: usize,
}

#[derive(Clone)]
pub(super) struct Row {
    pub separator: u8,
    /// This is where the row starts in the text.
    pub offset: usize,
    cells: StringRecord,
}

impl Row {
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| {
            // A quote counts for CSV only straight after the separator, and people type a space there.
            let unquoted = cell.trim().strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
            unquoted.filter(|inner| cell.starts_with(' ') && !inner.contains('"')).unwrap_or(cell).trim()
        })
    }

    fn filled_cells(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }
}

/// Returns a heading without its case and spacing, to be compared with the columns that have a meaning.
pub(super) fn squashed(heading: &str) -> String {
    heading
        .chars()
        .filter(|letter| !letter.is_whitespace() && !"_-#".contains(*letter))
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn decode(name: &str, bytes: Vec<u8>) -> Result<Source, Box<Diagnostic>> {
    if WORKBOOK_OPENINGS.iter().any(|opening| bytes.trim_ascii_start().starts_with(opening)) {
        let finding = Diagnostic::of_file(Severity::Error, name, "this is a workbook, and an inventory is CSV");
        let hint = "save the sheet as \"CSV UTF-8\", and name that file in fleet.yaml";
        return Err(finding.with_code(Code::Encoding).with_hint(hint).into());
    }
    let mut source = Source::new(name, &bytes)?;
    drop(bytes);
    // Excel for the Mac ends a line with CR alone, and findings count only LF.
    for line_end in ["\r\n", "\r"] {
        if source.text.contains(line_end) {
            source.text = source.text.replace(line_end, "\n");
        }
    }
    Ok(source)
}

/// The header is the first row of which `what_it_lacks` says nothing. No more than `room` rows may follow it.
pub(super) fn read(
    source: &Source,
    room: usize,
    what_it_lacks: impl Fn(&Row) -> Vec<String>,
) -> Result<Sheet<impl Iterator<Item = Row>>, Box<Diagnostic>> {
    if let Some(damage) = source.damage() {
        let message = "this is not UTF-8, and its encoding cannot be told";
        let mut finding = Diagnostic::of_file(Severity::Error, &source.name, message);
        finding.line = damage.line;
        finding.column = damage.column;
        return Err(finding.with_code(Code::Encoding).with_hint("save the sheet as \"CSV UTF-8\"").into());
    }
    let Some(header) = first_rows(&source.text).find(|row| what_it_lacks(row).is_empty()) else {
        return Err(no_header(source, what_it_lacks));
    };
    // The rows are read twice, so that they need never all be held at once.
    let most_rows = count_rows(source, &header, room)?;
    let headings = header.clone();
    let rows = rows_after(&source.text, &header).filter(move |row| !row.cells().eq(headings.cells()));
    Ok(Sheet { header, rows, most_rows })
}

fn count_rows(source: &Source, header: &Row, room: usize) -> Result<usize, Box<Diagnostic>> {
    let mut last = None;
    let mut count = 0;
    for row in rows_after(&source.text, header) {
        if count == room {
            let message = format!("the inventory is past the limit of {MAX_ROWS} rows");
            return Err(fault(source, row.offset, &message, "split the fleet"));
        }
        last = Some(row);
        count += 1;
    }
    // The reader takes all that follows an unclosed quote for one cell, and so would drop those hosts.
    if let Some(last) = last
        && last.cells().any(|cell| cell.contains('\n'))
        && source.text[last.offset..].matches('"').count() % 2 == 1
    {
        let message = "a quote that opens in this row is never closed";
        return Err(fault(source, last.offset, message, "close it, or remove it"));
    }
    Ok(count)
}

/// Says what is wrong with the row that was most likely meant as the header.
fn no_header(source: &Source, what_it_lacks: impl Fn(&Row) -> Vec<String>) -> Box<Diagnostic> {
    // A machine's row, which may hold a password and must not be quoted, is told by its many digits.
    let is_a_word = |cell: &str| cell.matches(|letter: char| letter.is_ascii_digit()).count() < 5;
    let candidates =
        first_rows(&source.text).filter(|row| row.filled_cells().count() > 1 && row.cells().all(is_a_word));
    let Some(meant) = candidates.min_by_key(|row| (what_it_lacks(row).len(), Reverse(row.filled_cells().count())))
    else {
        let message = "no row is a header with `name`, `pool` and one of `mac`, `uuid` and `serial`, \
                       between commas, semicolons or tabs";
        return fault(source, 0, message, &format!("add one, or {MAP_THEM}"));
    };
    let headings: Vec<_> =
        meant.filled_cells().take(HEADINGS_SHOWN).map(|cell| format!("`{}`", printable(cell))).collect();
    let message = format!("{}; the headings are {}", what_it_lacks(&meant).join(", and "), headings.join(", "));
    fault(source, meant.offset, &message, &format!("rename some, or {MAP_THEM}"))
}

fn fault(source: &Source, offset: usize, message: &str, hint: &str) -> Box<Diagnostic> {
    source.at(offset, Severity::Error, message).with_code(Code::InventoryRow).with_hint(hint).into()
}

/// Returns the rows that may be the header, as each separator would split them.
fn first_rows(text: &str) -> impl Iterator<Item = Row> {
    SEPARATORS.into_iter().flat_map(|separator| rows(text, separator).take(HEADER_WITHIN))
}

fn rows_after<'a>(text: &'a str, header: &Row) -> impl Iterator<Item = Row> + use<'a> {
    let start = header.offset;
    rows(text, header.separator).skip_while(move |row| row.offset <= start)
}

/// Returns the rows that hold anything.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    let records =
        reader.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes()).into_records();
    // The text is UTF-8 in memory and rows may be ragged, so no record is an error.
    let rows = records.flatten().map(move |cells| {
        let start = cells.position().map_or(0, |position| position.byte() as usize);
        let line_breaks = text.as_bytes()[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        Row { separator, offset: start + line_breaks, cells }
    });
    rows.filter(|row| row.filled_cells().next().is_some())
}
