//! One Ignition config.

use std::fmt;
use std::sync::Arc;

use super::Error;
use crate::document::{Code, Diagnostic, Element, Findings, Source, json};
use crate::ignition::{self, Spec, TranslateOptions};

/// A valid Ignition config. Its `Debug` shows no contents, since configs hold secrets.
#[derive(Clone)]
pub struct Config {
    pub(crate) model: ignition::Config,
    warnings: Vec<Diagnostic>,
    name: String,
    /// The text that it was read from, to place later findings in.
    origin: Option<Arc<(Source, Element)>>,
}

impl Config {
    /// Reads JSON or YAML, in UTF-8 or UTF-16. A `name` that ends in `.ign` or `.json` means JSON, and one in
    /// `.yaml` or `.yml` means YAML. Under any other name, text that opens with `{"` is JSON.
    ///
    /// ```
    /// use machine_config_server::{Config, Spec};
    ///
    /// let config = Config::parse("a.ign", br#"{"ignition": {"version": "3.2.0"}, "storag": {}}"#)?;
    /// assert_eq!(config.spec(), Spec::V3_2);
    /// assert_eq!(config.warnings()[0].hint.as_deref(), Some("did you mean `storage`?"));
    /// # Ok::<(), machine_config_server::Error>(())
    /// ```
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let source = Source::new(name, bytes).map_err(|fault| Error(vec![*fault]))?;
        let root = source.config_document().map_err(|fault| Error(vec![*fault]))?;
        let (model, findings) = ignition::Config::read(&root);
        let diagnostics = source.damage().into_iter().chain(source.locate_all(&root, &findings)).collect();
        match model {
            Some(model) => {
                Ok(Self { model, warnings: diagnostics, name: name.into(), origin: Some((source, root).into()) })
            }
            None => Err(Error(diagnostics)),
        }
    }

    /// The spec that it declares.
    pub fn spec(&self) -> Spec {
        self.model.spec()
    }

    /// What was noticed while it was read, translated or merged.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The same meaning in another spec, or an error that names each field which `spec` cannot hold.
    ///
    /// ```
    /// use machine_config_server::{Config, Spec, TranslateOptions};
    ///
    /// let text = br#"{"ignition": {"version": "3.3.0"}, "kernelArguments": {"shouldExist": ["nosmt"]}}"#;
    /// let refusal = Config::parse("a.ign", text)?.translate(Spec::V3_2, &TranslateOptions::default()).unwrap_err();
    /// assert!(refusal.diagnostics()[0].field.starts_with("kernelArguments"));
    /// # Ok::<(), machine_config_server::Error>(())
    /// ```
    pub fn translate(&self, spec: Spec, options: &TranslateOptions) -> Result<Self, Error> {
        if spec != self.spec() && !Spec::served().contains(&spec) {
            return Err(Error::about(
                &self.name,
                Code::SpecVersion,
                format!("spec {spec} is read but not written; use 2.2 or later"),
            ));
        }
        let mut findings = Findings::default();
        let model = ignition::translate(self.model.clone(), spec, options, &mut findings);
        let warnings = Error::unless_clean([self.warnings.clone(), self.located(&findings)].concat())?;
        Ok(Self { model, warnings, name: self.name.clone(), origin: self.origin.clone() })
    }

    /// Lays each config over those before it, as Ignition does. The result has the newest input's spec.
    ///
    /// Spec 2 has no merge of its own, so such configs are lifted to spec 3 first.
    ///
    /// ```
    /// use machine_config_server::{Config, Spec, TranslateOptions};
    ///
    /// let base = Config::parse("a", b"{ignition: {version: 3.2.0}, storage: {files: [{path: /a, mode: 0644}]}}")?;
    /// let over = Config::parse("b", b"{ignition: {version: 3.4.0}, storage: {files: [{path: /a, mode: 0600}]}}")?;
    /// let merged = Config::merge(&[base, over], &TranslateOptions::default())?;
    /// assert_eq!(merged.spec(), Spec::V3_4);
    /// assert!(merged.to_json().contains(r#""mode":384"#));
    /// # Ok::<(), machine_config_server::Error>(())
    /// ```
    pub fn merge(configs: &[Self], options: &TranslateOptions) -> Result<Self, Error> {
        const NAME: &str = "the merged config";
        let newest = configs
            .iter()
            .map(Self::spec)
            .max()
            .ok_or_else(|| Error::about(NAME, Code::Empty, "there is nothing to merge"))?;
        let (mut layers, mut diagnostics) = (Vec::new(), Vec::new());
        for config in configs {
            let mut findings = Findings::default();
            let lifted = match config.spec().is_v2() && newest == Spec::V3_0 {
                true => ignition::translate(config.model.clone(), newest, options, &mut findings),
                false => config.model.clone(),
            };
            layers.extend(lifted.into_v3(options, &mut findings));
            diagnostics.extend([config.warnings.clone(), config.located(&findings)].concat());
        }
        let warnings = Error::unless_clean(diagnostics)?;
        let merged = Self::unplaced(NAME, ignition::Config::V3(ignition::merge(layers)), warnings);
        let faults = Findings(merged.model.validate().errors().cloned().collect());
        Error::unless_clean(merged.located(&faults))?;
        merged.translate(newest.max(Spec::V2_2), options)
    }

    /// Compact JSON, without the keys that its spec ignores.
    pub fn to_json(&self) -> String {
        json::compact(&self.model)
    }

    pub(crate) fn unplaced(name: &str, model: ignition::Config, warnings: Vec<Diagnostic>) -> Self {
        Self { model, warnings, name: name.into(), origin: None }
    }

    fn located(&self, findings: &Findings) -> Vec<Diagnostic> {
        if let Some((source, root)) = self.origin.as_deref() {
            return source.locate_all(root, findings);
        }
        let unplaced = findings.0.iter().map(|finding| {
            let mut diagnostic =
                Diagnostic::of_file(finding.severity, &self.name, finding.to_string()).with_code(finding.code);
            (diagnostic.field, diagnostic.hint) = (finding.path.to_string(), finding.hint.clone());
            diagnostic
        });
        unplaced.collect()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Config").field("name", &self.name).field("spec", &self.spec()).finish_non_exhaustive()
    }
}
