//! One entry of `spec.pools`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::read::Reader;
use super::{Reference, check_disk, filled, names_hint};
use crate::document::{Code, Element, Entry, Findings, Severity, Text};
use crate::fleet::image::{Image, check_kernel_argument};
use crate::fleet::variables::{self, Variables};
use crate::resource::Fields;

pub struct PoolDefinition {
    pub configs: Vec<Reference>,
    pub image: Option<Text>,
    /// These are for the network boot, and not for the installed system.
    pub kernel_arguments: Vec<Text>,
    /// A machine with neither this nor a disk of its own runs from memory.
    pub install_disk: Option<Text>,
    /// The pool says that its machines are meant to run from memory.
    pub live: bool,
    /// The fleet's variables, with the pool's own over them.
    pub(in crate::fleet) variables: Arc<Variables>,
    pub(in crate::fleet) offset: usize,
}

impl PoolDefinition {
    /// Whether a machine with no settings of its own would run from memory, though the pool does not say `live`.
    pub(in crate::fleet) fn runs_from_memory_unasked(&self) -> bool {
        self.image.is_some() && self.install_disk.is_none() && !self.live
    }
}

impl Reader<'_> {
    pub fn pool(
        &mut self,
        entry: &Entry,
        fleet_variables: &Variables,
        images: &BTreeMap<Text, Image>,
    ) -> PoolDefinition {
        let offset = entry.key_span.range().start;
        let mut findings = Findings::default();
        let mut pool = Fields::root(&entry.node, &mut findings);
        pool.only(&["configs", "vars", "image", "kernelArguments", "installDisk", "live"], Severity::Error);
        if pool.texts("configs").is_empty() && !pool.findings.has_errors() {
            let finding = self.source.at(offset, Severity::Error, "this pool has no configs");
            self.diagnostics.push(finding.with_code(Code::EmptyPool).with_hint("add `configs: [base.bu]` beneath it"));
        }
        let listed = entry.node.get("configs").map_or(&[][..], Element::items);
        let configs = listed.iter().filter_map(|path| self.reference(path)).collect();
        let image = filled(pool.text("image"));
        if let Some(image) = image.as_ref().filter(|image| !images.contains_key(*image)) {
            let finding = pool.error("image", "`spec.images` has no such image").code(Code::FleetField);
            finding.hint(names_hint(image, images));
        }
        let install_disk = filled(pool.text("installDisk"));
        if let Some(Err(cause)) = install_disk.as_deref().map(check_disk) {
            pool.error("installDisk", cause).code(Code::FleetField);
        }
        let live = pool.flag("live");
        if live && install_disk.is_some() {
            pool.error("installDisk", "a live pool runs from memory, so it cannot have an installDisk")
                .code(Code::ConflictingFields)
                .hint("remove this, or `live: true`");
        }
        let kernel_arguments = pool.list("kernelArguments", |text| check_kernel_argument(text).map(|()| text.clone()));
        let mut variables = fleet_variables.clone();
        variables.extend(variables::read(self.source, pool.object("vars").node, &mut self.diagnostics));
        self.add_beneath("pools", &entry.key, &entry.node, &findings);
        PoolDefinition { configs, image, kernel_arguments, install_disk, live, variables: variables.into(), offset }
    }
}
