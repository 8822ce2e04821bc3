//! A row that an operator can complete, and add to one of the inventory's files.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::header::Header;
use super::{Host, Inventory};
use crate::document::text::printable;

const IDENTITIES: [&str; 3] = ["mac", "uuid", "serial"];

/// Each cell that is still to be filled in holds a mark such as `<ip>`, which the inventory refuses.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewRow {
    /// There is none while the fleet has no inventory.
    pub file: Option<String>,
    pub header: String,
    pub row: String,
    /// The file lacks this column, which is the last of the header.
    pub new_column: Option<String>,
}

/// Returns what stands in a column's cell until the operator fills it in.
pub(super) fn mark_of(variable: &str) -> String {
    format!("<{}>", printable(variable))
}

impl Inventory {
    /// `known` gives a variable's value, if the machine has one. The row is for the first file that suits it best.
    pub fn new_row(&self, known: impl Fn(&str) -> Option<String>) -> NewRow {
        let identities: Vec<_> = IDENTITIES.into_iter().filter(|identity| known(identity).is_some()).collect();
        let pool = known("pool");
        let has_identity = |header: &Header| identities.iter().any(|identity| header.column(identity).is_some());
        let takes_pool = |header: &Header| header.column("pool").is_some() || header.pool.as_deref() == pool.as_deref();
        let sheets = self.headers.iter().enumerate();
        let sheet = sheets.min_by_key(|(_, header)| (!has_identity(header), !takes_pool(header)));

        let (mut columns, separator) = match sheet {
            Some((_, header)) => (header.headings().collect(), header.separator),
            None => self.headings(),
        };
        let has_column = |identity: &&str| columns.iter().any(|(_, variable)| variable == identity);
        let new_column = identities.first().copied().filter(|_| !identities.iter().any(has_column));
        let missing_identity = IDENTITIES.into_iter().find(has_column).filter(|_| identities.is_empty());
        columns.extend(new_column.map(|identity| (identity, identity)));

        let is_needed = |variable: &str| match variable {
            "" => false,
            "name" | "pool" => true,
            _ if IDENTITIES.contains(&variable) => missing_identity == Some(variable),
            _ => sheet.is_some_and(|(sheet, _)| self.is_always_filled(sheet, variable, pool.as_deref())),
        };
        let cell = |variable: &str| known(variable).or_else(|| is_needed(variable).then(|| mark_of(variable)));
        NewRow {
            file: sheet.map(|(_, header)| printable(&header.file)),
            header: line(columns.iter().map(|(heading, _)| printable(heading)), separator),
            row: line(columns.iter().map(|(_, variable)| cell(variable).unwrap_or_default()), separator),
            new_column: new_column.map(str::to_owned),
        }
    }

    /// A column that a pool's templates need is filled in each of its rows, or the fleet would not be valid. Any pool
    /// counts while the machine's is unknown or has no rows.
    fn is_always_filled(&self, sheet: usize, variable: &str, pool: Option<&str>) -> bool {
        let rows = || self.hosts.iter().filter(|host| host.sheet == sheet);
        let is_filled = |host: &Host| self.cell(host, variable).is_some();
        let is_filled_in = |pool: &str| rows().filter(|host| *host.pool == *pool).all(is_filled);
        let pools: BTreeSet<&str> = rows().map(|host| &*host.pool).collect();
        match pool.filter(|pool| pools.contains(pool)) {
            Some(pool) => is_filled_in(pool),
            None => pools.is_empty() || pools.into_iter().any(is_filled_in),
        }
    }
}

impl NewRow {
    /// Says what to do with the row, with code in backticks.
    pub fn instruction(&self) -> String {
        let file = self.file.as_ref().map_or("a file that `spec.inventory` names".into(), |file| format!("`{file}`"));
        let column =
            self.new_column.as_ref().map(|column| format!(", with the new column `{column}`")).unwrap_or_default();
        format!("Add this row to {file}{column}, and fill in or clear each `<…>`")
    }
}

impl fmt::Display for NewRow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}. The first line is the header.\n{}\n{}", self.instruction(), self.header, self.row)
    }
}

fn line(cells: impl Iterator<Item = String>, separator: u8) -> String {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    // Writing to memory cannot fail.
    _ = writer.write_record(cells);
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).trim_end_matches('\n').to_owned()
}
