//! The row that is offered for a machine which the inventory lacks.

use super::Machine;
use crate::document::text::printable;
use crate::fleet::Inventory;

/// Returns a row in the order of the inventory's columns. The operator fills in the name. There is none if the
/// machine gave no identity that the inventory has a column for, since that row would match nothing.
pub fn offered_row(machine: &Machine, inventory: &Inventory) -> Option<String> {
    if machine.is_listed {
        return None;
    }
    let identity_in = |column: &str| {
        let identity = machine.identities.iter().find(|identity| identity.kind.as_str() == column)?;
        // A spreadsheet would run a cell that begins like a formula.
        (!identity.value.starts_with(['=', '+', '-', '@'])).then(|| printable(&identity.value))
    };
    let cell = |column: &str| match column {
        "name" => "NAME".to_owned(),
        "pool" => machine.pool.as_deref().unwrap_or("POOL").to_owned(),
        other => identity_in(other).unwrap_or_default(),
    };
    let (headings, separator) = inventory.headings();
    let columns: Vec<_> = headings.into_iter().map(|(_, variable)| variable).collect();
    columns.iter().find_map(|column| identity_in(column))?;
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    writer.write_record(columns.into_iter().map(cell)).ok()?;
    Some(String::from_utf8_lossy(&writer.into_inner().ok()?).trim_end_matches('\n').to_owned())
}
