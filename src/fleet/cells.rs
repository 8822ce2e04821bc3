//! The text of all the inventory's cells, in one buffer.

use std::ops::Range;

/// The inventory is too small for an offset to pass 32 bits.
#[derive(Default)]
pub(super) struct Cells {
    text: String,
    ends: Vec<u32>,
}

/// These are the numbers of one row's cells.
pub(super) struct CellsOfRow(Range<u32>);

impl Cells {
    pub fn reserve(&mut self, cells: usize, bytes: usize) {
        self.text.reserve_exact(bytes);
        // Each cell takes at least its separator in the file.
        self.ends.reserve_exact(cells.min(bytes));
    }

    pub fn add_row(&mut self, cells: &[&str]) -> CellsOfRow {
        let first = self.ends.len() as u32;
        // A spreadsheet may save thousands of empty columns.
        let used = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        for cell in &cells[..used] {
            self.text += cell;
            self.ends.push(self.text.len() as u32);
        }
        CellsOfRow(first..self.ends.len() as u32)
    }

    /// An empty cell has no value.
    pub fn get(&self, row: &CellsOfRow, column: usize) -> Option<&str> {
        let number = row.0.clone().nth(column)? as usize;
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(&self.text[start as usize..self.ends[number] as usize]).filter(|cell| !cell.is_empty())
    }
}
