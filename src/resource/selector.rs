//! Labels and label selectors.

use std::collections::BTreeMap;

use super::fields::Fields;
use crate::document::{Code, Severity, Text};

pub type Labels = BTreeMap<String, String>;

pub fn read_labels(fields: Fields<'_>) -> Labels {
    let mut labels = Labels::new();
    for entry in fields.node.entries() {
        if entry.node.text().is_none() && !entry.node.is_null() {
            let message = format!("a label's value is a string, but this is {}", entry.node.kind_name());
            fields
                .findings
                .error(&fields.at, message)
                .code(Code::WrongType)
                .on_key(entry.key_span)
                .hint("put it in quotes");
        }
        labels.insert(entry.key.to_string(), entry.node.text().map_or("", |text| text).into());
    }
    labels
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Selector(Vec<Requirement>);

#[derive(Debug, Clone, PartialEq)]
struct Requirement {
    key: String,
    /// Empty for any value.
    values: Vec<Text>,
    wanted: bool,
}

impl Selector {
    pub fn any_of(key: &str, values: &[&str]) -> Self {
        Self(vec![Requirement {
            key: key.into(),
            values: values.iter().copied().map(Text::from).collect(),
            wanted: true,
        }])
    }

    pub fn read(mut fields: Fields<'_>) -> Self {
        fields.only(&["matchLabels", "matchExpressions"], Severity::Warning);
        let labels = read_labels(fields.object("matchLabels")).into_iter();
        let mut requirements: Vec<_> =
            labels.map(|(key, value)| Requirement { key, values: vec![value.into()], wanted: true }).collect();
        fields.each_object("matchExpressions", |mut expression| {
            let (key, operator, values) =
                (expression.text("key"), expression.text("operator"), expression.texts("values"));
            match (&*operator, values.is_empty()) {
                ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {
                    requirements.push(Requirement {
                        key: key.to_string(),
                        values,
                        wanted: matches!(&*operator, "In" | "Exists"),
                    });
                }
                ("In" | "NotIn", true) => _ = expression.error("values", "this operator needs `values`"),
                ("Exists" | "DoesNotExist", false) => _ = expression.error("values", "this operator takes no `values`"),
                _ => _ = expression.error("operator", "unknown operator").hint("use In, NotIn, Exists or DoesNotExist"),
            }
        });
        Self(requirements)
    }

    /// An empty selector selects nothing, as OpenShift has it for pools.
    pub fn selects(&self, labels: &Labels) -> bool {
        !self.0.is_empty()
            && self.0.iter().all(|Requirement { key, values, wanted }| {
                labels
                    .get(key)
                    .is_some_and(|value| values.is_empty() || values.iter().any(|listed| **listed == **value))
                    == *wanted
            })
    }
}
