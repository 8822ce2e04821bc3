//! One row of a sheet, read as a host.

use super::header::Header;
use super::junk::Junk;
use super::new_row::mark_of;
use super::{Host, identities};
use crate::document::text::printable;
use crate::document::{Code, Severity, Text};
use crate::fleet::cells::Cells;
use crate::fleet::declarations::placeholders;
use crate::fleet::definition::{
    Definition, FleetVersion, PoolDefinition, SheetDefinition, check_install_disk, names_hint,
};
use crate::fleet::files::within_directory;
use crate::fleet::grouped_findings::RowFindings;
use crate::fleet::image::check_kernel_cell;
use crate::resource::{HostId, is_plain_name};

/// Why a row cannot be a host.
pub(super) struct Fault {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

impl Fault {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code: Code::InventoryRow, message: message.into(), hint: hint.into() }
    }

    fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }
}

pub(super) struct RowReader<'a, 'source> {
    pub definition: &'a Definition,
    pub settings: &'a SheetDefinition,
    pub header: &'a Header,
    pub cells: &'a [&'a str],
    pub offset: usize,
    pub findings: &'a mut RowFindings<'source>,
}

impl<'a> RowReader<'a, '_> {
    pub fn host(mut self, sheet: usize, position: usize, all_cells: &mut Cells) -> Result<Host, Fault> {
        self.refuse_swallowed_rows()?;
        self.refuse_marks()?;
        let name = self.name()?;
        let (pool_name, pool) = self.pool()?;
        let identities = self.identities()?;
        let image = self.image()?;
        let host = Host {
            name,
            pool: pool_name.clone(),
            identities,
            install_disk: self.install_disk(pool, image.is_some())?,
            image,
            kernel_arguments: self.kernel_arguments()?,
            configs: self.configs()?,
            position,
            sheet,
            offset: self.offset,
            cells: all_cells.add_row(self.cells),
        };
        if host.kernel_arguments.is_some() && host.image.is_none() && pool.image.is_none() {
            let message = "the machine has no image, so its `kernelArguments` reach no kernel";
            let hint =
                "these are for the network boot; set the installed system's under `kernel_arguments` in a config";
            self.warn(Code::KernelArguments, message.into(), hint);
        }
        self.warn_of_odd_cells();
        Ok(host)
    }

    fn cell(&self, variable: &str) -> Option<&'a str> {
        self.cell_at(self.header.column(variable)?.index)
    }

    fn cell_at(&self, index: usize) -> Option<&'a str> {
        self.cells.get(index).copied().filter(|cell| !cell.is_empty())
    }

    /// Returns a cell that overrides its pool's setting. In `v1alpha1` it is only a variable.
    fn setting(&self, variable: &str) -> Option<&'a str> {
        self.cell(variable).filter(|_| self.definition.version == FleetVersion::V1beta1)
    }

    fn warn(&mut self, code: Code, message: String, hint: &str) {
        self.findings.add(self.offset, Severity::Warning, code, message, hint);
    }

    /// Two stray quotes make one cell of all the rows between them, and those hosts would be lost.
    fn refuse_swallowed_rows(&self) -> Result<(), Fault> {
        let is_a_row = |line: &str| {
            let fields: Vec<_> = line.split([',', ';', '\t']).collect();
            let has_pool = fields.iter().any(|field| self.definition.pools.contains_key(field.trim()));
            let is_as_wide = line.split(char::from(self.header.separator)).count() >= self.header.width().max(2);
            (fields.len() > 2 && has_pool) || (self.settings.pool.is_some() && is_as_wide)
        };
        if self.cells.iter().any(|cell| cell.lines().skip(1).any(is_a_row)) {
            return Err(Fault::new(
                "a quote that opens in this row takes in the rows after it",
                "close it, or remove it",
            ));
        }
        Ok(())
    }

    /// An offered row that was pasted as it is must not become a machine.
    fn refuse_marks(&self) -> Result<(), Fault> {
        for column in self.header.columns() {
            let cell = self.cell_at(column.index).filter(|cell| cell.starts_with('<'));
            if let Some(mark) = cell.filter(|cell| *cell == mark_of(&column.variable)) {
                return Err(Fault::new(
                    format!("the row still has the mark `{mark}`"),
                    "fill in the cell, or clear it",
                ));
            }
        }
        Ok(())
    }

    fn name(&self) -> Result<Text, Fault> {
        match self.cell("name") {
            None => Err(Fault::new("the row has no name", "name the machine, or clear the row")),
            Some(name) if is_plain_name(name) => Ok(name.into()),
            Some(_) => {
                Err(Fault::new("a name may hold only letters, digits, `-`, `.` and `_`", "use the machine's hostname"))
            }
        }
    }

    fn pool(&self) -> Result<(&'a Text, &'a PoolDefinition), Fault> {
        let pools = &self.definition.pools;
        let asked = self.cell("pool").or(self.settings.pool.as_deref()).unwrap_or_default();
        pools.get_key_value(asked).ok_or_else(|| {
            let message = match asked {
                "" => "the row has no pool".into(),
                _ => format!("there is no pool `{}`", printable(asked)),
            };
            Fault::new(message, names_hint(asked, pools)).with_code(Code::UnknownPool)
        })
    }

    fn identities(&mut self) -> Result<Box<[HostId]>, Fault> {
        let mac_cells: Vec<_> = self.header.mac_indexes.iter().filter_map(|index| self.cell_at(*index)).collect();
        let all = identities::read(&mac_cells, self.cell("uuid"), self.cell("serial"))?;
        let (placeholders, real): (Vec<_>, Vec<_>) = all.into_iter().partition(HostId::is_placeholder);
        for placeholder in placeholders {
            let what = format!("the {} `{}`", placeholder.kind.as_str(), printable(&placeholder.value));
            if real.is_empty() {
                let message =
                    format!("{what} is a placeholder that many machines share, and the row has no other identity");
                return Err(Fault::new(message, "give the row the machine's MAC").with_code(Code::InventoryPlaceholder));
            }
            let message = format!("{what} is a placeholder that many machines share, so it is ignored");
            self.warn(Code::InventoryPlaceholder, message, "clear the cell");
        }
        if real.is_empty() {
            let hint = "fill in one, so that the machine can be recognised";
            return Err(Fault::new("the row has no mac, uuid or serial", hint));
        }
        Ok(real.into())
    }

    fn image(&self) -> Result<Option<Text>, Fault> {
        let Some(asked) = self.setting("image") else { return Ok(None) };
        let images = &self.definition.images;
        match images.get_key_value(asked) {
            Some((name, _)) => Ok(Some(name.clone())),
            None => {
                Err(Fault::new(format!("`spec.images` has no image `{}`", printable(asked)), names_hint(asked, images)))
            }
        }
    }

    fn install_disk(&mut self, pool: &PoolDefinition, has_own_image: bool) -> Result<Option<Text>, Fault> {
        if let Some(own) = self.cell("install_disk") {
            check_install_disk(own).map_err(|cause| Fault::new(cause, "leave the cell empty for the pool's disk"))?;
            if pool.live {
                let message = "the row has an installDisk, but its pool is live and so runs from memory";
                return Err(Fault::new(message, "clear the cell, or move the row to another pool"));
            }
            return Ok(Some(own.into()));
        }
        if pool.install_disk.is_none() && !pool.live && (has_own_image || pool.image.is_some()) {
            let message = "the machine has an image and no installDisk, so it would run from memory";
            let hint = "give the row or its pool an `installDisk`, or give the pool `live: true` if that is meant";
            if self.definition.version == FleetVersion::V1beta1 {
                return Err(Fault::new(message, hint).with_code(Code::NoInstallDisk));
            }
            // This is how `v1alpha1` asks for a live machine, but a cell may also have been cleared by mistake.
            if self.header.column("install_disk").is_some() {
                self.warn(Code::NoInstallDisk, message.into(), hint);
            }
        }
        Ok(pool.install_disk.clone())
    }

    fn kernel_arguments(&self) -> Result<Option<Text>, Fault> {
        let Some(cell) = self.setting("kernel_arguments") else { return Ok(None) };
        let arguments = cell.split_whitespace().collect::<Vec<_>>().join(" ");
        check_kernel_cell(&arguments).map_err(|cause| {
            Fault::new(format!("in `kernelArguments`, {cause}"), "leave the cell empty for the pool's arguments")
                .with_code(Code::KernelArguments)
        })?;
        Ok(Some(arguments.into()))
    }

    fn configs(&self) -> Result<Box<[String]>, Fault> {
        let paths = self.cell("configs").unwrap_or_default().split_whitespace().map(within_directory);
        paths.collect::<Result<_, _>>().map_err(|cause| {
            Fault::new(format!("in `configs`, {cause}"), "keep the file beside fleet.yaml, or beneath it")
        })
    }

    fn warn_of_odd_cells(&mut self) {
        if self.cells.len() < self.header.width() {
            let missing = printable(self.header.heading(self.header.width() - 1));
            let message = format!("the row has fewer cells than the header, so it does not reach `{missing}`");
            let hint = "check that each value is under its heading, and add a separator for each empty cell";
            self.warn(Code::InventoryShortRow, message, hint);
        }
        for (index, cell) in self.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let heading = self.header.heading(index);
            if heading.is_empty() {
                let message = format!("column {} has no heading, so its values are ignored", index + 1);
                self.warn(Code::InventoryRow, message, "give it a heading");
            } else if let Some(junk) = Junk::of(cell) {
                let message = format!("the cell under `{}` holds {}", printable(heading), junk.what());
                self.warn(Code::InventoryJunkCell, message, junk.cure());
            } else if placeholders(cell).any(|name| self.header.column(name).is_some()) {
                let message =
                    format!("a cell is no template, so the one under `{}` keeps its braces", printable(heading));
                self.warn(Code::Unfilled, message, "put the expression in the template that reads this column");
            }
        }
    }
}
