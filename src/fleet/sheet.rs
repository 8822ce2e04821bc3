//! CSV as a spreadsheet saves it: any of three separators, a title above the header, and empty rows.

use csv::StringRecord;

use crate::document::{Code, Diagnostic, Severity, Source};

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// The header must be among this many rows that hold anything.
const HEADER_WITHIN: usize = 50;
const MAX_ROWS: usize = 100_000;

pub(super) struct Sheet<Rows> {
    pub header: Row,
    pub rows: Rows,
    /// There are no more rows than this.
    pub most_rows: usize,
}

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
}

/// Returns a heading without its case and spacing, to be compared with the columns that have a meaning.
pub(super) fn squashed(heading: &str) -> String {
    heading
        .chars()
        .filter(|letter| !letter.is_whitespace() && !"_-#".contains(*letter))
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn read(source: &Source) -> Result<Sheet<impl Iterator<Item = Row>>, Box<Diagnostic>> {
    let fault = |offset, message: &str, hint: &str| {
        Box::new(source.at(offset, Severity::Error, message).with_code(Code::InventoryRow).with_hint(hint))
    };
    let Some((header, rest)) = SEPARATORS.into_iter().find_map(|separator| after_header(&source.text, separator))
    else {
        let hint =
            "the header needs `name`, `pool` and one of `mac`, `uuid` and `serial`, between commas, semicolons or tabs";
        return Err(fault(0, "no row is a header with the columns `name` and `pool`", hint));
    };
    // The rows are read twice, so that they need never all be held at once.
    let (mut last, mut count) = (None, 0);
    for row in rest {
        if count == MAX_ROWS {
            return Err(fault(
                row.offset,
                &format!("the inventory is past the limit of {MAX_ROWS} rows"),
                "split the fleet",
            ));
        }
        last = Some(row);
        count += 1;
    }
    // The reader takes all that follows an unclosed quote for one cell, and so would drop those hosts.
    if let Some(last) = last
        && last.cells().any(|cell| cell.contains('\n'))
        && source.text[last.offset..].matches('"').count() % 2 == 1
    {
        return Err(fault(last.offset, "a quote that opens in this row is never closed", "close it, or remove it"));
    }
    let is_comment = |row: &Row| row.cells().find(|cell| !cell.is_empty()).is_some_and(|cell| cell.starts_with('#'));
    let starts_with_name = header
        .cells()
        .find(|cell| !cell.is_empty())
        .is_some_and(|cell| matches!(&*squashed(cell), "name" | "mac" | "pool"));
    let rows = after_header(&source.text, header.separator).into_iter().flat_map(move |(header, rows)| {
        let is_no_machine = move |row: &Row| row.cells().eq(header.cells()) || (starts_with_name && is_comment(row));
        rows.filter(move |row| !is_no_machine(row))
    });
    Ok(Sheet { header, rows, most_rows: count })
}

fn after_header(text: &str, separator: u8) -> Option<(Row, impl Iterator<Item = Row>)> {
    let mut reader = csv::ReaderBuilder::new();
    let records =
        reader.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes()).into_records();
    // The text is UTF-8 in memory and rows may be ragged, so no record is an error.
    let rows = records.flatten().map(move |cells| {
        let start = cells.position().map_or(0, |position| position.byte() as usize);
        let line_breaks = text.as_bytes()[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        Row { separator, offset: start + line_breaks, cells }
    });
    let mut rows = rows.filter(|row| row.cells().any(|cell| !cell.is_empty()));
    let has = |row: &Row, heading: &str| row.cells().any(|cell| squashed(cell) == heading);
    let header = rows.by_ref().take(HEADER_WITHIN).find(|row| has(row, "name") && has(row, "pool"))?;
    Some((header, rows))
}
