//! One entry of `spec.pools`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::read::Reader;
use super::{FleetVersion, InstallerSettings, Reference, filled, install_disk, names_hint};
use crate::document::text::printable;
use crate::document::{Code, Element, Entry, Findings, Severity, Text};
use crate::fleet::bmc::BmcSettings;
use crate::fleet::image::{Image, check_kernel_argument};
use crate::fleet::text_template::TextTemplate;
use crate::fleet::variables::Variables;
use crate::resource::Fields;

pub struct PoolDefinition {
    pub configs: Vec<Reference>,
    pub image: Option<Text>,
    /// These are for the network boot. They are as written, not filled in.
    pub kernel_arguments: Vec<Text>,
    /// Each of those that is a template is here by its text, with its offset in the file.
    pub(in crate::fleet) kernel_templates: HashMap<Text, (TextTemplate, usize)>,
    /// A machine with neither this nor a disk of its own runs from memory.
    pub install_disk: Option<Text>,
    pub installer: InstallerSettings,
    /// The pool says that its machines are meant to run from memory.
    pub live: bool,
    /// Its machines' BMCs mount their ISOs, in place of a network boot.
    pub boots_from_media: bool,
    /// These are the fleet's settings, with the pool's own over them.
    pub(in crate::fleet) bmc: Option<BmcSettings>,
    /// The fleet's variables, with the pool's own over them.
    pub(in crate::fleet) variables: Arc<Variables>,
    pub(in crate::fleet) offset: usize,
}

impl PoolDefinition {
    /// Returns the kernel arguments that are no templates.
    pub fn arguments_for_any_machine(&self) -> Vec<Text> {
        self.kernel_arguments.iter().filter(|text| !self.kernel_templates.contains_key(*text)).cloned().collect()
    }

    /// Whether a machine with no settings of its own would run from memory, though the pool does not say `live`.
    pub(in crate::fleet) fn runs_from_memory_unasked(&self) -> bool {
        self.image.is_some() && self.install_disk.is_none() && !self.live
    }
}

impl Reader<'_> {
    pub fn pool(
        &mut self,
        entry: &Entry,
        version: FleetVersion,
        fleet_variables: &Variables,
        images: &BTreeMap<Text, Image>,
        fleet_bmc: Option<&BmcSettings>,
    ) -> PoolDefinition {
        let offset = entry.key_span.range().start;
        let mut findings = Findings::default();
        let mut pool = Fields::root(&entry.node, &mut findings);
        pool.only(
            &["configs", "vars", "image", "kernelArguments", "installDisk", "installer", "live", "boot", "bmc"],
            Severity::Error,
        );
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
        let install_disk = install_disk::read(&mut pool);
        let installer = self.installer(pool.object("installer"), version);
        let live = pool.flag("live");
        if live && install_disk.is_some() {
            pool.error("installDisk", "a live pool runs from memory, so it cannot have an installDisk")
                .code(Code::ConflictingFields)
                .hint("remove this, or `live: true`");
        }
        let boot = pool.text("boot");
        if !matches!(&*boot, "" | "network" | "media") {
            pool.error("boot", "expected `network` or `media`").code(Code::FleetField);
        }
        let kernel_templates = self.kernel_templates(&entry.node, version);
        let kernel_arguments = pool.list("kernelArguments", |text| {
            // A template is checked for each host, once it is filled in.
            if !kernel_templates.contains_key(text) {
                check_kernel_argument(text)?;
            }
            Ok(text.clone())
        });
        let bmc = BmcSettings::read(&mut pool, fleet_bmc);
        let mut variables = fleet_variables.clone();
        variables.extend(self.vars(pool.object("vars").node));
        self.add_beneath(&format!("pools.{}", printable(&entry.key)), &entry.node, &findings);
        PoolDefinition {
            configs,
            image,
            kernel_arguments,
            kernel_templates,
            install_disk,
            installer,
            live,
            boots_from_media: &*boot == "media",
            bmc,
            variables: variables.into(),
            offset,
        }
    }

    fn kernel_templates(&mut self, pool: &Element, version: FleetVersion) -> HashMap<Text, (TextTemplate, usize)> {
        let mut templates = HashMap::new();
        for item in pool.get("kernelArguments").map_or(&[][..], Element::items) {
            let Some(text) = item.text().filter(|text| TextTemplate::has_syntax(text)) else { continue };
            let offset = item.span.range().start;
            if version == FleetVersion::V1alpha1 {
                let message = "in v1alpha1 a kernel argument is no template, so the kernel gets it with its braces";
                let hint = "v1beta1 fills it in for each host; `validate --upgrade` lists what else changes";
                let warning = self.source.at(offset, Severity::Warning, message);
                self.diagnostics.push(warning.with_code(Code::Unfilled).with_hint(hint));
                continue;
            }
            match TextTemplate::compile(text.clone(), self.source.clone(), item.span) {
                Ok(template) => _ = templates.insert(text.clone(), (template, offset)),
                Err(fault) => self.diagnostics.push(*fault),
            }
        }
        templates
    }
}
