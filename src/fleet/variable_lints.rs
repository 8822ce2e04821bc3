//! Columns and variables whose values reach no machine, or reach it with a placeholder in them.

use std::collections::HashSet;

use super::declarations::{Declaration, Scope};
use super::grouped_findings::RowFindings;
use super::inventory::{Readers, variable_of};
use super::roster::Roster;
use super::template_words::{TemplateWords, meant_by};
use super::variables::RESERVED;
use crate::document::text::printable;
use crate::document::{Code, Diagnostic};

/// `words` are those of the configs' templates.
pub(super) fn check(roster: &Roster, mut words: TemplateWords) -> Vec<Diagnostic> {
    let Roster { definition, inventory, .. } = roster;
    for template in definition.pools.values().flat_map(|pool| pool.kernel_templates.keys()) {
        words.add_text(template);
    }
    let scopes: Vec<&Scope> = definition.vars_scopes.iter().chain(&roster.host_vars_scopes).collect();
    let declared: HashSet<&str> = scopes.iter().copied().flatten().map(|variable| &*variable.name).collect();
    let is_set = |name: &str| declared.contains(name) || inventory.has_column(name);
    // Nothing else can set a reserved name, so no slip was meant to.
    let mut variables = words.variables(is_set);
    variables.retain(|name| !RESERVED.contains(name));

    let mut row_findings = roster.row_findings();
    inventory.warn_of_unread_columns(definition, &Readers { words: &words, variables: &variables }, &mut row_findings);
    let mut findings: Vec<_> = row_findings.into_iter().flat_map(RowFindings::finish).collect();
    for scope in scopes {
        for variable in scope {
            if !words.has(&variable.name) {
                findings.extend(unread(variable, scope, &variables));
            }
            let is_ours = |name: &&String| is_set(name) || RESERVED.contains(&name.as_str()) || *name == "macs";
            findings.extend(variable.placeholders.iter().find(is_ours).map(|name| unfilled(variable, name)));
        }
    }
    findings
}

fn unread(variable: &Declaration, scope: &Scope, read: &[&str]) -> Option<Diagnostic> {
    let name = printable(&variable.name);
    let is_beside = |other: &str| scope.iter().any(|neighbour| *neighbour.name == *other);
    let (consequence, hint) = match meant_by(&variable.name, read.iter().copied().filter(|other| !is_beside(other))) {
        _ if matches!(&*variable_of(&variable.name), "install_disk" | "kernel_arguments" | "live") => {
            ("it changes no boot".into(), "as a setting it belongs directly under a pool; check the indentation".into())
        }
        Some(meant) => {
            (format!("it does not set `{}`", printable(meant)), format!("did you mean `{}`?", printable(meant)))
        }
        None => return None,
    };
    let message = format!("nothing reads the variable `{name}`, so {consequence}");
    Some(variable.warning(Code::UnreadVariable, message).with_hint(hint))
}

fn unfilled(variable: &Declaration, placeholder: &str) -> Diagnostic {
    let name = printable(&variable.name);
    let message =
        format!("a variable is no template, so `{name}` keeps its placeholder for `{}`", printable(placeholder));
    variable.warning(Code::Unfilled, message).with_hint("put the expression in the template that reads this variable")
}
