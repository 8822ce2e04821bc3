//! The fleet's files as one machine's template sees them, with each `.j2` file filled in.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::butane::{LocalError, LocalFiles, TreeEntry};
use crate::document::{At, Severity, Span};
use crate::fleet::context::Context;
use crate::fleet::secrets::SecretUse;
use crate::fleet::template_env::TemplateEnv;
use crate::fleet::text_template::{TextTemplate, Unfilled};

/// Each `.j2` file is compiled when it is first named, since its path may be a template too.
#[derive(Default)]
pub struct LocalTemplates(Mutex<HashMap<String, Result<Arc<TextTemplate>, Unfilled>>>);

impl LocalTemplates {
    fn get(&self, path: &str, bytes: &[u8], env: &TemplateEnv<'_>) -> Result<Arc<TextTemplate>, Unfilled> {
        let compile = || {
            let source = env.files.source(path, bytes)?;
            if let Some(mut damage) = source.damage() {
                damage.severity = Severity::Error;
                return Err(damage.into());
            }
            let span = Span::new(0, source.text.len());
            TextTemplate::compile(source.text.as_str().into(), source.into(), span).map(Arc::new)
        };
        self.0.lock().entry(path.into()).or_insert_with(|| compile().map_err(|finding| (*finding).into())).clone()
    }
}

pub struct FilledFiles<'a, 'f> {
    pub templates: &'a LocalTemplates,
    pub env: &'a TemplateEnv<'f>,
    pub context: &'a Arc<Context>,
    /// A file that is named within a `$for` sees that turn's variables.
    pub contexts_by_field: &'a HashMap<String, Arc<Context>>,
    pub faults: Vec<Unfilled>,
    pub has_stand_in: bool,
}

impl FilledFiles<'_, '_> {
    fn filled(&mut self, path: &str, context: &Arc<Context>) -> Result<Vec<u8>, LocalError> {
        let bytes = self.env.files.bytes(path)?;
        if !path.ends_with(".j2") {
            return Ok(bytes.to_vec());
        }
        if self.env.is_past_limit() {
            return Ok(Vec::new());
        }
        match self.templates.get(path, &bytes, self.env).and_then(|template| template.fill(context, self.env)) {
            Ok(filled) => {
                self.has_stand_in |= filled.has_secret && self.env.secrets.usage == SecretUse::StandIn;
                Ok(filled.text.into())
            }
            // The fault is reported at its own line of that file, in place of whatever Butane finds.
            Err(fault) => {
                self.faults.push(fault);
                Ok(Vec::new())
            }
        }
    }
}

impl LocalFiles for FilledFiles<'_, '_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        self.filled(path, self.context)
    }

    fn read_for(&mut self, path: &str, at: &At<'_>) -> Result<Vec<u8>, LocalError> {
        // A tree's files are read for the tree, and one string may stand for a whole list of files.
        let fields = match at {
            At::Item(list, ..) => vec![*at, at.key("local"), **list],
            _ => vec![*at],
        };
        let context = fields.iter().find_map(|field| self.contexts_by_field.get(&field.path().to_string()));
        self.filled(path, context.unwrap_or(self.context))
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        self.env.files.tree(path)
    }
}
