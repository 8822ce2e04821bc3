//! `spec.inventory`: the files that list the machines, and how to read each.

use crate::document::Text;

#[derive(Default)]
pub(in crate::fleet) struct SheetOptions {
    /// A row that names no pool is in this one.
    pub pool: Option<Text>,
    /// Each variable is here with the heading that holds it. Only `mac` may be here more than once.
    pub columns: Vec<(Text, Text)>,
}
