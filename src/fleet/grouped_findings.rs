//! Findings that repeat. A mistake that hits many rows or hosts is reported once.

use indexmap::IndexMap;

use crate::document::{Code, Diagnostic, Severity, Source, Text};

/// A finding names this many of the other rows or hosts that it holds for.
const OTHERS_SHOWN: usize = 4;
/// Past this many distinct findings of one kind, the inventory has one mistake that shows in many ways.
const MAX_OF_A_KIND: usize = 20;

/// Findings about the rows of the inventory.
pub(super) struct RowFindings<'a> {
    source: &'a Source,
    /// Each has the offsets of the further rows that it holds for.
    by_message: IndexMap<String, (Diagnostic, Vec<usize>)>,
}

impl<'a> RowFindings<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, by_message: IndexMap::new() }
    }

    pub fn has_errors(&self) -> bool {
        self.by_message.values().any(|(finding, _)| finding.is_error())
    }

    pub fn line(&self, offset: usize) -> usize {
        self.source.at(offset, Severity::Note, "").line
    }

    pub fn error(&mut self, offset: usize, message: String, hint: &str) {
        self.add(offset, Severity::Error, Code::InventoryRow, message, hint);
    }

    pub fn add(&mut self, offset: usize, severity: Severity, code: Code, message: String, hint: &str) {
        if let Some((_, others)) = self.by_message.get_mut(&message) {
            return others.push(offset);
        }
        let finding = self.source.at(offset, severity, &message).with_code(code).with_hint(hint);
        self.by_message.insert(message, (finding, Vec::new()));
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        for (mut finding, others) in std::mem::take(&mut self.by_message).into_values() {
            if !others.is_empty() {
                let lines = others.iter().take(OTHERS_SHOWN).map(|offset| self.line(*offset).to_string());
                let noun = if others.len() == 1 { "line" } else { "lines" };
                finding.message += &format!(" (and on {noun} {})", listed(lines, others.len()));
            }
            findings.push(finding);
        }
        without_floods(findings)
    }
}

/// Findings about hosts' configs.
#[derive(Default)]
pub(super) struct HostFindings(IndexMap<(String, String), (Diagnostic, Vec<Text>)>);

impl HostFindings {
    pub fn add(&mut self, host: &Text, finding: &Diagnostic) {
        let (_, hosts) =
            self.0.entry((finding.place(), finding.message.clone())).or_insert_with(|| (finding.clone(), Vec::new()));
        if hosts.last() != Some(host) {
            hosts.push(host.clone());
        }
    }

    pub fn finish(self) -> Vec<Diagnostic> {
        let named = self.0.into_values().map(|(mut finding, hosts)| {
            let names = listed(hosts.iter().take(OTHERS_SHOWN + 1).map(ToString::to_string), hosts.len());
            finding.message =
                format!("for {} {names}: {}", if hosts.len() == 1 { "host" } else { "hosts" }, finding.message);
            finding
        });
        without_floods(named.collect())
    }
}

/// A message that quotes a host's own value differs for each host, though the mistake is one.
fn without_floods(findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut by_kind: IndexMap<_, Vec<Diagnostic>> = IndexMap::new();
    for finding in findings {
        let is_of_a_row = matches!(
            finding.code,
            Code::InventoryRow | Code::InventoryDuplicate | Code::InventorySharedAddress | Code::UnknownPool
        );
        let place = if is_of_a_row { finding.file.clone() } else { finding.place() };
        by_kind
            .entry((place, finding.code, finding.severity == Severity::Error, is_of_a_row))
            .or_default()
            .push(finding);
    }
    let mut kept = Vec::new();
    for ((_, code, _, is_of_a_row), mut alike) in by_kind {
        let most = match code {
            // Each is a file of its own that someone has to make.
            Code::SecretMissing => usize::MAX,
            _ if is_of_a_row => MAX_OF_A_KIND,
            _ => 1,
        };
        let left_out = alike.split_off(most.min(alike.len())).len();
        if let Some(last) = alike.last_mut().filter(|_| left_out > 0) {
            last.message += &format!(" (and {left_out} more like this)");
        }
        kept.append(&mut alike);
    }
    kept
}

pub(super) fn listed(first: impl Iterator<Item = String>, total: usize) -> String {
    let first: Vec<_> = first.collect();
    match total - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
